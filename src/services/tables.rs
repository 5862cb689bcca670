//! Each worktree's ports, and the last run of each of its services.

use rusqlite::{Row, params};

use super::Ports;
use super::api::{Service, ServiceStatus};
use crate::base::redact::{Redacted, RedactedJson};
use crate::base::{Result, SandboxId, SessionId, Timestamp};
use crate::store::Tx;
use crate::store::columns::{Json, Word};

fn read(row: &Row) -> rusqlite::Result<Service> {
    Ok(Service {
        session_id: row.get(0)?,
        session_name: row.get(1)?,
        name: row.get(2)?,
        port: row.get(3)?,
        status: row.get::<_, Word<_>>(4)?.0,
        listening: row.get(5)?,
        level: row.get::<_, Word<_>>(6)?.0,
        command: row.get(7)?,
        exit_code: row.get(8)?,
        reason: row.get(9)?,
        log_end: None,
        started_at: row.get(10)?,
        ended_at: row.get(11)?,
    })
}

impl Tx<'_> {
    pub(super) fn ports(&self, session: &SessionId) -> Result<Option<Ports>> {
        self.row("SELECT first, names FROM ports WHERE session_id = ?", [session], |row| {
            Ok(Ports { first: row.get(0)?, names: row.get::<_, Json<_>>(1)?.0 })
        })
    }

    pub(super) fn blocks_in_use(&self) -> Result<Vec<u16>> {
        self.rows("SELECT first FROM ports", [], |row| row.get(0))
    }

    pub(super) fn set_ports(&self, id: &SessionId, first: u16, names: &RedactedJson) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO ports (session_id, first, names) VALUES (?, ?, ?)";
        self.execute(sql, params![id, first, names]).map(drop)
    }

    pub(super) fn forget_ports_and_services(&self, session: &SessionId) -> Result<()> {
        self.execute("DELETE FROM services WHERE session_id = ?", [session])?;
        self.execute("DELETE FROM ports WHERE session_id = ?", [session]).map(drop)
    }

    /// Returns the live ones first, then by session from the newest.
    pub(super) fn services(&self, session: Option<&SessionId>) -> Result<Vec<Service>> {
        let sql =
            "SELECT session_id, sessions.name, services.name, port, services.status, listening,
                level, command, exit_code, services.reason, started_at, ended_at
            FROM services JOIN sessions ON sessions.id = session_id
            WHERE ?1 IS NULL OR session_id = ?1
            ORDER BY ended_at IS NOT NULL, sessions.key DESC, port";
        self.rows(sql, [session], read)
    }

    pub(super) fn begin_service(
        &self,
        (session, name): (&SessionId, &str),
        port: u16,
        command: &Redacted,
    ) -> Result<()> {
        let sql =
            "INSERT OR REPLACE INTO services (session_id, name, port, command, status, started_at)
            VALUES (?, ?, ?, ?, 'starting', ?)";
        self.execute(sql, params![session, name, port, command, Timestamp::now()]).map(drop)
    }

    pub fn set_service_running(&self, id: &SessionId, name: &str, listening: bool) -> Result<()> {
        self.wake_waiters();
        let sql = "UPDATE services SET status = 'running', listening = ?
            WHERE session_id = ? AND name = ? AND ended_at IS NULL";
        self.execute(sql, params![listening, id, name]).map(drop)
    }

    pub fn set_service_sandbox(&self, id: &SessionId, name: &str, it: &SandboxId) -> Result<()> {
        let sql = "UPDATE services SET sandbox_id = ? WHERE session_id = ? AND name = ?";
        self.execute(sql, params![it.as_str(), id, name]).map(drop)
    }

    /// Returns the name of the service that the sandbox holds.
    pub fn service_in(&self, sandbox: &SandboxId) -> Result<Option<String>> {
        let sql = "SELECT name FROM services WHERE sandbox_id = ?";
        self.row(sql, [sandbox.as_str()], |row| row.get(0))
    }

    pub(super) fn ask_service_to_stop(&self, service: &Service, reason: &Redacted) -> Result<()> {
        self.wake_waiters();
        let sql = "UPDATE services SET stop_reason = ? WHERE session_id = ? AND name = ?";
        self.execute(sql, params![reason, service.session_id, service.name]).map(drop)
    }

    /// Returns why it should stop, if it should. One that has lost its record should.
    pub fn service_stop_reason(&self, session: &SessionId, name: &str) -> Result<Option<String>> {
        let sql = "SELECT stop_reason FROM services WHERE session_id = ? AND name = ?";
        let reason = self.row(sql, params![session, name], |row| row.get(0))?;
        Ok(reason.unwrap_or_else(|| Some("Its record is gone".into())))
    }

    /// Returns whether it had not ended before.
    pub(super) fn end_service(
        &self,
        (session, name): (&SessionId, &str),
        status: ServiceStatus,
        exit_code: Option<i32>,
        reason: Option<&Redacted>,
    ) -> Result<bool> {
        self.wake_waiters();
        let sql =
            "UPDATE services SET status = ?, listening = 0, exit_code = ?, reason = ?, ended_at = ?
            WHERE session_id = ? AND name = ? AND ended_at IS NULL";
        let values = params![status.as_str(), exit_code, reason, Timestamp::now(), session, name];
        Ok(self.execute(sql, values)? > 0)
    }
}
