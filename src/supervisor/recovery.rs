//! Puts right what a dead process left. Whoever comes next does it, since no daemon can.

use std::time::Duration;

use super::Supervisor;
use crate::model::session::SessionStatus;
use crate::model::{Result, SessionId};
use crate::process::end_leftovers;

impl Supervisor {
    /// Call it at the start, and whenever a subscription's slow poll returns. With nothing to
    /// mend, it writes nothing.
    pub fn recover(&self) -> Result<()> {
        if !self.store.exists() {
            return Ok(());
        }
        for session in self.store.read(|tx| tx.live_sessions())? {
            self.recover_session(&session.id)?;
        }
        self.expire_overdue()?;
        self.recover_worktrees()?;
        self.recover_sandboxes()
    }

    fn recover_session(&self, id: &SessionId) -> Result<()> {
        let Some(lock) = self.store.lock_session(id, Duration::ZERO)? else { return Ok(()) };
        // The turn may have ended well, or never begun, between the list and the lock.
        let Ok(state) = self.store.read(|tx| tx.session_state(id)) else { return Ok(()) };
        if state.parked {
            drop(lock);
            return self.resume_parked(id);
        }
        if state.status.is_live() {
            end_leftovers(id, state.guard);
            let _already_gone = state.worker_folder.map(std::fs::remove_dir_all);
            if self.recover_defined(id, &lock)? {
                return Ok(());
            }
            self.abandon_turn(
                id,
                SessionStatus::Interrupted,
                "Its worker died before the turn ended",
            )?;
        }
        Ok(())
    }
}
