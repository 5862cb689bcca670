//! Runs the `git` program, and turns its failures into problems.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::model::{Context, Problem, Result};

/// Set when Anvil is started from a git hook or alias, and they would redirect or reword commands.
const INHERITED: [&str; 12] = [
    "GIT_DIFF_OPTS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// Settings under which git runs no hook or monitor, and stays out of submodules.
const INERT: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.useReplaceRefs=false",
    "submodule.recurse=false",
    "i18n.commitEncoding=UTF-8",
];

/// One run of `git`.
pub struct Git {
    command: Command,
    input: Option<Vec<u8>>,
}

/// Returns `program`, with the environment that every run of git gets.
pub(super) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
    for name in INHERITED {
        command.env_remove(name);
    }
    command
}

/// Returns the arguments behind [`Git::inert`].
pub(super) fn inert_arguments() -> impl Iterator<Item = &'static str> {
    INERT.into_iter().flat_map(|setting| ["-c", setting])
}

/// Splits output that git wrote under `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Returns the problem for a run of git that failed and said `said`.
pub(super) fn failure(said: &[u8]) -> Problem {
    let said = String::from_utf8_lossy(said);
    let message = format!("git failed: {}", said.trim());
    if said.contains("No space left on device") || said.contains("Disk quota exceeded") {
        return Problem::disk_full(message);
    }
    Problem::failed("GIT_FAILED", message)
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        let mut command = command("git");
        command.arg("-C").arg(folder).stdin(Stdio::null());
        Self { command, input: None }
    }

    /// Turns off hooks, monitors and recursion into submodules. Goes before the subcommand.
    #[must_use]
    pub fn inert(self) -> Self {
        self.args(inert_arguments())
    }

    /// Overrides the user's configuration with `key=value` settings. Goes before the subcommand.
    #[must_use]
    pub fn with(self, settings: &[&str]) -> Self {
        self.args(settings.iter().flat_map(|setting| ["-c", setting]))
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    #[must_use]
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    #[must_use]
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Returns whatever git answered, also when it failed.
    pub fn output(self) -> Result<Output> {
        match self.collect() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err(Problem::failed("GIT_NOT_INSTALLED", "The git program is not on PATH")
                    .hint("Install git, then try again."))
            }
            output => output.cannot("run git"),
        }
    }

    /// Returns standard output, or a problem that quotes git.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(failure(&output.stderr))
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    /// Returns standard output without its last newline.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end_matches('\n').to_owned())
    }

    fn collect(mut self) -> std::io::Result<Output> {
        let Some(input) = self.input else { return self.command.output() };
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.spawn()?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        std::thread::scope(|scope| {
            // If git stops reading, its exit status says why.
            scope.spawn(move || stdin.write_all(&input));
            child.wait_with_output()
        })
    }
}
