//! One file lock a session, held by whatever works on it. The system frees it when its holder dies.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Store;
use crate::base::{Cannot, Result, SessionId};

/// Proof that this process alone works on a session.
#[derive(Debug)]
pub struct SessionLock(File);

impl SessionLock {
    /// Takes over the lock that a launcher passed as standard input, so that it is never free.
    pub fn inherit() -> Result<Self> {
        use std::os::fd::AsFd;
        let take = || {
            let lock = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
            rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
            Ok(Self(lock))
        };
        take().cannot("take over the session's lock")
    }

    /// The lock is free once this and every duplicate is dropped.
    pub fn duplicate(&self) -> Result<Self> {
        self.share().map(Self)
    }

    /// Returns it as a file that a child can inherit.
    pub fn share(&self) -> Result<File> {
        self.0.try_clone().cannot("share the session's lock")
    }
}

impl Store {
    /// Sleeps until this process alone has the lock called `name`. Dropping the file frees it.
    pub fn wait_in_line(&self, name: &str) -> Result<File> {
        self.lock_file(name).and_then(|file| file.lock().map(|()| file)).cannot("lock the store")
    }

    pub(super) fn lock_file(&self, name: &str) -> std::io::Result<File> {
        File::options()
            .create(true)
            .read(true)
            .write(true)
            .truncate(false)
            .open(self.dir.join(name))
    }

    /// Returns the session's lock, or `None` if someone else still holds it after `patience`.
    pub fn lock_session(
        &self,
        session: &SessionId,
        patience: Duration,
    ) -> Result<Option<SessionLock>> {
        self.lock_named(session.as_str(), patience)
    }

    /// Like [`Self::lock_session`], for work that several sessions share.
    pub fn lock_named(&self, name: &str, patience: Duration) -> Result<Option<SessionLock>> {
        let open = |folder: PathBuf| {
            let path = folder.join(file_name(name));
            File::options().create(true).append(true).open(path).cannot("open the session's lock")
        };
        // Each recovery tries every live session's lock, so the folder is seen to only if need be.
        let file = open(self.dir.join("locks")).or_else(|_| open(self.folder("locks")?))?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(SessionLock(file))),
                Err(TryLockError::WouldBlock) if started.elapsed() >= patience => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => return Err(error).cannot("lock the session"),
            }
        }
    }
}

/// An imported id is outside text.
pub(super) fn file_name(id: &str) -> String {
    id.replace(|character: char| !character.is_alphanumeric(), "-")
}
