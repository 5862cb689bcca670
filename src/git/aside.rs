//! Keeps the objects that looking makes out of the user's repository.
//!
//! Git then writes to a folder of Anvil's, and borrows the rest. No ref may name what is there.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::{Git, Repository};
use crate::base::{Cannot, Result};

/// Git renews an object's time whenever it would write it again.
pub const ASIDE_FOR: Duration = Duration::from_hours(24);

impl Repository {
    /// Returns the folder of all that looking leaves behind. Deleting it loses nothing.
    pub fn looked(&self) -> PathBuf {
        self.common_dir.join("anvil/looked")
    }

    /// Returns the same repository, whose new objects go aside. Later looks find them there.
    #[must_use]
    pub fn looking(&self) -> Self {
        let folder = self.looked().join("objects");
        let is_open = || rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK).is_ok();
        if !is_open() {
            // One by one, since looking must not make a store.
            let _ = [self.looked(), folder.clone()].map(fs::create_dir);
        }
        // Where the store cannot be written, an answer matters more than a tidy repository.
        Self { aside: Vec::from_iter(is_open().then(|| folder.clone())), ..self.clone() }
    }

    /// Returns the same repository, whose new objects last only as long as the folder.
    pub fn throwaway(&self) -> Result<(Self, TempDir)> {
        let folder = TempDir::with_prefix("anvil-objects-").cannot("make a temporary folder")?;
        let aside = [&[folder.path().to_owned()], &self.aside[..]].concat();
        Ok((Self { aside, ..self.clone() }, folder))
    }

    /// Returns the repository as the user's git sees it.
    pub(super) fn proper(&self) -> Self {
        Self { aside: Vec::new(), ..self.clone() }
    }

    /// Copies into the repository what of a tree or commit is only aside.
    pub fn bring_in(&self, object: &str) -> Result<()> {
        if self.aside.is_empty() {
            return Ok(());
        }
        let git = self.plumbing().args(["pack-objects", "--revs", "--local", "--stdout", "-q"]);
        let pack = git.arg("--missing=allow-any").input(format!("{object}\n")).bytes()?;
        self.proper().plumbing().args(["unpack-objects", "-q"]).input(pack).run()
    }

    /// Deletes the objects that no look has wanted lately. It does so at most once in that time.
    pub fn sweep_aside(&self) {
        let is_recent = |path: &Path| {
            let modified = path.metadata().and_then(|file| file.modified());
            modified.is_ok_and(|at| at.elapsed().unwrap_or_default() < ASIDE_FOR)
        };
        let swept = self.looked().join("swept");
        if is_recent(&swept) || fs::write(swept, "swept").is_err() {
            return;
        }
        for entry in walkdir::WalkDir::new(self.looked().join("objects")).into_iter().flatten() {
            if entry.file_type().is_file() && !is_recent(entry.path()) {
                let _the_next_sweep_tries_again = fs::remove_file(entry.path());
            }
        }
    }

    /// Gives `git` this repository's objects, and those in `borrowed`.
    pub(super) fn with_objects(&self, mut git: Git, borrowed: Option<&Path>) -> Git {
        let mut lenders = Vec::from_iter(borrowed.map(Path::to_owned));
        if let Some((own, others)) = self.aside.split_first() {
            // A partial clone's fetch would otherwise tidy up with the wrong folder for its own.
            git = git.env("GIT_OBJECT_DIRECTORY", own).with(&["maintenance.auto=false"]);
            lenders.extend(self.object_folders().into_iter().chain(others.iter().cloned()));
        }
        if lenders.is_empty() {
            return git;
        }
        const LENDERS: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES";
        let mut list =
            std::ffi::OsString::from(Vec::from_iter(lenders.iter().map(quoted)).join(":"));
        list.extend(std::env::var_os(LENDERS).into_iter().flat_map(|users| [":".into(), users]));
        git.env(LENDERS, list)
    }
}

/// As git reads a path that may hold any byte.
pub(super) fn quoted(path: impl AsRef<Path>) -> String {
    let bytes = path.as_ref().as_os_str().as_encoded_bytes().iter();
    let escaped = bytes.map(|&byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
