//! The event log.

use std::sync::LazyLock;

use rusqlite::params;

use super::Tx;
use super::columns::Json;
use crate::base::event::{Event, Page, Payload};
use crate::base::redact::{RedactedJson, Redactor};
use crate::base::{Code, Problem, Result, SessionId, Timestamp};

/// An event that has no id yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewEvent {
    pub kind: &'static str,
    pub data: RedactedJson,
}

impl NewEvent {
    pub fn new<P: Payload>(redactor: &Redactor, payload: &P) -> Self {
        Self { kind: P::TYPE, data: redactor.json(payload) }
    }
}

const OF_SESSION: &str = "events WHERE session = (SELECT key FROM sessions WHERE id = ?1)";

/// Half the cost of a row is that of starting and ending its statement.
const ROWS_AT_ONCE: usize = 40;

/// For one row, and for many. `OR FAIL` spares SQLite a journal for the statement.
static INSERTS: LazyLock<[String; 2]> = LazyLock::new(|| {
    [1, ROWS_AT_ONCE].map(|rows| {
        let values = vec!["(?1, ?2, ?, ?, ?)"; rows].join(", ");
        format!("INSERT OR FAIL INTO events (session, at, id, type, data) VALUES {values}")
    })
});

fn read(session: &SessionId, row: &rusqlite::Row) -> rusqlite::Result<Event> {
    Ok(Event {
        id: row.get(0)?,
        session_id: session.clone(),
        timestamp: row.get(1)?,
        kind: row.get(2)?,
        data: row.get::<_, Json<_>>(3)?.0,
    })
}

impl Tx<'_> {
    /// Appends events, and returns the id of the session's last one.
    pub fn append(&self, session: &SessionId, events: &[NewEvent]) -> Result<u64> {
        let events = events.iter().map(|event| (event.kind, &event.data));
        self.append_at(session, Timestamp::now(), events)
    }

    /// Appends events of any type, as of `at`.
    pub fn append_at<'a>(
        &self,
        session: &SessionId,
        at: Timestamp,
        events: impl IntoIterator<Item = (&'a str, &'a RedactedJson)>,
    ) -> Result<u64> {
        let (key, mut id): (i64, u64) = self
            .row("SELECT key, last_event FROM sessions WHERE id = ?", [session], |row| {
                row.try_into()
            })?
            .ok_or_else(|| unknown_session(session.as_str()))?;
        let (events, mut bytes) = (Vec::from_iter(events), 0);
        let runs = events.chunks_exact(ROWS_AT_ONCE);
        let singles = runs.remainder().chunks(1);
        for run in runs.chain(singles) {
            let mut insert = self.sql.prepare_cached(&INSERTS[usize::from(run.len() > 1)])?;
            insert.raw_bind_parameter(1, key)?;
            insert.raw_bind_parameter(2, at)?;
            for (place, (kind, data)) in (3..).step_by(3).zip(run) {
                id += 1;
                bytes += data.as_str().len();
                insert.raw_bind_parameter(place, id)?;
                insert.raw_bind_parameter(place + 1, kind)?;
                insert.raw_bind_parameter(place + 2, data)?;
            }
            insert.raw_execute()?;
        }
        self.execute(
            "UPDATE sessions SET last_event = ?, event_bytes = event_bytes + ? WHERE key = ?",
            params![id, bytes, key],
        )?;
        Ok(id)
    }

    /// Removes an event that a later one has replaced.
    pub fn drop_event(&self, session: &SessionId, id: u64) -> Result<()> {
        let sql = format!("DELETE FROM {OF_SESSION} AND id = ?2 RETURNING octet_length(data)");
        let bytes: Option<usize> = self.row(&sql, params![session, id], |row| row.get(0))?;
        let sql = "UPDATE sessions SET event_bytes = event_bytes - ? WHERE id = ?";
        self.execute(sql, params![bytes.unwrap_or(0), session]).map(drop)
    }

    pub fn events(&self, session: &SessionId, page: Page) -> Result<Vec<Event>> {
        let (window, id, limit) = match page {
            Page::After { id, limit } => ("id > ?2 ORDER BY id", id, limit),
            Page::Before { id, limit } => ("id < ?2 ORDER BY id DESC", id, limit),
        };
        let sql = format!("SELECT id, at, type, data FROM {OF_SESSION} AND {window} LIMIT ?3");
        let mut events = self
            .rows(&sql, params![session, bounded(id), bounded(limit)], |row| read(session, row))?;
        events.sort_by_key(|event| event.id);
        Ok(events)
    }

    /// Returns the last `limit` events of these types, newest first.
    pub fn newest_events_of(
        &self,
        session: &SessionId,
        kinds: &[&str],
        limit: usize,
    ) -> Result<Vec<Event>> {
        let sql = format!(
            "SELECT id, at, type, data FROM {OF_SESSION} AND type IN (SELECT value FROM json_each(?2))
             ORDER BY id DESC LIMIT ?3"
        );
        self.rows(&sql, params![session, serde_json::json!(kinds), limit], |row| read(session, row))
    }

    /// Returns how many of the `limit` events after the id `after` start within `bytes`.
    pub fn count_within(
        &self,
        session: &SessionId,
        after: u64,
        limit: usize,
        bytes: usize,
    ) -> Result<usize> {
        let sql =
            format!("SELECT octet_length(data) FROM {OF_SESSION} AND id > ?2 ORDER BY id LIMIT ?3");
        let sizes: Vec<usize> =
            self.rows(&sql, params![session, bounded(after), bounded(limit)], |row| row.get(0))?;
        let starts =
            sizes.into_iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)));
        Ok(starts.take_while(|start| *start < bytes).count())
    }

    /// Returns the nearest event in `page`'s direction with `needle` in one of its texts, in any
    /// ASCII letter case. The page's limit does not apply.
    pub fn find_event(&self, session: &SessionId, needle: &str, page: Page) -> Result<Option<u64>> {
        let (direction, order, id) = match page {
            Page::After { id, .. } => (">", "ASC", id),
            Page::Before { id, .. } => ("<", "DESC", id),
        };
        let quoted = serde_json::Value::from(needle).to_string();
        // The first test is cheap; the second keeps the names of fields from matching.
        let sql = format!(
            "SELECT id FROM {OF_SESSION} AND id {direction} ?2 AND instr(lower(data), lower(?3))
               AND EXISTS (SELECT 1 FROM json_tree(data) AS part WHERE part.type = 'text'
                           AND part.key NOT IN ('stream', 'kind') AND instr(lower(part.atom), lower(?4)))
             ORDER BY id {order} LIMIT 1"
        );
        self.row(&sql, params![session, bounded(id), &quoted[1..quoted.len() - 1], needle], |row| {
            row.get(0)
        })
    }
}

/// SQLite's integers are signed, and callers say "no bound" with the largest unsigned one.
pub fn bounded(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub fn unknown_session(reference: &str) -> Problem {
    Problem::new(Code::SessionNotFound, format!("No session is called `{reference}`"))
        .hint("`anvil sessions list` shows them all.")
}
