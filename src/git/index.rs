//! A private index, so that building a tree never takes a lock from the user or an agent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Entry, Git, GitPath, ObjectId, Repository};
use crate::base::{Cannot, Code, Result};

/// Keeps an index in one plain file that trusts nothing but each file's own status.
const SETTINGS: [&str; 8] = [
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.safecrlf=false",
    "index.sparse=false",
    "sparse.expectFilesOutsideOfPatterns=false",
];

/// For an index that only git reads again, and at once. Its checksum is half the cost of writing it.
const PASSING: [&str; 1] = ["index.skipHash=true"];

/// With more files than this that git cannot take, the fault is not theirs.
const MOST_REFUSED: usize = 50;

pub struct Index {
    folder: TempDir,
    pub(super) repository: Repository,
    pub(super) git_dir: PathBuf,
    work_tree: PathBuf,
}

impl Index {
    /// Returns an empty index over the files in `work_tree`. Whatever `work_tree/.git` says is
    /// never read: an agent can write it.
    pub fn new(repository: &Repository, work_tree: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix("anvil-index-").cannot("make a temporary index")?;
        let (git_dir, repository) = (repository.common_dir.clone(), repository.clone());
        Ok(Self { folder, repository, git_dir, work_tree: work_tree.to_owned() })
    }

    /// Returns an index that holds `tree`, for changes that involve no files.
    pub fn of_tree(repository: &Repository, tree: &str) -> Result<Self> {
        let index = Self::new(repository, &repository.common_dir)?;
        index.git().with(&["core.sparseCheckout=false"]).args(["read-tree", tree]).run()?;
        Ok(index)
    }

    /// Makes later commands use another git directory of the same repository.
    #[must_use]
    pub fn through(mut self, git_dir: &Path) -> Self {
        self.git_dir = git_dir.to_owned();
        self
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("index")
    }

    pub fn git(&self) -> Git {
        let git = self.repository.among_unreviewed(&self.work_tree).with(&SETTINGS);
        git.env("GIT_DIR", &self.git_dir)
            .on_files(&self.work_tree)
            .env("GIT_INDEX_FILE", self.path())
    }

    pub fn load(&self, from: &Path) -> Result<()> {
        let copied = File::create(self.path()).and_then(|file| copy(from, &file));
        copied.cannot(format_args!("read {}", from.display()))
    }

    /// Like [`Self::load`], without the copy.
    pub fn take_entries_of(&mut self, other: Self) {
        self.folder = other.folder;
    }

    /// Replaces the file `to` in one step.
    pub fn save(&self, to: &Path) -> Result<()> {
        let save = || {
            let file = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
            copy(&self.path(), file.as_file())?;
            Ok(file.persist(to).map(drop)?)
        };
        let saved: std::io::Result<()> = save();
        saved.cannot(format_args!("write {}", to.display()))
    }

    /// Puts each entry at its path, and removes the paths that have none.
    pub fn set(&self, entries: &[(GitPath, Option<Entry>)], id_length: usize) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let mut input = Vec::new();
        let removals = entries.iter().filter(|(_, entry)| entry.is_none());
        for (path, entry) in removals.chain(entries.iter().filter(|(_, entry)| entry.is_some())) {
            let header = match entry {
                Some(entry) => format!("{} {}\t", entry.kind.mode(), entry.id),
                None => format!("0 {}\t", "0".repeat(id_length)),
            };
            input.extend([header.as_bytes(), path.as_bytes(), b"\0"].concat());
        }
        self.git().with(&PASSING).args(["update-index", "-z", "--index-info"]).input(input).run()
    }

    /// Takes each path as it is on disk, through the user's filters. Returns those that git will
    /// not or cannot take, which keep the entry that they had.
    pub fn add(&self, paths: &[GitPath]) -> Result<Vec<GitPath>> {
        let (mut refused, mut waiting) = (Vec::new(), vec![paths]);
        while let Some(paths) = waiting.pop() {
            match self.add_all(paths) {
                Ok(ignored) => refused.extend(ignored),
                Err(problem)
                    if matches!(problem.code, Code::GitTimedOut | Code::GitKilled)
                        || refused.len() > MOST_REFUSED =>
                {
                    return Err(problem);
                }
                Err(_) if paths.len() == 1 => refused.extend_from_slice(paths),
                Err(_) => waiting.extend(<[_; 2]>::from(paths.split_at(paths.len() / 2))),
            }
        }
        Ok(refused)
    }

    /// Returns the paths whose names git forbids, such as `.GIT/config`.
    fn add_all(&self, paths: &[GitPath]) -> Result<Vec<GitPath>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
        let git = self.git().with(&PASSING).with(&["core.sparseCheckout=true"]);
        let git = git.args(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        let output = git.input(input).output()?;
        if !output.status.success() {
            let problem = super::command::failure(&output.stderr);
            if problem.code == Code::DiskFull {
                self.remove_unfinished_objects();
            }
            return Err(problem);
        }
        let is_ignored = |path: &&GitPath| {
            let line = || [b"Ignoring path ", path.as_bytes(), b"\n"].concat();
            !output.stderr.is_empty() && memchr::memmem::find(&output.stderr, &line()).is_some()
        };
        Ok(paths.iter().filter(is_ignored).cloned().collect())
    }

    /// Git leaves behind the object that took the last of the disk.
    fn remove_unfinished_objects(&self) {
        let objects =
            walkdir::WalkDir::new(self.repository.common_dir.join("objects")).max_depth(2);
        for entry in objects.into_iter().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b"tmp_") {
                let _not_ours_to_remove = fs::remove_file(entry.path());
            }
        }
    }

    pub fn write_tree(&self) -> Result<ObjectId> {
        // Without the flag, git looks up every object, and a partial clone fetches them.
        self.git().with(&PASSING).args(["write-tree", "--missing-ok"]).id()
    }
}

/// Keeps the time too: git compares it with each file's, to know which it must read again.
fn copy(from: &Path, mut to: &File) -> std::io::Result<()> {
    let mut source = fs::File::open(from)?;
    std::io::copy(&mut source, &mut to)?;
    to.set_modified(source.metadata()?.modified()?)
}
