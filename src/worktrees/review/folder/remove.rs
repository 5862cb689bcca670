//! Removes a worktree, and git's and Anvil's notes of it.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Folder, private_folder};
use crate::base::{Cannot, Result};
use crate::git::{Repository, await_git_in};

impl Folder {
    /// Returns whether anything is left of the worktree's making or removal.
    pub fn has_remains(repository: &Repository, name: &str) -> bool {
        private_folder(repository, name).exists()
    }

    /// Removes the folder, git's entry for it and `branch`.
    pub fn remove(self, branch: Option<&str>) -> Result<()> {
        if !self.memory.is_adopted {
            remove_all(&self.path)?;
        }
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
        let mut folder = Self::abandoned(repository, name, path)?;
        if folder.memory.born.is_none() && folder.memory.entry.is_empty() {
            let _only_if_it_is_empty = fs::remove_dir(path);
        } else if folder.is_ours() && folder.memory.prepared_at.is_none() {
            folder.memory.entry = folder.linked_entry().unwrap_or(folder.memory.entry);
            return folder.remove(branch);
        }
        folder.unregister(branch)
    }

    /// Returns it once no git of a dead Anvil writes there any more.
    fn abandoned(repository: &Repository, name: &str, path: &Path) -> Result<Self> {
        let folder = Self::remembered(repository, name, path);
        if Self::has_remains(repository, name) && !folder.memory.is_adopted {
            drop(repository.lock_entries()?);
            await_git_in(path)?;
        }
        Ok(folder)
    }

    /// Removes the entries of a `git worktree add` that was killed before it had linked the folder.
    /// Git puts a number after a name that is taken.
    fn remove_unlinked_entries(&self) -> Result<()> {
        let entries = fs::read_dir(self.repository.common_dir.join("worktrees"));
        let is_unlinked = |entry: &PathBuf| {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let named = fs::read_to_string(entry.join("gitdir")).unwrap_or_default();
            name.strip_prefix(&self.name).is_some_and(|it| it.bytes().all(|it| it.is_ascii_digit()))
                && (named.is_empty() || Path::new(named.trim_end()).parent() == Some(&self.path))
        };
        let entries = entries.into_iter().flatten().flatten().map(|entry| entry.path());
        entries.filter(is_unlinked).try_for_each(|entry| remove_all(&entry))
    }

    fn unregister(&self, branch: Option<&str>) -> Result<()> {
        if self.memory.is_adopted {
            return Self::let_go(&self.repository, &self.name);
        }
        let lock = self.repository.lock_entries()?;
        // After `git worktree move` or a prune, the entry may be that of a folder that lives on.
        let named = fs::read_to_string(self.entry().join("gitdir")).unwrap_or_default();
        let named = self.entry().join(named.trim_end());
        let lives_on = named.is_file() && named.parent() != Some(&self.path);
        if !self.memory.entry.is_empty() && !lives_on {
            remove_all(&self.entry())?;
        } else if self.memory.born.is_some() && self.memory.prepared_at.is_none() {
            self.remove_unlinked_entries()?;
        }
        if let Some(branch) = branch {
            // Git refuses if the branch is checked out somewhere, and then it should stay.
            let _refused = self.repository.delete_branch(&lock, branch)?;
        }
        remove_all(&self.private())
    }

    /// Removes a scratch worktree, however far its creation got. Its name is random, and Anvil
    /// noted it before it made the folder.
    pub fn remove_scratch(repository: &Repository, name: &str, path: &Path) -> Result<()> {
        let mut folder = Self::abandoned(repository, name, path)?;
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

pub fn disk_bytes(top: &Path) -> u64 {
    walk(top).map(|(_, status)| status.blocks() * 512).sum()
}

pub fn remove_all(path: &Path) -> Result<()> {
    let Ok(status) = path.symlink_metadata() else { return Ok(()) };
    if (if status.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }).is_ok() {
        return Ok(());
    }
    // Some tools, Go for one, make their folders read-only.
    for (folder, _) in walk(path).filter(|(_, status)| status.is_dir()) {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    }
    fs::remove_dir_all(path).cannot(format_args!("remove {}", path.display()))
}
