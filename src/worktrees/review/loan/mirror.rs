//! Repeats a folder of installed packages somewhere else.
//!
//! Nothing written to the mirror reaches the user's own. Files and folders keep their times, so that
//! `make` still sees when an install is out of date.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::redirect::{Redirect, tidy};
use super::{MARKER, name_of};
use crate::base::{Cannot, Result};

/// Left out at the top: caches of the checkout's code, and settings that may hold a token.
pub(super) const LEFT_OUT: [&str; 7] =
    [".gitignore", MARKER, ".cache", ".vite", ".vite-temp", ".vitest", "pip.conf"];

/// How a mirror gets a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Share {
    /// A copy, but a hard link for a native library, which is large and only ever replaced.
    /// Never for a sandbox, which could write the user's file through it.
    MostlyCopy,
    /// For a sandbox that shows the source read-only.
    Symlink,
    Copy,
}

/// Files by their path in the source: their text in the mirror, or `None` to leave them out.
pub(super) type Edits = BTreeMap<PathBuf, Option<String>>;

pub(super) struct Mirror<'a> {
    pub share: Share,
    pub redirect: &'a Redirect,
    pub edits: &'a Edits,
}

impl Mirror<'_> {
    /// Fills the new folder `place` from `source`.
    pub fn fill(&self, source: &Path, place: &Path) -> Result<()> {
        let fill = || {
            self.folder(source, place, true)?;
            for (path, text) in self.edits {
                let (Some(text), Ok(inside)) = (text, path.strip_prefix(source)) else { continue };
                let file = fs::File::create_new(place.join(inside))?;
                io::Write::write_all(&mut &file, text.as_bytes())?;
                if let Ok(original) = path.metadata() {
                    file.set_permissions(original.permissions())?;
                    file.set_modified(original.modified()?)?;
                }
            }
            let folders = walkdir::WalkDir::new(source).into_iter().flatten();
            for folder in folders.filter(|entry| entry.file_type().is_dir()) {
                let inside = folder.path().strip_prefix(source).unwrap_or(folder.path());
                let _left_out = copy_time(folder.path(), &place.join(inside));
            }
            io::Result::Ok(())
        };
        fill().cannot(format_args!("lend {} to the worktree", source.display()))
    }

    fn folder(&self, source: &Path, place: &Path, is_top: bool) -> io::Result<()> {
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            let (from, to, kind) =
                (entry.path(), place.join(entry.file_name()), entry.file_type()?);
            if self.edits.contains_key(&from) || (is_top && LEFT_OUT.contains(&name_of(&from))) {
                continue;
            }
            if kind.is_dir() {
                fs::create_dir(&to)?;
                self.folder(&from, &to, false)?;
            } else if kind.is_symlink() {
                let written = fs::read_link(&from)?;
                let target = tidy(&source.join(&written));
                let target = self.redirect.path(&target).unwrap_or(target);
                symlink(if tidy(&place.join(&written)) == target { written } else { target }, to)?;
            } else if kind.is_file() {
                // Installers rewrite their records at the top in place.
                match if is_top { Share::Copy } else { self.share } {
                    Share::Symlink => symlink(from, to)?,
                    Share::MostlyCopy if is_native(&from) && fs::hard_link(&from, &to).is_ok() => {}
                    Share::MostlyCopy | Share::Copy => {
                        fs::copy(&from, &to).and_then(|_| copy_time(&from, &to))?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn is_native(file: &Path) -> bool {
    let name = name_of(file);
    name.contains(".so.") || [".so", ".dylib", ".node", ".a"].iter().any(|end| name.ends_with(end))
}

fn copy_time(from: &Path, to: &Path) -> io::Result<()> {
    fs::File::open(to)?.set_modified(from.metadata()?.modified()?)
}
