//! Worktrees and reviews: from a new worktree to a commit on the target branch.
//!
//! Everything here works on git and files. The rest of the feature holds the locks, keeps the
//! records, and runs whatever an agent may have written.

pub mod anchor;
pub mod candidate;
pub mod conflicts;
mod context;
pub mod diff;
mod flags;
mod folder;
pub mod instructions;
pub mod landing;
pub mod loan;
mod names;
pub mod replay;
pub mod select;
mod spare;
pub mod uncommitted;

pub use self::context::check_path as check_context_path;
pub use self::flags::{inspect, warm_up};
pub use self::folder::{
    Folder, Placement, Provisions, Shelf, Snapshot, Unsaved, Vacancy, Visitors, disk_bytes,
};
pub use self::spare::Spare;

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
