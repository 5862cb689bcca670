//! Syntax colour, as roles, so that it follows the theme. Highlighting belongs in a job: the
//! grammars load on first use.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::{LazyLock, Once};

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::role::Role;

/// The coloured parts of one line, by byte and in order. What lies between them is plain.
pub type Tokens = Vec<(Range<usize>, Role)>;

/// A minified line can take seconds, so longer ones stay plain.
const LONGEST_LINE: usize = 1024;
const MOST_LINES: usize = 2000;
const MOST_CACHED: usize = 512;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first prefix that matches a scope decides.
static ROLES: LazyLock<Vec<(Scope, Role)>> = LazyLock::new(|| {
    let table = [
        ("comment", Role::Comment),
        ("string", Role::String),
        ("constant", Role::Constant),
        ("keyword.operator", Role::Operator),
        ("keyword", Role::Keyword),
        ("storage", Role::Keyword),
        ("variable.language", Role::Keyword),
        ("variable.function", Role::Function),
        ("variable.parameter", Role::Parameter),
        ("variable.other.readwrite.shell", Role::Type),
        ("entity.name.function", Role::Function),
        ("entity.name.tag", Role::Tag),
        ("entity.other.attribute-name", Role::Parameter),
        ("entity.name", Role::Type),
        ("entity.other.inherited-class", Role::Type),
        ("support.function", Role::Function),
        ("support.macro", Role::Function),
        ("support.constant", Role::Constant),
        ("support", Role::Type),
        ("markup.heading", Role::Heading),
        ("markup.raw", Role::Code),
        ("markup.inserted", Role::AddedSign),
        ("markup.deleted", Role::RemovedSign),
    ];
    table.into_iter().filter_map(|(scope, role)| Some((Scope::new(scope).ok()?, role))).collect()
});

/// Loads the list of grammars in the background, for a view that will soon want one.
pub fn warm_up() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| drop(std::thread::spawn(|| (SYNTAXES.syntaxes().len(), ROLES.len()))));
}

/// Colours the lines of one text, in order.
#[derive(Clone)]
pub struct Highlighter {
    parser: Option<ParseState>,
    scopes: ScopeStack,
}

impl Highlighter {
    /// `language` is a name such as `bash`, or a file's path. An unknown one stays plain.
    pub fn new(language: &str) -> Self {
        let path = Path::new(language);
        let mut names = [path.file_name(), path.extension()].into_iter().flatten();
        let syntax = names.find_map(|name| SYNTAXES.find_syntax_by_token(name.to_str()?));
        Self { parser: syntax.map(ParseState::new), scopes: ScopeStack::new() }
    }

    /// Takes the next line, without its line ending.
    pub fn line(&mut self, line: &str) -> Tokens {
        let mut tokens = Tokens::new();
        let parser = self.parser.as_mut().filter(|_| line.len() <= LONGEST_LINE);
        let ended = format!("{line}\n");
        let Some(Ok(steps)) = parser.map(|parser| parser.parse_line(&ended, &SYNTAXES)) else {
            return tokens;
        };
        for (range, step) in ScopeRangeIterator::new(&steps, &ended) {
            let range = range.start..range.end.min(line.len());
            if self.scopes.apply(step).is_err() || range.is_empty() {
                continue;
            }
            match (self.role(), tokens.last_mut()) {
                (Some(role), Some((last, same))) if *same == role && last.end == range.start => {
                    last.end = range.end;
                }
                (Some(role), _) => tokens.push((range, role)),
                (None, _) => {}
            }
        }
        tokens
    }

    fn role(&self) -> Option<Role> {
        self.scopes.as_slice().iter().rev().find_map(|scope| {
            ROLES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope)).map(|(_, role)| *role)
        })
    }
}

/// A text that was drawn plain, and waits for its colours.
pub struct Snippet {
    key: u64,
    language: String,
    text: String,
}

impl Snippet {
    pub fn highlight(self) -> (u64, Vec<Tokens>) {
        let mut highlighter = Highlighter::new(&self.language);
        let lines = self.text.split('\n').take(MOST_LINES);
        (self.key, lines.map(|line| highlighter.line(line)).collect())
    }
}

/// The colours of the snippets that were on screen lately.
#[derive(Default)]
pub struct Cache {
    known: HashMap<u64, Rc<[Tokens]>>,
    pub wanted: Vec<Snippet>,
}

impl Cache {
    /// Returns each line's tokens, or none yet.
    pub fn get(&mut self, language: &str, text: &str) -> Rc<[Tokens]> {
        let key = fingerprint((language, text));
        let tokens = self.known.entry(key).or_insert_with(|| {
            self.wanted.push(Snippet { key, language: language.into(), text: text.into() });
            Rc::new([])
        });
        Rc::clone(tokens)
    }

    pub fn fill(&mut self, coloured: Vec<(u64, Vec<Tokens>)>) {
        // What is still on screen is asked for again, and then fits in one batch.
        if self.known.len() > MOST_CACHED.max(4 * coloured.len()) {
            self.known.clear();
        }
        self.known.extend(coloured.into_iter().map(|(key, tokens)| (key, tokens.into())));
    }
}

pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts<'a>(language: &str, line: &'a str) -> Vec<(&'a str, Role)> {
        let tokens = Highlighter::new(language).line(line);
        tokens.into_iter().map(|(range, role)| (&line[range], role)).collect()
    }

    #[test]
    fn languages_are_found_by_name_or_path() {
        assert_eq!(parts("bash", "echo 'é'"), [("echo", Role::Function), ("'é'", Role::String)]);
        assert_eq!(parts("src/app.ts", "// note"), [("// note", Role::Comment)]);
        assert_eq!(parts("notes.unheard-of", "fn main() {}"), []);
    }

    #[test]
    fn a_minified_line_stays_plain() {
        assert_eq!(parts("js", &"let a = 1;".repeat(200)), []);
    }
}
