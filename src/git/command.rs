//! Runs the `git` program, and turns its failures into problems.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::model::{Context, Problem, Result};

/// Set when Anvil is started from a git hook or alias, and they would redirect every command.
const INHERITED: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// One run of `git`.
pub struct Git(Command);

impl Git {
    pub fn at(folder: &Path) -> Self {
        let mut command = Command::new("git");
        command.arg("-C").arg(folder).stdin(Stdio::null());
        command.env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
        for name in INHERITED {
            command.env_remove(name);
        }
        Self(command)
    }

    #[must_use]
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.0.arg(arg);
        self
    }

    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    /// Returns whatever git answered, also when it failed.
    pub fn output(mut self) -> Result<Output> {
        match self.0.output() {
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
        let said = String::from_utf8_lossy(&output.stderr);
        Err(Problem::failed("GIT_FAILED", format!("git failed: {}", said.trim())))
    }

    /// Returns standard output without its last newline.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end_matches('\n').to_owned())
    }
}
