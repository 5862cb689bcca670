//! A managed worktree on disk, and what Anvil remembers about its files.
//!
//! An agent can write everything in the folder, its `.git` file included. So git is always told
//! which repository to use, and what Anvil remembers is kept in the repository's git directory.

mod adopt;
mod byproducts;
mod copies;
mod create;
mod filters;
mod remove;
mod shelf;
mod sighting;
mod snapshot;
mod submodules;
mod survey;
mod switch;
#[cfg(test)]
mod tests;
mod unsaved;
mod visitors;
mod warm;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use self::create::{Placement, Provisions, matching};
pub use self::remove::{disk_bytes, remove_all};
pub use self::shelf::Shelf;
pub use self::sighting::Sighting;
pub use self::snapshot::Snapshot;
pub use self::survey::fingerprint;
pub use self::unsaved::{Unsaved, changed_at};
pub use self::visitors::{Vacancy, Visitors};
use super::context::{self, Injection};
use crate::base::{Cannot, Code, Problem, Result};
use crate::git::{Entry, GitPath, Index, ObjectId, Repository};

pub struct Folder {
    repository: Repository,
    name: String,
    path: PathBuf,
    memory: Memory,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    /// Its name under `<git common dir>/worktrees`.
    entry: String,
    /// The commit in the private index.
    baseline: ObjectId,
    /// Tells this folder from another that took its path.
    born: Option<(u64, Option<SystemTime>)>,
    /// When set-up began and ended. A file that last changed at another time is the agent's.
    preparing_since: Option<SystemTime>,
    prepared_at: Option<SystemTime>,
    /// The same of its earlier steps: the checkout, and the hook after it.
    prepared_before: Vec<(SystemTime, SystemTime)>,
    set_up: bool,
    /// Whether someone else made it. Then no method removes it, or writes its head, branch or index.
    is_adopted: bool,
    /// Whether the hook after the checkout was cut short.
    owes_hook: bool,
    /// The filters that were set up when it was checked out.
    filters: BTreeSet<String>,
    copied: BTreeMap<GitPath, Stamp>,
    /// The build folders that it got copies of, and when the last file of them had arrived.
    warm: Vec<String>,
    warmed_at: Option<SystemTime>,
    byproducts: BTreeMap<GitPath, Byproduct>,
    /// Files that stay in the patch even if git ignores them.
    forced: BTreeSet<GitPath>,
    context: Option<Injection>,
}

impl Memory {
    /// Returns when the last step of preparing the folder began and ended.
    fn preparation(&self) -> Option<(SystemTime, SystemTime)> {
        // Without a start, the worktree has had no set-up, or is from format 1.
        self.preparing_since.or(self.born.and_then(|(_, time)| time)).zip(self.prepared_at)
    }
}

/// What set-up or the tests did to a file. It is no part of the patch while its stamp holds.
#[derive(Debug, Serialize, Deserialize)]
struct Byproduct {
    stamp: Option<Stamp>,
    before: Option<Entry>,
}

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp(u64, u32, i64, i64);

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        Some(Self(file.len(), file.mode(), file.mtime(), file.mtime_nsec()))
    }
}

/// Returns the inode, and the time of creation where the disk keeps one.
fn birth(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let folder = path.symlink_metadata().ok()?;
    Some((folder.ino(), folder.created().ok()))
}

fn private_folder(repository: &Repository, name: &str) -> PathBuf {
    repository.common_dir.join("anvil/worktrees").join(name)
}

impl Folder {
    /// Opens the worktree that Anvil made at `path`, and mends git's links to it after a move.
    pub fn open(repository: &Repository, name: &str, path: &Path) -> Result<Self> {
        let folder = Self::remembered(repository, name, path);
        if path.symlink_metadata().is_err() {
            let message = format!("The worktree of {name} is gone from {}", path.display());
            return Err(Problem::new(Code::WorktreeMissing, message).hint(format!(
                "Bring back its last review with `anvil worktrees restore {name}`, or drop it with \
                 `anvil worktrees discard {name}`."
            )));
        }
        if !folder.is_ours() {
            let message =
                format!("{} is not the worktree that Anvil made for {name}", path.display());
            return Err(Problem::new(Code::WorktreeForeign, message).hint(format!(
                "Anvil leaves it alone. Move it away, then run `anvil worktrees restore {name}`."
            )));
        }
        if folder.memory.prepared_at.is_none() {
            let message = format!("The worktree of {name} is not fully checked out");
            return Err(Problem::new(Code::WorktreeIncomplete, message).hint(format!(
                "If its session is no longer starting, run `anvil worktrees restore {name}`."
            )));
        }
        folder.relink()?;
        Ok(folder)
    }

    /// Returns where `git worktree move` has put it, if that is the very folder that Anvil made.
    pub fn moved_to(repository: &Repository, name: &str) -> Option<PathBuf> {
        let folder = Self::remembered(repository, name, Path::new(""));
        let link = fs::read(folder.entry().join("gitdir")).ok()?;
        let link = folder.entry().join(OsStr::from_bytes(link.trim_ascii_end()));
        let path = link.parent()?.canonicalize().ok()?;
        (birth(&path)? == folder.memory.born?).then_some(path)
    }

    fn remembered(repository: &Repository, name: &str, path: &Path) -> Self {
        let saved = fs::read(private_folder(repository, name).join("memory.json"));
        let memory = saved.ok().and_then(|saved| serde_json::from_slice(&saved).ok());
        let (repository, name, path) = (repository.clone(), name.to_owned(), path.to_owned());
        Self { repository, name, path, memory: memory.unwrap_or_default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the commit that its changes count from.
    pub fn base(&self) -> &ObjectId {
        &self.memory.baseline
    }

    /// Returns the commit that is checked out there, unless its branch was deleted.
    pub fn head(&self) -> Result<Option<ObjectId>> {
        Ok(self
            .repository
            .resolve_all(&[format!("worktrees/{}/HEAD", self.memory.entry)])?
            .remove(0))
    }

    /// Puts `text` in a marked block at the top of the file `relative`.
    /// Returns the file's full path.
    pub fn inject_context(&mut self, relative: &str, text: &str) -> Result<PathBuf> {
        self.strip_context()?;
        let injection = Injection::plan(&self.path, relative)?;
        self.memory.context = Some(injection.clone());
        self.save()?;
        injection.write(&self.path, text).map(|()| self.file(&injection.path))
    }

    /// Takes the block out again. Damaged markers stay, and the review flags them.
    pub fn strip_context(&mut self) -> Result<()> {
        let Some(injection) = self.memory.context.take() else { return Ok(()) };
        context::strip_file(&self.path, &injection)?;
        self.save()
    }

    fn private(&self) -> PathBuf {
        private_folder(&self.repository, &self.name)
    }

    /// Returns git's own directory for this worktree.
    fn entry(&self) -> PathBuf {
        self.repository.common_dir.join("worktrees").join(&self.memory.entry)
    }

    /// Returns the index of its base, which no agent can write.
    pub fn baseline(&self) -> PathBuf {
        self.private().join(format!("index-{}", self.memory.baseline))
    }

    fn index(&self) -> Result<Index> {
        Index::new(&self.repository, &self.path)
    }

    fn file(&self, path: &GitPath) -> PathBuf {
        self.path.join(path.as_path())
    }

    /// Returns the git directory that the folder's `.git` file names.
    fn link(&self) -> Option<PathBuf> {
        let file = self.path.join(".git");
        file.symlink_metadata().ok().filter(|file| file.is_file() && file.len() < 8192)?;
        let text = fs::read(file).ok()?;
        Some(self.path.join(OsStr::from_bytes(text.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
    }

    /// Returns the name of the entry that the folder's `.git` file names.
    fn linked_entry(&self) -> Option<String> {
        Some(self.link()?.file_name()?.to_str()?.to_owned())
    }

    fn is_ours(&self) -> bool {
        if !self.path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            return false;
        }
        if self.memory.entry.is_empty() {
            return self.memory.born.is_some() && self.memory.born == birth(&self.path);
        }
        let names_entry =
            |link: &PathBuf| link.ends_with(Path::new("worktrees").join(&self.memory.entry));
        match self.link().filter(names_entry).map(|link| link.canonicalize()) {
            // A copy of the repository remembers the original's worktrees.
            Some(Ok(link)) => self.entry().canonicalize().is_ok_and(|entry| entry == link),
            Some(Err(_)) => true,
            None => self.memory.born.is_some() && self.memory.born == birth(&self.path),
        }
    }

    /// Points the folder and git's entry at each other again, if the repository has moved.
    fn relink(&self) -> Result<()> {
        if !self.entry().is_dir() || self.link().is_none_or(|link| link.exists()) {
            return Ok(());
        }
        self.write_links()
            .cannot(format_args!("link {} to its moved repository", self.path.display()))
    }

    fn write_links(&self) -> std::io::Result<()> {
        let (entry, file) = (self.entry(), self.path.join(".git"));
        let line =
            |prefix: &[u8], path: &Path| [prefix, path.as_os_str().as_bytes(), b"\n"].concat();
        fs::write(entry.join("gitdir"), line(b"", &file))?;
        // Whatever else an agent has put there stays, and is never written through.
        if self.link().is_some() { fs::write(&file, line(b"gitdir: ", &entry)) } else { Ok(()) }
    }

    fn save(&self) -> Result<()> {
        let saved = serde_json::to_vec(&self.memory).expect("plain data serializes");
        super::landing::replace_file(&self.private().join("memory.json"), &saved)
    }
}
