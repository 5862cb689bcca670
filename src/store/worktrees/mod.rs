//! The tables of worktrees and reviews.

use std::path::{Path, PathBuf};

use super::Tx;
use crate::model::{Result, SessionId};

impl Tx<'_> {
    /// Returns the checkout that the managed worktree at `path` was made from.
    pub fn checkout_behind(&self, path: &Path) -> Result<Option<PathBuf>> {
        let sql = "SELECT checkout FROM worktrees WHERE path = ?";
        self.row(sql, [path.to_string_lossy()], |row| row.get::<_, String>(0).map(PathBuf::from))
    }

    pub fn count_ready_worktrees(&self) -> Result<usize> {
        Ok(self
            .row("SELECT count(*) FROM worktrees WHERE status = 'ready'", [], |row| row.get(0))?
            .unwrap_or(0))
    }

    /// Leaves a worktree ready to harvest once no turn works in it, however the turn ended.
    pub fn release_worktree(&self, session: &SessionId) -> Result<()> {
        let sql =
            "UPDATE worktrees SET status = 'ready' WHERE session_id = ? AND status = 'active'";
        self.execute(sql, [session]).map(drop)
    }
}
