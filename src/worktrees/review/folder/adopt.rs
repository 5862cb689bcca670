//! Takes up a worktree that someone else made. Only Anvil's own notes are written.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::remove::remove_all;
use super::{Folder, Memory, birth, private_folder};
use crate::base::{Cannot, Result};
use crate::git::{GitPath, ObjectId, Repository, records};

impl Folder {
    /// `entry` is its name in git's list of worktrees, and `head` the commit that it has checked out.
    pub fn adopt(
        repository: &Repository,
        name: &str,
        (path, entry): (&Path, &str),
        (branch, head): (&str, &ObjectId),
    ) -> Result<()> {
        let memory = Memory {
            entry: entry.to_owned(),
            baseline: head.clone(),
            born: birth(path),
            is_adopted: true,
            filters: repository.filters()?,
            // A set-up command could overwrite what its owner has set up, such as `.env`.
            set_up: true,
            ..Memory::default()
        };
        let (repository, name, path) = (repository.clone(), name.to_owned(), path.to_owned());
        let mut folder = Self { repository, name, path, memory };
        Self::let_go(&folder.repository, &folder.name)?;
        fs::create_dir_all(folder.private())
            .and_then(|()| fs::write(folder.private().join(super::create::BRANCH_NOTE), branch))
            .cannot("make the worktree's private folder")?;

        let (listed, own) = (folder.own_index()?, folder.repository.entries(head)?);
        let staged = listed.iter().map(|(_, path)| path).filter(|path| !own.contains_key(*path));
        folder.memory.forced = BTreeSet::from_iter(staged.cloned());
        // What a sparse checkout leaves out has not been deleted.
        let left_out = listed.iter().filter(|(is_skipped, path)| {
            *is_skipped && own.contains_key(path) && folder.file(path).symlink_metadata().is_err()
        });
        let left_out = left_out.flat_map(|(_, path)| [path.as_bytes(), b"\0"].concat());

        let index = folder.index()?;
        index.git().with(&["core.sparseCheckout=false"]).args(["read-tree", head]).run()?;
        let skip = ["update-index", "--skip-worktree", "-z", "--stdin"];
        index.git().args(skip).input(Vec::from_iter(left_out)).run()?;
        index.git().args(["update-index", "-q", "--ignore-submodules", "--refresh"]).run()?;
        index.save(&folder.baseline())?;
        // No file is from Anvil's preparing it, so each counts as somebody's work.
        let now = Some(std::time::SystemTime::now());
        (folder.memory.preparing_since, folder.memory.prepared_at) = (now, now);
        folder.save()
    }

    /// Returns each path in a copy of the worktree's own index, and whether git skips its file.
    fn own_index(&self) -> Result<Vec<(bool, GitPath)>> {
        let (index, file) = (self.index()?.through(&self.entry()), self.entry().join("index"));
        if !file.exists() {
            return Ok(Vec::new());
        }
        index.load(&file)?;
        let listed = index.git().args(["ls-files", "-z", "-t"]).bytes()?;
        let entry = |it: &[u8]| Some((it.starts_with(b"S"), GitPath::new(it.get(2..)?)));
        Ok(records(&listed).filter_map(entry).collect())
    }

    /// Deletes Anvil's notes of a worktree, and nothing else.
    pub fn let_go(repository: &Repository, name: &str) -> Result<()> {
        remove_all(&private_folder(repository, name))
    }
}
