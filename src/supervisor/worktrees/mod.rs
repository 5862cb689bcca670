//! A session's worktree: create it, harvest it, and integrate or discard it.

use std::collections::HashSet;
use std::path::PathBuf;

use super::{Config, SessionLock, Supervisor};
use crate::model::review::{Review, Worktree};
use crate::model::session::Session;
use crate::model::{Problem, Result, SessionId};

/// Where new worktrees start.
pub(super) struct Base;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Testing {
    Run,
    /// After a stopped or interrupted turn.
    Skip,
}

fn not_built<T>() -> Result<T> {
    Err(Problem::failed("INTERNAL_ERROR", "This build cannot manage worktrees"))
}

impl Supervisor {
    /// Refuses a project without a repository or a commit, and a base that names no commit.
    pub(super) fn check_base(&self, _base: Option<&str>) -> Result<Base> {
        not_built()
    }

    /// Refuses a context path that would leave a worktree made from `base`.
    pub(super) fn check_context_path(&self, _base: &Base, _path: &str) -> Result<()> {
        not_built()
    }

    /// Returns the names that a branch or a folder already has.
    pub(super) fn worktree_names_in_use(&self, _config: &Config) -> Result<HashSet<String>> {
        not_built()
    }

    /// Makes and records the worktree, or leaves nothing behind. The caller holds the lock.
    pub(super) fn create_worktree(
        &self,
        _config: &Config,
        _session: &Session,
        _base: &Base,
    ) -> Result<Worktree> {
        not_built()
    }

    /// Refuses a follow-up whose worktree is discarded or gone.
    pub(super) fn check_follow_up(&self, _session: &Session) -> Result<()> {
        not_built()
    }

    /// Makes the worktree active for a turn, and runs its set-up if that has not succeeded yet.
    pub(super) async fn prepare_worktree(
        &self,
        _config: &Config,
        _session: &Session,
        _lock: &SessionLock,
    ) -> Result<Worktree> {
        not_built()
    }

    /// Writes the marked block into `path` of the worktree, and returns the file's full path.
    pub(super) fn inject_context(
        &self,
        _session: &Session,
        _path: &str,
        _context: &str,
    ) -> Result<PathBuf> {
        not_built()
    }

    /// Records the review, its tests, `artifact.created` for each file, and `runtime.harvest.recorded`.
    pub(super) async fn record_harvest(
        &self,
        _config: &Config,
        _session: &Session,
        _lock: &SessionLock,
        _testing: Testing,
    ) -> Result<Review> {
        not_built()
    }

    /// Completes or reports what a dead process left unfinished. It is called about once a second.
    pub(super) fn recover_worktrees(&self) -> Result<()> {
        Ok(())
    }

    pub fn worktree(&self, _id: &SessionId) -> Result<Option<Worktree>> {
        not_built()
    }

    /// Returns the session's latest review.
    pub fn review(&self, _id: &SessionId) -> Result<Option<Review>> {
        not_built()
    }
}
