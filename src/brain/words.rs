//! Splits text into words the same way for the index and for a query.

/// These scripts put no space between words, so each character counts as one.
fn stands_alone(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}')
}

/// Returns the runs of letters and digits. So `src/auth_token.rs` is four words in a row.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|character: char| !character.is_alphanumeric());
    runs.flat_map(|run| run.split_inclusive(stands_alone)).flat_map(|piece| {
        let alone = piece.char_indices().next_back().filter(|(_, last)| stands_alone(*last));
        let (start, last) = piece.split_at(alone.map_or(piece.len(), |(at, _)| at));
        [start, last].into_iter().filter(|word| !word.is_empty())
    })
}

/// Returns the parts of `parseHttpHeader` or `HTTPServer`, or nothing for a plain word.
pub(super) fn humps(word: &str) -> Vec<&str> {
    let bytes = word.as_bytes();
    // After capitals it takes two small letters, so that `URLs` stays whole.
    let opens_word = |at: usize| {
        bytes.get(at + 1..at + 3).is_some_and(|next| next.iter().all(u8::is_ascii_lowercase))
    };
    let is_hump = |at: &usize| {
        bytes[*at].is_ascii_uppercase() && (bytes[at - 1].is_ascii_lowercase() || opens_word(*at))
    };
    let mut parts = Vec::new();
    let mut start = 0;
    for at in (1..bytes.len()).filter(is_hump) {
        parts.push(&word[start..at]);
        start = at;
    }
    parts.extend((start > 0).then(|| &word[start..]));
    parts
}

/// Returns what the index holds for `text`: its words, then the parts of camel-cased ones.
pub fn indexed(text: &str) -> String {
    let (mut whole, mut parts) = (String::with_capacity(text.len()), String::new());
    for word in words(text) {
        whole.extend([word, " "]);
        parts.extend(humps(word).into_iter().flat_map(|part| [part, " "]));
    }
    whole + &parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_paths_and_unspaced_scripts_become_words() {
        assert_eq!(indexed("a/b_c.rs parseHttp v2修复"), "a b c rs parseHttp v2 修 复 parse Http ");
        assert_eq!(indexed("HTTPServer URLs"), "HTTPServer URLs HTTP Server ");
    }
}
