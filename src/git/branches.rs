//! The branches that sessions work on: what to call them, and how to know them.

use std::collections::HashSet;
use std::fs;

use super::Repository;
use crate::base::{Code, Problem, Result};

const USUAL_PREFIX: &str = "anvil/";

pub struct SessionBranches(HashSet<String>);

impl SessionBranches {
    /// Takes a branch's short or full name.
    pub fn has(&self, branch: &str) -> bool {
        let branch = branch.strip_prefix("refs/heads/").unwrap_or(branch);
        branch.starts_with(USUAL_PREFIX) || self.0.contains(branch)
    }
}

impl Repository {
    /// Returns what comes before a session's name. It loses its slashes if a branch is in the way,
    /// since git cannot have both `anvil` and `anvil/fix`.
    pub fn branch_prefix(&self, configured: Option<&str>) -> Result<String> {
        let prefix = configured.unwrap_or(USUAL_PREFIX);
        if configured.is_some() && !self.is_branch_name(&format!("{prefix}name"))? {
            let message = format!("`{prefix}` cannot start a branch's name");
            return Err(Problem::new(Code::InvalidBranch, message)
                .hint("Give `branch_prefix` under [worktree] a value such as `agents/`."));
        }
        for (slash, _) in prefix.match_indices('/') {
            if self.tip(&prefix[..slash])?.is_some() {
                return Ok(prefix.replace('/', "-"));
            }
        }
        Ok(prefix.to_owned())
    }

    /// Goes by each worktree's note, since the prefix may have changed.
    pub fn session_branches(&self) -> SessionBranches {
        let notes = fs::read_dir(self.common_dir.join("anvil/worktrees")).into_iter().flatten();
        let read = |folder: fs::DirEntry| fs::read_to_string(folder.path().join("branch")).ok();
        SessionBranches(notes.flatten().filter_map(read).collect())
    }

    /// Returns whether `commit` is in the user's own history, rather than only in a session's.
    pub fn is_users(&self, commit: &str) -> Result<bool> {
        if self.commit_of("HEAD")?.as_deref() == Some(commit) {
            return Ok(true);
        }
        let holders =
            self.refs(&["--contains", commit, "refs/heads", "refs/remotes", "refs/tags"])?;
        let sessions = self.session_branches();
        Ok(holders.iter().any(|name| !sessions.has(name)))
    }
}
