//! Files that only save work. One that is missing, damaged or cannot be written costs time alone.

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}

/// Replaces `file` in one step. It makes no folder, since a worktree's may just have been removed.
pub fn write(file: &Path, value: &impl Serialize) {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(file.parent()?).ok()?;
        draft.write_all(&serde_json::to_vec(value).ok()?).ok()?;
        draft.persist(file).ok()
    };
    let _worked_out_again = write();
}
