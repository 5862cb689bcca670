//! Masks secrets before anything is stored or served.
//!
//! [`Redacted`] and [`RedactedJson`] can be made only here, and the store takes outside text only
//! as one of them.

mod escapes;
mod lines;
mod shapes;

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use serde::Serialize;
use serde_json::Value;

pub use lines::LineRedactor;
pub use shapes::is_secret_name;

pub const MASK: &str = "[redacted]";

/// Below this, a value would also match ordinary words and numbers.
const SHORTEST_VALUE: usize = 4;
/// A line of a secret is masked on its own from this length.
const SHORTEST_PART: usize = 8;
/// JSON inside JSON inside a string is the deepest that agents print.
const ESCAPE_DEPTH: usize = 3;

/// Text with its secrets masked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redacted(String);

impl Redacted {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_string(self) -> String {
        self.0
    }
}

/// A JSON document with the secrets in its strings masked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RedactedJson(String);

impl RedactedJson {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    values: Vec<String>,
    finder: Option<AhoCorasick>,
}

impl Redactor {
    /// Returns a redactor for these values, and for the usual shapes of tokens and keys.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let mut values = Vec::new();
        for secret in secrets {
            let parts = secret.lines().map(str::trim).filter(|part| part.len() >= SHORTEST_PART);
            values.extend(parts.map(str::to_owned));
            values.push(secret.trim().to_owned());
        }
        values.retain(|value| value.len() >= SHORTEST_VALUE);
        values.sort();
        values.dedup();
        let finder = (!values.is_empty()).then(|| {
            AhoCorasick::new(&values).expect("the environment is far below its size limit")
        });
        Self { values, finder }
    }

    /// Returns a redactor that knows these values too.
    pub fn with(&self, secrets: impl IntoIterator<Item = String>) -> Self {
        Self::new(self.values.iter().cloned().chain(secrets))
    }

    pub fn finds_secret(&self, text: &str) -> bool {
        !self.spans(text, ESCAPE_DEPTH).is_empty()
    }

    pub fn text(&self, text: &str) -> Redacted {
        Redacted(self.mask(text).into_owned())
    }

    pub fn json(&self, data: &impl Serialize) -> RedactedJson {
        let value = serde_json::to_value(data).expect("our types have only string keys");
        RedactedJson(self.value(value).to_string())
    }

    /// Masks every string and key of `value`.
    pub fn value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => Value::String(self.mask(&text).into_owned()),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => {
                let masked = fields.into_iter().map(|(key, field)| {
                    let field = match field.as_str() {
                        Some(text) if shapes::is_secret_field(&key, text) => MASK.into(),
                        _ => self.value(field),
                    };
                    (self.mask(&key).into_owned(), field)
                });
                Value::Object(masked.collect())
            }
            Value::Number(number) if self.values.contains(&number.to_string()) => MASK.into(),
            plain => plain,
        }
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.spans(text, ESCAPE_DEPTH))
    }

    fn spans(&self, text: &str, depth: usize) -> Vec<Range<usize>> {
        let mut spans: Vec<_> = self.value_spans(text).collect();
        shapes::find(text, &mut spans);
        if let Some(decoded) = (depth > 0).then(|| escapes::decode(text)).flatten() {
            let inner = self.spans(&decoded.text, depth - 1);
            spans.extend(inner.into_iter().map(|span| decoded.source(span)));
        }
        spans
    }

    fn value_spans(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        // The plain search is vectorised; the overlapping one is not.
        let finder = self.finder.iter().filter(move |finder| finder.is_match(text));
        finder.flat_map(move |finder| finder.find_overlapping_iter(text)).map(|found| found.range())
    }
}

fn replace(text: &str, mut spans: Vec<Range<usize>>) -> Cow<'_, str> {
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    spans.sort_by_key(|span| span.start);
    let mut masked = String::with_capacity(text.len());
    let mut end = 0;
    for span in spans {
        if span.start > end || end == 0 {
            masked.push_str(&text[end..span.start]);
            masked.push_str(MASK);
        }
        end = end.max(span.end);
    }
    masked.push_str(&text[end..]);
    Cow::Owned(masked)
}

#[cfg(test)]
mod tests;
