//! Reads and writes file contents by id.

use std::ffi::OsString;

use git2::{Odb, Oid};

use super::{GitPath, ObjectId, Repository};
use crate::base::{Code, Problem, Result};

/// How git-crypt starts a file.
const ENCRYPTED: &[u8] = b"\0GITCRYPT\0";

/// Reads in this process where libgit2 can, and through `git` where it cannot: with SHA-256, or
/// when a partial clone has yet to fetch the blob.
pub struct Blobs<'a> {
    repository: &'a Repository,
    database: Option<Odb<'static>>,
}

#[derive(Default)]
pub struct Content {
    pub bytes: Vec<u8>,
    /// Whether the repository holds it encrypted.
    pub encrypted: bool,
}

pub(super) fn at(path: &GitPath) -> OsString {
    OsString::from_iter(["--path=".as_ref(), path.as_path().as_os_str()])
}

impl<'a> Blobs<'a> {
    pub fn of(repository: &'a Repository) -> Self {
        let open = || {
            let database = Odb::new().ok()?;
            for folder in
                [&repository.common_dir.join("objects")].into_iter().chain(&repository.aside)
            {
                database.add_disk_alternate(folder.to_str()?).ok()?;
            }
            Some(database)
        };
        Self { repository, database: open() }
    }

    fn locate(&self, id: &str) -> Option<(&Odb<'static>, Oid)> {
        Some((self.database.as_ref()?, id.parse().ok()?))
    }

    pub fn size(&self, id: &str) -> Result<u64> {
        if let Some((size, _)) = self.locate(id).and_then(|(odb, id)| odb.read_header(id).ok()) {
            return Ok(size as u64);
        }
        let size = self.repository.plumbing().args(["cat-file", "-s", id]).text()?;
        size.parse().map_err(|_| Problem::new(Code::GitFailed, format!("Blob {id} has no size")))
    }

    pub fn read(&self, id: &str) -> Result<Vec<u8>> {
        match self.locate(id).and_then(|(odb, id)| odb.read(id).ok()) {
            Some(object) => Ok(object.data().to_vec()),
            None => self.repository.plumbing().args(["cat-file", "blob", id]).bytes(),
        }
    }

    /// Like [`Self::read`], but an encrypted file is what the user's checkout would make of it at
    /// `path`. Only their attributes and their filter count, and that starts among their own files.
    pub fn read_in_clear(&self, id: &str, path: &GitPath) -> Result<Content> {
        let stored = self.read(id)?;
        if !stored.starts_with(ENCRYPTED) {
            return Ok(Content { bytes: stored, encrypted: false });
        }
        let git = self.repository.inert().args(["cat-file", "--filters"]).arg(at(path)).arg(id);
        // Without its key, it is a binary file like any other.
        Ok(Content { bytes: git.bytes().unwrap_or(stored), encrypted: true })
    }

    /// Stores `content` as `git add` would at `path` of the user's checkout.
    pub fn write_filtered(&self, content: Vec<u8>, path: &GitPath) -> Result<ObjectId> {
        let git = self.repository.inert().args(["hash-object", "-w", "--stdin"]).arg(at(path));
        git.input(content).id()
    }

    /// Stores `content` as it is, and returns its id.
    pub fn write(&self, content: Vec<u8>) -> Result<ObjectId> {
        let git = self.repository.plumbing().args(["hash-object", "-w", "--no-filters", "--stdin"]);
        git.input(content).id()
    }
}
