//! What a git leaves that is killed, or outlives the Anvil that started it: its locks.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::command::failure;
use super::{Git, Repository};
use crate::base::{Cannot, Code, Problem, Result};

/// A live git holds the lock of a ref for moments.
const STALE: Duration = Duration::from_secs(2);
const ENTRIES_LOCK: &str = "anvil/worktrees.lock";
const PATIENCE: Duration = Duration::from_secs(30);

/// Returns `folder` with a shared lock. As git's input, it says for how long that git is at work there.
pub(super) fn presence_in(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.try_lock_shared().is_ok())
}

/// Returns once no git of Anvil's works on the files in `folder`.
pub fn await_git_in(folder: &Path) -> Result<()> {
    let (Ok(lock), started) = (File::open(folder), Instant::now()) else { return Ok(()) };
    while matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        if started.elapsed() > PATIENCE {
            let message =
                format!("A git of an Anvil that died still works in {}", folder.display());
            return Err(
                Problem::new(Code::SessionBusy, message).hint("Try again once it has ended.")
            );
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Removes `lock` if `is_ours` takes its time for that of a git of Anvil's, and it then stands still.
pub(super) fn clear_lock(lock: &Path, is_ours: impl Fn(SystemTime) -> bool) {
    let made = || lock.metadata().and_then(|lock| lock.modified()).ok();
    let Some(first) = made().filter(|made| is_ours(*made)) else { return };
    std::thread::sleep(STALE.saturating_sub(first.elapsed().unwrap_or_default()));
    if made() == Some(first) {
        let _git_will_say = fs::remove_file(lock);
    }
}

impl Repository {
    /// Removes the lock that a killed git left on a ref of Anvil's own.
    pub fn unlock_ref(&self, name: &str) {
        clear_lock(&self.common_dir.join(format!("{name}.lock")), |_| true);
    }

    /// Does the same for each ref that Anvil keeps of a worktree. The caller holds its session's lock.
    pub fn unlock_refs_of(&self, name: &str) {
        for kind in ["reviews", "forge"] {
            let files = fs::read_dir(self.common_dir.join("refs/anvil").join(kind).join(name));
            let files = files.into_iter().flatten().flatten().map(|file| file.path());
            files
                .filter(|it| it.extension() == Some("lock".as_ref()))
                .for_each(|it| clear_lock(&it, |_| true));
        }
        self.unlock_ref(&format!("refs/anvil/discarded/{name}"));
    }

    /// Takes the lock under which Anvil adds worktrees and deletes refs. Git fails when it meets
    /// another worktree's half-written entry.
    pub fn lock_entries(&self) -> Result<File> {
        let path = self.common_dir.join(ENTRIES_LOCK);
        let lock = File::options().read(true).append(true).create(true).open(path);
        let lock =
            lock.and_then(|it| it.lock().map(|()| it)).cannot("lock the list of worktrees")?;
        self.clear_up_deletion(&lock).map(|()| lock)
    }

    /// Removes the locks of a deletion that was killed, which would stop the user's own git.
    pub fn recover_deletion(&self) -> Result<()> {
        let path = self.common_dir.join(ENTRIES_LOCK);
        let is_noted = path.metadata().is_ok_and(|note| note.len() > 0);
        let entries = is_noted.then(|| File::options().append(true).open(path).ok()).flatten();
        entries.filter(|it| it.try_lock().is_ok()).map_or(Ok(()), |it| self.clear_up_deletion(&it))
    }

    /// Deletes a branch of Anvil's, and returns git's refusal apart from any other problem.
    pub fn delete_branch(&self, entries: &File, branch: &str) -> Result<Result<()>> {
        self.unlock_ref(&format!("refs/heads/{branch}"));
        self.delete(entries, self.inert().holding(entries)?.args(["branch", "-D", "--", branch]))
    }

    /// Deleting a ref takes locks on the whole repository. Meanwhile the file of
    /// [`Self::lock_entries`] is not empty, so its next holder knows of a kill.
    pub(super) fn delete(&self, mut entries: &File, git: Git) -> Result<Result<()>> {
        // On a full disk, the deletion matters more than its note.
        let _noted = entries.write_all(b"deleting");
        let output = git.output();
        match output {
            Ok(_) => entries.set_len(0).cannot("note the deletion")?,
            Err(_) => self.clear_up_deletion(entries)?,
        }
        output.map(|it| if it.status.success() { Ok(()) } else { Err(failure(&it.stderr)) })
    }

    fn clear_up_deletion(&self, entries: &File) -> Result<()> {
        let note = entries.metadata().ok().filter(|note| note.len() > 0);
        let Some(began) = note.and_then(|note| note.modified().ok()) else { return Ok(()) };
        for name in ["packed-refs.new", "packed-refs.lock", "config.lock"] {
            // One from another time is somebody else's.
            clear_lock(&self.common_dir.join(name), |made| (began..began + STALE).contains(&made));
        }
        entries.set_len(0).cannot("note the deletion")
    }
}
