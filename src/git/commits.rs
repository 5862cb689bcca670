//! Commits and refs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::watchdog::Objection;
use super::{Git, ObjectId, Repository, records};
use crate::base::{Code, Problem, Result};

/// The values of git's three variables for an author.
pub struct Author([String; 3]);

impl Repository {
    /// Returns the commit that `revision` names in the user's checkout, if any.
    pub fn commit_of(&self, revision: &str) -> Result<Option<ObjectId>> {
        self.resolve(&format!("{revision}^{{commit}}"))
    }

    pub fn tree_of(&self, commit: &str) -> Result<ObjectId> {
        self.plumbing().args(["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).id()
    }

    pub fn tip(&self, branch: &str) -> Result<Option<ObjectId>> {
        self.commit_of(&format!("refs/heads/{branch}"))
    }

    pub fn resolve(&self, revision: &str) -> Result<Option<ObjectId>> {
        let git = self.git().args(["rev-parse", "--quiet", "--verify", "--end-of-options"]);
        Ok(git.arg(revision).answer()?.map(ObjectId::new))
    }

    pub fn parent_of(&self, commit: &str) -> Result<ObjectId> {
        self.plumbing().args(["rev-parse", "--verify", &format!("{commit}^")]).id()
    }

    pub fn merge_base(&self, first: &str, second: &str) -> Result<Option<ObjectId>> {
        Ok(self.plumbing().args(["merge-base", first, second]).answer()?.map(ObjectId::new))
    }

    pub fn is_branch_name(&self, name: &str) -> Result<bool> {
        let check = self.plumbing().args(["check-ref-format", &format!("refs/heads/{name}")]);
        Ok(!name.starts_with('-') && name != "HEAD" && check.answer()?.is_some())
    }

    /// Fails unless a branch `name` could be made.
    pub fn require_new_branch(&self, name: &str) -> Result<()> {
        if !self.is_branch_name(name)? {
            return Err(Problem::new(
                Code::InvalidBranch,
                format!("`{name}` cannot be a branch's name"),
            )
            .hint("Leave out spaces, `..` and the characters ~ ^ : ? * [ and \\."));
        }
        let family = format!("refs/heads/{}", name.split('/').next().unwrap_or(name));
        let branches = self.refs(&[&family])?;
        let mut branches = branches.iter().filter_map(|it| it.strip_prefix("refs/heads/"));
        match branches.find(|it| Path::new(it).starts_with(name) || Path::new(name).starts_with(it))
        {
            Some(taken) => Err(Problem::new(
                Code::BranchExists,
                format!("Cannot make the branch {name}, because {taken} exists"),
            )
            .hint(format!(
                "Rename that one with `git branch -m {taken} NEW-NAME`, then try again."
            ))),
            None => Ok(()),
        }
    }

    /// Fails if the branch exists.
    pub fn create_branch(&self, name: &str, commit: &str) -> Result<()> {
        self.move_branch(name, "", commit)
    }

    /// Moves a branch that is checked out nowhere, unless it has left `old`.
    pub fn move_branch(&self, name: &str, old: &str, new: &str) -> Result<()> {
        let name = format!("refs/heads/{name}");
        self.proper().plumbing().args(["update-ref", "-m", "anvil", &name, new, old]).run()
    }

    pub fn is_ancestor(&self, earlier: &str, later: &str) -> Result<bool> {
        let git = self.plumbing().args(["merge-base", "--is-ancestor", earlier, later]);
        Ok(git.output()?.status.success())
    }

    /// Makes a commit for Anvil's own records. The same arguments give the same commit.
    pub fn keep(&self, tree: &str, parents: &[&str], message: &str) -> Result<ObjectId> {
        let mut git = self.plumbing();
        for role in ["AUTHOR", "COMMITTER"] {
            git = git
                .env(&format!("GIT_{role}_NAME"), "Anvil")
                .env(&format!("GIT_{role}_EMAIL"), "anvil@localhost")
                .env(&format!("GIT_{role}_DATE"), "@946684800 +0000");
        }
        commit_tree(git, "--no-gpg-sign", tree, parents, message).id()
    }

    /// Makes a commit as the user, signed if they sign theirs. A signer may wait for a person, and
    /// with `may_prompt` ask on the terminal.
    pub fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        may_prompt: bool,
        objection: Objection,
    ) -> Result<ObjectId> {
        self.commit_by(tree, parents, (None, message), may_prompt, objection)
    }

    /// Returns who wrote a commit, and its message.
    pub fn authorship(&self, commit: &str) -> Result<(Author, String)> {
        let git =
            self.plumbing().args(["rev-list", "-1", "--no-commit-header", "--encoding=UTF-8"]);
        let text = git.args(["--format=%an%x00%ae%x00%aI%x00%B", commit]).text()?;
        let mut fields = text.split('\0');
        let mut next = || fields.next().unwrap_or_default().to_owned();
        Ok((Author([next(), next(), next()]), next()))
    }

    /// Like [`Self::commit`], for what somebody else may have written.
    pub fn commit_by(
        &self,
        tree: &str,
        parents: &[&str],
        (author, message): (Option<&Author>, &str),
        may_prompt: bool,
        objection: Objection,
    ) -> Result<ObjectId> {
        let variables = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter();
        let variables = variables.zip(author.into_iter().flat_map(|author| &author.0));
        let git = variables.fold(self.inert(), |git, (name, value)| git.env(name, value));
        if !self.signs_commits()? {
            return commit_tree(git, "--no-gpg-sign", tree, parents, message).id();
        }
        let git = if may_prompt { git } else { git.off_terminal() };
        let signed =
            commit_tree(git, "--gpg-sign", tree, parents, message).output_unless(objection)?;
        if signed.status.success() {
            return Ok(ObjectId::new(String::from_utf8_lossy(&signed.stdout).trim()));
        }
        let cause = match signed.status.code() {
            None => "it was cancelled".to_owned(),
            Some(_) => super::command::failure(&signed.stderr).message,
        };
        Err(Problem::new(Code::SigningFailed, format!("Cannot sign the commit: {cause}")).hint(
        "Check that `git commit` can sign here. A locked key needs a terminal to ask on, or an agent that holds it.",
    ))
    }

    /// Takes out the comments that hooks have added, where the user has `git commit` do so.
    pub fn cleaned(&self, message: String) -> Result<String> {
        if self.git().args(["config", "commit.cleanup"]).answer()?.as_deref() != Some("strip") {
            return Ok(message);
        }
        self.git().args(["stripspace", "--strip-comments"]).input(message).text()
    }

    pub fn signs_commits(&self) -> Result<bool> {
        let set = self.git().args(["config", "--type=bool", "commit.gpgSign"]).answer()?;
        Ok(set.as_deref() == Some("true"))
    }

    /// Fails unless git knows who commits.
    pub fn require_identity(&self) -> Result<()> {
        for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            if !self.git().args(["var", role]).output()?.status.success() {
                return Err(Problem::new(
                    Code::GitIdentityMissing,
                    "Git does not know who you are",
                )
                .hint("Set `git config user.name` and `git config user.email`, then try again."));
            }
        }
        Ok(())
    }

    /// Returns the variables that `git commit` gives its hooks.
    pub fn hook_variables(&self) -> Result<BTreeMap<OsString, OsString>> {
        let author = self.git().args(["var", "GIT_AUTHOR_IDENT"]).text()?;
        let (name, rest) = author.split_once(" <").unwrap_or_default();
        let (email, date) = rest.split_once("> ").unwrap_or_default();
        let variables = [
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_AUTHOR_DATE", &format!("@{date}")),
            ("GIT_EDITOR", ":"),
        ];
        Ok(variables.map(|(name, value)| (name.into(), value.into())).into())
    }

    /// Sets a ref of Anvil's own. The caller holds the lock of the session that it belongs to.
    pub fn set_ref(&self, name: &str, commit: &str) -> Result<()> {
        self.unlock_ref(name);
        self.proper().plumbing().args(["update-ref", "-m", "anvil", name, commit]).run()
    }

    /// Returns the full names of the refs that match `arguments` of `git for-each-ref`.
    pub fn refs(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let git = self.plumbing().args(["for-each-ref", "--format=%(refname)"]);
        Ok(git.args(arguments).text()?.lines().map(str::to_owned).collect())
    }

    /// Returns each working tree that exists, with the branch that is checked out there.
    pub fn checkouts(&self) -> Result<Vec<(PathBuf, Option<String>)>> {
        let listed = self.git().args(["worktree", "list", "--porcelain", "-z"]).bytes()?;
        let mut checkouts = Vec::new();
        for record in records(&listed) {
            if let Some(path) = record.strip_prefix(b"worktree ") {
                let path = PathBuf::from(OsStr::from_bytes(path));
                // A submodule's own checkout is listed as its git directory.
                let own = path == self.common_dir && self.git_dir()? == self.common_dir;
                checkouts.push((if own { self.checkout.clone() } else { path }, None));
            } else if let Some(name) = record.strip_prefix(b"branch refs/heads/")
                && let Some((_, branch)) = checkouts.last_mut()
            {
                *branch = Some(String::from_utf8_lossy(name).into_owned());
            }
        }
        // Git's list knows nothing of a checkout that only its variables name.
        let is_named = self.named_git_dir.as_ref() == Some(&self.common_dir);
        if let Some(main) = checkouts.first_mut().filter(|_| is_named) {
            *main = (self.checkout.clone(), self.branch());
        }
        checkouts
            .retain(|(path, _)| path.join(".git").exists() || (is_named && *path == self.checkout));
        Ok(checkouts)
    }

    /// Returns the git directory of this checkout alone.
    pub fn git_dir(&self) -> Result<PathBuf> {
        if self.named_git_dir.is_none() && self.checkout.join(".git") == self.common_dir {
            return Ok(self.common_dir.clone());
        }
        self.path_from(&["--git-dir"])
    }

    /// Returns the folder of the user's hooks. A relative setting counts from their checkout.
    pub fn hooks_folder(&self) -> Result<PathBuf> {
        self.path_from(&["--git-path", "hooks"])
    }

    fn path_from(&self, question: &[&str]) -> Result<PathBuf> {
        let path =
            self.git().args(["rev-parse", "--path-format=absolute"]).args(question).bytes()?;
        Ok(OsStr::from_bytes(path.strip_suffix(b"\n").unwrap_or(&path)).into())
    }
}

fn commit_tree(git: Git, sign: &str, tree: &str, parents: &[&str], text: &str) -> Git {
    let parents = parents.iter().flat_map(|parent| ["-p", parent]);
    let message = format!("{}\n", text.trim_end());
    git.args(["commit-tree", sign]).args(parents).arg(tree).input(message)
}
