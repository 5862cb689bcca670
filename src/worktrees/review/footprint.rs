//! Tells from their paths alone that two changes cannot conflict, which spares most merges.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::git::Change;
use crate::worktrees::api::{ChangeStatus, FileChange};

/// The paths that a change touches. A rename is a deletion and an addition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint(BTreeMap<String, ChangeStatus>);

/// A footprint, laid out for comparing with many others.
#[derive(Default)]
pub struct Reach<'a> {
    files: BTreeSet<&'a str>,
    /// The files, and every folder above them.
    paths: BTreeSet<&'a str>,
    gaining_folders: BTreeSet<&'a str>,
    losing_folders: BTreeSet<&'a str>,
}

impl Footprint {
    pub fn of_changes(changes: &[Change]) -> Self {
        let status = |change: &Change| match (&change.old, &change.new) {
            (None, _) => ChangeStatus::Added,
            (_, None) => ChangeStatus::Deleted,
            _ => ChangeStatus::Modified,
        };
        Self(changes.iter().map(|change| (change.path.to_string(), status(change))).collect())
    }

    pub fn of_review(files: Vec<FileChange>) -> Self {
        let paths = files.into_iter().flat_map(|file| {
            let status = if file.old_path.is_some() { ChangeStatus::Added } else { file.status };
            let old = file.old_path.map(|old| (old, ChangeStatus::Deleted));
            old.into_iter().chain([(file.path, status)])
        });
        Self(paths.collect())
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub fn reach(&self) -> Reach<'_> {
        let mut reach = Reach::default();
        for (path, status) in &self.0 {
            let folders = path.match_indices('/').map(|(slash, _)| &path[..slash]);
            reach.files.insert(path);
            reach.paths.extend(folders.clone().chain([path.as_str()]));
            match status {
                ChangeStatus::Added => reach.gaining_folders.extend(folders),
                ChangeStatus::Deleted => reach.losing_folders.extend(folders),
                ChangeStatus::Modified | ChangeStatus::Renamed => {}
            }
        }
        reach
    }
}

impl Reach<'_> {
    /// Of two changes to one base: whether they share a file, one has a file where the other has a
    /// folder, or one adds to a folder that the other may have renamed.
    pub fn may_clash(&self, other: &Self) -> bool {
        [(self, other), (other, self)].into_iter().any(|(one, other)| {
            !one.files.is_disjoint(&other.paths)
                || !one.losing_folders.is_disjoint(&other.gaining_folders)
        })
    }

    pub fn shares_a_file(&self, other: &Self) -> bool {
        !self.files.is_disjoint(&other.files)
    }

    pub fn shares_a_folder(&self, other: &Self) -> bool {
        !self.paths.is_disjoint(&other.paths)
    }
}
