//! A checkout that is made ahead, which the next session's worktree takes over by renaming it.
//!
//! Git knows nothing of it. Its place is noted before it is made and its record is written last,
//! so whatever a kill leaves is known for rubbish. The caller holds the spare's lock throughout.

mod seal;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use self::seal::{Seal, as_git_wrote};
use super::folder::remove_all;
use super::in_parallel;
use super::landing::replace_file;
use super::loan::warm::{self, Warming};
use crate::base::{Cannot, Code, Problem, Result};
use crate::git::{Index, ObjectId, Renames, Repository, await_git_in, records};
use crate::protocol::wire;

const PREFIX: &str = ".spare-";
/// In the spare's folder.
const FILES: &str = "files";
const WARM: &str = "warm";
/// Among the notes.
const PLACE: &str = "place";
const RECORD: &str = "record";
const INDEX: &str = "index";

#[derive(Serialize, Deserialize)]
struct Record {
    made: Made,
    warming: Warming,
}

#[derive(Clone, Serialize, Deserialize)]
struct Made {
    commit: ObjectId,
    recipe: u64,
    seal: u64,
    /// What a filter gives depends on more than Anvil can watch, so its files are left out.
    lacks_filtered: bool,
}

pub struct Spare {
    place: PathBuf,
    record: Record,
    catching_up: Option<JoinHandle<Result<Index>>>,
}

fn notes_of(repository: &Repository) -> PathBuf {
    repository.common_dir.join("anvil/spare")
}

/// Returns where the notes were when they were written, and the place that they name.
fn noted(notes: &Path) -> Option<[PathBuf; 2]> {
    let note = fs::read(notes.join(PLACE)).ok()?;
    let paths = records(&note).map(|path| PathBuf::from(OsStr::from_bytes(path)));
    Vec::from_iter(paths).try_into().ok()
}

fn stale(cause: &str) -> Problem {
    Problem::new(Code::WorktreeIncomplete, format!("The spare is of no use: {cause}"))
}

impl Spare {
    /// Returns whether there is one, or anything left of one.
    pub fn is_noted(repository: &Repository) -> bool {
        notes_of(repository).exists()
    }

    /// Returns whether [`Self::make`] has finished one in `parent`.
    pub fn is_ready(repository: &Repository, parent: &Path) -> bool {
        Self::ready(repository, parent).is_some()
    }

    fn ready(repository: &Repository, parent: &Path) -> Option<(PathBuf, Record)> {
        let record = wire::decode(&fs::read(notes_of(repository).join(RECORD)).ok()?).ok()?;
        let parent = parent.canonicalize().ok()?;
        let place = Self::places(repository, &parent).pop();
        place.filter(|it| it.parent() == Some(&parent)).map(|place| (place, record))
    }

    /// Returns its folder, also after a move to `parent`. A copy of the repository has its notes
    /// too, but no claim to the folder that they name.
    pub fn places(repository: &Repository, parent: &Path) -> Vec<PathBuf> {
        let notes = notes_of(repository);
        let Some([origin, place]) = noted(&notes) else { return Vec::new() };
        let Some(name) =
            place.file_name().filter(|it| it.as_bytes().starts_with(PREFIX.as_bytes()))
        else {
            return Vec::new();
        };
        let is_copy = notes.canonicalize().is_ok_and(|notes| notes != origin)
            && noted(&origin).is_some_and(|[_, theirs]| theirs == place);
        let mut places = Vec::from_iter(
            [&place, &parent.join(name)].into_iter().filter_map(|it| it.canonicalize().ok()),
        );
        places.retain(|it| it.file_name() == Some(name) && !(is_copy && *it == place));
        places.dedup();
        places
    }

    pub fn remove(repository: &Repository, parent: &Path) -> Result<()> {
        let notes = notes_of(repository);
        remove_all(&notes.join(RECORD))?;
        for place in Self::places(repository, parent) {
            await_git_in(&place.join(FILES))?;
            remove_all(&place)?;
        }
        remove_all(&notes)
    }

    /// Makes one of the user's commit in `parent`, where there is none, with the folders of `warm`.
    pub fn make(repository: &Repository, parent: &Path, warm: &[String]) -> Result<()> {
        let commit = repository.commit_of("HEAD")?.ok_or_else(|| stale("there is no commit"))?;
        let place = parent.join(format!("{PREFIX}{}", uuid::Uuid::new_v4().simple()));
        let (notes, files) = (notes_of(repository), place.join(FILES));
        let origin = fs::create_dir(&notes).and_then(|()| notes.canonicalize());
        let note = [origin.cannot("note the spare")?, place.clone()].map(PathBuf::into_os_string);
        replace_file(&notes.join(PLACE), note.join(OsStr::new("\0")).as_bytes())?;
        fs::create_dir(&place)
            .and_then(|()| fs::write(place.join(".gitignore"), "*\n"))
            .and_then(|()| fs::create_dir(&files))
            .cannot("make the spare's folder")?;
        let mut warming = Warming::before(&files)?;
        // A new worktree gets the settings and the sparse patterns of the user's checkout.
        let index = Index::new(repository, &files)?.through(&repository.git_dir()?);
        let recipe = index.recipe()?;
        let mut filtered = index.check_out_unfiltered(&commit, &recipe)?;
        filtered.sort();
        filtered.iter().try_for_each(|path| remove_all(&files.join(path.as_path())))?;
        for name in warm.iter().filter(|name| warm::check(repository, &index, &files, name).is_ok())
        {
            // The worktree that takes the spare tries again, and says why it cannot.
            let _ = warming.bring_up_to_date(repository, &place.join(WARM), name);
        }
        // After this, any change has a later time, even on a disk that counts whole seconds. And
        // git need not read the files again, as it does those that are as young as its index.
        std::thread::sleep(Duration::from_millis(1100));
        let seal = Seal::of(&files).cannot("look at the spare")?;
        if seal.times != as_git_wrote(&index, &filtered)? || index.recipe()?.digest != recipe.digest
        {
            return Err(stale("it was changed while it was made"));
        }
        index.save(&notes.join(INDEX))?;
        let saved = fs::File::open(notes.join(INDEX));
        saved.and_then(|it| it.set_modified(SystemTime::now())).cannot("save the spare's index")?;
        let (recipe, seal, lacks_filtered) = (recipe.digest, seal.whole.0, !filtered.is_empty());
        let record = Record { made: Made { commit, recipe, seal, lacks_filtered }, warming };
        replace_file(&notes.join(RECORD), &wire::encode(&record)?)
    }

    /// Uses up the one in `parent` if it is ready, and starts to bring it to `commit`.
    pub fn open(repository: &Repository, parent: &Path, commit: &ObjectId) -> Option<Self> {
        let (notes, (place, record)) = (notes_of(repository), Self::ready(repository, parent)?);
        fs::remove_file(notes.join(RECORD)).ok()?;
        let (repository, files) = (repository.clone(), place.join(FILES));
        let (made, commit) = (record.made.clone(), commit.clone());
        let catching_up = std::thread::spawn(move || made.catch_up(&repository, &files, &commit));
        Some(Self { place, record, catching_up: Some(catching_up) })
    }

    /// Makes `folder`, which holds only its `.git`, the checkout of `commit` that `index` describes.
    /// After a failure, `folder` may hold some of its files.
    pub(super) fn take(&mut self, folder: &Path, index: &mut Index, commit: &str) -> Result<()> {
        let (files, made) = (self.place.join(FILES), &self.record.made);
        // A new folder shows the umask, and what the parent hands down.
        let access = |path: &Path| path.metadata().ok().map(|it| (it.mode(), it.uid(), it.gid()));
        if index.recipe()?.digest != made.recipe || access(&files) != access(folder) {
            return Err(stale("a checkout now gives other files"));
        }
        let caught_up = self.catching_up.take().and_then(|it| it.join().ok());
        index.take_entries_of(caught_up.unwrap_or_else(|| Err(stale("it was not looked at")))?);
        let (link, moved_link) = (folder.join(".git"), files.join(".git"));
        fs::rename(&link, &moved_link).cannot("link the spare")?;
        if let Err(error) = fs::rename(&files, folder) {
            return fs::rename(moved_link, link).and(Err(error)).cannot("move the spare");
        }
        if made.lacks_filtered { index.check_out(commit) } else { Ok(()) }
    }

    /// Returns the folder below which its warm folders are, and the account of their files.
    pub(super) fn into_warm(self) -> (PathBuf, Warming) {
        (self.place.join(WARM), self.record.warming)
    }
}

impl Made {
    /// Returns the index of `files`, once they are known to be untouched and are those of `commit`.
    /// Where some have a filter, the worktree writes what differs along with those.
    fn catch_up(&self, repository: &Repository, files: &Path, commit: &str) -> Result<Index> {
        let has_to_move = self.commit != commit && !self.lacks_filtered;
        let prepare = || {
            let changes = repository.changes(&self.commit, commit, Renames::Ignore)?;
            let mut names = changes.iter().filter_map(|it| it.path.as_path().file_name());
            if names.any(|name| name.eq_ignore_ascii_case(".gitattributes")) {
                return Err(stale("the base has other attributes"));
            }
            let index = Index::new(repository, files)?.through(&repository.git_dir()?);
            index.load(&notes_of(repository).join(INDEX))?;
            let recipe = has_to_move.then(|| index.recipe()).transpose()?;
            if recipe.as_ref().is_some_and(|recipe| recipe.digest != self.recipe) {
                return Err(stale("a checkout now gives other files"));
            }
            Ok((index, changes, recipe))
        };
        let (seal, prepared) = in_parallel(|| Seal::of(files), prepare);
        if seal.cannot("look at the spare")?.whole.0 != self.seal {
            return Err(stale("somebody has touched it"));
        }
        let (index, changes, recipe) = prepared?;
        recipe.iter().try_for_each(|it| index.move_on((&self.commit, commit), &changes, it))?;
        Ok(index)
    }
}
