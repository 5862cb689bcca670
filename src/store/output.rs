//! Sessions' output gives way to every other change, so that a noisy agent delays no decision.
//!
//! SQLite's lock can only be polled, and a steady writer would take it again before any poll.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::{Store, Tx};
use crate::base::{Cannot, Result};

/// Writers of output sleep in this line, so a decision meets one of them and not all.
/// The file holds a count of their commits.
const LINE: &str = "output.lock";
/// Every other writer shares this lock while it waits and writes.
const RIGHT_OF_WAY: &str = "urgent.lock";

/// Its files stay open, so it goes on if the repository is moved.
pub struct OutputLane {
    line: File,
    right_of_way: File,
    counted: Cell<Option<u32>>,
}

impl OutputLane {
    /// Like [`Store::write`], once no other kind of change waits.
    pub fn write<T>(&self, store: &Store, change: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let wait = || {
            self.line.lock()?;
            self.right_of_way.lock().and_then(|()| self.right_of_way.unlock())
        };
        let written = wait().cannot("lock the store").and_then(|()| store.commit(change));
        self.line.unlock().cannot("unlock the store").and(written)
    }

    /// Counts the commit that is under way. Returns how many there were since this lane's last.
    pub fn count_in(&self) -> u32 {
        let mut bytes = [0; 4];
        let _none_yet = self.line.read_exact_at(&mut bytes, 0);
        let count = u32::from_le_bytes(bytes).wrapping_add(1);
        let _only_sets_the_pace = self.line.write_all_at(&count.to_le_bytes(), 0);
        self.counted.replace(Some(count)).map_or(0, |last| count.wrapping_sub(last))
    }

    /// Returns whether another change waits, so that this one should end.
    pub fn is_in_the_way(&self) -> bool {
        self.right_of_way.try_lock().is_err() || self.right_of_way.unlock().is_err()
    }
}

impl Store {
    pub fn output_lane(&self) -> Result<OutputLane> {
        let open = |name| self.lock_file(name).cannot("lock the store");
        Ok(OutputLane {
            line: open(LINE)?,
            right_of_way: open(RIGHT_OF_WAY)?,
            counted: Cell::new(None),
        })
    }

    /// It is a courtesy, so a change goes ahead without it too.
    pub(super) fn claim_right_of_way(&self) -> Option<File> {
        self.lock_file(RIGHT_OF_WAY).ok().filter(|file| file.lock_shared().is_ok())
    }
}
