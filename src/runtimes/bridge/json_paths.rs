//! Picks a row's paths out of a line of JSON in one pass, without building the rest.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::config::schema::runtime::JsonPath;

/// Every key that some path goes through, as a tree. A node's index is its place in [`Line`].
pub struct Wanted {
    children: Vec<Vec<(String, usize)>>,
}

/// Paths to try in order, as nodes of a [`Wanted`].
pub struct Query(Vec<Choice>);

struct Choice {
    node: usize,
    has_wildcard: bool,
    conditions: Vec<(Query, Vec<String>)>,
}

/// The wanted values of one line. Where a path crosses a list, the first value stands.
/// The later ones are kept beside their nodes, for sums.
pub struct Line<'a>(Vec<Option<&'a RawValue>>, Vec<(usize, &'a RawValue)>);

impl Wanted {
    pub fn new() -> Self {
        Self { children: vec![Vec::new()] }
    }

    /// Adds paths. In their conditions, the word `event` stands for the paths in `event`.
    pub fn query(&mut self, paths: &[JsonPath], event: &[JsonPath]) -> Query {
        let choices = paths.iter().map(|path| {
            let conditions = path.conditions.iter().map(|(dotted, values)| {
                let subject = if dotted == "event" && !event.is_empty() {
                    self.query(event, &[])
                } else {
                    Query(vec![Choice {
                        node: self.node(dotted),
                        has_wildcard: false,
                        conditions: Vec::new(),
                    }])
                };
                (subject, values.clone())
            });
            Choice {
                conditions: conditions.collect(),
                node: self.node(&path.dotted),
                has_wildcard: path.dotted.contains('*'),
            }
        });
        Query(choices.collect())
    }

    fn node(&mut self, dotted: &str) -> usize {
        dotted.split('.').fold(0, |parent, key| {
            self.child(parent, key).unwrap_or_else(|| {
                let node = self.children.len();
                self.children[parent].push((key.to_owned(), node));
                self.children.push(Vec::new());
                node
            })
        })
    }

    fn child(&self, parent: usize, key: &str) -> Option<usize> {
        self.children[parent].iter().find(|(name, _)| name == key).map(|(_, node)| *node)
    }

    /// Returns `None` unless the text is one JSON object.
    pub fn read<'a>(&self, text: &'a str) -> Option<Line<'a>> {
        let mut line = Line(vec![None; self.children.len()], Vec::new());
        let mut json = serde_json::Deserializer::from_str(text);
        json.deserialize_map(Walk { wanted: self, node: 0, line: &mut line }).ok()?;
        json.end().ok().map(|()| line)
    }
}

impl Query {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Line<'a> {
    pub fn all(&self, query: &Query) -> impl Iterator<Item = &'a RawValue> {
        query.0.iter().filter_map(|choice| self.get(choice))
    }

    /// Adds up the numbers at every path, and under every key that a `*` stands for.
    pub fn sum(&self, query: &Query) -> Option<u64> {
        let found = query.0.iter().filter_map(|choice| Some((choice, self.get(choice)?)));
        let values = found.flat_map(|(choice, first)| {
            let later =
                self.1.iter().filter(|(node, _)| choice.has_wildcard && *node == choice.node);
            later.map(|(_, value)| *value).chain([first])
        });
        values.filter_map(|value| value.get().parse().ok()).reduce(u64::saturating_add)
    }

    pub fn first(&self, query: &Query) -> Option<&'a RawValue> {
        self.all(query).next()
    }

    fn get(&self, choice: &Choice) -> Option<&'a RawValue> {
        let holds = |(subject, allowed): &(Query, Vec<String>)| {
            let found = self.first(subject).map(|value| value.get().trim_matches('"'));
            found.is_some_and(|found| allowed.iter().any(|value| value == found))
        };
        self.0[choice.node].filter(|_| choice.conditions.iter().all(holds))
    }

    /// Returns the first text that the query finds.
    pub fn text(&self, query: &Query) -> Option<String> {
        self.all(query).find_map(text)
    }
}

/// Returns a string, a number as it is written, or the joined texts of content blocks.
pub fn text(value: &RawValue) -> Option<String> {
    #[derive(Deserialize)]
    struct Block {
        text: String,
    }
    let json = value.get();
    let block = |json: &str| match json.as_bytes()[0] {
        b'"' if memchr::memchr(b'\\', json.as_bytes()).is_none() => {
            Some(json[1..json.len() - 1].to_owned())
        }
        b'"' => serde_json::from_str(json).ok(),
        b'{' => serde_json::from_str(json).ok().map(|Block { text }| text),
        _ => None,
    };
    match json.as_bytes()[0] {
        b'[' => {
            let blocks: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            let texts = blocks.into_iter().filter_map(|raw| block(raw.get()));
            texts.reduce(|joined, next| joined + "\n" + &next)
        }
        b'"' | b'{' => block(json),
        _ => Some(json.to_owned()),
    }
}

struct Walk<'w, 'a> {
    wanted: &'w Wanted,
    node: usize,
    line: &'w mut Line<'a>,
}

/// Borrows the key unless it has an escape.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Walk<'_, 'a> {
    fn keep(&mut self, node: usize, value: &'a RawValue) {
        match &mut self.line.0[node] {
            _ if value.get() == "null" => {}
            Some(_) => self.line.1.push((node, value)),
            first => *first = Some(value),
        }
        if !self.wanted.children[node].is_empty() && value.get().starts_with(['{', '[']) {
            self.enter(node, value);
        }
    }

    fn enter(&mut self, node: usize, value: &'a RawValue) {
        // Its syntax is checked already. A key that is not Unicode only ends the search in it.
        let _ = value.deserialize_any(Walk { wanted: self.wanted, node, line: self.line });
    }
}

impl<'a> Visitor<'a> for Walk<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            match self.wanted.child(self.node, &key).or_else(|| self.wanted.child(self.node, "*")) {
                Some(child) => self.keep(child, map.next_value()?),
                None => map.next_value().map(|IgnoredAny| ())?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(item) = list.next_element::<&RawValue>()? {
            let children = &self.wanted.children[self.node];
            if let Some((_, child)) = children.iter().find(|(name, _)| name.parse() == Ok(index)) {
                self.keep(*child, item);
            }
            // Lists within lists are left alone, which bounds the depth by the longest path.
            if item.get().starts_with('{') {
                self.enter(self.node, item);
            }
            index += 1_usize;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn pick(paths: &[&str], json: &str) -> Option<String> {
        let paths: Vec<JsonPath> = paths.iter().map(|path| path.parse().unwrap()).collect();
        let mut wanted = Wanted::new();
        let query = wanted.query(&paths, &["kind".parse().unwrap()]);
        wanted.read(json)?.text(&query)
    }

    #[test]
    fn paths_are_tried_in_order_and_cross_lists() {
        let json =
            r#"{"kind":"say","ok":true,"a":null,"m":{"c":[{"text":"x"},{"id":7},{"text":"y"}]}}"#;
        assert_eq!(pick(&["a", "missing", "m.c"], json).unwrap(), "x\ny");
        assert_eq!(pick(&["m.c.id"], json).unwrap(), "7");
        assert_eq!(pick(&["m.c.2.text"], json).unwrap(), "y");
        assert_eq!(pick(&["m.c.id if event=ask|say and ok=true"], json).unwrap(), "7");
        assert_eq!(pick(&["m.c.id if event=ask"], json), None);
    }

    #[test]
    fn only_a_whole_object_is_read() {
        for json in [r#"{"a":"b"} tail"#, r#"[{"a":"b"}]"#, r#"{"a":"b""#, ""] {
            assert_eq!(pick(&["a"], json), None);
        }
        let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        assert_eq!(pick(&["a.b", "a"], &deep), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_found_again_among_any_other_keys(text: String, key in "[^m]*", other: String) {
            let json = serde_json::json!({ &key: { "t": other }, "m": { "t": text } }).to_string();
            prop_assert_eq!(pick(&["m.t"], &json), Some(text));
        }
    }
}
