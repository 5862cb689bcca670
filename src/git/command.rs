//! Runs the `git` program, and turns its failures into problems.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::ObjectId;
use super::remains::presence_in;
use super::watchdog::Objection;
use crate::base::{Cannot, Code, Problem, Result};

/// Set when Anvil is started from a git hook or alias, and they would redirect or reword commands.
const INHERITED: [&str; 14] = [
    "GIT_CONFIG",
    "GIT_QUARANTINE_PATH",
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

/// One run of `git`.
pub struct Git {
    command: Command,
    input: Option<Vec<u8>>,
    /// A folder that an agent can write.
    work_tree: Option<PathBuf>,
    refusal: Option<Problem>,
}

/// Returns `program`, with the environment that every run of git gets.
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
    for name in INHERITED {
        command.env_remove(name);
    }
    // A relative folder would count from an agent's worktree.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = || std::env::split_paths(&path);
    if !path.is_empty() && folders().any(|folder| folder.is_relative()) {
        let absolute = std::env::join_paths(folders().filter(|folder| folder.is_absolute()));
        command.env("PATH", absolute.unwrap_or_default());
    }
    command
}

/// Makes the paths in git's variables mean the same from every folder.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn anchor_variables() {
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"] {
        if let Some(path) = std::env::var_os(name).and_then(|path| std::path::absolute(path).ok()) {
            // SAFETY: the caller's promise.
            unsafe { std::env::set_var(name, path) };
        }
    }
}

fn words(command: &Command) -> String {
    Vec::from_iter(command.get_args().map(OsStr::to_string_lossy)).join(" ")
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
    Problem::new(Code::GitFailed, message)
}

/// Many of git's answers are a failure, so one that was killed must not pass for having said no.
fn unless_killed(output: Output) -> Result<Output> {
    match output.status.signal() {
        Some(signal @ (libc::SIGKILL | libc::SIGTERM)) => {
            Err(Problem::new(Code::GitKilled, format!("git was killed by signal {signal}"))
                .hint("The system may be short of memory. Try again."))
        }
        _ => Ok(output),
    }
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        let mut command = command("git");
        command.arg("-C").arg(folder).stdin(Stdio::null());
        Self { command, input: None, work_tree: None, refusal: None }
    }

    /// Returns the first two numbers of git's version, and the line that gives it.
    pub fn version() -> Result<([u32; 2], String)> {
        let said = Self::at(Path::new("/")).arg("version").text()?;
        let mut numbers =
            said.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
        Ok(([(); 2].map(|()| numbers.next().unwrap_or(0)), said))
    }

    /// Makes the run fail with `problem`, before it starts.
    #[must_use]
    pub(super) fn refusing(self, problem: Problem) -> Self {
        Self { refusal: Some(problem), ..self }
    }

    /// Works on the files in `work_tree`, where an agent may have left anything.
    #[must_use]
    pub(super) fn on_files(self, work_tree: &Path) -> Self {
        Self { work_tree: Some(work_tree.to_owned()), ..self.env("GIT_WORK_TREE", work_tree) }
    }

    /// Shares `lock` with git, so that it is not free before git has ended, even if Anvil dies.
    pub fn holding(mut self, lock: &std::fs::File) -> Result<Self> {
        self.command.stdin(lock.try_clone().cannot("share a lock with git")?);
        Ok(self)
    }

    /// Lets the variables by which the user names a repository count.
    #[must_use]
    pub(super) fn where_named(self) -> Self {
        let named = ["GIT_DIR", "GIT_WORK_TREE"].map(|name| Some((name, std::env::var_os(name)?)));
        named.into_iter().flatten().fold(self, |git, (name, value)| git.env(name, value))
    }

    /// Keeps a signer from asking on a terminal that another program is reading.
    #[must_use]
    pub(super) fn off_terminal(mut self) -> Self {
        crate::process::leave_terminal(&mut self.command);
        // GnuPG's agent opens the terminal by name, and without one takes that of its own start.
        // This one cannot be opened: pinentry-curses would read /dev/null for ever.
        self.env("GPG_TTY", "/dev/null/none")
    }

    #[must_use]
    pub(super) fn without(mut self, variables: &[&str]) -> Self {
        variables.iter().for_each(|name| _ = self.command.env_remove(name));
        self
    }

    /// Like [`Self::with`], for a key that may hold `=`.
    #[must_use]
    pub(super) fn set(self, key: &str, value: &str) -> Self {
        let variable = format!("ANVIL_GIT_{}", self.command.get_args().len());
        self.arg(format!("--config-env={key}={variable}")).env(&variable, value)
    }

    /// Returns a shell that runs `script` with `arguments`, followed by this git's own.
    pub(super) fn into_script(self, script: &str, arguments: &[&OsStr]) -> Result<Command> {
        let mut shell = command("sh");
        shell.args(["-c", script, "anvil-git"]).args(arguments).args(self.command.get_args());
        shell.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        self.refusal.map_or(Ok(shell), Err)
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
        self.output_unless(&|| Ok(()))
    }

    pub(super) fn output_unless(mut self, objection: Objection) -> Result<Output> {
        if let Some(problem) = self.refusal {
            return Err(problem);
        }
        tracing::debug!("git {}", words(&self.command));
        if self.input.is_some() {
            self.command.stdin(Stdio::piped());
        } else if let Some(presence) = self.work_tree.as_deref().and_then(presence_in) {
            self.command.stdin(presence);
        }
        let mut child = match self.command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Err(Problem::new(Code::GitNotInstalled, "The git program is not on PATH")
                    .hint("Install git, then try again."));
            }
            child => child.cannot("run git")?,
        };
        let (pid, (running, ended)) = (child.id(), std::sync::mpsc::channel());
        std::thread::scope(|scope| {
            if let Some((mut stdin, input)) = child.stdin.take().zip(self.input) {
                // If git stops reading, its exit status says why.
                scope.spawn(move || stdin.write_all(&input));
            }
            let work_tree = self.work_tree.as_deref();
            let watchdog =
                scope.spawn(move || super::watchdog::watch(pid, work_tree, &ended, objection));
            let output = child.wait_with_output().cannot("run git");
            drop(running);
            watchdog.join().ok().flatten().map_or(output, Err).and_then(unless_killed)
        })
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

    /// Like [`Self::text`], for a question to which a failure is git's no.
    pub fn answer(self) -> Result<Option<String>> {
        let Output { status, stdout, .. } = self.output()?;
        Ok(status.success().then(|| without_last_newline(&stdout)))
    }

    /// Returns the one id that git printed.
    pub fn id(self) -> Result<ObjectId> {
        self.text().map(ObjectId::new)
    }

    /// Returns standard output without its last newline.
    pub fn text(self) -> Result<String> {
        Ok(without_last_newline(&self.bytes()?))
    }
}

fn without_last_newline(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches('\n').to_owned()
}
