//! Wakes the worker of one session, through a named pipe that only it reads.
//!
//! On a shared bell every request would wake every worker, and each worker would take one of the
//! file watches, of which Linux gives a user only 128.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::watch;

use super::doorbell::Subscription;
use super::{Bell, Store};
use crate::base::{SessionId, locked, tasks};

const FOLDER: &str = "bells/workers";

/// While it lives, this process hears the knocks for one session.
pub struct Door<'a> {
    store: &'a Store,
    session: SessionId,
}

impl Drop for Door<'_> {
    fn drop(&mut self) {
        *locked(&self.store.knocks) = None;
        self.store.remove_door(&self.session);
    }
}

impl Store {
    /// The caller holds the session's lock, and runs in the runtime. Where the disk has no named
    /// pipes, the shared bell does the job.
    pub fn open_door(&self, session: &SessionId) -> Option<Door<'_>> {
        self.folder(FOLDER).ok()?;
        self.remove_door(session);
        let mut pipe = listen(&self.door_of(session)).ok()?;
        let (knocked, knocks) = watch::channel(());
        tasks::spawn(async move {
            while matches!(pipe.read(&mut [0; 64]).await, Ok(1..)) {
                knocked.send_replace(());
            }
            // Subscribers would take the sender's end for a knock, again and again.
            knocked.closed().await;
        });
        *locked(&self.knocks) = Some((session.clone(), knocks));
        Some(Door { store: self, session: session.clone() })
    }

    /// The caller holds the session's lock.
    pub fn remove_door(&self, session: &SessionId) {
        let _usually_absent = std::fs::remove_file(self.door_of(session));
    }

    /// Hears at least of the session's own decisions, urgent messages and stops.
    pub fn subscribe_to(&self, session: &SessionId) -> Subscription {
        match locked(&self.knocks).clone() {
            Some((own, knocks)) if own == *session => Subscription::of(knocks),
            _ => self.subscribe(Bell::Control),
        }
    }

    pub(super) fn knock(&self, session: &SessionId) {
        let mut options = File::options();
        let pipe = options.write(true).custom_flags(libc::O_NONBLOCK).open(self.door_of(session));
        // Without a reader nobody is there, a full pipe has its news, and the poll covers the rest.
        let _heard = pipe.and_then(|mut pipe| pipe.write_all(b"!"));
    }

    fn door_of(&self, session: &SessionId) -> PathBuf {
        self.dir.join(FOLDER).join(super::lock::file_name(session.as_str()))
    }
}

fn listen(path: &Path) -> io::Result<Receiver> {
    let name = std::ffi::CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `name` is a C string that outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // As a writer too, so that the pipe does not end when a knock does.
    Receiver::from_file(File::options().read(true).write(true).open(path)?)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::base::tasks::block_on;

    #[test]
    fn a_worker_hears_of_its_own_session_alone() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs, person] = [(); 3].map(|()| Store::new(folder.path().into()));
        let [own, other] = ["own", "other"].map(|id| SessionId::from(id.to_owned()));
        block_on(async {
            let doors = (ours.open_door(&own).unwrap(), theirs.open_door(&other).unwrap());
            let (mut own_news, mut other_news) =
                (ours.subscribe_to(&own), theirs.subscribe_to(&other));
            let decide = |tx: &crate::store::Tx| {
                tx.wake_worker_of(&own);
                Ok(())
            };
            person.write(decide).unwrap();
            while !own_news.changed().await {}
            assert_ne!(other_news.changed().now_or_never(), Some(true));
            drop(doors);
        });
        assert_eq!(folder.path().join(FOLDER).read_dir().unwrap().count(), 0);
    }
}
