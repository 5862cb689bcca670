//! Tells whether anybody has touched a folder of files, without reading one of them.
//!
//! Every write, move and change of mode updates a file's change time, and adding or removing one
//! updates its folder's. No program can set that time.

use std::fs::{self, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::num::Wrapping;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::base::Result;
use crate::git::{GitPath, Index};
use crate::worktrees::review::in_parallel;

/// Sums of hashes, so that the order of the files does not count.
#[derive(Default)]
pub struct Seal {
    /// Of the status of every file and folder.
    pub whole: Wrapping<u64>,
    /// Of the change time of every file, to compare with [`as_git_wrote`].
    pub times: Wrapping<u64>,
}

fn hash(value: impl Hash) -> Wrapping<u64> {
    Wrapping(BuildHasherDefault::<DefaultHasher>::default().hash_one(value))
}

impl Seal {
    pub fn of(top: &Path) -> io::Result<Self> {
        let (mut seal, mut level) = (Self::default(), vec![top.to_owned()]);
        seal.add(&top.symlink_metadata()?);
        while !level.is_empty() {
            let (one, other) = level.split_at(level.len() / 2);
            let (one, other) = in_parallel(|| Self::of_entries(one), || Self::of_entries(other));
            level.clear();
            for (part, folders) in [one?, other?] {
                seal.whole += part.whole;
                seal.times += part.times;
                level.extend(folders);
            }
        }
        Ok(seal)
    }

    /// Also returns the folders among them.
    fn of_entries(folders: &[PathBuf]) -> io::Result<(Self, Vec<PathBuf>)> {
        let (mut seal, mut inner) = (Self::default(), Vec::new());
        for folder in folders {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                let status = entry.metadata()?;
                seal.add(&status);
                inner.extend(status.is_dir().then(|| entry.path()));
            }
        }
        Ok((seal, inner))
    }

    fn add(&mut self, status: &Metadata) {
        let time = hash([status.ctime(), status.ctime_nsec()]);
        self.whole += hash([time.0, status.ino(), status.len(), status.mode().into()]);
        if !status.is_dir() {
            self.times += time;
        }
    }
}

/// Returns [`Seal::times`] by git's note of each file that it wrote, but for the sorted `removed`.
pub fn as_git_wrote(index: &Index, removed: &[GitPath]) -> Result<Wrapping<u64>> {
    const ENTRY: &str = r"(?-u)(\d+) \w+ 0\t([^\x00]+)\x00  ctime: (\d+):(\d+)\n";
    let listed = index.git().args(["ls-files", "-z", "--stage", "--debug"]).bytes()?;
    let pattern = regex::bytes::Regex::new(ENTRY).expect("the pattern is valid");
    let times = pattern.captures_iter(&listed).filter_map(|entry| {
        let (_, [mode, path, seconds, nanoseconds]) = entry.extract();
        let number = |digits| str::from_utf8(digits).ok()?.parse::<i64>().ok();
        let time = [number(seconds)?, number(nanoseconds)?];
        // A submodule is a folder, and what a sparse checkout leaves out has no time.
        let is_file = mode != b"160000" && time != [0, 0];
        (is_file && removed.binary_search(&GitPath::new(path)).is_err()).then(|| hash(time))
    });
    Ok(times.sum())
}
