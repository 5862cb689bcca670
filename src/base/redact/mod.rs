//! Masks secrets before anything is stored or served.
//!
//! [`Redacted`] and [`RedactedJson`] can be made only here, and the store takes outside text only
//! as one of them.

mod escapes;
mod fingerprints;
mod growing;
mod lines;
mod shapes;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use serde::Serialize;
use serde_json::Value;

pub use self::fingerprints::Fingerprints;
pub use self::lines::LineRedactor;
pub use self::shapes::{is_secret_file, is_secret_name, warm_up};

pub const MASK: &str = "[redacted]";

/// Below this, a value would also match ordinary words and numbers.
const SHORTEST_VALUE: usize = 4;
/// A line of a secret is masked on its own from this length.
const SHORTEST_PART: usize = 8;
/// Colour inside JSON inside JSON inside a string is the deepest that agents print.
const ESCAPE_DEPTH: usize = 4;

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

/// Particular values, as against shapes.
#[derive(Default)]
pub struct Secrets {
    values: Vec<String>,
    finder: Option<AhoCorasick>,
    others: Option<fingerprints::Finder>,
}

impl Secrets {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let mut values = Vec::new();
        for secret in secrets {
            values.extend(values_of(&secret).map(str::to_owned));
        }
        values.sort();
        values.dedup();
        let finder = (!values.is_empty()).then(|| {
            AhoCorasick::new(&values).expect("the environment is far below its size limit")
        });
        Self { values, finder, others: None }
    }

    /// Adds those that other processes have.
    pub fn and(self, others: Fingerprints) -> Self {
        Self { others: others.finder(&self.values), ..self }
    }

    fn find(&self, text: &str, spans: &mut Vec<Range<usize>>) {
        // The plain search is vectorised; the overlapping one is not.
        if let Some(finder) = self.finder.as_ref().filter(|finder| finder.is_match(text)) {
            spans.extend(finder.find_overlapping_iter(text).map(|found| found.range()));
        }
        self.others.iter().for_each(|others| others.find(text, spans));
    }
}

/// Returns the texts to look for: the secret, and each long line of it.
fn values_of(secret: &str) -> impl Iterator<Item = &str> {
    let parts = secret.lines().map(str::trim).filter(|part| part.len() >= SHORTEST_PART);
    parts.chain([secret.trim()]).filter(|value| value.len() >= SHORTEST_VALUE)
}

/// Masks the usual shapes of tokens and keys, and the secrets that it knows at that moment.
#[derive(Clone, Default)]
pub struct Redactor {
    fixed: Arc<Secrets>,
    changing: Option<Arc<dyn Fn() -> Arc<Secrets> + Send + Sync>>,
}

impl Redactor {
    /// Returns a redactor that asks `secrets` each time, however long it is kept.
    pub fn following(secrets: impl Fn() -> Arc<Secrets> + Send + Sync + 'static) -> Self {
        Self { fixed: Arc::default(), changing: Some(Arc::new(secrets)) }
    }

    #[cfg(test)]
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        Self::default().with(secrets)
    }

    /// Returns a redactor that knows these values too.
    pub fn with(&self, secrets: impl IntoIterator<Item = String>) -> Self {
        let fixed = Secrets::new(self.fixed.values.iter().cloned().chain(secrets));
        Self { fixed: Arc::new(fixed), changing: self.changing.clone() }
    }

    fn known(&self) -> Known<'_> {
        Known { fixed: &self.fixed, changing: self.changing.as_ref().map(|secrets| secrets()) }
    }

    pub fn finds_secret(&self, text: &str) -> bool {
        !self.known().spans(text, ESCAPE_DEPTH).is_empty()
    }

    pub fn text(&self, text: &str) -> Redacted {
        Redacted(self.known().mask(text).into_owned())
    }

    pub fn json(&self, data: &impl Serialize) -> RedactedJson {
        let value = serde_json::to_value(data).expect("our types have only string keys");
        RedactedJson(self.value(value).to_string())
    }

    /// Masks every string and key of `value`.
    pub fn value(&self, value: Value) -> Value {
        self.known().value(value)
    }
}

/// What a redactor knows at one moment.
struct Known<'a> {
    fixed: &'a Secrets,
    changing: Option<Arc<Secrets>>,
}

impl Known<'_> {
    fn sets(&self) -> impl Iterator<Item = &Secrets> {
        self.changing.as_deref().into_iter().chain([self.fixed])
    }

    fn values(&self) -> impl Iterator<Item = &String> {
        self.sets().flat_map(|secrets| &secrets.values)
    }

    fn value(&self, value: Value) -> Value {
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
            Value::Number(number) if self.is_value(&number.to_string()) => MASK.into(),
            plain => plain,
        }
    }

    fn is_value(&self, text: &str) -> bool {
        let mut spans = Vec::new();
        self.sets().for_each(|secrets| secrets.find(text, &mut spans));
        spans.contains(&(0..text.len()))
    }

    /// Returns the end of `text`, if it is how a secret begins.
    fn beginning(&self, text: &str) -> Option<Range<usize>> {
        let of_values = self.values().filter_map(|value| {
            let mut starts = (SHORTEST_VALUE..value.len()).rev().filter_map(|end| value.get(..end));
            Some(text.len() - starts.find(|start| text.ends_with(start))?.len())
        });
        let of_others = self.sets().filter_map(|secrets| secrets.others.as_ref()?.beginning(text));
        let start = of_values.chain(of_others).chain(shapes::beginning(text)).min()?;
        Some(start..text.len())
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.spans(text, ESCAPE_DEPTH))
    }

    fn spans(&self, text: &str, depth: usize) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        self.sets().for_each(|secrets| secrets.find(text, &mut spans));
        shapes::find(text, &mut spans);
        if let Some(decoded) = (depth > 0).then(|| escapes::decode(text)).flatten() {
            let inner = self.spans(&decoded.text, depth - 1);
            spans.extend(inner.into_iter().map(|span| decoded.source(span)));
        }
        spans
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
