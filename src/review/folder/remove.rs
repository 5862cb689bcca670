//! Removes a worktree, having set aside what git could not save of it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use super::{Folder, Snapshot, Stamp};
use crate::git::{GitPath, Repository, records};
use crate::model::review::Leftovers;
use crate::model::{Context, Problem, Result};

/// An ignored folder with more edits than this is taken for build output.
const MOST_KEPT_FILES: usize = 20;
const MOST_KEPT_BYTES: u64 = 16 << 20;

impl Folder {
    /// Returns what was edited here that `snapshot` does not hold.
    pub fn leftovers(&self, snapshot: &Snapshot) -> Result<Leftovers> {
        let (kept, lost) = self.sort_leftovers(snapshot)?;
        let shown = |paths: BTreeSet<GitPath>| paths.iter().map(ToString::to_string).collect();
        Ok(Leftovers { kept: shown(kept), lost: shown(lost) })
    }

    fn sort_leftovers(
        &self,
        snapshot: &Snapshot,
    ) -> Result<(BTreeSet<GitPath>, BTreeSet<GitPath>)> {
        let (mut kept, mut lost) =
            (BTreeSet::from_iter(snapshot.left_out.clone()), BTreeSet::new());
        let edited_copies = self.memory.copied.iter().filter(|(path, stamp)| {
            Stamp::of(&self.file(path)).is_some_and(|now| now != **stamp)
                && !self.is_behind_symlink(path)
        });
        kept.extend(edited_copies.map(|(path, _)| path.clone()));
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        for ignored in records(&snapshot.index.git().args(list).bytes()?).map(GitPath::new) {
            let edited =
                edited_files(&self.file(&ignored), self.memory.prepared_at, MOST_KEPT_FILES + 1);
            let bytes: u64 =
                edited.iter().filter_map(|file| Stamp::of(file)).map(|stamp| stamp.0).sum();
            if edited.len() > MOST_KEPT_FILES || bytes > MOST_KEPT_BYTES {
                lost.insert(ignored);
            } else {
                kept.extend(
                    edited
                        .iter()
                        .filter_map(|file| file.strip_prefix(&self.path).ok())
                        .map(GitPath::of),
                );
            }
        }
        lost.retain(|path| !kept.contains(path));
        Ok((kept, lost))
    }

    fn shelf(&self) -> PathBuf {
        self.repository.common_dir.join("anvil/set-aside").join(&self.name)
    }

    /// Moves the leftovers that can be kept to where [`Self::bring_back`] finds them.
    pub fn set_aside(&self, snapshot: &Snapshot) -> Result<()> {
        for path in self.sort_leftovers(snapshot)?.0 {
            relocate(&self.file(&path), &self.shelf().join(path.as_path()))?;
        }
        // A submodule's own commits are in git's entry for the worktree.
        let modules = self.entry().join("modules");
        if !snapshot.left_out.is_empty() && modules.exists() {
            relocate(&modules, &self.shelf().with_extension("modules"))?;
        }
        Ok(())
    }

    pub fn bring_back(&self) -> Result<()> {
        let shelf = self.shelf();
        if shelf.with_extension("modules").exists() {
            relocate(&shelf.with_extension("modules"), &self.entry().join("modules"))?;
        }
        if !shelf.exists() {
            return Ok(());
        }
        for file in walk(&shelf)
            .filter(|(_, status)| !status.is_dir())
            .map(|(file, _)| file)
            .collect::<Vec<_>>()
        {
            let path = GitPath::of(file.strip_prefix(&shelf).unwrap_or(&file));
            if !self.is_behind_symlink(&path) {
                relocate(&file, &self.file(&path))?;
                // It counts as edited again, so that the next discard keeps it too.
                let now = |file: fs::File| file.set_modified(SystemTime::now());
                let _ = self
                    .file(&path)
                    .is_file()
                    .then(|| fs::File::open(self.file(&path)).and_then(now));
            }
        }
        // An empty folder can matter, as `refs` does to a nested repository.
        for (folder, _) in walk(&shelf).filter(|(_, status)| status.is_dir()) {
            let path = GitPath::of(folder.strip_prefix(&shelf).unwrap_or(&folder));
            if !self.is_behind_symlink(&path) {
                let _ = fs::create_dir_all(self.file(&path));
            }
        }
        remove_all(&shelf)
    }

    /// Removes the folder, git's entry for it and `branch`.
    pub fn remove(self, branch: Option<&str>) -> Result<()> {
        remove_all(&self.path)?;
        self.unregister(branch)
    }

    /// Like [`Self::remove`] for a worktree that [`Self::open`] refuses. It leaves `path` alone,
    /// unless that is Anvil's own checkout that never finished.
    pub fn forget(
        repository: &Repository,
        name: &str,
        path: &Path,
        branch: Option<&str>,
    ) -> Result<()> {
        let folder = Self::remembered(repository, name, path);
        if folder.is_ours() && folder.memory.prepared_at.is_none() {
            return folder.remove(branch);
        }
        folder.unregister(branch)
    }

    fn unregister(&self, branch: Option<&str>) -> Result<()> {
        let _lock = self.lock_entries()?;
        // After `git worktree move` or a prune, the entry may be that of a folder that lives on.
        let named = fs::read_to_string(self.entry().join("gitdir")).unwrap_or_default();
        let named = self.entry().join(named.trim_end());
        let lives_on = named.is_file() && named.parent() != Some(&self.path);
        if !self.memory.entry.is_empty() && !lives_on {
            remove_all(&self.entry())?;
        }
        if let Some(branch) = branch {
            // Git refuses if the branch is checked out somewhere, and then it should stay.
            self.repository.git().inert().args(["branch", "-D", "--", branch]).output()?;
        }
        remove_all(&self.private())
    }

    /// Removes a scratch worktree, however far its creation got. Its name is random, and Anvil
    /// noted it before it made the folder.
    pub fn remove_scratch(repository: &Repository, name: &str, path: &Path) -> Result<()> {
        let mut folder = Self::remembered(repository, name, path);
        if folder.memory.entry.is_empty() {
            name.clone_into(&mut folder.memory.entry);
        }
        folder.remove(None)
    }
}

/// Yields `top` and everything below it, and follows no symlink.
fn walk(top: &Path) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
    let mut waiting = vec![top.components().collect::<PathBuf>()];
    std::iter::from_fn(move || {
        loop {
            let path = waiting.pop()?;
            let Ok(status) = path.symlink_metadata() else { continue };
            if status.is_dir() {
                waiting.extend(
                    fs::read_dir(&path).into_iter().flatten().flatten().map(|it| it.path()),
                );
            }
            return Some((path, status));
        }
    })
}

/// Returns up to `most` files at or below `top` that were written after `since`.
pub(super) fn edited_files(top: &Path, since: Option<SystemTime>, most: usize) -> Vec<PathBuf> {
    // Git rewrites a submodule's index whenever it looks at it.
    let files =
        walk(top).filter(|(path, status)| !status.is_dir() && !path.ends_with(".git/index"));
    files
        .filter(|(_, status)| status.modified().ok() > since)
        .map(|(path, _)| path)
        .take(most)
        .collect()
}

pub fn disk_bytes(top: &Path) -> u64 {
    walk(top).map(|(_, status)| status.blocks() * 512).sum()
}

fn remove_all(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_err() || fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Some tools, Go for one, make their folders read-only.
    for (folder, _) in walk(path).filter(|(_, status)| status.is_dir()) {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    }
    fs::remove_dir_all(path).cannot(format_args!("remove {}", path.display()))
}

/// Moves a file or a folder over whatever is at `to`, also to another disk.
fn relocate(from: &Path, to: &Path) -> Result<()> {
    let action = format!("move {} to {}", from.display(), to.display());
    fs::create_dir_all(to.parent().unwrap_or(to)).cannot(&action)?;
    if to.symlink_metadata().is_ok_and(|status| status.is_dir()) {
        remove_all(to)?;
    }
    if fs::rename(from, to).is_ok() {
        return Ok(());
    }
    let moved = Command::new("mv").arg("-f").arg(from).arg(to).output().cannot(&action)?;
    if moved.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&moved.stderr);
    Err(Problem::failed("IO_ERROR", format!("Cannot {action}: {}", said.trim())))
}
