//! Git. The `git` program does whatever touches a working tree, an index or a ref, because
//! libgit2 ignores filters, sparse checkout, hooks and signing. git2 reads blobs and finds hunks.

mod advance;
mod aside;
mod batches;
mod blobs;
mod borrowed;
mod branches;
mod command;
mod commits;
pub mod difference;
#[cfg(test)]
pub mod fixture;
pub mod hunks;
mod index;
mod layouts;
mod mending;
mod merge;
mod object;
mod path;
mod programs;
mod recipe;
mod remains;
mod remotes;
mod repository;
mod trees;
mod watchdog;

pub use self::advance::Advance;
pub use self::aside::ASIDE_FOR;
pub use self::blobs::{Blobs, Content};
pub use self::command::{Git, anchor_variables, records};
pub use self::commits::Author;
pub use self::index::Index;
pub use self::merge::Merge;
pub use self::object::ObjectId;
pub use self::path::GitPath;
pub use self::remains::await_git_in;
pub use self::remotes::Remote;
pub use self::repository::Repository;
pub use self::trees::{Change, Entry, Renames, parse_changes};
pub use self::watchdog::{USUAL_TIME_LIMIT, limit_time};
