//! Tells other processes that the store changed.
//!
//! The writer touches a file after its commit. Watching the write-ahead log instead would wake a
//! reader before the commit can be seen.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use rusqlite::Connection;
use serde::Deserialize;
use serde::Serialize;
use tokio::sync::watch;

use super::{Store, Tx};
use crate::base::locked;

/// Catches a writer that died between its commit and the bell.
const SLOW_POLL: Duration = Duration::from_secs(1);
/// For when the system has no file watch left to give.
const UNWATCHED_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bell {
    /// Rings for every change.
    Any,
    /// Rings for requests, decisions and stops, so that whoever waits for one does not wake for output.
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

/// One for the whole process, however many projects it has open, since a user has few of them.
static WATCHER: Mutex<Option<RecommendedWatcher>> = Mutex::new(None);
/// Who listens to which bell's folder.
static LISTENING: Mutex<Vec<(PathBuf, Weak<Rings>)>> = Mutex::new(Vec::new());

/// An event that cannot be placed, such as an overflow, rings for everybody.
fn pass_on(event: notify::Result<notify::Event>) {
    let paths = event.map(|event| event.paths).unwrap_or_default();
    let mut listening = locked(&LISTENING);
    listening.retain(|(_, rings)| rings.strong_count() > 0);
    let is_rung = |folder: &PathBuf| paths.iter().any(|path| path.starts_with(folder));
    let is_placed = listening.iter().any(|(folder, _)| is_rung(folder));
    let rung = listening.iter().filter(|(folder, _)| !is_placed || is_rung(folder));
    rung.filter_map(|(_, rings)| rings.upgrade()).for_each(|rings| rings.ring());
}

#[derive(Default)]
pub(super) struct Doorbells {
    listeners: [OnceLock<Listener>; 2],
    /// SQLite's count of commits is per connection.
    counter: Mutex<Option<Connection>>,
}

/// How far a reader has followed the store. It means nothing to another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    rings: u64,
    /// Catches a commit whose writer died before it rang.
    version: Option<i64>,
}

struct Listener {
    rings: Arc<Rings>,
    is_watched: bool,
}

/// Wakes both threads and tasks.
impl Listener {
    fn poll(&self, usual: Duration) -> Duration {
        if self.is_watched { usual } else { UNWATCHED_POLL }
    }
}

#[derive(Default)]
struct Rings {
    tasks: watch::Sender<()>,
    threads: Condvar,
    count: Mutex<u64>,
}

impl Rings {
    fn ring(&self) {
        *locked(&self.count) += 1;
        self.tasks.send_replace(());
        self.threads.notify_all();
    }
}

/// Wakes its holder when the store may have changed. Subscribe first, then read.
#[derive(Clone)]
pub struct Subscription {
    seen: watch::Receiver<()>,
    poll: Duration,
    polled: Instant,
}

impl Subscription {
    pub(super) fn of(mut seen: watch::Receiver<()>) -> Self {
        seen.mark_unchanged();
        Self { seen, poll: SLOW_POLL, polled: Instant::now() }
    }

    /// Returns `true` once the bell has rung since the last call, or `false` when a poll is due.
    ///
    /// Polls come however busy the bell is, since a dead worker rings none.
    pub async fn changed(&mut self) -> bool {
        let left = self.poll.saturating_sub(self.polled.elapsed());
        let rang = !left.is_zero() && tokio::time::timeout(left, self.seen.changed()).await.is_ok();
        self.conclude(rang)
    }

    fn conclude(&mut self, rang: bool) -> bool {
        if !rang {
            self.polled = Instant::now();
        }
        rang
    }
}

impl Store {
    pub fn subscribe(&self, bell: Bell) -> Subscription {
        let listener = self.listener(bell);
        let (seen, poll) = (listener.rings.tasks.subscribe(), listener.poll(SLOW_POLL));
        Subscription { seen, poll, polled: Instant::now() }
    }

    /// Waits at most `patience` for a change after `since`, and returns the mark that holds then.
    pub fn await_change(&self, since: Option<Mark>, patience: Duration) -> Mark {
        let listener = self.listener(Bell::Any);
        let Rings { threads, count, .. } = &*listener.rings;
        let is_quiet = |rings: &mut u64| since.is_some_and(|mark| mark.rings == *rings);
        let waited = threads.wait_timeout_while(locked(count), listener.poll(patience), is_quiet);
        let rings = *waited.unwrap_or_else(PoisonError::into_inner).0;
        let mut counter = locked(&self.doorbells.counter);
        if counter.is_none() {
            *counter = self.connect().ok();
        }
        let ask = |sql| Tx::new(sql).row("PRAGMA data_version", [], |row| row.get(0)).ok()?;
        Mark { rings, version: counter.as_ref().and_then(ask) }
    }

    fn listener(&self, bell: Bell) -> &Listener {
        self.doorbells.listeners[bell as usize].get_or_init(|| {
            let rings = Arc::<Rings>::default();
            Listener { is_watched: self.watch(bell, &rings).is_some(), rings }
        })
    }

    fn watch(&self, bell: Bell, rings: &Arc<Rings>) -> Option<()> {
        let folder = self.folder(bell.folder()).ok()?.canonicalize().ok()?;
        locked(&LISTENING).push((folder.clone(), Arc::downgrade(rings)));
        let mut watcher = locked(&WATCHER);
        if watcher.is_none() {
            let writes = notify::EventKindMask::MODIFY_DATA;
            let writes = notify::Config::default().with_event_kinds(writes);
            *watcher = RecommendedWatcher::new(pass_on, writes).ok();
        }
        watcher.as_mut()?.watch(&folder, RecursiveMode::NonRecursive).ok()
    }

    pub(super) fn ring(&self, bell: Bell) {
        let path = self.dir.join(bell.folder()).join("bell");
        // Without the folder nobody listens, and the poll covers any other failure.
        let file = std::fs::File::options().create(true).write(true).truncate(false).open(path);
        let _heard = file.and_then(|mut file| file.write_all(b"!"));
    }
}
