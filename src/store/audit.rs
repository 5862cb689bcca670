//! The audit: an append-only table whose every row is chained to the one before by a hash.

mod records;

use std::sync::LazyLock;

use rusqlite::types::ValueRef;
use rusqlite::{Row, params};
use serde_json::{Value, json};

pub use self::records::*;
use super::Tx;
use super::columns::Json;
use super::events::bounded;
use crate::base::redact::{Redacted, RedactedJson};
use crate::base::{ApprovalId, Code, Problem, Result, SessionId, Timestamp};
use crate::config::digest;

pub struct NewAuditEntry<'a> {
    pub approval: Option<&'a ApprovalId>,
    pub session: Option<&'a SessionId>,
    pub at: Timestamp,
    pub actor: Option<&'a Redacted>,
    pub reason: Option<&'a Redacted>,
    pub rule: Option<&'a Redacted>,
    pub details: &'a RedactedJson,
}

/// The hashed columns, in the order that they are hashed, and then the hash.
const COLUMNS: &str =
    "sequence, type, approval_id, session_id, at, actor, reason, rule, details, hash";
const HASHED_COLUMNS: usize = 9;

/// Hashes the JSON array `[previous hash, [columns…]]`.
fn link(previous: &str, columns: &Value) -> String {
    digest(json!([previous, columns]).to_string())
}

impl Tx<'_> {
    pub fn audit(&self, kind: AuditType, entry: &NewAuditEntry) -> Result<()> {
        self.chain(kind.as_str(), entry)
    }

    /// Like [`Self::audit`], for an entry that another program wrote.
    pub fn audit_imported(&self, kind: &Redacted, entry: &NewAuditEntry) -> Result<()> {
        self.chain(kind.as_str(), entry)
    }

    fn chain(&self, kind: &str, entry: &NewAuditEntry) -> Result<()> {
        let last = "SELECT sequence, hash FROM audit ORDER BY sequence DESC LIMIT 1";
        let (_, previous): (u64, String) =
            self.row(last, [], |row| row.try_into())?.unwrap_or_default();
        let sequence = self.audit_length()? + 1;
        let NewAuditEntry { approval, session, at, actor, reason, rule, details } = *entry;
        let texts = [actor, reason, rule].map(|text| text.map(Redacted::as_str));
        let columns = json!([
            sequence,
            kind,
            approval,
            session,
            at.0,
            texts[0],
            texts[1],
            texts[2],
            details.as_str()
        ]);
        let hash = link(&previous, &columns);
        self.execute(
            &format!("INSERT INTO audit ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
            params![sequence, kind, approval, session, at, actor, reason, rule, details, hash],
        )
        .map(drop)
    }

    /// Returns how many entries were ever written, so that removing the last ones shows too.
    fn audit_length(&self) -> Result<u64> {
        let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'audit'";
        Ok(self.row(sql, [], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn audit_entries(&self, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
        let AuditFilter { session, approval, actor, action, kind, since, limit } = filter;
        // An index serves only a condition that is spelled out.
        let of_session = if session.is_some() { "session_id = ?1" } else { "?1 IS NULL" };
        let of_approval = if approval.is_some() { "approval_id = ?2" } else { "?2 IS NULL" };
        let sql = format!(
            "SELECT {COLUMNS} FROM audit WHERE {of_session} AND {of_approval}
               AND (?3 IS NULL OR actor = ?3 COLLATE NOCASE) AND (?4 IS NULL OR details ->> 'action' = ?4)
               AND (?5 IS NULL OR lower(type) IN (?5, 'approval.' || ?5)) AND (?6 IS NULL OR at >= ?6)
             ORDER BY sequence DESC LIMIT ?7"
        );
        let limit = bounded(limit.unwrap_or(usize::MAX));
        let mut entries =
            self.rows(&sql, params![session, approval, actor, action, kind, since, limit], read)?;
        entries.reverse();
        Ok(entries)
    }

    /// Returns an approval's own entries, oldest first.
    pub fn audit_of(&self, approval: &ApprovalId) -> Result<Vec<AuditEntry>> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            format!("SELECT {COLUMNS} FROM audit WHERE approval_id = ? ORDER BY sequence")
        });
        self.rows(&SQL, [approval], read)
    }

    pub fn audit_holds(&self, hash: &str) -> Result<bool> {
        Ok(self
            .row("SELECT 1 FROM audit WHERE hash = lower(?)", [hash.trim()], |_| Ok(()))?
            .is_some())
    }

    pub fn verify_audit(&self) -> Result<AuditHead> {
        let broken = |sequence: u64| {
            Problem::new(
                Code::AuditBroken,
                format!("Entry {sequence} of the audit was changed or removed"),
            )
            .hint("Entries before it are intact. Compare them with a head that you kept elsewhere.")
        };
        let mut statement =
            self.sql.prepare(&format!("SELECT {COLUMNS} FROM audit ORDER BY sequence"))?;
        let mut rows = statement.query([])?;
        let mut chain = AuditHead { entries: 0, head: String::new() };
        while let Some(row) = rows.next()? {
            let columns = (0..HASHED_COLUMNS).map(|column| match row.get_ref_unwrap(column) {
                ValueRef::Integer(number) => number.into(),
                other => other.as_str().ok().into(),
            });
            chain.head = link(&chain.head, &Value::Array(columns.collect()));
            chain.entries += 1;
            if row.get::<_, u64>(0)? != chain.entries
                || row.get::<_, String>(HASHED_COLUMNS)? != chain.head
            {
                return Err(broken(chain.entries));
            }
        }
        if chain.entries != self.audit_length()? {
            return Err(broken(chain.entries + 1));
        }
        Ok(chain)
    }
}

fn read(row: &Row) -> rusqlite::Result<AuditEntry> {
    Ok(AuditEntry {
        sequence: row.get(0)?,
        kind: row.get(1)?,
        approval_id: row.get(2)?,
        session_id: row.get(3)?,
        at: row.get(4)?,
        actor: row.get(5)?,
        reason: row.get(6)?,
        rule: row.get(7)?,
        details: row.get::<_, Json<_>>(8)?.0,
        hash: row.get(9)?,
    })
}
