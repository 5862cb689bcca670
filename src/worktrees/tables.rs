//! Worktrees, their integrations and their predicted conflicts.

mod messages;
mod notes;
mod reviews;
mod unfinished;

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rusqlite::{Row, params};

pub use self::notes::NewComment;
pub use self::reviews::NewReview;
pub use self::unfinished::Unfinished;
use super::api::{Conflict, Worktree, WorktreeStatus};
use crate::base::redact::RedactedJson;
use crate::base::{Result, SessionId};
use crate::git::ObjectId;
use crate::store::Tx;
use crate::store::columns::{Json, Word};

/// An integration that has not been undone.
pub struct Landed {
    pub branch: String,
    pub commit: ObjectId,
}

const SELECT: &str = "SELECT session_id, name, path, branch, worktrees.status, target, base,
    (SELECT landed FROM integrations WHERE integrations.session_id = worktrees.session_id
     ORDER BY integrations.id DESC LIMIT 1),
    coalesce((SELECT first_name FROM session_inbox WHERE session_inbox.session_id = sessions.id), name),
    session_id IN (SELECT session_id FROM adoptions),
    (SELECT json_set(pull_request, '$.unsent',
        (SELECT count(*) FROM feedback WHERE feedback.session_id = sessions.id AND NOT is_sent))
     FROM publications WHERE publications.session_id = sessions.id)
    FROM worktrees JOIN sessions ON sessions.id = session_id";

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn read(row: &Row) -> rusqlite::Result<Worktree> {
    let path = PathBuf::from(OsString::from_vec(row.get(2)?));
    let status = row.get::<_, Word<_>>(4)?.0;
    Ok(Worktree {
        session_id: row.get(0)?,
        name: row.get(1)?,
        first_name: row.get(8)?,
        missing: status != WorktreeStatus::Discarded && !path.is_dir(),
        adopted: row.get(9)?,
        path,
        branch: row.get(3)?,
        status,
        target: row.get(5)?,
        base: row.get(6)?,
        landed: row.get(7)?,
        pull_request: row.get::<_, Option<Json<_>>>(10)?.map(|it| it.0),
        conflicts: Vec::new(),
        disk_bytes: None,
    })
}

impl Tx<'_> {
    pub fn create_worktree(&self, worktree: &Worktree, checkout: &Path) -> Result<()> {
        let Worktree { session_id, path, branch, target, base, status, .. } = worktree;
        if worktree.adopted {
            self.execute("INSERT INTO adoptions (session_id) VALUES (?)", [session_id])?;
        }
        self.execute(
            "INSERT INTO worktrees (session_id, path, checkout, branch, target, base, status)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                session_id,
                bytes(path),
                bytes(checkout),
                branch,
                target,
                base,
                status.as_str()
            ],
        )
        .map(drop)
    }

    /// Gives an adopted worktree a place and a branch of Anvil's own.
    pub fn end_adoption(&self, session: &SessionId, path: &Path, branch: &str) -> Result<()> {
        self.execute("DELETE FROM adoptions WHERE session_id = ?", [session])?;
        let sql = "UPDATE worktrees SET path = ?, branch = ? WHERE session_id = ?";
        self.execute(sql, params![bytes(path), branch, session]).map(drop)
    }

    pub fn delete_worktree(&self, session: &SessionId) -> Result<()> {
        self.execute("DELETE FROM worktrees WHERE session_id = ?", [session]).map(drop)
    }

    /// Returns the checkout that the managed worktree at `path` was made from.
    pub fn checkout_behind(&self, path: &Path) -> Result<Option<PathBuf>> {
        let sql = "SELECT checkout FROM worktrees WHERE path = ?
            AND NOT (status = 'discarded' AND session_id IN (SELECT session_id FROM adoptions))";
        self.row(sql, [bytes(path)], |row| Ok(OsString::from_vec(row.get(0)?).into()))
    }

    /// Counts those that have changes to land, unless those are archived or on a branch.
    pub fn count_ready_worktrees(&self) -> Result<usize> {
        let sql = "SELECT count(*) FROM worktrees AS tree WHERE status = 'ready'
            AND (SELECT file_count > 0 AND NOT coalesce(is_archived OR number IS branched_review, 0)
                 FROM reviews LEFT JOIN session_inbox USING (session_id)
                 WHERE session_id = tree.session_id ORDER BY number DESC LIMIT 1)";
        Ok(self.row(sql, [], |row| row.get(0))?.unwrap_or(0))
    }

    /// Leaves a worktree ready to harvest once no turn works in it, however the turn ended.
    pub fn release_worktree(&self, session: &SessionId) -> Result<()> {
        let sql =
            "UPDATE worktrees SET status = 'ready' WHERE session_id = ? AND status = 'active'";
        self.execute(sql, [session]).map(drop)
    }

    pub fn worktree(&self, session: &SessionId) -> Result<Option<Worktree>> {
        let mut worktree = self.row(&format!("{SELECT} WHERE session_id = ?"), [session], read)?;
        self.add_conflicts(worktree.as_mut_slice()).map(|()| worktree)
    }

    /// Returns every worktree, newest first, apart from the copies that reviewers have finished with.
    pub fn worktrees(&self) -> Result<Vec<Worktree>> {
        let sql = format!(
            "{SELECT} WHERE worktrees.status != 'discarded'
                OR sessions.id NOT IN (SELECT session_id FROM session_rounds WHERE is_reviewer)
             ORDER BY sessions.key DESC"
        );
        let mut worktrees = self.rows(&sql, [], read)?;
        self.add_conflicts(&mut worktrees).map(|()| worktrees)
    }

    /// Returns the first name and the path of those that are not discarded.
    pub fn worktree_places(&self) -> Result<HashMap<SessionId, (String, PathBuf)>> {
        let sql = "SELECT id, coalesce(first_name, name), path
            FROM worktrees JOIN sessions ON id = session_id LEFT JOIN session_inbox USING (session_id)
            WHERE worktrees.status != 'discarded'";
        let places = self.rows(sql, [], |row| {
            Ok((row.get(0)?, (row.get(1)?, OsString::from_vec(row.get(2)?).into())))
        })?;
        Ok(places.into_iter().collect())
    }

    /// Returns the session and the first name of each discarded one, a reviewer's copy included.
    pub fn discarded_worktrees(&self) -> Result<Vec<(SessionId, String)>> {
        let sql =
            format!("{SELECT} WHERE worktrees.status = 'discarded' ORDER BY sessions.key DESC");
        self.rows(&sql, [], |row| Ok((row.get(0)?, row.get(8)?)))
    }

    pub fn last_event_of(&self, session: &SessionId) -> Result<u64> {
        let sql = "SELECT last_event FROM sessions WHERE id = ?";
        Ok(self.row(sql, [session], |row| row.get(0))?.unwrap_or(0))
    }

    /// Returns the open ones that have a target, oldest first and without their conflicts.
    pub fn worktrees_to_land(&self) -> Result<Vec<Worktree>> {
        let open = "worktrees.status IN ('active', 'ready') AND target IS NOT NULL";
        self.rows(&format!("{SELECT} WHERE {open} ORDER BY sessions.key"), [], read)
    }

    /// Returns each worktree that is not discarded, with words that change whenever a turn, an
    /// operation or a service has run in it. While one runs, it has none.
    pub fn worktree_activities(&self) -> Result<Vec<(SessionId, Option<String>)>> {
        let sql = "SELECT id, iif(
                sessions.status IN ('running', 'waiting')
                    OR id IN (SELECT session_id FROM operations WHERE is_shown AND status = 'running')
                    OR id IN (SELECT session_id FROM services WHERE ended_at IS NULL),
                NULL,
                concat(last_event, ' ', (SELECT max(ended_at) FROM services WHERE session_id = id)))
            FROM worktrees JOIN sessions ON id = session_id WHERE worktrees.status != 'discarded'";
        self.rows(sql, [], |row| row.try_into())
    }

    fn add_conflicts(&self, worktrees: &mut [Worktree]) -> Result<()> {
        let open = worktrees.iter_mut().filter(|worktree| worktree.status.is_open());
        let mut open = HashMap::<_, _>::from_iter(open.map(|it| (it.session_id.clone(), it)));
        let sql = "SELECT own, id, name, paths FROM (
                SELECT session_id AS own, other, paths FROM conflicts
                    WHERE session_id IN (SELECT value FROM json_each(?1))
                UNION ALL SELECT other, session_id, paths FROM conflicts
                    WHERE other IN (SELECT value FROM json_each(?1)))
            LEFT JOIN sessions ON id = other ORDER BY sessions.key";
        let ids = serde_json::json!(Vec::from_iter(open.keys()));
        let rows: Vec<(SessionId, Option<String>, Option<String>, Json<_>)> =
            self.rows(sql, [ids], |row| row.try_into())?;
        for (own, other, name, Json(paths)) in rows {
            let Some(worktree) = open.get_mut(&own) else { continue };
            let [b, b_name] =
                [other, name].map(|it| it.or(worktree.target.clone()).unwrap_or_default());
            let (a, a_name) = (own.to_string(), worktree.name.clone());
            worktree.conflicts.push(Conflict { a, a_name, b, b_name, paths });
        }
        Ok(())
    }

    pub fn set_worktree_status(&self, session: &SessionId, status: WorktreeStatus) -> Result<()> {
        if !status.is_open() {
            self.execute("DELETE FROM conflicts WHERE session_id = ?1 OR other = ?1", [session])?;
        }
        let sql = "UPDATE worktrees SET status = ? WHERE session_id = ?";
        self.execute(sql, params![status.as_str(), session]).map(drop)
    }

    pub fn set_worktree_base(&self, session: &SessionId, base: &str) -> Result<()> {
        self.execute("UPDATE worktrees SET base = ? WHERE session_id = ?", params![base, session])
            .map(drop)
    }

    pub fn set_worktree_target(&self, session: &SessionId, target: &str) -> Result<()> {
        self.execute(
            "UPDATE worktrees SET target = ? WHERE session_id = ?",
            params![target, session],
        )
        .map(drop)
    }

    pub fn set_worktree_place(
        &self,
        session: &SessionId,
        path: &Path,
        checkout: &Path,
    ) -> Result<()> {
        let sql = "UPDATE worktrees SET path = ?, checkout = ? WHERE session_id = ?";
        self.execute(sql, params![bytes(path), bytes(checkout), session]).map(drop)
    }

    pub fn set_stale(&self, session: &SessionId, stale: bool) -> Result<()> {
        self.execute("UPDATE worktrees SET stale = ? WHERE session_id = ?", params![stale, session])
            .map(drop)
    }

    /// Returns whether it is new.
    pub fn add_integration(&self, session: &SessionId, branch: &str, commit: &str) -> Result<bool> {
        let sql =
            "INSERT OR IGNORE INTO integrations (session_id, branch, landed) VALUES (?, ?, ?)";
        Ok(self.execute(sql, params![session, branch, commit])? > 0)
    }

    pub fn add_series(&self, first: &ObjectId, last: &ObjectId) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO series (first, last) VALUES (?, ?)", [first, last])
            .map(drop)
    }

    pub fn first_of_series(&self, last: &ObjectId) -> Result<Option<ObjectId>> {
        self.row("SELECT first FROM series WHERE last = ?", [last], |row| row.get(0))
    }

    pub fn remove_integration(&self, session: &SessionId, commit: &str) -> Result<()> {
        let sql = "DELETE FROM integrations WHERE session_id = ? AND landed = ?";
        self.execute(sql, params![session, commit]).map(drop)
    }

    pub fn last_integration(&self, session: &SessionId) -> Result<Option<Landed>> {
        let sql =
            "SELECT branch, landed FROM integrations WHERE session_id = ? ORDER BY id DESC LIMIT 1";
        self.row(sql, [session], |row| Ok(Landed { branch: row.get(0)?, commit: row.get(1)? }))
    }

    /// Returns each conflict's session, the other one unless it is the target, and its paths as JSON.
    pub fn conflicts(&self) -> Result<Vec<(SessionId, Option<SessionId>, String)>> {
        self.rows("SELECT session_id, other, paths FROM conflicts", [], |row| row.try_into())
    }

    pub fn remove_conflict(&self, session: &SessionId, other: Option<&SessionId>) -> Result<()> {
        self.execute(
            "DELETE FROM conflicts WHERE session_id = ? AND other IS ?",
            params![session, other],
        )
        .map(drop)
    }

    /// Records nothing if either worktree has closed since the prediction began.
    pub fn set_conflict(
        &self,
        session: &SessionId,
        other: Option<&SessionId>,
        paths: &RedactedJson,
    ) -> Result<()> {
        self.remove_conflict(session, other)?;
        let sql = "INSERT INTO conflicts (session_id, other, paths) SELECT ?1, ?2, ?3 WHERE NOT EXISTS
                   (SELECT 1 FROM worktrees WHERE session_id IN (?1, ?2) AND status NOT IN ('active', 'ready'))";
        self.execute(sql, params![session, other, paths]).map(drop)
    }
}
