//! Remembers a worktree's last snapshot with all that it was made from, so that a list needs no other.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::survey::{Survey, changed_by, fingerprint};
use super::unsaved::has_built_name;
use super::{Folder, Snapshot, private_folder};
use crate::base::Result;
use crate::git::{GitPath, ObjectId, Repository};
use crate::worktrees::review::cache;

/// Of its changed files, this many are checked at every look.
const MOST_WATCHED: usize = 10;
/// Files are stamped by a clock that lags behind the system's.
const CLOCK_LAG: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub tree: ObjectId,
    pub head: Option<ObjectId>,
    /// The snapshot has every change from before this time.
    pub at: SystemTime,
    entry: String,
    sources: Sources,
    /// The likeliest files to change next, and those that a survey may skip.
    watched: Vec<GitPath>,
    /// The files, once a survey has found none newer than the snapshot.
    survey: Option<Survey>,
    /// What had run in the worktree by the last survey.
    pub activity: Option<String>,
    /// Its base, after the recorded base and the target's tip from which that follows.
    pub base: Option<[ObjectId; 3]>,
}

/// What a snapshot depends on, beside the files and the head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Sources {
    memory: u64,
    settings: u64,
}

impl Sources {
    fn now(repository: &Repository, name: &str, settings: u64) -> Option<Self> {
        let memory = private_folder(repository, name).join("memory.json").metadata().ok()?;
        Some(Self { memory: fingerprint(&memory), settings })
    }
}

fn file(repository: &Repository, name: &str) -> PathBuf {
    private_folder(repository, name).join("sighting")
}

impl Sighting {
    /// Returns the last one, unless Anvil's notes or git's `settings` have changed since.
    pub fn recall(repository: &Repository, name: &str, settings: u64) -> Option<Self> {
        let sighting: Self = cache::read(&file(repository, name))?;
        (sighting.sources == Sources::now(repository, name, settings)?).then_some(sighting)
    }

    pub fn save(&self, repository: &Repository, name: &str) {
        cache::write(&file(repository, name), self);
    }

    /// Returns a number that changes with each new one.
    pub fn edition(repository: &Repository, name: &str) -> Option<u64> {
        fs::metadata(file(repository, name)).ok().as_ref().map(fingerprint)
    }

    /// Returns the name of the ref that `head` was read from.
    pub fn head_ref(&self) -> String {
        format!("worktrees/{}/HEAD", self.entry)
    }

    /// Returns how many files and folders [`Self::holds_throughout`] reads, if that is known.
    pub fn entries(&self) -> Option<usize> {
        self.survey.as_ref().map(|survey| survey.entries)
    }

    /// Checks only the folder `top`, the watched files and the folders that they are in.
    pub fn holds_at_a_glance(&self, top: &Path) -> bool {
        let files = self.watched.iter().map(GitPath::as_path);
        let folders =
            BTreeSet::from_iter(files.clone().filter_map(Path::parent).chain([Path::new("")]));
        // A file that is gone shows in the time of the nearest folder that is there.
        let is_older = |path: &Path| {
            let status = path.ancestors().find_map(|it| top.join(it).symlink_metadata().ok());
            status.is_some_and(|status| changed_by(&status) < self.at)
        };
        self.at <= SystemTime::now() && folders.into_iter().chain(files).all(is_older)
    }

    /// Checks every file. The first time, it goes by their times, and opens the folder to do so.
    pub fn holds_throughout(&mut self, top: &Path, open: impl FnOnce() -> Result<Folder>) -> bool {
        if let Some(survey) = &self.survey {
            return survey.holds(top);
        }
        let survey = open().and_then(|folder| folder.survey());
        self.survey = survey.ok().filter(|survey| survey.newest < self.at);
        self.survey.is_some()
    }
}

impl Folder {
    /// Returns the committed, uncommitted and new files, without what Anvil or the tests put there.
    /// It remembers the answer, unless another process has just changed Anvil's notes.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let (repository, at) = (&self.repository, SystemTime::now() - CLOCK_LAG);
        let sources = Sources::now(repository, &self.name, repository.settings_digest()?);
        let saved = Self::remembered(repository, &self.name, &self.path).memory;
        let is_current = serde_json::to_vec(&saved).ok() == serde_json::to_vec(&self.memory).ok();
        let snapshot = self.snapshot_of_work()?;
        let watched = snapshot.stamps.keys().enumerate().filter(|(position, path)| {
            *position < MOST_WATCHED || path.as_path().ancestors().skip(1).any(has_built_name)
        });
        let sighting = sources.filter(|_| is_current).map(|sources| Sighting {
            tree: snapshot.tree.clone(),
            head: snapshot.head.clone(),
            at,
            entry: self.memory.entry.clone(),
            sources,
            watched: watched.map(|(_, path)| path.clone()).collect(),
            survey: None,
            activity: None,
            base: None,
        });
        sighting.iter().for_each(|sighting| sighting.save(repository, &self.name));
        Ok(snapshot)
    }
}
