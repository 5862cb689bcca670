//! The SQLite store. A change is one transaction that updates the tables and appends its events.
//!
//! Each feature keeps its queries in its `tables.rs`, as methods of [`Tx`].
//! Outside text comes in only as a redacted type.

pub mod audit;
pub mod columns;
mod connection;
mod copies;
mod disk;
mod doorbell;
pub mod events;
mod knock;
mod lock;
mod migrations;
mod originals;
mod output;
mod reserve;

use std::cell::{Cell, RefCell};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::{Connection, TransactionBehavior};

pub use self::doorbell::{Bell, Mark};
pub use self::events::NewEvent;
pub use self::lock::SessionLock;
pub use self::reserve::is_nearly_full;
use crate::base::{Cannot, Code, Problem, Result, SessionId, locked};

/// Nothing is created on disk until it is first used.
pub struct Store {
    dir: PathBuf,
    writer: Mutex<Option<Connection>>,
    readers: Mutex<Vec<Connection>>,
    doorbells: doorbell::Doorbells,
    /// In a worker: its session, and the knocks for it.
    knocks: Mutex<Option<(SessionId, tokio::sync::watch::Receiver<()>)>>,
    was_opened: AtomicBool,
}

/// One transaction.
pub struct Tx<'a> {
    pub sql: &'a Connection,
    wakes_waiters: Cell<bool>,
    woken: RefCell<Vec<SessionId>>,
}

impl<'a> Tx<'a> {
    fn new(sql: &'a Connection) -> Self {
        Self { sql, wakes_waiters: Cell::new(false), woken: RefCell::default() }
    }

    /// Returns the only id in `table` that starts with `reference`, with or without its `prefix`.
    pub fn id_by_prefix(
        &self,
        table: &'static str,
        prefix: &str,
        reference: &str,
    ) -> Result<Option<String>> {
        let start = reference.strip_prefix(prefix).unwrap_or(reference).to_ascii_lowercase();
        if start.is_empty() {
            return Ok(None);
        }
        let sql = format!("SELECT id FROM {table} WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2");
        let mut ids: Vec<String> =
            self.rows(&sql, [format!("{prefix}{start}")], |row| row.get(0))?;
        if ids.len() > 1 {
            let message =
                format!("`{reference}` starts several ids, such as {}", ids.join(" and "));
            return Err(Problem::new(Code::AmbiguousId, message).hint("Give more of the id."));
        }
        Ok(ids.pop())
    }

    /// Rings [`Bell::Control`] too, once this change is committed.
    pub fn wake_waiters(&self) {
        self.wakes_waiters.set(true);
    }

    /// Like [`Self::wake_waiters`], for a change that the session's worker must act on.
    pub fn wake_worker_of(&self, session: &SessionId) {
        self.wake_waiters();
        self.woken.borrow_mut().push(session.clone());
    }

    /// Returns what SQLite finds wrong with the whole store.
    pub fn integrity_faults(&self) -> Result<Vec<String>> {
        let lines: Vec<String> = self.rows("PRAGMA integrity_check(5)", [], |row| row.get(0))?;
        Ok(lines.into_iter().filter(|line| line != "ok").collect())
    }

    pub fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)?)
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.sql.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    pub fn row<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnOnce(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        use rusqlite::OptionalExtension;
        Ok(self.sql.prepare_cached(sql)?.query_row(params, read).optional()?)
    }
}

impl Store {
    pub fn new(dir: PathBuf) -> Self {
        let doorbells = doorbell::Doorbells::default();
        Self {
            dir,
            writer: Mutex::default(),
            readers: Mutex::default(),
            doorbells,
            knocks: Mutex::default(),
            was_opened: false.into(),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn exists(&self) -> bool {
        let database = self.dir.join(connection::FILE_NAME);
        database.exists() || database.with_extension("db-wal").exists()
    }

    /// Returns a private folder inside the store's, and creates it if need be.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.dir.join(name);
        if self.was_opened.load(Ordering::Relaxed) && !self.dir.exists() {
            let message = format!("The store is no longer in {}", self.dir.display());
            return Err(Problem::new(Code::StoreMoved, message)
                .hint("Start Anvil again where the repository is now."));
        }
        let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        created.cannot(format_args!("create {}", folder.display()))?;
        Ok(folder)
    }

    /// Reads from one snapshot, without waiting for any writer.
    pub fn read<T>(&self, query: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let idle = locked(&self.readers).pop();
        let run = || {
            let sql = idle.map_or_else(|| self.connect(), Ok)?;
            // `Connection::transaction` would parse these two anew, which costs more than most queries.
            let tx = Tx::new(&sql);
            tx.execute("BEGIN", [])?;
            let answer = query(&tx);
            if tx.execute("ROLLBACK", []).is_ok() {
                locked(&self.readers).push(sql);
            }
            answer
        };
        run().map_err(|problem| self.locate(problem))
    }

    /// Commits a change durably, or none of it, and then rings the doorbell.
    ///
    /// `change` holds up every other writer, so it must not wait on anything or call `write`.
    pub fn write<T>(&self, change: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let _right_of_way = self.claim_right_of_way();
        self.commit(change)
    }

    fn commit<T>(&self, change: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let run = || {
            let mut writer = locked(&self.writer);
            let sql = match &mut *writer {
                Some(sql) => sql,
                unopened => unopened.insert(self.connect()?),
            };
            let transaction = sql.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // A newer Anvil may have migrated the store since this connection opened.
            migrations::refuse_newer(&transaction)?;
            let tx = Tx::new(&transaction);
            let answer = change(&tx)?;
            let Tx { wakes_waiters, woken, .. } = tx;
            transaction.commit()?;
            woken.into_inner().iter().for_each(|session| self.knock(session));
            if wakes_waiters.get() {
                self.ring(Bell::Control);
            }
            self.ring(Bell::Any);
            Ok(answer)
        };
        run().map_err(|problem| self.locate(problem))
    }

    /// Frees the statements and pages that were kept for reuse.
    pub fn drop_caches(&self) {
        for sql in locked(&self.writer).iter().chain(locked(&self.readers).iter()) {
            sql.flush_prepared_statement_cache();
            let _keeps_them = sql.execute_batch("PRAGMA shrink_memory");
        }
    }

    fn locate(&self, mut problem: Problem) -> Problem {
        let place = format!(" ({})", self.dir.join(connection::FILE_NAME).display());
        let is_about_store = problem.code.is_about_store() || problem.code == Code::DiskFull;
        if is_about_store && !problem.message.ends_with(&place) {
            problem.message.push_str(&place);
        }
        problem
    }
}
