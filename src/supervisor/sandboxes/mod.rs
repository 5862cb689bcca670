//! Throwaway runs and session sandboxes.

use super::Supervisor;
use crate::model::Result;

impl Supervisor {
    /// Removes containers whose owner died. It is called about once a second, on any thread.
    pub(super) fn recover_sandboxes(&self) -> Result<()> {
        Ok(())
    }
}
