//! The table of operations.

use rusqlite::params;

use crate::base::redact::{Redacted, RedactedJson};
use crate::base::{OperationId, Result, SessionId, Timestamp};
use crate::sessions::api::{OperationKind, OperationStatus};
use crate::store::Tx;

/// Selects the shown operation of a row of `sessions`, as JSON.
macro_rules! shown_operation {
    () => {
        "(SELECT json_object('id', shown.id, 'kind', shown.kind, 'status', shown.status, 'step', step,
            'error', json(outcome), 'startedAt', strftime('%Y-%m-%dT%H:%M:%fZ', started_at / 1000.0, 'unixepoch'))
         FROM operations AS shown WHERE session_id = sessions.id AND is_shown)"
    };
}
pub(super) use shown_operation;

impl Tx<'_> {
    pub fn begin_operation(
        &self,
        (id, session): (&OperationId, &SessionId),
        kind: OperationKind,
        step: &'static str,
        request: &RedactedJson,
    ) -> Result<()> {
        self.dismiss_operation(session)?;
        let sql = "INSERT INTO operations (id, session_id, kind, status, step, request, started_at)
            VALUES (?, ?, ?, 'running', ?, ?, ?)";
        self.execute(
            sql,
            params![id.as_str(), session, kind.as_str(), step, request, Timestamp::now()],
        )
        .map(drop)
    }

    pub fn set_step(&self, id: &OperationId, step: &'static str) -> Result<()> {
        self.execute("UPDATE operations SET step = ? WHERE id = ?", [step, id.as_str()]).map(drop)
    }

    /// Returns whether it was still running.
    pub fn end_operation(
        &self,
        id: &OperationId,
        status: OperationStatus,
        outcome: &RedactedJson,
    ) -> Result<bool> {
        self.wake_waiters();
        let sql = "UPDATE operations SET status = ?1, outcome = ?2, is_shown = ?1 != 'succeeded', stop_reason = NULL
            WHERE id = ?3 AND status = 'running'";
        Ok(self.execute(sql, params![status.as_str(), outcome, id.as_str()])? == 1)
    }

    /// Stops showing a session's failed operation.
    pub fn dismiss_operation(&self, session: &SessionId) -> Result<()> {
        let sql = "UPDATE operations SET is_shown = 0 WHERE session_id = ? AND is_shown AND status != 'running'";
        self.execute(sql, [session]).map(drop)
    }

    pub fn running_operations(&self) -> Result<Vec<SessionId>> {
        let sql = "SELECT session_id FROM operations WHERE is_shown AND status = 'running'";
        self.rows(sql, [], |row| row.get(0))
    }

    pub(super) fn stop_operation(&self, session: &SessionId, reason: &Redacted) -> Result<()> {
        let sql = "UPDATE operations SET stop_reason = coalesce(stop_reason, ?)
            WHERE session_id = ? AND is_shown AND status = 'running'";
        self.execute(sql, params![reason, session]).map(drop)
    }
}
