//! What a git leaves that is killed, or outlives the Anvil that started it: locks, and files half written.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::command::failure;
use super::{Blobs, Entry, Git, GitPath, Index, Renames, Repository, records};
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

    /// Takes the lock under which Anvil adds worktrees and deletes refs.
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

    /// After a checkout between the trees `old` and `new` was cut short in `folder`, gives each file
    /// that it may have touched what `index` holds. A file stays if it has anything that neither tree has.
    pub fn mend_files(&self, folder: &Path, index: &Index, old: &str, new: &str) -> Result<()> {
        let (blobs, listed) =
            (Blobs::of(self), index.git().args(["ls-files", "-z", "-t"]).bytes()?);
        let is_checked_out: BTreeMap<_, _> =
            records(&listed).map(|it| (GitPath::new(&it[2..]), it[0] == b'H')).collect();
        let is_start_of = |content: &[u8], path: &GitPath, entry: &Entry| {
            let filtered =
                || index.git().args(["cat-file", "--filters"]).arg(super::blobs::at(path));
            Ok::<_, Problem>(
                blobs.read(&entry.id)?.starts_with(content)
                    || filtered().arg(entry.id.as_str()).bytes()?.starts_with(content),
            )
        };
        let mut wanted = Vec::new();
        for change in self.changes(old, new, Renames::Ignore)? {
            let (path, file) = (&change.path, folder.join(change.path.as_path()));
            let versions = Vec::from_iter(change.new.iter().chain(&change.old));
            if versions.iter().any(|it| it.is_submodule()) {
                continue;
            }
            let content = content_of(folder, path);
            let mut is_gits = content.is_none();
            for version in versions {
                is_gits =
                    is_gits || is_start_of(content.as_deref().unwrap_or_default(), path, version)?;
            }
            if is_gits && content.is_some() {
                fs::remove_file(&file).cannot(format_args!("remove {}", file.display()))?;
                let mut above = path.ancestors().skip(1).map(|it| folder.join(it.as_path()));
                let _the_first_that_is_in_use = above.find(|it| fs::remove_dir(it).is_err());
            }
            if is_gits && is_checked_out.get(path) == Some(&true) {
                wanted.push(change.path);
            }
        }
        let is_free = |path: &&GitPath| {
            let found = folder.join(path.as_path()).symlink_metadata();
            found.is_err_and(|it| it.kind() == ErrorKind::NotFound) && !is_behind_link(folder, path)
        };
        let input = wanted.iter().filter(is_free).flat_map(|it| [it.as_bytes(), b"\0"].concat());
        index.git().args(["checkout-index", "-z", "--stdin"]).input(Vec::from_iter(input)).run()
    }
}

fn is_behind_link(folder: &Path, path: &GitPath) -> bool {
    path.ancestors().skip(1).any(|above| folder.join(above.as_path()).is_symlink())
}

/// Returns what a file holds, or where a link leads.
fn content_of(folder: &Path, path: &GitPath) -> Option<Vec<u8>> {
    let file = folder.join(path.as_path());
    let kind = file.symlink_metadata().ok().filter(|_| !is_behind_link(folder, path))?.file_type();
    if kind.is_symlink() {
        return Some(fs::read_link(file).ok()?.into_os_string().into_vec());
    }
    kind.is_file().then(|| fs::read(file).ok())?
}
