//! A private index, so that building a tree never takes a lock from the user or an agent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Entry, Git, GitPath, Repository};
use crate::model::{Context, Result};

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

pub struct Index {
    folder: TempDir,
    git_dir: PathBuf,
    work_tree: PathBuf,
}

impl Index {
    /// Returns an empty index over the files in `work_tree`. Whatever `work_tree/.git` says is
    /// never read: an agent can write it.
    pub fn new(git_dir: &Path, work_tree: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix("anvil-index-").cannot("make a temporary index")?;
        Ok(Self { folder, git_dir: git_dir.to_owned(), work_tree: work_tree.to_owned() })
    }

    /// Returns an index that holds `tree`, for changes that involve no files.
    pub fn of_tree(repository: &Repository, tree: &str) -> Result<Self> {
        let index = Self::new(&repository.common_dir, &repository.common_dir)?;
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
        let git = Git::at(&self.work_tree).inert().with(&SETTINGS);
        git.env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.work_tree)
            .env("GIT_INDEX_FILE", self.path())
    }

    pub fn load(&self, from: &Path) -> Result<()> {
        let copied = File::create(self.path()).and_then(|file| copy(from, &file));
        copied.cannot(format_args!("read {}", from.display()))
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
        self.git().args(["update-index", "-z", "--index-info"]).input(input).run()
    }

    /// Takes each path as it is on disk, through the user's filters.
    pub fn add(&self, paths: &[GitPath]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
        let git = self.git().with(&["core.sparseCheckout=true"]);
        git.args(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])
            .input(input)
            .run()
    }

    pub fn write_tree(&self) -> Result<String> {
        // Without the flag, git looks up every object, and a partial clone fetches them.
        self.git().args(["write-tree", "--missing-ok"]).text()
    }
}

/// Keeps the time too: git compares it with each file's, to know which it must read again.
fn copy(from: &Path, mut to: &File) -> std::io::Result<()> {
    let mut source = fs::File::open(from)?;
    std::io::copy(&mut source, &mut to)?;
    to.set_modified(source.metadata()?.modified()?)
}
