//! Tells other processes that the store changed.
//!
//! The writer touches a file after its commit. Watching the write-ahead log instead would wake a
//! reader before the commit can be seen.

use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use rusqlite::Connection;
use tokio::sync::watch;

use super::{Store, locked};

/// Catches a writer that died between its commit and the bell.
const SLOW_POLL: Duration = Duration::from_secs(1);
/// The same for a process that is open all day, since each wake-up is most of its idle cost.
const IDLE_POLL: Duration = Duration::from_secs(5);
/// For when the system has no file watch left to give.
const UNWATCHED_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bell {
    /// Rings for every change.
    Any,
    /// Rings for requests, decisions and stops, so that no worker wakes for another's output.
    Control,
}

impl Bell {
    fn folder(self) -> &'static str {
        match self {
            Self::Any => "bells/any",
            Self::Control => "bells/control",
        }
    }
}

/// One watcher a bell for the whole process, since a user has few of them.
#[derive(Default)]
pub(super) struct Doorbells([OnceLock<Listener>; 2]);

struct Listener {
    rings: Arc<Rings>,
    watcher: Option<RecommendedWatcher>,
}

/// Wakes both threads and tasks.
#[derive(Default)]
struct Rings {
    tasks: watch::Sender<()>,
    threads: Condvar,
    gate: Mutex<()>,
}

impl Rings {
    fn ring(&self) {
        let _no_missed_wake = locked(&self.gate);
        self.tasks.send_replace(());
        self.threads.notify_all();
    }
}

/// Wakes its holder when the store may have changed. Subscribe first, then read.
#[derive(Clone)]
pub struct Subscription {
    rings: Arc<Rings>,
    seen: watch::Receiver<()>,
    poll: Duration,
    polled: Instant,
}

impl Subscription {
    /// Returns `true` once the bell has rung since the last call, or `false` when a poll is due.
    ///
    /// Polls come however busy the bell is, since a dead worker rings none.
    pub async fn changed(&mut self) -> bool {
        let left = self.poll.saturating_sub(self.polled.elapsed());
        let rang = !left.is_zero() && tokio::time::timeout(left, self.seen.changed()).await.is_ok();
        self.conclude(rang)
    }

    /// Like [`Self::changed`], but blocks the thread.
    pub fn wait(&mut self) -> bool {
        let left = self.poll.saturating_sub(self.polled.elapsed());
        let is_quiet = |_: &mut ()| !self.seen.has_changed().unwrap_or(true);
        let waited =
            self.rings.threads.wait_timeout_while(locked(&self.rings.gate), left, is_quiet);
        drop(waited.unwrap_or_else(PoisonError::into_inner));
        let rang = !left.is_zero() && self.seen.borrow_and_update().has_changed();
        self.conclude(rang)
    }

    fn conclude(&mut self, rang: bool) -> bool {
        if !rang {
            self.polled = Instant::now();
        }
        rang
    }
}

/// For a reader whose look at the store is costly: a poll counts only if something was committed.
pub struct Commits {
    bell: Subscription,
    /// SQLite's data version means something only within one connection.
    sql: Option<Connection>,
    version: Option<i64>,
}

impl Commits {
    /// Blocks until the bell rings or a poll is due. Returns whether the store changed.
    pub fn wait(&mut self) -> bool {
        let rang = self.bell.wait();
        self.moved() || rang
    }

    fn moved(&mut self) -> bool {
        let ask =
            |sql: &Connection| sql.query_row("PRAGMA data_version", [], |row| row.get(0)).ok();
        let version = self.sql.as_ref().and_then(ask);
        std::mem::replace(&mut self.version, version) != version
    }
}

impl Store {
    pub fn subscribe(&self, bell: Bell) -> Subscription {
        self.listen(bell, SLOW_POLL)
    }

    pub fn commits(&self) -> Commits {
        let bell = self.listen(Bell::Any, IDLE_POLL);
        // A store that cannot be opened is reported by whatever reads it.
        let mut commits = Commits { bell, sql: self.connect().ok(), version: None };
        commits.moved();
        commits
    }

    fn listen(&self, bell: Bell, poll: Duration) -> Subscription {
        let listener = self.doorbells.0[bell as usize].get_or_init(|| {
            let rings = Arc::<Rings>::default();
            Listener { watcher: self.watch(bell, Arc::clone(&rings)), rings }
        });
        Subscription {
            rings: Arc::clone(&listener.rings),
            seen: listener.rings.tasks.subscribe(),
            poll: if listener.watcher.is_some() { poll } else { UNWATCHED_POLL },
            polled: Instant::now(),
        }
    }

    fn watch(&self, bell: Bell, rings: Arc<Rings>) -> Option<RecommendedWatcher> {
        let writes = notify::Config::default().with_event_kinds(notify::EventKindMask::MODIFY_DATA);
        let mut watcher = RecommendedWatcher::new(move |_| rings.ring(), writes).ok()?;
        watcher.watch(&self.folder(bell.folder()).ok()?, RecursiveMode::NonRecursive).ok()?;
        Some(watcher)
    }

    pub(super) fn ring(&self, bell: Bell) {
        let path = self.dir.join(bell.folder()).join("bell");
        // Without the folder nobody listens, and the poll covers any other failure.
        let file = std::fs::File::options().create(true).write(true).truncate(false).open(path);
        let _heard = file.and_then(|mut file| file.write_all(b"!"));
    }
}
