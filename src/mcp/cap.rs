//! Keeps an answer within 64 KB, and still valid JSON.

use serde_json::Value;

/// Leaves room for the JSON-RPC envelope.
const MOST_BYTES: usize = 63_000;

/// Returns the answer as text. If it had to be cut, it has `"truncated": true`.
pub fn capped(mut answer: Value) -> String {
    loop {
        let text = answer.to_string();
        // The text travels as a string, so its quotes are escaped once more.
        let size = Value::from(text.as_str()).to_string().len();
        if size <= MOST_BYTES {
            return text;
        }
        answer["truncated"] = true.into();
        shrink(&mut answer, MOST_BYTES as f64 / size as f64 * 0.97);
    }
}

/// Cuts the largest part to about `share` of its size: a list's last items, or else a text's end.
fn shrink(value: &mut Value, share: f64) {
    let keep = |length: usize| (length as f64 * share) as usize;
    let parts: Vec<&mut Value> = match value {
        Value::String(text) => return text.truncate(text.floor_char_boundary(keep(text.len()))),
        Value::Array(items) => {
            if items.len() > 1 {
                return items.truncate(keep(items.len()).max(1));
            }
            items.iter_mut().collect()
        }
        Value::Object(fields) => fields.values_mut().collect(),
        _ => return,
    };
    if let Some(largest) = parts.into_iter().max_by_key(|part| part.to_string().len()) {
        shrink(largest, share);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_list_loses_its_last_items_and_a_long_text_its_end() {
        let cut = |answer| serde_json::from_str::<Value>(&capped(answer)).unwrap();
        let list = cut(json!({ "items": vec!["x".repeat(1000); 200] }));
        assert_eq!(
            (&list["truncated"], list["items"][0].as_str().unwrap().len()),
            (&json!(true), 1000)
        );
        assert!((50..63).contains(&list["items"].as_array().unwrap().len()));

        let one = cut(json!({ "items": [{ "id": "kept", "text": "\"é".repeat(90_000) }] }));
        assert_eq!(one["items"][0]["id"], "kept");
        assert!(json!(one.to_string()).to_string().len() <= MOST_BYTES);
        assert_eq!(cut(json!({ "small": 1 })), json!({ "small": 1 }));
    }
}
