//! Tells cheaply whether the settings need loading again.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Project;
use super::layers::{FILE_NAMES, FOLDER};
use super::project::read_text;
use crate::base::Result;

/// All that the settings depend on. Files count by their text, since two saves can share a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    texts: Vec<Result<Option<String>>>,
    /// Of `.anvil/` and git's index, which say whose each file is.
    places: [Option<Version>; 2],
    trust_records: usize,
}

impl Stamp {
    /// Returns whether a file has lost all its text, as it does in the middle of a save.
    pub fn has_emptied_since(&self, earlier: &Self) -> bool {
        let is_empty =
            |text: &Result<Option<String>>| matches!(text, Ok(Some(text)) if text.is_empty());
        self.texts.iter().zip(&earlier.texts).any(|(now, then)| is_empty(now) && !is_empty(then))
    }
}

/// A file's inode and change time.
pub(super) type Version = (u64, i64, i64);

fn version(path: &Path) -> Option<Version> {
    path.symlink_metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

impl Project {
    pub(super) fn index_version(&self) -> Option<Version> {
        version(&self.linked_git_dir().unwrap_or_else(|| self.root.join(".git")).join("index"))
    }

    pub fn stamp(&self) -> Stamp {
        let folders = [&self.user_config_dir, &self.root.join(FOLDER), &self.private_folder()];
        let files = folders.into_iter().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
        let files = files.chain([self.root.join(".anymo/runtimes.toml"), self.secrets_file()]);
        let of_area = FILE_NAMES.iter().filter_map(|name| self.area_files(name));
        let files = files.chain(of_area.flat_map(|(shared, own)| [self.root.join(shared), own]));
        Stamp {
            texts: files.map(|path| read_text(&path)).collect(),
            places: [version(&self.root.join(FOLDER)), self.index_version()],
            trust_records: self.store_dir.join("trusted").read_dir().map_or(0, Iterator::count),
        }
    }
}
