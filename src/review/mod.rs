//! Worktrees and reviews: from a new worktree to a commit on the target branch.
//!
//! Everything here works on git and files. The supervisor holds the locks, keeps the records, and
//! runs whatever an agent may have written.

pub mod anchor;
pub mod candidate;
pub mod conflicts;
mod context;
pub mod diff;
mod flags;
mod folder;
pub mod landing;
mod names;
pub mod select;

pub use flags::inspect;
pub use folder::{Folder, Placement, Snapshot, disk_bytes};
