//! Reviews, and the trees that have passed their tests.

use rusqlite::{Row, params};

use crate::base::redact::RedactedJson;
use crate::base::{Result, SessionId};
use crate::config::digest;
use crate::store::Tx;
use crate::store::columns::{Json, Word};
use crate::worktrees::api::{DiffSize, Review, ReviewSummary, TestStatus, Tests};

/// A review with its outside text redacted.
pub struct NewReview<'a> {
    pub summary: &'a ReviewSummary,
    pub tests: RedactedJson,
    pub flags: RedactedJson,
    pub files: RedactedJson,
}

/// An earlier review is stale by nature.
const SUMMARY: &str =
    "number, turn, reviews.base, tree, recorded_at, test_status, file_count, added, removed,
    flag_count, stale OR number < (SELECT max(number) FROM reviews WHERE session_id = ?1)";
const OF_SESSION: &str = "reviews JOIN worktrees USING (session_id) WHERE session_id = ?1";

fn summary(row: &Row) -> rusqlite::Result<ReviewSummary> {
    Ok(ReviewSummary {
        number: row.get(0)?,
        turn: row.get(1)?,
        base: row.get(2)?,
        tree: row.get(3)?,
        recorded_at: row.get(4)?,
        tests: row.get::<_, Word<_>>(5)?.0,
        size: DiffSize { files: row.get(6)?, added: row.get(7)?, removed: row.get(8)? },
        flags: row.get(9)?,
        stale: row.get(10)?,
    })
}

impl Tx<'_> {
    /// Adds the review, or replaces the one with its number.
    pub fn save_review(&self, session: &SessionId, review: &NewReview<'_>) -> Result<()> {
        let NewReview { summary: it, tests, flags, files } = review;
        self.execute(
            "INSERT OR REPLACE INTO reviews (session_id, number, turn, base, tree, recorded_at, test_status,
                 file_count, added, removed, flag_count, tests, flags, files)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                session, it.number, it.turn, it.base, it.tree, it.recorded_at, it.tests.as_str(), it.size.files,
                it.size.added, it.size.removed, it.flags, tests, flags, files
            ],
        )?;
        self.set_stale(session, it.stale)
    }

    /// Returns the review with this number, or else the latest.
    pub fn review(&self, session: &SessionId, number: Option<u32>) -> Result<Option<Review>> {
        let sql = format!(
            "SELECT {SUMMARY}, tests, flags, files FROM {OF_SESSION} AND (?2 IS NULL OR number = ?2)
             ORDER BY number DESC LIMIT 1"
        );
        self.row(&sql, params![session, number], |row| {
            let ReviewSummary { number, turn, base, tree, stale, recorded_at, .. } = summary(row)?;
            let tests = row.get::<_, Json<_>>(11)?.0;
            let (flags, files) = (row.get::<_, Json<_>>(12)?.0, row.get::<_, Json<_>>(13)?.0);
            Ok(Review { number, turn, base, tree, stale, flags, files, tests, recorded_at })
        })
    }

    pub fn latest_review_summary(&self, session: &SessionId) -> Result<Option<ReviewSummary>> {
        self.row(
            &format!("SELECT {SUMMARY} FROM {OF_SESSION} ORDER BY number DESC LIMIT 1"),
            [session],
            summary,
        )
    }

    /// Reverses whether `review` is stale, unless the latest is another by now.
    pub fn turn_stale(&self, session: &SessionId, review: &ReviewSummary) -> Result<()> {
        if self.latest_review_summary(session)?.as_ref() == Some(review) {
            self.set_stale(session, !review.stale)?;
        }
        Ok(())
    }

    /// Returns a session's reviews, newest first.
    pub fn review_summaries(&self, session: &SessionId) -> Result<Vec<ReviewSummary>> {
        self.rows(
            &format!("SELECT {SUMMARY} FROM {OF_SESSION} ORDER BY number DESC"),
            [session],
            summary,
        )
    }

    pub fn sessions_being_tested(&self) -> Result<Vec<SessionId>> {
        self.rows(
            "SELECT DISTINCT session_id FROM reviews WHERE test_status = 'running'",
            [],
            |row| row.get(0),
        )
    }

    /// Marks tests whose process died as skipped.
    pub fn abandon_tests(&self, session: &SessionId) -> Result<()> {
        let sql = "UPDATE reviews SET test_status = ?2,
                       tests = json_remove(json_set(tests, '$.status', ?2), '$.baseline')
                   WHERE session_id = ?1 AND test_status = 'running'";
        self.execute(sql, params![session, TestStatus::Skipped.as_str()]).map(drop)
    }

    pub fn baseline(&self, key: &str) -> Result<Option<TestStatus>> {
        let sql = "SELECT status FROM baselines WHERE key = ?";
        self.row(sql, [key], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }

    pub fn set_baseline(&self, key: &str, status: TestStatus) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO baselines VALUES (?, ?)", [key, status.as_str()])
            .map(drop)
    }

    /// Keeps a run that passed, or with `None` forgets an earlier one.
    pub fn set_passed(
        &self,
        tree: &str,
        command: &str,
        tests: Option<&RedactedJson>,
    ) -> Result<()> {
        let command = digest(command);
        match tests {
            Some(tests) => self.execute(
                "INSERT OR REPLACE INTO passed_trees VALUES (?, ?, ?)",
                params![tree, command, tests],
            ),
            None => self.execute(
                "DELETE FROM passed_trees WHERE tree = ? AND command_digest = ?",
                [tree, &command],
            ),
        }
        .map(drop)
    }

    pub fn passed(&self, tree: &str, command: &str) -> Result<Option<Tests>> {
        // A worker of format 1 may still be adding passes, which prove less.
        let sql = "SELECT tests FROM passed_trees, pragma_user_version
            WHERE tree = ? AND command_digest = ? AND user_version > 1";
        self.row(sql, [tree, &digest(command)], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }
}
