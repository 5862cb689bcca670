//! How every command reaches the core and answers: as JSON, or as text that is safe to show.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crossterm::style::{Color, Stylize};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::base::text::visible;
use crate::base::{Cannot, Code, Problem, ProblemKind, Result};
use crate::client::{Handle, Options};
use crate::supervisor::api::Recover;

pub struct Console {
    pub project: PathBuf,
    pub json: bool,
    /// With `--all`, the name of the project that answers.
    pub listed_as: Option<String>,
}

impl Console {
    pub fn new(project: PathBuf, json: bool) -> Self {
        Self { project, json, listed_as: None }
    }

    /// Opens the project, and mends what a dead process left.
    pub fn core(&self) -> Result<Handle> {
        let core = self.open()?;
        mend(&core).map(|()| core)
    }

    /// Returns the folder that was named, as the project's own machine knows it.
    pub fn folder(&self, core: &Handle) -> PathBuf {
        if core.host().is_some() { ".".into() } else { self.project.clone() }
    }

    /// Like [`Self::core`], and mends nothing.
    pub fn open(&self) -> Result<Handle> {
        Handle::open(&self.project, Options::default())
    }

    /// Prints `{"ok":true,…}` with the fields of `body`, or else `text`.
    pub fn answer(&self, body: impl Serialize, text: impl FnOnce() -> String) -> Result<ExitCode> {
        self.conclude(0, body, text)
    }

    /// Like [`Self::answer`], for an answer that may be bad news. `ok` says whether `exit` is 0.
    pub fn conclude(
        &self,
        exit: u8,
        body: impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<ExitCode> {
        if self.json {
            let mut fields = Map::from_iter([("ok".to_owned(), Value::Bool(exit == 0))]);
            if let Value::Object(body) = json!(body) {
                fields.extend(body);
            }
            fields.extend(self.listed_as.iter().map(|name| ("project".into(), json!(name))));
            print_json(&fields)?;
        } else {
            say(&text())?;
        }
        Ok(exit.into())
    }

    /// Returns whether a person is there to answer a question.
    pub fn can_ask(&self) -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// Asks on the terminal. Anything but yes is no.
    pub fn confirm(&self, question: &str) -> Result<bool> {
        write_error(&format!("{} [y/N] ", visible(question)));
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer).cannot("read the answer")?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}

/// Puts right what a dead process left.
pub fn mend(core: &Handle) -> Result<()> {
    // This command may be the one that frees the disk.
    core.call(Recover).or_else(|it| if it.code == Code::DiskFull { Ok(()) } else { Err(it) })
}

/// Prints a line or more on standard output, with hidden characters made visible.
pub fn say(text: &str) -> Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    write(format!("{}\n", visible(text.trim_end_matches('\n'))).as_bytes())
}

/// Like [`say`], on standard error.
pub fn note(text: &str) {
    write_error(&format!("{}\n", visible(text)));
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(value).expect("an answer is JSON");
    line.push(b'\n');
    write(&line)
}

/// Writes bytes to standard output as they are.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // The reader has what it wanted, as with `| head`.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(141),
        written => written.cannot("write the answer"),
    }
}

pub fn write_error(text: &str) {
    let _nowhere_to_say_so = std::io::stderr().write_all(text.as_bytes());
}

pub fn wants_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Colours `text`, which must be safe to show, if `stream` is a terminal that wants colour.
pub fn paint(text: &str, color: Color, stream: &impl IsTerminal) -> String {
    if wants_color(stream) { text.with(color).to_string() } else { text.to_owned() }
}

/// Prints a problem, and returns its exit code.
pub fn report(problem: &Problem, json: bool) -> ExitCode {
    if json {
        let _nowhere_to_say_so = print_json(&json!({ "ok": false, "errors": [problem] }));
    } else {
        let label = |label, color| paint(label, color, &std::io::stderr());
        write_error(&format!("{} {}\n", label("error:", Color::Red), visible(&problem.message)));
        if let Some(hint) = &problem.hint {
            write_error(&format!("{} {}\n", label("hint:", Color::Cyan), visible(hint)));
        }
    }
    if problem.code.kind() == ProblemKind::Usage { 2.into() } else { ExitCode::FAILURE }
}
