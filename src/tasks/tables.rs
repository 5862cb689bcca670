//! The table of tasks, and the pauses of runtimes.

use rusqlite::{Row, params};

use super::Order;
use crate::base::redact::{Redacted, RedactedJson};
use crate::base::{Code, Problem, Result, SessionId, TaskId, Timestamp};
use crate::store::Tx;
use crate::store::columns::Json;

/// A task whose start is cut short this often has failed. Each kill of a runner cuts all its starts
/// short, so this only ends a loop.
const MOST_FALSE_STARTS: u32 = 100;

#[derive(Clone, Debug)]
pub struct TaskRecord {
    pub id: TaskId,
    pub name: String,
    pub goal: String,
    pub order: Order,
    pub origin: String,
    pub after: Option<TaskId>,
    pub session: Option<SessionId>,
    /// Why it could not start.
    pub failure: Option<String>,
    /// Why no process can start it.
    pub obstacle: Option<String>,
    pub is_cancelled: bool,
    /// When its session's last turn ended, if that was on a rate limit.
    pub limited_at: Option<Timestamp>,
    pub times_limited: u32,
    pub created_at: Timestamp,
}

impl TaskRecord {
    pub fn agent(&self) -> &str {
        self.order.request.runtimes.first().map_or("", String::as_str)
    }
}

pub struct NewTask<'a> {
    pub id: &'a TaskId,
    /// Gets a number if a task or a session has it.
    pub name: String,
    pub goal: Redacted,
    pub order: RedactedJson,
    pub origin: &'a str,
    pub after: Option<&'a TaskId>,
    /// Stands for the item of a checklist that it was made of.
    pub item: Option<String>,
}

const SELECT: &str =
    "SELECT id, name, goal, details, origin, after_id, session_id, failure, obstacle,
    is_cancelled, limited_at, times_limited, created_at FROM tasks";
/// The same words as in the index `waiting_tasks`.
const WAITING: &str = "NOT is_cancelled AND (session_id IS NULL OR limited_at IS NOT NULL)";

fn read(row: &Row) -> rusqlite::Result<TaskRecord> {
    Ok(TaskRecord {
        id: row.get(0)?,
        name: row.get(1)?,
        goal: row.get(2)?,
        order: row.get::<_, Json<_>>(3)?.0,
        origin: row.get(4)?,
        after: row.get(5)?,
        session: row.get(6)?,
        failure: row.get(7)?,
        obstacle: row.get(8)?,
        is_cancelled: row.get(9)?,
        limited_at: row.get(10)?,
        times_limited: row.get(11)?,
        created_at: row.get(12)?,
    })
}

fn unknown_task(reference: &str) -> Problem {
    Problem::new(Code::TaskNotFound, format!("There is no task `{reference}`"))
        .hint("`anvil tasks list` shows them.")
}

impl Tx<'_> {
    /// Puts it at the end of the queue.
    pub fn create_task(&self, new: &NewTask) -> Result<()> {
        let similar =
            "SELECT name FROM (SELECT name FROM tasks UNION ALL SELECT name FROM sessions)
                       WHERE name >= ?1 AND name < ?1 || '.'";
        let taken: std::collections::HashSet<String> =
            self.rows(similar, [&new.name], |row| row.get(0))?.into_iter().collect();
        let name = std::iter::once(new.name.clone())
            .chain((2_u64..).map(|number| format!("{}-{number}", new.name)))
            .find(|name| !taken.contains(name));
        let NewTask { id, goal, order, origin, after, item, .. } = new;
        self.wake_waiters();
        self.execute(
            "INSERT INTO tasks (id, name, goal, details, origin, after_id, item, created_at, place)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, (SELECT coalesce(max(rowid), 0) + 1 FROM tasks))",
            params![id, name, goal, order, origin, after, item, Timestamp::now()],
        )
        .map(drop)
    }

    pub fn task(&self, id: &TaskId) -> Result<TaskRecord> {
        self.row(&format!("{SELECT} WHERE id = ?"), [id], read)?
            .ok_or_else(|| unknown_task(id.as_str()))
    }

    /// Takes a name, an id, or a unique prefix of an id.
    pub fn find_task(&self, reference: &str) -> Result<TaskRecord> {
        let by_name = format!("{SELECT} WHERE name = ?");
        if let Some(task) = self.row(&by_name, [reference.to_lowercase()], read)? {
            return Ok(task);
        }
        let id = self.id_by_prefix("tasks", TaskId::PREFIX, reference)?;
        self.task(&id.ok_or_else(|| unknown_task(reference))?.into())
    }

    pub fn task_of_session(&self, session: &SessionId) -> Result<Option<TaskRecord>> {
        self.row(&format!("{SELECT} WHERE session_id = ?"), [session], read)
    }

    pub fn task_of_item(&self, item: &str) -> Result<Option<TaskId>> {
        self.row("SELECT id FROM tasks WHERE item = ?", [item], |row| row.get(0))
    }

    pub fn all_tasks(&self) -> Result<Vec<TaskRecord>> {
        self.rows(&format!("{SELECT} ORDER BY place"), [], read)
    }

    /// Returns those that have no session, and those whose session met a rate limit.
    pub fn waiting_tasks(&self) -> Result<Vec<TaskRecord>> {
        self.rows(&format!("{SELECT} WHERE {WAITING} ORDER BY place"), [], read)
    }

    pub fn waiting_origins(&self) -> Result<Vec<String>> {
        let sql = format!("SELECT DISTINCT origin FROM tasks WHERE {WAITING} AND failure IS NULL");
        self.rows(&sql, [], |row| row.get(0))
    }

    /// Counts those whose session is in a turn, also one that waits for a person.
    pub fn count_running_tasks(&self) -> Result<usize> {
        let sql = "SELECT count(*) FROM sessions INDEXED BY live_sessions
                   CROSS JOIN tasks ON session_id = sessions.id WHERE status IN ('running', 'waiting')";
        Ok(self.row(sql, [], |row| row.get(0))?.unwrap_or(0))
    }

    /// Gives a task its one session, unless it has one or has changed since it was read.
    pub fn claim_task(&self, task: &TaskRecord, session: &SessionId) -> Result<bool> {
        let sql =
            "UPDATE tasks SET session_id = ?, has_begun = 0 WHERE id = ? AND session_id IS NULL
                   AND NOT is_cancelled AND failure IS NULL AND origin = ? AND after_id IS ?";
        Ok(self.execute(sql, params![session, task.id, task.origin, task.after])? == 1)
    }

    /// From here on its agent may have run, so nothing starts it again unasked.
    pub fn begin_task(&self, session: &SessionId) -> Result<()> {
        self.execute("UPDATE tasks SET has_begun = 1 WHERE session_id = ?", [session]).map(drop)
    }

    /// Returns the session's task, if its agent has surely not run and it may start once more.
    pub fn unbegun_task(&self, session: &SessionId) -> Result<Option<TaskId>> {
        let sql = "SELECT id FROM tasks
                   WHERE session_id = ? AND NOT has_begun AND NOT is_cancelled AND false_starts < ?";
        self.row(sql, params![session, MOST_FALSE_STARTS], |row| row.get(0))
    }

    /// Counts it as `weight` false starts, and returns whether it may start once more.
    pub fn count_false_start(&self, id: &TaskId, weight: u32) -> Result<bool> {
        self.wake_waiters();
        let sql =
            "UPDATE tasks SET false_starts = false_starts + ? WHERE id = ? AND false_starts < ?";
        Ok(self.execute(sql, params![weight, id, MOST_FALSE_STARTS])? == 1)
    }

    pub fn fail_task(&self, id: &TaskId, failure: &Redacted) -> Result<()> {
        self.wake_waiters();
        let sql = "UPDATE tasks SET failure = ?, limited_at = NULL
                   WHERE id = ? AND (session_id IS NULL OR limited_at IS NOT NULL)";
        self.execute(sql, params![failure, id]).map(drop)
    }

    pub fn cancel_task(&self, id: &TaskId) -> Result<()> {
        self.wake_waiters();
        self.execute("UPDATE tasks SET is_cancelled = 1 WHERE id = ?", [id]).map(drop)
    }

    /// Makes it wait again, with the session that `task` names, if any.
    pub fn renew_task(&self, task: &TaskRecord, order: &RedactedJson) -> Result<()> {
        self.wake_waiters();
        let sql = "UPDATE tasks SET details = ?, origin = ?, after_id = ?, session_id = ?, limited_at = ?,
                   failure = NULL, obstacle = NULL, is_cancelled = 0, false_starts = 0, times_limited = 0
                   WHERE id = ?";
        let TaskRecord { id, origin, after, session, limited_at, .. } = task;
        self.execute(sql, params![order, origin, after, session, limited_at, id]).map(drop)
    }

    pub fn set_obstacle(&self, origin: &str, obstacle: Option<&Redacted>) -> Result<()> {
        self.wake_waiters();
        let sql = format!("UPDATE tasks SET obstacle = ? WHERE origin = ? AND {WAITING}");
        self.execute(&sql, params![obstacle, origin]).map(drop)
    }

    /// Lets these tasks swap their places, so that they come in this order.
    pub fn order_tasks(&self, ids: &[TaskId]) -> Result<()> {
        let sql =
            "SELECT place FROM tasks WHERE id IN (SELECT value FROM json_each(?)) ORDER BY place";
        let places: Vec<i64> = self.rows(sql, [serde_json::json!(ids)], |row| row.get(0))?;
        ids.iter().zip(places).try_for_each(|(id, place)| {
            let sql = "UPDATE tasks SET place = ?1 WHERE id = ?2 AND place != ?1";
            self.execute(sql, params![place, id]).map(drop)
        })
    }

    /// Notes how a turn of the task's session ended. `at` is the time of a rate limit.
    pub fn set_limited(&self, id: &TaskId, at: Option<Timestamp>) -> Result<()> {
        let sql = "UPDATE tasks SET has_begun = 1, failure = NULL, limited_at = ?1,
                   times_limited = iif(?1 IS NULL, 0, times_limited + 1) WHERE id = ?2";
        self.execute(sql, params![at, id]).map(drop)
    }

    pub fn pause_runtime(&self, runtime: &str, until: Timestamp) -> Result<()> {
        let sql = "INSERT INTO runtime_pauses VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET ends_at = max(ends_at, ?2)";
        self.execute(sql, params![runtime, until]).map(drop)
    }

    pub fn end_pause(&self, runtime: &str) -> Result<()> {
        self.execute("DELETE FROM runtime_pauses WHERE runtime = ?", [runtime]).map(drop)
    }

    pub fn pause_of(&self, runtime: &str) -> Result<Option<Timestamp>> {
        let sql = "SELECT ends_at FROM runtime_pauses WHERE runtime = ? AND ends_at > ?";
        self.row(sql, params![runtime, Timestamp::now()], |row| row.get(0))
    }
}
