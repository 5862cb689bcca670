//! Masks secrets that span the lines of a stream, without holding any line back.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{ESCAPE_DEPTH, Known, RedactedJson, Redactor, SHORTEST_PART, escapes, replace, shapes};
use crate::base::event::Observation;
use crate::base::text::cut;

/// More lines than any private key has, so that a missing end marker does no lasting harm.
const LONGEST_KEY_LINES: usize = 200;
/// A token whose first line holds more than this is recognised there already.
const TOKEN_START_BYTES: usize = 44;

/// Redacts one stream, an observation at a time.
#[derive(Clone)]
pub struct LineRedactor {
    redactor: Redactor,
    key_lines_left: usize,
    /// The rest of each known value whose start ended the last line.
    awaited: Vec<String>,
    /// The last word of the last line, if it could be the start of a token.
    last_word: String,
}

impl LineRedactor {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, key_lines_left: 0, awaited: Vec::new(), last_word: String::new() }
    }

    /// Masks the text, and only then cuts it, since a cut secret would go unrecognised.
    pub fn observation(&mut self, mut observation: Observation, limit: usize) -> RedactedJson {
        if let Cow::Owned(masked) = self.line(&observation.text) {
            observation.text = masked;
        }
        cut(&mut observation.text, limit);
        let mut json = Vec::with_capacity(observation.text.len() + 64);
        serde_json::to_writer(&mut json, &observation).expect("an observation is plain text");
        RedactedJson(String::from_utf8(json).expect("JSON is UTF-8"))
    }

    pub fn line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        replace(line, self.spans(line))
    }

    /// Masks the first lines of a file. From the top, since a line inside a key is known only by
    /// the lines before it.
    pub fn first_lines(redactor: &Redactor, text: &str, count: usize) -> Vec<String> {
        let mut redactor = Self::new(redactor.clone());
        text.split('\n').take(count).map(|line| redactor.line(line).into_owned()).collect()
    }

    /// Masks a line that has not ended, with whatever at its end could still become a secret.
    pub fn unfinished(&self, line: &str) -> String {
        // Half a character or half a colour code would hide that a secret goes on.
        let line = line.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let is_open = |at: &usize| !line[*at..].contains(|it: char| it.is_ascii_alphabetic());
        let line = &line[..line.rfind('\x1b').filter(is_open).unwrap_or(line.len())];
        let mut spans = self.clone().spans(line);
        let known = self.redactor.known();
        spans.extend(known.beginning(line));
        if let Some(decoded) = escapes::decode(line) {
            spans.extend(known.beginning(&decoded.text).map(|span| decoded.source(span)));
        }
        replace(line, spans).into_owned()
    }

    fn spans(&mut self, line: &str) -> Vec<Range<usize>> {
        let known = self.redactor.known();
        let mut spans = known.spans(line, ESCAPE_DEPTH);
        follow_values(&known, &mut self.awaited, line, &mut spans);
        self.follow_private_key(line, &mut spans);
        self.follow_token(line, &mut spans);
        spans
    }

    fn follow_private_key(&mut self, line: &str, spans: &mut Vec<Range<usize>>) {
        static MARK: LazyLock<Finder> = LazyLock::new(|| Finder::new("PRIVATE KEY"));
        let inside = self.key_lines_left > 0;
        if inside || MARK.find(line.as_bytes()).is_some() {
            self.key_lines_left = match (shapes::private_keys(line, inside, spans), inside) {
                (false, _) => 0,
                (true, true) => self.key_lines_left - 1,
                (true, false) => LONGEST_KEY_LINES,
            };
        }
    }

    fn follow_token(&mut self, line: &str, spans: &mut Vec<Range<usize>>) {
        let is_token_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
        let head = line.bytes().take_while(is_token_byte).count();
        let carried = self.last_word.len();
        if carried > 0 && head > 0 {
            self.last_word.push_str(&line[..head]);
            let crossing =
                shapes::tokens(&self.last_word).find(|span| span.contains(&(carried - 1)));
            spans.extend(
                crossing.filter(|span| span.end > carried).map(|span| 0..span.end - carried),
            );
        }
        self.last_word.clear();
        let tail = line.bytes().rev().take(TOKEN_START_BYTES + 1).take_while(is_token_byte).count();
        if tail <= TOKEN_START_BYTES && spans.iter().all(|span| span.end < line.len()) {
            self.last_word.push_str(&line[line.len() - tail..]);
        }
    }
}

fn follow_values(
    known: &Known,
    awaited: &mut Vec<String>,
    line: &str,
    spans: &mut Vec<Range<usize>>,
) {
    let Some(&last) = line.as_bytes().last() else { return };
    for rest in std::mem::take(awaited) {
        if line.starts_with(&rest) {
            spans.push(0..rest.len());
        } else if let Some(further) = rest.strip_prefix(line) {
            spans.push(0..line.len());
            awaited.push(further.to_owned());
        }
    }
    for value in known.values() {
        for length in memchr::memchr_iter(last, value.as_bytes()).map(|at| at + 1) {
            if length < value.len() && line.as_bytes().ends_with(&value.as_bytes()[..length]) {
                awaited.push(value[length..].to_owned());
                // A shorter start gives little away, and would match ordinary text.
                spans.extend((length >= SHORTEST_PART).then(|| line.len() - length..line.len()));
            }
        }
    }
}
