//! The table of approvals. The queue adds the audit entry and the event of each change.

use rusqlite::{Row, params};

use super::api::{Approval, ApprovalFilter, ApprovalKind, ApprovalStatus, Rule};
use crate::base::redact::{Redacted, RedactedJson};
use crate::base::{ApprovalId, Code, Problem, Result, SessionId, Timestamp};
use crate::sessions::tables::LIVE;
use crate::store::Tx;
use crate::store::columns::{Json, Word};
use crate::store::events::bounded;

pub struct NewApproval {
    pub id: ApprovalId,
    pub kind: ApprovalKind,
    pub session: Option<SessionId>,
    pub agent: Redacted,
    pub action: Redacted,
    pub summary: Redacted,
    pub input: RedactedJson,
    pub digest: String,
    pub redacted: bool,
    pub flags: RedactedJson,
    pub reason: Option<Redacted>,
    pub metadata: RedactedJson,
    pub requested_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// How an approval stops being pending.
pub struct Settlement {
    pub status: ApprovalStatus,
    pub at: Timestamp,
    pub actor: Option<Redacted>,
    pub reason: Option<Redacted>,
    pub rule: Option<Redacted>,
}

const SELECT: &str = "SELECT id, status, kind, session_id, session_name, agent, action, summary, input, digest,
    redacted, flags, reason, metadata, requested_at, expires_at, decided_at, decided_by,
    decision_reason, rule, edits,
    CASE WHEN action = 'shell' AND path IS NOT NULL THEN CAST(path AS TEXT) IS input ->> 'cwd' ELSE 0 END
    FROM approvals
    LEFT JOIN (SELECT id AS session_id, name AS session_name FROM sessions) USING (session_id)
    LEFT JOIN (SELECT session_id, path FROM worktrees) USING (session_id)
    LEFT JOIN (SELECT approval_id AS id, edits FROM approval_edits) USING (id)";

fn read(row: &Row) -> rusqlite::Result<Approval> {
    Ok(Approval {
        id: row.get(0)?,
        status: row.get::<_, Word<_>>(1)?.0,
        kind: row.get::<_, Word<_>>(2)?.0,
        session_id: row.get(3)?,
        session_name: row.get(4)?,
        agent: row.get(5)?,
        action: row.get(6)?,
        summary: row.get(7)?,
        input: row.get::<_, Json<_>>(8)?.0,
        digest: row.get(9)?,
        redacted: row.get(10)?,
        flags: row.get::<_, Json<_>>(11)?.0,
        reason: row.get(12)?,
        metadata: row.get::<_, Json<_>>(13)?.0,
        requested_at: row.get(14)?,
        expires_at: row.get(15)?,
        decided_at: row.get(16)?,
        decided_by: row.get(17)?,
        decision_reason: row.get(18)?,
        rule: row.get(19)?,
        edits: row.get::<_, Option<Json<_>>>(20)?.map(|Json(it)| it).unwrap_or_default(),
        cwd_is_worktree: row.get(21)?,
    })
}

fn unknown_approval(reference: &str) -> Problem {
    Problem::new(Code::ApprovalNotFound, format!("No approval has the id `{reference}`"))
        .hint("`anvil approvals list` shows them all.")
}

impl Tx<'_> {
    pub fn insert_approval(&self, new: &NewApproval) -> Result<Approval> {
        self.execute(
            "INSERT INTO approvals (id, status, kind, session_id, agent, action, summary, input, digest,
                                    redacted, flags, reason, metadata, requested_at, expires_at)
             VALUES (?, 'pending', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                new.id, new.kind.as_str(), new.session, new.agent, new.action, new.summary, new.input,
                new.digest, new.redacted, new.flags, new.reason, new.metadata, new.requested_at, new.expires_at
            ],
        )?;
        self.changed(&new.id)
    }

    pub fn set_edits(&self, id: &ApprovalId, edits: &RedactedJson) -> Result<()> {
        self.execute("INSERT INTO approval_edits VALUES (?, ?)", params![id, edits]).map(drop)
    }

    /// Returns the settled approval, or `None` if it was no longer pending: the first decision stands.
    pub fn settle_approval(
        &self,
        id: &ApprovalId,
        settlement: &Settlement,
    ) -> Result<Option<Approval>> {
        let Settlement { status, at, actor, reason, rule } = settlement;
        let settled = self.execute(
            "UPDATE approvals SET status = ?, decided_at = ?, decided_by = ?, decision_reason = ?, rule = ?
             WHERE id = ? AND status = 'pending'",
            params![status.as_str(), at, actor, reason, rule, id],
        )?;
        (settled == 1).then(|| self.changed(id)).transpose()
    }

    fn changed(&self, id: &ApprovalId) -> Result<Approval> {
        let approval = self.approval(id)?;
        if let Some(session) = &approval.session_id {
            self.refresh_waiting(session)?;
            self.wake_worker_of(session);
        }
        self.wake_waiters();
        Ok(approval)
    }

    /// Spends a grant. Returns `false` if it was not approved, or was spent before.
    pub fn use_approval(&self, id: &ApprovalId) -> Result<bool> {
        let sql = "UPDATE approvals SET used_at = ? WHERE id = ? AND status = 'approved' AND used_at IS NULL";
        Ok(self.execute(sql, params![Timestamp::now(), id])? == 1)
    }

    pub fn approval(&self, id: &ApprovalId) -> Result<Approval> {
        self.row(&format!("{SELECT} WHERE id = ?"), [id], read)?
            .ok_or_else(|| unknown_approval(id.as_str()))
    }

    /// Returns the approval with this id, or else the only one whose id starts so.
    pub fn find_approval(&self, reference: &str) -> Result<Approval> {
        if let Some(approval) = self.row(&format!("{SELECT} WHERE id = ?"), [reference], read)? {
            return Ok(approval);
        }
        let id = self.id_by_prefix("approvals", ApprovalId::PREFIX, reference)?;
        self.approval(&id.ok_or_else(|| unknown_approval(reference))?.into())
    }

    pub fn approvals(&self, filter: &ApprovalFilter) -> Result<Vec<Approval>> {
        let mut approvals = Vec::new();
        self.each_approval(filter, |approval| {
            approvals.push(approval);
            Ok(())
        })?;
        Ok(approvals)
    }

    pub fn each_approval(
        &self,
        filter: &ApprovalFilter,
        mut each: impl FnMut(Approval) -> Result<()>,
    ) -> Result<()> {
        // An index serves only a condition that is spelled out.
        let of_session = if filter.session.is_some() { "session_id = ?1" } else { "?1 IS NULL" };
        let of_status = if filter.status.is_some() { "status = ?2" } else { "?2 IS NULL" };
        let status = filter.status.map(ApprovalStatus::as_str);
        // Each part is in the order of an index, so that nothing has to be sorted.
        let parts = [
            (!filter.settled, "status = 'pending' AND kind != 'proposal' ORDER BY sequence"),
            (!filter.settled, "status = 'pending' AND kind = 'proposal' ORDER BY sequence"),
            (
                filter.status != Some(ApprovalStatus::Pending),
                "status != 'pending' ORDER BY sequence DESC",
            ),
        ];
        let mut left = filter.limit.unwrap_or(usize::MAX);
        for (_, which) in parts.into_iter().filter(|(is_wanted, _)| *is_wanted) {
            let sql = format!("{SELECT} WHERE {of_session} AND {of_status} AND {which} LIMIT ?3");
            let mut query = self.sql.prepare_cached(&sql)?;
            for approval in query.query_map(params![filter.session, status, bounded(left)], read)? {
                left -= 1;
                each(approval?)?;
            }
        }
        Ok(())
    }

    /// Returns the pending actions of a session, without its proposals.
    pub fn pending_actions(&self, session: &SessionId) -> Result<Vec<ApprovalId>> {
        let sql = "SELECT id FROM approvals WHERE session_id = ? AND status = 'pending' AND kind != 'proposal'";
        self.rows(sql, [session], |row| row.get(0))
    }

    pub fn add_session_rule(&self, session: &SessionId, rule: &RedactedJson) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO session_rules VALUES (?, ?)", params![session, rule])
            .map(drop)
    }

    pub fn session_rules(&self, session: &SessionId) -> Result<Vec<Rule>> {
        let sql = "SELECT rule FROM session_rules WHERE session_id = ? ORDER BY rowid";
        self.rows(sql, [session], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }

    pub fn overdue_approvals(&self, now: Timestamp) -> Result<Vec<ApprovalId>> {
        let sql = "SELECT id FROM approvals INDEXED BY approvals_by_expiry WHERE status = 'pending' AND expires_at <= ?";
        self.rows(sql, [now], |row| row.get(0))
    }

    /// Returns when the newest pending action was asked for, and `asker: summary`.
    pub fn newest_request(&self) -> Result<Option<(Timestamp, String)>> {
        let sql = "SELECT requested_at,
                       coalesce((SELECT name FROM sessions WHERE id = session_id), agent) || ': ' || summary
                   FROM approvals WHERE status = 'pending' AND kind != 'proposal'
                   ORDER BY sequence DESC LIMIT 1";
        self.row(sql, [], |row| row.try_into())
    }

    /// Returns how many actions and how many proposals are pending.
    pub fn count_pending(&self) -> Result<(usize, usize)> {
        let sql = "SELECT count(*) FILTER (WHERE kind != 'proposal'), count(*) FILTER (WHERE kind = 'proposal')
                   FROM approvals WHERE status = 'pending'";
        Ok(self.row(sql, [], |row| row.try_into())?.unwrap_or_default())
    }

    /// Makes a live session `waiting` exactly while one of its actions is pending.
    fn refresh_waiting(&self, id: &SessionId) -> Result<()> {
        let sql = format!(
            "UPDATE sessions SET updated_at = ?2, status = iif(EXISTS (SELECT 1 FROM approvals
                 WHERE session_id = ?1 AND status = 'pending' AND kind != 'proposal'), 'waiting', 'running')
             WHERE id = ?1 AND {LIVE}"
        );
        self.execute(&sql, params![id, Timestamp::now()]).map(drop)
    }

    pub fn has_approval(&self, id: &ApprovalId) -> Result<bool> {
        Ok(self.row("SELECT 1 FROM approvals WHERE id = ?", [id], |_| Ok(()))?.is_some())
    }
}
