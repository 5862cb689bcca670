//! Keeps what git could not save of a discarded worktree. Nothing here is ever overwritten.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;

use super::remove::remove_all;
use super::{Folder, Snapshot, Unsaved};
use crate::base::{Cannot, Code, Problem, Result};
use crate::git::{GitPath, Repository};
use crate::worktrees::review::landing::replace_file;

/// What git gives a file or a folder that it checks out.
const USUAL_MODES: [u32; 2] = [0o644, 0o755];

pub struct Shelf(PathBuf);

impl Shelf {
    pub fn of(repository: &Repository, name: &str) -> Self {
        Self(repository.common_dir.join("anvil/set-aside").join(name))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        [self.0.clone(), self.modules(), self.modes()].iter().all(|it| !it.exists())
    }

    pub fn holds_files(&self) -> bool {
        self.0.exists() || self.modules().exists()
    }

    /// For a worktree that will never come back.
    pub fn forget_modes(&self) {
        let _usually_absent = fs::remove_file(self.modes());
    }

    /// A submodule's own commits are in git's entry for the worktree.
    fn modules(&self) -> PathBuf {
        self.0.with_extension("modules")
    }

    /// Git keeps only whether a file is executable.
    fn modes(&self) -> PathBuf {
        self.0.with_extension("modes")
    }

    /// Moves `from` to a place of its own beside the shelf, and returns that.
    fn spare(&self, from: &Path, path: &Path) -> Result<PathBuf> {
        let places =
            (1..).map(|number| self.0.with_extension(format!("other-{number}")).join(path));
        let mut places = places.filter(|place| is_free(place));
        let place = places.next().expect("there is always another number");
        relocate(from, &place).map(|()| place)
    }
}

impl Folder {
    pub(super) fn shelf(&self) -> Shelf {
        Shelf::of(&self.repository, &self.name)
    }

    /// Moves what can be kept to where [`Self::bring_back`] finds it.
    pub fn set_aside(&self, snapshot: &Snapshot, unsaved: &[Unsaved]) -> Result<()> {
        let shelf = self.shelf();
        for it in unsaved.iter().filter(|it| !it.is_lost) {
            for path in if it.is_whole { std::slice::from_ref(&it.path) } else { &it.files } {
                let (from, to) = (self.file(path), shelf.0.join(path.as_path()));
                if is_free(&to) {
                    relocate(&from, &to)?;
                } else {
                    shelf.spare(&from, path.as_path())?;
                }
            }
        }
        let modules = self.entry().join("modules");
        if !snapshot.nested.is_empty() && modules.exists() && is_free(&shelf.modules()) {
            relocate(&modules, &shelf.modules())?;
        }
        if shelf.modes().exists() {
            return Ok(());
        }
        let saved = self.saved_files(snapshot)?;
        let paths = saved.keys().flat_map(GitPath::ancestors);
        let modes: BTreeMap<_, _> = std::collections::HashSet::<_>::from_iter(paths)
            .into_iter()
            .filter_map(|path| {
                let status = self.file(&path).symlink_metadata().ok()?;
                let mode = status.permissions().mode() & 0o7777;
                (!status.is_symlink() && !USUAL_MODES.contains(&mode)).then_some((path, mode))
            })
            .collect();
        if modes.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(shelf.0.parent().unwrap_or(&shelf.0)).cannot("make the shelf")?;
        replace_file(&shelf.modes(), &serde_json::to_vec(&modes).expect("plain data serializes"))
    }

    /// Empties the shelf into the folder. Returns a warning for each file that made way, unless
    /// set-up or the user's checkout had put it there.
    pub fn bring_back(&self) -> Result<Vec<String>> {
        let (shelf, mut warnings) = (self.shelf(), Vec::new());
        if shelf.modules().exists() {
            let modules = self.entry().join("modules");
            remove_all(&modules).and_then(|()| relocate(&shelf.modules(), &modules))?;
        }
        let mut entries = WalkDir::new(&shelf.0).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next().filter(|_| shelf.0.exists()) {
            let entry = entry.map_err(std::io::Error::from).cannot("read what was set aside")?;
            let path = GitPath::of(entry.path().strip_prefix(&shelf.0).unwrap_or(entry.path()));
            let (to, is_dir) = (self.file(&path), entry.file_type().is_dir());
            let is_repository = entry.path().join(".git").exists();
            if is_dir && !is_repository && to.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                continue;
            }
            if self.holds_work(&path) {
                let place = shelf.spare(&to, path.as_path())?;
                warnings
                    .push(format!("Another {path} was in the way, and is now {}", place.display()));
            }
            remove_all(&to).and_then(|()| relocate(entry.path(), &to))?;
            if is_dir {
                entries.skip_current_dir();
            }
        }
        let modes = fs::read(shelf.modes()).unwrap_or_default();
        let modes: BTreeMap<GitPath, u32> = serde_json::from_slice(&modes).unwrap_or_default();
        for (path, mode) in modes.into_iter().rev() {
            if !self.file(&path).is_symlink() && !path.is_behind_link(&self.path) {
                let _gone = fs::set_permissions(self.file(&path), fs::Permissions::from_mode(mode));
            }
        }
        remove_all(&shelf.modes()).and_then(|()| remove_all(&shelf.0)).map(|()| warnings)
    }
}

/// Returns whether nothing is at `path`, and no file or link is on the way to it.
fn is_free(path: &Path) -> bool {
    let mut existing = path.ancestors().filter_map(|it| Some((it, it.symlink_metadata().ok()?)));
    existing.next().is_some_and(|(nearest, status)| nearest != path && status.is_dir())
}

/// Moves a file or a folder to a free place, also on another disk.
fn relocate(from: &Path, to: &Path) -> Result<()> {
    let action = format!("move {} to {}", from.display(), to.display());
    fs::create_dir_all(to.parent().unwrap_or(to)).cannot(&action)?;
    if fs::rename(from, to).is_ok() {
        return Ok(());
    }
    let moved = Command::new("mv").arg(from).arg(to).output().cannot(&action)?;
    if moved.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&moved.stderr);
    Err(Problem::new(Code::IoError, format!("Cannot {action}: {}", said.trim())))
}
