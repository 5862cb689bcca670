//! What secrets look like when nobody declared them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Credentials that carry their maker's prefix.
const TOKENS: &str = r"(?x-u)\b(?:
      sk-[\w-]{20,}
    | [sr]k_(?:live|test)_[[:alnum:]]{16,}
    | gh[pousr]_[[:alnum:]]{20,}
    | github_pat_\w{20,}
    | glpat-[\w-]{20,}
    | (?:AKIA|ASIA)[A-Z0-9]{16}
    | AIza[\w-]{30,}
    | ya29\.[\w-]{20,}
    | xox[abeprs]-[[:alnum:]-]{10,}
    | (?:npm|hf)_[[:alnum:]]{30,}
    | pypi-[\w-]{40,}
    | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}
)";

/// Values that their surroundings give away. None can hold a space or a shell operator, so a mask
/// never hides part of a command from an approver.
const LABELLED: &str = r#"(?xi-u)
      (?:api[_-]?key|access[_-]?key|secret[_-]?key|secret|token|password|passwd)
        ["']?[\x20\t]*[:=][\x20\t]*["']?(?<assigned>[\w+/.=~-]{12,})
    | bearer[\x20]+(?<bearer>[\w+/.=~-]{16,})
    | authorization["']?:[\x20]*["']?(?:basic|token)[\x20]+(?<header>[\w+/.=~-]{8,})
    | ://[\w.%+-]*:(?<url>[\w.%+=~!*-]{3,})@
"#;

const KEY_MARKER: &str = r"(?-u)-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----";
const KEY_BODY: &str =
    r"(?m-u)[[:alnum:]+/]{16,}={0,2}|[[:alnum:]+/]{2,}={1,2}|^[[:alnum:]+/]{4,}$";

struct Patterns {
    any: Regex,
    tokens: Regex,
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a tested constant")
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns {
    any: compile(&format!("(?:{TOKENS})|(?:{LABELLED})|(?:{KEY_MARKER})")),
    tokens: compile(TOKENS),
});
static LABELLED_VALUES: LazyLock<Regex> = LazyLock::new(|| compile(LABELLED));
static KEY_MARKERS: LazyLock<Regex> = LazyLock::new(|| compile(KEY_MARKER));
static KEY_BODIES: LazyLock<Regex> = LazyLock::new(|| compile(KEY_BODY));

/// Compiles the patterns in the background, for a process that first has to wait for git.
pub fn warm_up() {
    std::thread::spawn(|| LazyLock::force(&PATTERNS).any.is_match(""));
}

/// Adds the place of everything in `text` that has the shape of a secret.
pub fn find(text: &str, spans: &mut Vec<Range<usize>>) {
    if !PATTERNS.any.is_match(text) {
        return;
    }
    spans.extend(tokens(text));
    for found in LABELLED_VALUES.captures_iter(text) {
        // Without a digit, `token = read_token_file` is far more often code than a secret.
        let assigned = found.name("assigned").filter(|value| has_digit(value.as_str()));
        let value = assigned
            .or_else(|| ["bearer", "header", "url"].iter().find_map(|name| found.name(name)));
        spans.extend(value.map(|value| value.range()));
    }
    private_keys(text, false, spans);
}

/// Returns where a shape starts that more of `text` could complete.
pub fn beginning(text: &str) -> Option<usize> {
    let mut spans = Vec::new();
    find(&format!("{text}{:048}.00000000.00000000@", 0), &mut spans);
    let open = spans.into_iter().filter(|span| span.start < text.len() && span.end > text.len());
    open.map(|span| span.start).min()
}

pub fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    PATTERNS.tokens.find_iter(text).map(|found| found.range())
}

/// Adds the bodies of private keys, and returns whether `text` ends inside one.
pub fn private_keys(text: &str, starts_inside: bool, spans: &mut Vec<Range<usize>>) -> bool {
    let mut body = |range: Range<usize>| {
        let start = range.start;
        let runs = KEY_BODIES.find_iter(&text[range]);
        spans.extend(runs.map(|run| start + run.start()..start + run.end()));
    };
    let mut open = starts_inside.then_some(0);
    for marker in KEY_MARKERS.find_iter(text) {
        if let Some(start) = open {
            body(start..marker.start());
        }
        open = marker.as_str().starts_with("-----BEGIN").then_some(marker.end());
    }
    if let Some(start) = open {
        body(start..text.len());
    }
    open.is_some()
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Returns whether the name of a variable or field says that it holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    const WORDS: [&str; 9] = [
        "TOKEN",
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "APIKEY",
        "CREDENTIALS",
        "AUTHORIZATION",
        "COOKIE",
    ];
    let name = name.to_ascii_uppercase();
    name.ends_with("_KEY")
        || name.ends_with("-KEY")
        || name.split(['_', '-']).any(|word| WORDS.contains(&word))
}

pub fn is_secret_field(key: &str, value: &str) -> bool {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"+/.=~_-!@#%^*".contains(&byte);
    value.len() >= 8 && value.bytes().all(is_word) && is_secret_name(key)
}

/// Returns whether a file of this name is where people keep credentials.
pub fn is_secret_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_env = name == ".env" || name.starts_with(".env.");
    (is_env && !ends(&[".example", ".sample", ".template", ".dist"]))
        || ends(&["id_rsa", "id_ecdsa", "id_ed25519", ".p12", ".pfx", ".netrc", ".pgpass"])
}
