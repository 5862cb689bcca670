//! Reads the status of a worktree's files, which shows any change to them without running git.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Folder;
use super::unsaved::{changed_at, has_built_name};
use crate::base::Result;
use crate::git::{GitPath, records};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Survey {
    digest: u64,
    pub entries: usize,
    /// No change is later than this.
    pub newest: SystemTime,
    /// Build output that git ignores. It may be many times the rest, and is in no snapshot.
    pub skipped: Vec<GitPath>,
}

/// Changes whenever the file does, or another takes its place.
pub fn fingerprint(file: &Metadata) -> u64 {
    let mut hasher = DefaultHasher::new();
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec(), file.mtime()).hash(&mut hasher);
    hasher.finish()
}

/// Returns the latest time that its last change can have had. Some disks count in two seconds.
pub(super) fn changed_by(file: &Metadata) -> SystemTime {
    changed_at(file) + Duration::from_secs(if file.ctime_nsec() == 0 { 2 } else { 0 })
}

impl Survey {
    fn of(top: &Path, skips: impl Fn(&GitPath) -> bool) -> Self {
        let mut survey =
            Self { digest: 0, entries: 0, newest: SystemTime::UNIX_EPOCH, skipped: Vec::new() };
        top.symlink_metadata().iter().for_each(|status| survey.add(status));
        let mut waiting = vec![top.to_owned()];
        while let Some(folder) = waiting.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Ok(status) = entry.metadata() else { continue };
                if status.is_dir() {
                    let path = entry.path();
                    let relative = GitPath::of(path.strip_prefix(top).unwrap_or(&path));
                    if skips(&relative) {
                        survey.skipped.push(relative);
                        continue;
                    }
                    waiting.push(path);
                }
                survey.add(&status);
            }
        }
        survey.skipped.sort();
        survey
    }

    fn add(&mut self, status: &Metadata) {
        self.digest = self.digest.wrapping_add(fingerprint(status));
        self.newest = self.newest.max(changed_by(status));
        self.entries += 1;
    }

    /// Returns whether the files below `top` are still as it found them.
    pub fn holds(&self, top: &Path) -> bool {
        *self == Self::of(top, |folder| self.skipped.contains(folder))
    }
}

impl Folder {
    pub(super) fn survey(&self) -> Result<Survey> {
        let survey = Survey::of(&self.path, |folder| has_built_name(folder.as_path()));
        if survey.skipped.is_empty() {
            return Ok(survey);
        }
        // Git names only those that hold no file of the index. If it fails, none is skipped.
        let asked = survey.skipped.iter().flat_map(|it| [b"./", it.as_bytes(), b"\0"].concat());
        let index = self.baseline_index()?;
        let git = index.git().args(["check-ignore", "-z", "--stdin"]);
        let said = git.input(Vec::from_iter(asked)).output()?.stdout;
        let ignored = records(&said).filter_map(|it| it.strip_prefix(b"./")).map(GitPath::new);
        let ignored = Vec::from_iter(ignored);
        if ignored == survey.skipped {
            return Ok(survey);
        }
        Ok(Survey::of(&self.path, |folder| ignored.contains(folder)))
    }
}
