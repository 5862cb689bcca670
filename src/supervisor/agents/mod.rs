//! Defined agents: their sessions and their tool loop.

use super::{ProjectFile, SessionLock, Supervisor, Workplace};
use crate::model::{Problem, Result, SessionId};

impl Supervisor {
    /// Works on a defined agent's session until it is idle or parked.
    pub(super) async fn run_defined(&self, _workplace: &Workplace<'_>) -> Result<()> {
        Err(Problem::failed("INTERNAL_ERROR", "This build cannot run defined agents"))
    }

    /// Takes care of a session whose worker died, or returns `false` to have it marked interrupted.
    pub(super) fn recover_defined(&self, _id: &SessionId, _lock: &SessionLock) -> Result<bool> {
        Ok(false)
    }

    /// Returns the definitions that need `anvil trust` before their commands may run.
    pub(super) fn definition_files(&self) -> Result<Vec<ProjectFile>> {
        Ok(Vec::new())
    }
}
