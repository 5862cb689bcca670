//! The table of sessions.

mod choices;
mod inbox;
mod messages;
mod operations;
mod rounds;

use std::collections::HashSet;
use std::time::Duration;

use rusqlite::{Row, params};

pub use self::inbox::AWAITS_A_PERSON;
use self::inbox::{fate, need};
pub use self::messages::QueuedMessage;
use self::operations::shown_operation;
pub use self::rounds::Rounds;
use super::api::{AgentKind, Budget, Session, SessionStatus, Usage};
use crate::base::redact::Redacted;
use crate::base::{Result, SessionId, Timestamp};
use crate::config::schema::containment::Level;
use crate::config::schema::runtime::Tier;
use crate::process::Identity;
use crate::store::Tx;
use crate::store::columns::{Json, Word};
use crate::store::events::{bounded, unknown_session};

pub struct NewSession {
    pub id: SessionId,
    /// Gets a number if a session has had this name before.
    pub name: String,
    pub agent: String,
    pub kind: AgentKind,
    pub goal: Redacted,
    pub level: Level,
    pub tier: Tier,
    /// `running` needs the session's lock.
    pub status: SessionStatus,
    pub budget: Budget,
    pub attempt_group: Option<String>,
    pub created_at: Timestamp,
}

/// What only the supervisor needs to know of a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionState {
    pub status: SessionStatus,
    pub stop_reason: Option<String>,
    pub parked: bool,
    pub resume: Option<String>,
    pub event_bytes: usize,
    pub guard: Option<Identity>,
    pub worker_folder: Option<String>,
}

const SELECT: &str = concat!("SELECT id, name, agent, kind, status, reason, goal, level, tier, turns,
    (SELECT count(*) FROM messages WHERE session_id = sessions.id), input_tokens, output_tokens,
    cost_usd, budget_tokens, budget_usd, attempt_group, working_ms, last_event, created_at, updated_at,
    (SELECT json_group_array(json_object('text', text, 'reason', unsent.reason) ORDER BY unsent.id)
     FROM undelivered_messages AS unsent WHERE session_id = sessions.id AND unsent.reason IS NOT NULL),", shown_operation!(), ",
    coalesce((SELECT mode FROM session_choices WHERE session_id = sessions.id), 'ask'),
    (SELECT model FROM session_choices WHERE session_id = sessions.id),
    (SELECT outlook FROM session_outlooks WHERE session_id = sessions.id),",
    need!(), ",", fate!(), ",
    EXISTS (SELECT 1 FROM session_inbox WHERE session_id = sessions.id AND is_archived)
    FROM sessions");
/// The model that a row of `sessions` last used, or else the one chosen for it, or else nothing.
pub const PRESENT_MODEL: &str =
    "coalesce((SELECT outlook ->> 'model' FROM session_outlooks WHERE session_id = sessions.id),
    (SELECT model FROM session_choices WHERE session_id = sessions.id), '')";
pub const LIVE: &str = "status IN ('running', 'waiting')";

fn read(row: &Row) -> rusqlite::Result<Session> {
    Ok(Session {
        id: row.get(0)?,
        name: row.get(1)?,
        agent: row.get(2)?,
        kind: row.get::<_, Word<_>>(3)?.0,
        status: row.get::<_, Word<_>>(4)?.0,
        needs: row.get::<_, Option<Word<_>>>(26)?.map(|word| word.0),
        fate: row.get::<_, Option<Word<_>>>(27)?.map(|word| word.0),
        archived: row.get(28)?,
        reason: row.get(5)?,
        goal: row.get(6)?,
        level: row.get::<_, Word<_>>(7)?.0,
        mode: row.get::<_, Word<_>>(23)?.0,
        model: row.get(24)?,
        outlook: row.get::<_, Option<Json<_>>>(25)?.map(|Json(it)| it).unwrap_or_default(),
        approval_tier: row.get::<_, Word<_>>(8)?.0,
        turns: row.get(9)?,
        queued_messages: row.get(10)?,
        unsent_messages: row.get::<_, Json<_>>(21)?.0,
        usage: Usage {
            input_tokens: row.get(11)?,
            output_tokens: row.get(12)?,
            cost_usd: row.get(13)?,
        },
        budget: Budget { tokens: row.get(14)?, usd: row.get(15)? },
        attempt_group: row.get(16)?,
        operation: row.get::<_, Option<Json<_>>>(22)?.map(|Json(shown)| shown),
        working_ms: row.get(17)?,
        last_event_id: row.get(18)?,
        created_at: row.get(19)?,
        updated_at: row.get(20)?,
    })
}

impl Tx<'_> {
    /// Records a session under a name that is neither stored nor in `names_in_use`.
    pub fn create_session(
        &self,
        new: &NewSession,
        names_in_use: &HashSet<String>,
    ) -> Result<Session> {
        let similar = "SELECT name FROM (SELECT name FROM sessions UNION ALL SELECT first_name FROM session_inbox)
                       WHERE name >= ?1 AND name < ?1 || '.'";
        let stored: HashSet<String> =
            self.rows(similar, [&new.name], |row| row.get(0))?.into_iter().collect();
        let name = std::iter::once(new.name.clone())
            .chain((2_u64..).map(|number| format!("{}-{number}", new.name)))
            .find(|name| !stored.contains(name) && !names_in_use.contains(name));
        self.execute(
            "INSERT INTO sessions (id, name, agent, kind, goal, level, tier, status, budget_tokens,
                                   budget_usd, attempt_group, created_at, updated_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?12, ?12)",
            params![
                new.id,
                name,
                new.agent,
                new.kind.as_str(),
                new.goal,
                new.level.as_str(),
                new.tier.as_str(),
                new.status.as_str(),
                new.budget.tokens.map(bounded),
                new.budget.usd,
                new.attempt_group,
                new.created_at
            ],
        )?;
        self.session(&new.id)
    }

    /// Takes back a session that never started.
    pub fn delete_session(&self, session: &SessionId) -> Result<()> {
        self.execute(
            "DELETE FROM events WHERE session = (SELECT key FROM sessions WHERE id = ?)",
            [session],
        )?;
        self.execute("DELETE FROM sessions WHERE id = ?", [session]).map(drop)
    }

    pub fn session(&self, id: &SessionId) -> Result<Session> {
        self.row(&format!("{SELECT} WHERE id = ?"), [id], read)?
            .ok_or_else(|| unknown_session(id.as_str()))
    }

    /// Returns the session with this id or name, or else the only one whose id starts so.
    pub fn find_session(&self, reference: &str) -> Result<Session> {
        if let Some(id) = self.session_named(&reference.to_lowercase())? {
            return self.session(&id);
        }
        let id = self.id_by_prefix("sessions", SessionId::PREFIX, reference)?;
        self.session(&id.ok_or_else(|| unknown_session(reference))?.into())
    }

    /// Returns every session, newest first.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        self.newest_sessions(usize::MAX)
    }

    pub fn sessions_with_worktrees(&self) -> Result<Vec<Session>> {
        self.rows(&format!("{SELECT} WHERE +id IN (SELECT session_id FROM worktrees)"), [], read)
    }

    pub fn newest_sessions(&self, limit: usize) -> Result<Vec<Session>> {
        self.rows(&format!("{SELECT} ORDER BY key DESC LIMIT ?"), [bounded(limit)], read)
    }

    pub fn count_sessions(&self) -> Result<usize> {
        Ok(self.row("SELECT count(*) FROM sessions", [], |row| row.get(0))?.unwrap_or(0))
    }

    /// Returns how many are running, and how many wait.
    pub fn count_live_sessions(&self) -> Result<(usize, usize)> {
        let sql = format!(
            "SELECT count(*) FILTER (WHERE status = 'running'), count(*) FILTER (WHERE status = 'waiting')
             FROM sessions INDEXED BY live_sessions WHERE {LIVE}"
        );
        Ok(self.row(&sql, [], |row| row.try_into())?.unwrap_or_default())
    }

    pub fn live_session_ids(&self) -> Result<Vec<SessionId>> {
        let sql = format!(
            "SELECT id FROM sessions INDEXED BY live_sessions WHERE {LIVE} ORDER BY key DESC"
        );
        self.rows(&sql, [], |row| row.get(0))
    }

    /// Returns the sessions with a turn in progress, newest first.
    pub fn live_sessions(&self) -> Result<Vec<Session>> {
        self.rows(
            &format!("{SELECT} INDEXED BY live_sessions WHERE {LIVE} ORDER BY key DESC"),
            [],
            read,
        )
    }

    pub fn session_state(&self, id: &SessionId) -> Result<SessionState> {
        let sql =
            "SELECT status,
            coalesce(stop_reason, (SELECT stop_reason FROM operations WHERE session_id = ?1 AND is_shown)),
            parked, resume, event_bytes, guard_pid, guard_started,
                   worker_folder FROM sessions WHERE id = ?1";
        let state = self.row(sql, [id], |row| {
            let guard = row.get::<_, Option<u32>>(5)?.zip(row.get(6)?);
            Ok(SessionState {
                status: row.get::<_, Word<_>>(0)?.0,
                stop_reason: row.get(1)?,
                parked: row.get(2)?,
                resume: row.get(3)?,
                event_bytes: row.get(4)?,
                guard: guard.map(|(pid, started)| Identity { pid, started }),
                worker_folder: row.get(7)?,
            })
        })?;
        state.ok_or_else(|| unknown_session(id.as_str()))
    }

    /// Opens or closes a turn, and forgets what belonged to the last one.
    pub fn set_status(
        &self,
        id: &SessionId,
        status: SessionStatus,
        reason: Option<&Redacted>,
    ) -> Result<()> {
        if status.is_live() {
            self.execute("UPDATE session_inbox SET is_archived = 0 WHERE session_id = ?", [id])?;
        }
        let sql = "UPDATE sessions SET status = ?, reason = ?, updated_at = ?, stop_reason = NULL,
                   parked = 0, guard_pid = NULL, guard_started = NULL WHERE id = ?";
        self.execute(sql, params![status.as_str(), reason, Timestamp::now(), id]).map(drop)
    }

    /// Asks the present turn to end, and withholds what is queued. The first reason stands.
    pub fn request_stop(&self, id: &SessionId, reason: &Redacted) -> Result<()> {
        self.wake_worker_of(id);
        self.withhold_queued_messages(id, reason)?;
        self.stop_operation(id, reason)?;
        let sql = format!(
            "UPDATE sessions SET stop_reason = ? WHERE id = ? AND stop_reason IS NULL AND {LIVE}"
        );
        self.execute(&sql, params![reason, id]).map(drop)
    }

    /// Says whether the present turn may be without a process.
    pub fn set_parked(&self, id: &SessionId, parked: bool) -> Result<()> {
        self.execute("UPDATE sessions SET parked = ? WHERE id = ?", params![parked, id]).map(drop)
    }

    /// Counts a new turn, and returns its number.
    pub fn count_turn(&self, id: &SessionId) -> Result<u32> {
        let sql = "UPDATE sessions SET turns = turns + 1 WHERE id = ? RETURNING turns";
        self.row(sql, [id], |row| row.get(0))?.ok_or_else(|| unknown_session(id.as_str()))
    }

    pub fn add_working_time(&self, id: &SessionId, time: Duration) -> Result<()> {
        let sql = "UPDATE sessions SET working_ms = working_ms + ? WHERE id = ?";
        self.execute(sql, params![bounded(time.as_millis()), id]).map(drop)
    }

    /// Sets the totals, and notes what they have gained.
    pub fn set_usage(&self, id: &SessionId, usage: &Usage) -> Result<()> {
        let tokens = [usage.input_tokens, usage.output_tokens].map(|count| count.map(bounded));
        let gain = format!(
            "INSERT INTO spending SELECT id, ?5 / 60000 * 60000, {PRESENT_MODEL},
                 max(0, coalesce(?1, 0) - coalesce(input_tokens, 0)), max(0, coalesce(?2, 0) - coalesce(output_tokens, 0)),
                 nullif(max(0, ?3 - coalesce(cost_usd, 0)), 0)
             FROM sessions WHERE id = ?4
             ON CONFLICT DO UPDATE SET input = CAST(input + excluded.input AS INTEGER),
                 output = CAST(output + excluded.output AS INTEGER),
                 cost = coalesce(cost + excluded.cost, cost, excluded.cost)"
        );
        self.execute(&gain, params![tokens[0], tokens[1], usage.cost_usd, id, Timestamp::now()])?;
        let sql =
            "UPDATE sessions SET input_tokens = ?, output_tokens = ?, cost_usd = ? WHERE id = ?";
        self.execute(sql, params![tokens[0], tokens[1], usage.cost_usd, id]).map(drop)
    }

    pub fn set_tier(&self, id: &SessionId, tier: Tier) -> Result<()> {
        self.execute("UPDATE sessions SET tier = ? WHERE id = ?", params![tier.as_str(), id])
            .map(drop)
    }

    pub fn set_resume(&self, id: &SessionId, resume: &Redacted) -> Result<()> {
        self.execute("UPDATE sessions SET resume = ? WHERE id = ?", params![resume, id]).map(drop)
    }

    pub fn set_worker_folder(&self, id: &SessionId, folder: &std::path::Path) -> Result<()> {
        self.execute(
            "UPDATE sessions SET worker_folder = ? WHERE id = ?",
            params![folder.to_str(), id],
        )
        .map(drop)
    }

    pub fn set_guard(&self, id: &SessionId, guard: Identity) -> Result<()> {
        let sql = "UPDATE sessions SET guard_pid = ?, guard_started = ? WHERE id = ?";
        self.execute(sql, params![guard.pid, guard.started, id]).map(drop)
    }

    pub fn has_session(&self, id: &SessionId) -> Result<bool> {
        Ok(self.row("SELECT 1 FROM sessions WHERE id = ?", [id], |_| Ok(()))?.is_some())
    }
}
