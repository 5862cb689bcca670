//! Answers "what here is in no snapshot?". Whatever removes or overwrites a worktree's files asks.
//!
//! It looks at the disk and not at git's lists, which leave out whatever git ignores or skips.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::{DirEntry, WalkDir};

use super::{Folder, Snapshot, Stamp};
use crate::base::Result;
use crate::git::{Blobs, Entry, GitPath, Renames, records};
use crate::worktrees::api::Leftovers;

/// Tools fill these by themselves, and nobody misses them.
const CACHES: [&str; 5] =
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"];
/// What a build or an installer makes, if git ignores it.
const BUILT: [&str; 14] = [
    "node_modules",
    "target",
    "build",
    "_build",
    ".build",
    "dist",
    "out",
    "obj",
    ".next",
    ".nuxt",
    ".gradle",
    ".tox",
    ".nox",
    ".cache",
];
/// Files that mark a folder as such, whatever its name.
const BUILT_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// Build output with more new files or bytes than this is not worth keeping.
const MOST_FILES: usize = 20;
const MOST_BYTES: u64 = 16 << 20;

/// A file, or a folder with no file of the tree in it, that holds something new.
pub struct Unsaved {
    pub path: GitPath,
    /// What is new at or below `path`. The rest came from set-up or from the user's checkout.
    pub(super) files: Vec<GitPath>,
    /// Whether it has to be kept as one piece: it is all new, or is a repository.
    pub(super) is_whole: bool,
    is_repository: bool,
    bytes: u64,
    is_refused: bool,
    pub is_built: bool,
    /// Whether a removal gives it up.
    pub(super) is_lost: bool,
}

impl Unsaved {
    pub fn leftovers(all: &[Self]) -> Leftovers {
        let mut leftovers = Leftovers::default();
        for it in all {
            let is_file = it.files == [it.path.clone()];
            let name = if is_file { it.path.to_string() } else { format!("{}/", it.path) };
            if it.is_lost {
                leftovers.lost.push(name);
            } else if it.is_repository {
                leftovers.kept.push(it.path.to_string());
            } else if it.files.len() > MOST_FILES {
                leftovers.kept.push(name);
            } else {
                leftovers.kept.extend(it.files.iter().map(ToString::to_string));
            }
        }
        leftovers
    }

    /// Gives up large ignored files too, since setting them aside would free nothing.
    pub fn make_room(all: &mut [Self]) {
        let is_ignored = |it: &&mut Self| !it.is_refused && !it.is_repository;
        all.iter_mut().filter(is_ignored).for_each(|it| it.is_lost |= it.bytes > MOST_BYTES / 16);
    }
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| names.iter().any(|known| name == *known))
}

/// Goes by the very name, also on a disk that ignores letter case.
fn has_entry(folder: &Path, name: &str) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| entry.file_name() == name)
}

pub(super) fn has_built_name(folder: &Path) -> bool {
    is_named(folder, &BUILT) || is_named(folder, &[".venv"])
}

fn is_built(folder: &Path) -> bool {
    let is_marked = || BUILT_MARKS.iter().any(|mark| folder.join(mark).is_file());
    folder.is_dir() && (is_named(folder, &BUILT) || is_marked())
}

/// A file's status changes with every write and every move, and no program can set that time.
pub fn changed_at(file: &Metadata) -> SystemTime {
    let (seconds, nanoseconds) = (file.ctime().max(0).cast_unsigned(), file.ctime_nsec());
    SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds.try_into().unwrap_or(0))
}

impl Folder {
    /// Returns all that would be gone if the folder were removed with only `snapshot` saved.
    pub fn unsaved(&self, snapshot: &Snapshot) -> Result<Vec<Unsaved>> {
        let saved = self.saved_files(snapshot)?;
        let folders: HashSet<_> = saved.keys().flat_map(|path| path.ancestors().skip(1)).collect();
        let others = self.files_below(&self.path).filter(|(path, _)| !saved.contains_key(path));
        let others: Vec<_> = others.collect();
        let around = |(path, _): &(GitPath, _)| {
            let own = path.as_path().ancestors().filter(|it| it.ends_with(".git")).last()?;
            let top = own.parent().map(GitPath::of).filter(|top| !top.as_bytes().is_empty());
            top.filter(|top| !folders.contains(top)).or(Some(GitPath::of(own)))
        };
        let repositories: HashSet<_> = others.iter().filter_map(around).collect();
        let mut found = BTreeMap::<_, Unsaved>::new();
        for (path, status) in others {
            let tops = || path.ancestors().take_while(|above| !folders.contains(above));
            let top = tops().filter(|top| repositories.contains(top)).last().or(tops().last());
            let unsaved = found.entry(top.unwrap_or(path.clone())).or_insert_with_key(|top| {
                let is_repository = repositories.contains(top);
                Unsaved {
                    path: top.clone(),
                    files: Vec::new(),
                    // A repository inside is kept for its own sake.
                    is_whole: !repositories
                        .iter()
                        .any(|it| it.as_path().starts_with(top.as_path())),
                    is_repository,
                    bytes: 0,
                    is_refused: false,
                    is_built: !is_repository && is_built(&self.file(top)),
                    is_lost: false,
                }
            });
            unsaved.is_refused |= snapshot.refused.contains(&path);
            if self.is_new(&path, &status) {
                unsaved.bytes += status.len();
                unsaved.files.push(path);
            } else {
                unsaved.is_whole = false;
            }
        }
        found.retain(|_, it| !it.files.is_empty());
        for it in found.values_mut() {
            it.is_whole |= it.is_repository;
            it.is_built &= !it.is_refused;
            it.is_lost = it.is_built && (it.files.len() > MOST_FILES || it.bytes > MOST_BYTES);
        }
        Ok(found.into_values().collect())
    }

    /// Returns what is in no snapshot, and would be overwritten if the folder got the files of `tree`.
    pub fn in_the_way(&self, snapshot: &Snapshot, tree: &str) -> Result<Vec<GitPath>> {
        let mut written = self.repository.changes(&snapshot.tree, tree, Renames::Ignore)?;
        // Git leaves what is inside a submodule alone.
        written.retain(|it| !it.new.as_ref().or(it.old.as_ref()).is_some_and(Entry::is_submodule));
        let is_taken = |path: &GitPath| {
            let mut above = path.ancestors().skip(1).map(|above| self.file(&above));
            self.file(path).symlink_metadata().is_ok()
                || above.any(|it| it.symlink_metadata().is_ok_and(|it| !it.is_dir()))
        };
        let may_clash = |it: &crate::git::Change| match &it.old {
            Some(old) => old.is_submodule() || snapshot.refused.contains(&it.path),
            None => {
                is_taken(&it.path) || it.path.ancestors().any(|it| snapshot.nested.contains(&it))
            }
        };
        written.retain(may_clash);
        if written.is_empty() {
            return Ok(Vec::new());
        }
        let blobs = Blobs::of(&self.repository);
        let clashes = |file: &GitPath| {
            written.iter().any(|change| {
                let is_same =
                    |new: &Entry| fs::read(self.file(file)).ok() == blobs.read(&new.id).ok();
                if change.path == *file {
                    return !change.new.as_ref().is_some_and(is_same);
                }
                let (ours, theirs) = (file.as_path(), change.path.as_path());
                ours.starts_with(theirs) || theirs.starts_with(ours)
            })
        };
        let mut clashing = Vec::new();
        for it in self.unsaved(snapshot)? {
            if it.is_repository {
                clashing.extend(clashes(&it.path).then_some(it.path));
            } else {
                clashing.extend(it.files.into_iter().filter(clashes).take(MOST_FILES));
            }
        }
        Ok(clashing)
    }

    /// Returns each `.git` below the top, outside build output.
    pub fn inner_gits(&self) -> Vec<GitPath> {
        let (mut found, mut waiting) = (Vec::new(), vec![self.path.clone()]);
        // Where a folder has two links and one more for each folder in it, most need not be read.
        let (mut counts_folders, links) =
            (false, |path: &Path| path.metadata().map_or(0, |it| it.nlink()));
        while let Some(folder) = waiting.pop() {
            let is_top = folder == self.path;
            if !is_top
                && folder.join(".git").symlink_metadata().is_ok_and(|_| has_entry(&folder, ".git"))
            {
                found.push(self.relative(&folder.join(".git")));
            }
            if counts_folders && links(&folder) == 2 {
                continue;
            }
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            let below = Vec::from_iter(below.map(|entry| entry.path()));
            counts_folders |= is_top && links(&folder) == 2 + below.len() as u64;
            waiting.extend(
                below.into_iter().filter(|it| !it.ends_with(".git") && !has_built_name(it)),
            );
        }
        found.sort();
        found
    }

    /// Returns those of [`Self::inner_gits`] that are no repository's. Git passes over them without a word.
    pub fn unseen_by_git(
        &self,
        snapshot: &Snapshot,
        mut found: Vec<GitPath>,
    ) -> Result<Vec<GitPath>> {
        found.retain(|path| {
            !path.ancestors().any(|above| snapshot.nested.contains(&above)) && self.holds_work(path)
        });
        if found.is_empty() {
            return Ok(found);
        }
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let ignored = snapshot.index.git().args(list).bytes()?;
        let ignored: Vec<_> = records(&ignored).map(GitPath::new).collect();
        found.retain(|path| !ignored.iter().any(|it| path.as_path().starts_with(it.as_path())));
        Ok(found)
    }

    /// Returns whether anything at or below `path` is the agent's.
    pub(super) fn holds_work(&self, path: &GitPath) -> bool {
        self.files_below(&self.file(path)).any(|(path, status)| self.is_new(&path, &status))
    }

    /// Returns the files whose content `snapshot` holds, what the tests wrote included.
    pub(super) fn saved_files(&self, snapshot: &Snapshot) -> Result<HashMap<GitPath, Entry>> {
        let mut saved = self.repository.entries(&self.whole_tree(snapshot)?)?;
        saved.retain(|path, entry| !entry.is_submodule() && !snapshot.refused.contains(path));
        Ok(saved)
    }

    /// Yields files and links, without caches and warm folders. A pipe or a socket holds nothing.
    fn files_below(&self, top: &Path) -> impl Iterator<Item = (GitPath, Metadata)> {
        let own_link: PathBuf = self.path.join(".git");
        let counts = move |entry: &DirEntry| {
            let is_own_link = entry.file_type().is_file() && entry.path() == own_link;
            let is_warm = entry.depth() > 0
                && entry.file_type().is_dir()
                && self.memory.warm.iter().any(|it| self.path.join(it) == entry.path());
            !is_own_link && !is_warm && !is_named(entry.path(), &CACHES)
        };
        let entries = WalkDir::new(top).follow_root_links(false).into_iter().filter_entry(counts);
        entries.filter_map(|entry| {
            // A folder that cannot be read may hold anything.
            let (path, is_closed) = match entry {
                Ok(entry) => (entry.into_path(), false),
                Err(error) => (error.path()?.to_owned(), true),
            };
            let status = path.symlink_metadata().ok()?;
            (is_closed || status.is_file() || status.is_symlink())
                .then(|| (self.relative(&path), status))
        })
    }

    fn is_new(&self, path: &GitPath, status: &Metadata) -> bool {
        if let Some(stamp) = self.memory.copied.get(path) {
            return Stamp::of(&self.file(path)) != Some(*stamp);
        }
        let mut steps =
            self.memory.prepared_before.iter().copied().chain(self.memory.preparation());
        let changed = changed_at(status);
        let is_prepared = steps.any(|(start, end)| start < changed && changed <= end);
        // Git rewrites a submodule's index whenever it looks at it.
        !is_prepared && !path.as_path().ends_with(".git/index")
    }

    fn relative(&self, file: &Path) -> GitPath {
        GitPath::of(file.strip_prefix(&self.path).unwrap_or(file))
    }
}
