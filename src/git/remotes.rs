//! Talks to a remote. Nothing here asks on a terminal.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Output;

use super::watchdog::Objection;
use super::{Git, ObjectId, Repository};
use crate::base::{Cannot, Code, Problem, Result};

/// Answers git from the environment, and so keeps the token off every command line and disk.
const HELPER: &str = r#"!f() { test "$1" != get || printf 'username=oauth2\npassword=%s\n' "$ANVIL_FORGE_TOKEN"; }; f"#;
const NO_LOGIN: [&str; 5] = [
    "Authentication failed",
    "could not read Username",
    "could not read Password",
    "Permission denied (",
    "returned error: 403",
];

pub struct Remote<'a> {
    pub repository: &'a Repository,
    pub name: &'a str,
    /// Such as `https://example.com`. Only this is given the token.
    pub origin: String,
    pub token: &'a str,
    pub objection: Objection<'a>,
}

impl Repository {
    /// Returns the remote that `branch` follows, or else `origin`, or else the only one.
    pub fn remote_for(&self, branch: Option<&str>) -> Result<Option<String>> {
        let listed = self.git().arg("remote").text()?;
        let names = Vec::from_iter(listed.lines().map(str::to_owned));
        let followed = branch.map(|branch| self.setting(&format!("branch.{branch}.remote")));
        let wanted = followed.transpose()?.flatten().into_iter().chain(["origin".to_owned()]);
        Ok(wanted
            .chain(names.first().filter(|_| names.len() == 1).cloned())
            .find(|it| names.contains(it)))
    }

    /// Returns a remote's URL as git uses it, and as it was written.
    pub fn remote_urls(&self, name: &str) -> Result<Vec<String>> {
        let used = self.git().args(["remote", "get-url", "--", name]).answer()?;
        Ok(used.into_iter().chain(self.setting(&format!("remote.{name}.url"))?).collect())
    }

    fn setting(&self, key: &str) -> Result<Option<String>> {
        self.git().args(["config", "--get", key]).answer()
    }

    /// Returns each commit that `later` has and `earlier` lacks, as its short id and subject.
    pub fn commits_between(&self, earlier: &str, later: &str) -> Result<Vec<String>> {
        let git = self.plumbing().args(["rev-list", "--no-commit-header", "--encoding=UTF-8"]);
        let listed = git.args(["--format=%h %s", later, &format!("^{earlier}"), "--"]).text()?;
        Ok(listed.lines().map(str::to_owned).collect())
    }
}

fn said(output: &Output) -> String {
    let text = [&output.stderr[..], &output.stdout].concat();
    let text = String::from_utf8_lossy(&text);
    let is_noise = |line: &str| {
        ["", "Done", "remote:"].contains(&line)
            || ["To ", "hint:"].iter().any(|it| line.starts_with(it))
    };
    let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !is_noise(line)));
    lines[lines.len().saturating_sub(30)..].iter().map(|line| format!("\n  {line}")).collect()
}

fn lacks_login(output: &Output) -> bool {
    !output.status.success() && NO_LOGIN.iter().any(|sign| said(output).contains(sign))
}

impl Remote<'_> {
    /// Tries the token, and then git's own login. No helper of the user's is shown the token, since
    /// it would keep it.
    fn run(&self, arguments: &[&str]) -> Result<Output> {
        let git = || self.repository.inert().off_terminal().env("GIT_TERMINAL_PROMPT", "0");
        let helper = format!("credential.{}.helper", self.origin);
        let with_token = git().set(&helper, "").set(&helper, HELPER);
        let with_token = with_token.env("ANVIL_FORGE_TOKEN", self.token).args(arguments);
        let first = with_token.output_unless(self.objection)?;
        if !lacks_login(&first) {
            return Ok(first);
        }
        let second = git().args(arguments).output_unless(self.objection)?;
        Ok(if lacks_login(&second) { first } else { second })
    }

    fn read(&self, arguments: &[&str]) -> Result<String> {
        let output = self.run(arguments)?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let message = format!("Git cannot read from {}:{}", self.name, said(&output));
        let code = if lacks_login(&output) { Code::LoginRefused } else { Code::GitFailed };
        Err(Problem::new(code, message).hint(format!(
            "Nothing was changed. Check that `git fetch {}` works without asking for anything: an SSH key must be in its agent.",
            self.name
        )))
    }

    /// Returns the tips of the branches that match these names or globs.
    pub fn branches(&self, patterns: &[&str]) -> Result<BTreeMap<String, ObjectId>> {
        let patterns = Vec::from_iter(patterns.iter().map(|it| format!("refs/heads/{it}")));
        let mut arguments = vec!["ls-remote", "--heads", "--", self.name];
        arguments.extend(patterns.iter().map(String::as_str));
        let listed = self.read(&arguments)?;
        let tips = listed.lines().filter_map(|line| line.split_once("\trefs/heads/"));
        Ok(tips.map(|(id, name)| (name.to_owned(), ObjectId::new(id))).collect())
    }

    /// Fetches a branch into a ref of Anvil's own, and leaves all of the user's as they are.
    pub fn fetch(&self, branch: &str, own_ref: &str) -> Result<ObjectId> {
        self.repository.unlock_ref(own_ref);
        self.read(&[
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--refmap=",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-maintenance",
            "--",
            self.name,
            &format!("+refs/heads/{branch}:{own_ref}"),
        ])?;
        self.repository.plumbing().args(["rev-parse", "--verify", own_ref]).id()
    }

    /// Moves `branch` to `commit` if it is still at `old`, and returns whether it was.
    pub fn push(&self, branch: &str, old: Option<&ObjectId>, commit: &ObjectId) -> Result<bool> {
        let output = self.run(&[
            "push",
            "--porcelain",
            "--no-follow-tags",
            "--recurse-submodules=no",
            &format!("--force-with-lease=refs/heads/{branch}:{}", old.map_or("", ObjectId::as_str)),
            "--",
            self.name,
            &format!("{commit}:refs/heads/{branch}"),
        ])?;
        if output.status.success() || self.branches(&[branch])?.get(branch) != old {
            return Ok(output.status.success());
        }
        let message = format!("{} did not take the push to {branch}:{}", self.name, said(&output));
        let next = if lacks_login(&output) {
            "Use a login that may write to the repository"
        } else {
            "Mend what it names"
        };
        Err(Problem::new(Code::PushRejected, message)
            .hint(format!("The work is safe in its worktree. {next}, then publish again.")))
    }

    /// Runs the user's `pre-push` hook in their checkout, as `git push` would. It runs apart from
    /// the push, and without the variables `withheld`, so that it meets no token.
    pub fn run_pre_push(
        &self,
        (branch, old): (&str, Option<&ObjectId>),
        commit: &ObjectId,
        withheld: &[&str],
    ) -> Result<()> {
        let repository = self.repository;
        if !repository.hooks_folder()?.join("pre-push").exists()
            && repository.configured_hooks("pre-push")?.is_empty()
        {
            return Ok(());
        } else if Git::version()?.0 < [2, 40] {
            return Err(Problem::new(
                Code::GitTooOld,
                "This git cannot run your pre-push hook apart",
            )
            .hint("Install git 2.40 or later."));
        }
        let old = old.map_or_else(|| "0".repeat(commit.len()), ToString::to_string);
        let line = format!("{commit} {commit} refs/heads/{branch} {old}\n");
        let input = tempfile::NamedTempFile::new()
            .and_then(|mut file| file.write_all(line.as_bytes()).map(|()| file))
            .cannot("write the hook's input")?;
        let url = repository.git().args(["remote", "get-url", "--push", "--", self.name]).text()?;
        let git = repository.git().off_terminal().without(withheld);
        let git = git.args(["hook", "run", "--ignore-missing", "--to-stdin"]).arg(input.path());
        let output = git.args(["pre-push", "--", self.name, &url]).output_unless(self.objection)?;
        if output.status.success() {
            return Ok(());
        }
        Err(Problem::new(Code::HookFailed, format!("Your pre-push hook failed{}", said(&output)))
            .hint("Nothing was pushed. Mend what it names, then publish again."))
    }
}
