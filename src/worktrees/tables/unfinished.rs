//! Notes of work on a session's files that a kill would leave half done.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Cannot, Result, SessionId};
use crate::git::ObjectId;
use crate::store::Store;

const FOLDER: &str = "unfinished";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unfinished {
    /// The first checkout. What is half made is removed, and the next turn makes it.
    Creation,
    /// The folder gets other files. Its own note says which.
    Switch,
    /// A discard or a restore. The worktree's status says which way to finish it.
    Removal,
    /// The files go from the tree `from` to the tree `to`, on the new base `base`.
    Update { from: ObjectId, to: ObjectId, base: ObjectId, summary: String },
}

impl Store {
    /// The caller holds the session's lock.
    pub fn begin(&self, session: &SessionId, work: &Unfinished) -> Result<()> {
        let note = serde_json::to_vec(work).expect("plain data serializes");
        // Nothing has begun while the note is cut short, so it need not be written in one step.
        fs::write(self.folder(FOLDER)?.join(session.as_str()), note).cannot("note the work")
    }

    pub fn unfinished(&self, session: &SessionId) -> Option<Unfinished> {
        serde_json::from_slice(&fs::read(self.note_of(session)).ok()?).ok()
    }

    pub fn sessions_with_unfinished_work(&self) -> Vec<SessionId> {
        let notes = fs::read_dir(self.dir().join(FOLDER)).into_iter().flatten().flatten();
        notes.filter_map(|note| note.file_name().into_string().ok()).map(SessionId::from).collect()
    }

    pub fn finish(&self, session: &SessionId) {
        let _the_next_look_finds_it_done = fs::remove_file(self.note_of(session));
    }

    fn note_of(&self, session: &SessionId) -> PathBuf {
        self.dir().join(FOLDER).join(session.as_str())
    }
}
