//! Opens the database, and names what can be wrong with it.

use std::fmt::Display;
use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, ffi};

use super::Store;
use super::migrations::{NEWEST, migrate, refuse_newer, upgrade};
use crate::base::{Cannot, Code, Problem, Result};

pub(super) const FILE_NAME: &str = "anvil.db";
const MIGRATION_LOCK: &str = "migrate.lock";
const SMALLEST_PAGE: u64 = 512;

impl Store {
    pub(super) fn connect(&self) -> Result<Connection> {
        static TUNED: Once = Once::new();
        TUNED.call_once(tune_sqlite);
        let path = self.folder("")?.join(FILE_NAME);
        if !path.exists() {
            self.create(&path)?;
        }
        // SQLite takes such a file for a new one, and deletes the log that holds the latest changes.
        if path.metadata().cannot("open the store")?.len() < SMALLEST_PAGE {
            return Err(corrupt("it has been cut short"));
        }
        // The first to open the store makes the index of its log, also to read.
        if !path.with_extension("db-shm").exists() {
            self.make_room();
        }
        let mut sql = Connection::open(path)?;
        sql.busy_handler(Some(wait_for_writer))?;
        sql.set_prepared_statement_cache_capacity(128);
        // Otherwise SQLite plans a query with `LIMIT ?` anew each time that it runs.
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        match refuse_newer(&sql)? {
            0 => return Err(corrupt("it holds no tables of Anvil's")),
            format if format < NEWEST => {
                let _one_at_a_time = self.wait_in_line(MIGRATION_LOCK)?;
                upgrade(&mut sql)?;
            }
            _ => {}
        }
        sql.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 67108864;",
        )?;
        self.was_opened.store(true, std::sync::atomic::Ordering::Relaxed);
        Ok(sql)
    }

    /// Builds the database aside, so that a file with the real name is whole or else damaged.
    fn create(&self, path: &Path) -> Result<()> {
        let _one_at_a_time = self.wait_in_line(MIGRATION_LOCK)?;
        if path.exists() {
            return Ok(());
        }
        if path.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0) {
            return Err(corrupt("it is gone, and has left its log, anvil.db-wal, behind"));
        }
        let draft = path.with_extension("new");
        let _usually_absent = std::fs::remove_file(&draft);
        let mut sql = Connection::open(&draft)?;
        // Incremental vacuuming lets pruning give space back without rewriting the file.
        sql.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = MEMORY;")?;
        migrate(&mut sql)?;
        sql.execute_batch("PRAGMA journal_mode = WAL;")?;
        sql.close().map_err(|(_, error)| error)?;
        self.settle_here()?;
        std::fs::rename(draft, path).cannot("create the store")
    }
}

/// Drops the lock around each allocation, and the 130 KB that each connection would set aside.
fn tune_sqlite() {
    // SAFETY: the arguments have the types that each option documents, and no connection is open yet.
    unsafe {
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0);
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_LOOKASIDE, 0, 0);
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_PAGECACHE, std::ptr::null_mut::<u8>(), 0, 0);
    }
}

fn corrupt(cause: impl Display) -> Problem {
    Problem::new(Code::StoreCorrupt, format!("The store is corrupt: {cause}")).hint(
        "Anvil has left it as it is. Restore it from a backup, or move anvil.db* aside to start \
         afresh: worktrees, branches and reviewed trees are in git, and stay.",
    )
}

/// Retries for about a minute. SQLite's own back-off reaches 100 ms, which starves a decision
/// while busy sessions write.
fn wait_for_writer(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if attempts < 20 { 250 } else { 4000 }));
    attempts < 15_000
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        let (code, cause, hint) = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => {
                return Problem::disk_full(format!("The disk is full: {error}"));
            }
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => return corrupt(error),
            Some(ErrorCode::DatabaseBusy) => (
                Code::StoreBusy,
                "Another process has held the store for a minute",
                "Resume or end any suspended Anvil, then try again.",
            ),
            _ => (
                Code::StoreFailed,
                "The store cannot be used",
                "Check that its disk is not full and that you may write there, then run `anvil doctor`.",
            ),
        };
        Problem::new(code, format!("{cause}: {error}")).hint(hint)
    }
}
