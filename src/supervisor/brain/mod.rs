//! Search, context packs and memory.

use super::{Config, Supervisor};
use crate::model::Result;
use crate::model::review::Review;
use crate::model::session::Session;

impl Supervisor {
    /// Returns the context that a turn starts with.
    pub(super) fn session_context(&self, config: &Config, session: &Session) -> Result<String> {
        let tests =
            config.test_command(&session.agent).map(|line| format!("\nTest command: {line}"));
        Ok(format!("Goal: {}{}\n", session.goal, tests.unwrap_or_default()))
    }

    /// Proposes what is worth keeping from a harvest.
    pub(super) fn learn_from(&self, _session: &Session, _review: &Review) -> Result<()> {
        Ok(())
    }
}
