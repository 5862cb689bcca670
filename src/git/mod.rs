//! Git. The `git` program does whatever touches a working tree, an index or a ref, because
//! libgit2 ignores filters, sparse checkout, hooks and signing. git2 reads trees and blobs.

mod command;
mod repository;

pub use command::Git;
pub use repository::Repository;
