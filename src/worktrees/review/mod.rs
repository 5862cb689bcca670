//! Worktrees and reviews: from a new worktree to a commit on the target branch.
//!
//! Everything here works on git and files. The rest of the feature holds the locks, keeps the
//! records, and runs whatever an agent may have written.

pub mod anchor;
pub mod cache;
pub mod candidate;
pub mod conflicts;
mod context;
pub mod diff;
mod flags;
mod folder;
pub mod footprint;
pub mod instructions;
pub mod landing;
pub mod loan;
mod names;
pub mod replay;
pub mod select;
mod spare;
pub mod uncommitted;

use std::sync::Mutex;

pub use self::context::check_path as check_context_path;
pub use self::flags::{inspect, warm_up};
pub use self::folder::{
    Folder, Placement, Provisions, Shelf, Sighting, Snapshot, Unsaved, Vacancy, Visitors,
    disk_bytes, fingerprint,
};
pub use self::spare::Spare;
use crate::base::locked;

/// Runs two pieces of work at once, since each mostly waits for git.
pub fn in_parallel<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Returns what `work` makes of each item, in their order.
pub fn on_every_core<T: Send, A: Send>(items: Vec<T>, work: impl Fn(T) -> A + Sync) -> Vec<A> {
    const MOST_THREADS: usize = 8;
    if items.len() < 2 {
        return items.into_iter().map(work).collect();
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = threads.min(MOST_THREADS).min(items.len());
    let mut answers = Vec::from_iter(items.iter().map(|_| None));
    let waiting = Mutex::new(items.into_iter().zip(&mut answers));
    let next = || locked(&waiting).next();
    let share = || std::iter::from_fn(next).for_each(|(item, answer)| *answer = Some(work(item)));
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(share)));
        share();
    });
    answers.into_iter().flatten().collect()
}
