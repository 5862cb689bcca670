//! What a person said to a session that no turn has taken yet.

use rusqlite::params;

use super::Tx;
use crate::model::{Result, SessionId};
use crate::redact::Redacted;

pub struct QueuedMessage {
    pub text: String,
    /// Names the unredacted text, where that differs.
    pub original: Option<String>,
}

impl Tx<'_> {
    pub fn queue_message(
        &self,
        session: &SessionId,
        text: &Redacted,
        original: Option<&str>,
    ) -> Result<()> {
        let sql = "INSERT INTO messages (session_id, text, original) VALUES (?, ?, ?)";
        self.execute(sql, params![session, text, original]).map(drop)
    }

    /// Removes the queued messages and returns them, oldest first.
    pub fn take_messages(&self, session: &SessionId) -> Result<Vec<QueuedMessage>> {
        let sql = "SELECT text, original FROM messages WHERE session_id = ? ORDER BY id";
        let messages = self.rows(sql, [session], |row| {
            Ok(QueuedMessage { text: row.get(0)?, original: row.get(1)? })
        })?;
        self.execute("DELETE FROM messages WHERE session_id = ?", [session])?;
        Ok(messages)
    }
}
