//! What a person said to a session that has not reached its agent.
//!
//! A message is queued, then taken by a turn, then delivered. Until it is delivered it can be
//! withheld, and then it is kept for the person to see and never sent.

use rusqlite::{Row, params};

use crate::base::redact::Redacted;
use crate::base::{Result, SessionId};
use crate::sessions::api::UnsentMessage;
use crate::store::{Store, Tx};

pub struct QueuedMessage {
    pub id: i64,
    pub text: String,
    /// Names the unredacted text, where that differs.
    pub original: Option<String>,
    /// Names the file of its attachments.
    pub attached: Option<String>,
}

impl QueuedMessage {
    /// Removes the files that it names.
    pub fn forget(&self, store: &Store) {
        self.original.iter().chain(&self.attached).for_each(|name| store.forget_original(name));
    }
}

const QUEUED: &str = "SELECT id, text, original, attached
    FROM messages LEFT JOIN message_details USING (id, session_id) WHERE session_id = ?";

fn read(row: &Row) -> rusqlite::Result<QueuedMessage> {
    Ok(QueuedMessage {
        id: row.get(0)?,
        text: row.get(1)?,
        original: row.get(2)?,
        attached: row.get(3)?,
    })
}

impl Tx<'_> {
    /// Returns the message's id. A text that is sent anew no longer counts as unsent.
    pub fn queue_message(
        &self,
        session: &SessionId,
        text: &Redacted,
        original: Option<&str>,
    ) -> Result<i64> {
        let sql = "DELETE FROM undelivered_messages WHERE session_id = ? AND text = ? AND told";
        self.execute(sql, params![session, text])?;
        let sql = "INSERT INTO messages (session_id, text, original) VALUES (?, ?, ?)";
        self.execute(sql, params![session, text, original])?;
        Ok(self.sql.last_insert_rowid())
    }

    pub fn detail_message(
        &self,
        (session, message): (&SessionId, i64),
        is_urgent: bool,
        attached: Option<&str>,
    ) -> Result<()> {
        let sql = "INSERT INTO message_details VALUES (?, ?, ?, ?)";
        self.execute(sql, params![message, session, is_urgent, attached]).map(drop)
    }

    /// Returns the oldest message. An urgent one goes first, though never before the goal.
    pub fn next_message(&self, session: &SessionId) -> Result<Option<QueuedMessage>> {
        let has_begun = "(SELECT turns > 0 FROM sessions WHERE id = ?1)";
        let sql =
            format!("{QUEUED} ORDER BY coalesce(is_urgent, 0) AND {has_begun} DESC, id LIMIT 1");
        self.row(&sql, [session], read)
    }

    pub fn urgent_messages(&self, session: &SessionId) -> Result<Vec<QueuedMessage>> {
        self.rows(&format!("{QUEUED} AND is_urgent ORDER BY id"), [session], read)
    }

    /// Gives a queued message to the runtime's turn that the event `opening` starts.
    pub fn take_message(&self, message: i64, opening: u64) -> Result<()> {
        let sql = "INSERT INTO undelivered_messages (id, session_id, text, original)
                   SELECT id, session_id, text, original FROM messages WHERE id = ?";
        self.execute(sql, [message])?;
        let sql = "INSERT INTO agent_messages (id, session_id, context, from_channel)
                   SELECT id, session_id, '{}', 0 FROM messages WHERE id = ?";
        self.execute(sql, [message])?;
        self.deliver_message(message, opening)
    }

    /// Lets go of the message that the present turn took.
    pub fn forget_taken_message(&self, session: &SessionId) -> Result<()> {
        let sql = "DELETE FROM undelivered_messages WHERE session_id = ? AND reason IS NULL";
        self.execute(sql, [session]).map(drop)
    }

    /// Keeps every message that is queued now from being sent.
    pub fn withhold_queued_messages(&self, session: &SessionId, reason: &Redacted) -> Result<()> {
        let sql = "INSERT INTO undelivered_messages (id, session_id, text, original, reason)
                   SELECT id, session_id, text, original, ? FROM messages WHERE session_id = ?";
        self.execute(sql, params![reason, session])?;
        self.execute("DELETE FROM messages WHERE session_id = ?", [session]).map(drop)
    }

    /// Withholds the message of a turn whose agent never started.
    pub fn withhold_taken_message(&self, session: &SessionId, reason: &Redacted) -> Result<()> {
        let sql =
            "UPDATE undelivered_messages SET reason = ? WHERE session_id = ? AND reason IS NULL";
        self.execute(sql, params![reason, session]).map(drop)
    }

    /// Returns each withheld message once, oldest first, for the timeline.
    pub fn newly_unsent_messages(&self, session: &SessionId) -> Result<Vec<UnsentMessage>> {
        const UNTOLD: &str = "session_id = ? AND reason IS NOT NULL AND NOT told";
        let sql =
            format!("SELECT text, reason FROM undelivered_messages WHERE {UNTOLD} ORDER BY id");
        let messages = self.rows(&sql, [session], |row| {
            Ok(UnsentMessage { text: row.get(0)?, reason: row.get(1)? })
        })?;
        self.execute(
            &format!("UPDATE undelivered_messages SET told = 1 WHERE {UNTOLD}"),
            [session],
        )?;
        Ok(messages)
    }

    pub fn why_unsent(&self, message: i64) -> Result<Option<String>> {
        let sql = "SELECT reason FROM undelivered_messages WHERE id = ?";
        Ok(self.row(sql, [message], |row| row.get(0))?.flatten())
    }

    /// Returns the names of the originals that no turn will read any more.
    pub fn spent_originals(&self, session: &SessionId) -> Result<Vec<String>> {
        let sql = "SELECT original FROM undelivered_messages WHERE session_id = ?1 AND original IS NOT NULL
                   UNION SELECT attached FROM message_details WHERE session_id = ?1 AND attached IS NOT NULL
                   AND id NOT IN (SELECT id FROM messages)";
        self.rows(sql, [session], |row| row.get(0))
    }

    /// Takes a message off the queue, as the event that it has become.
    pub fn deliver_message(&self, message: i64, event: u64) -> Result<()> {
        self.execute("DELETE FROM messages WHERE id = ?", [message])?;
        let sql = "UPDATE agent_messages SET event_id = ?, context = '{}' WHERE id = ?";
        self.execute(sql, params![event, message]).map(drop)
    }
}
