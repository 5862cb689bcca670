//! A defined agent: a manifest that Anvil runs itself against a model provider.

mod cell;
mod conversation;
mod eval;
mod exchange;
mod manifest;
mod report;

pub use cell::*;
pub use conversation::*;
pub use eval::*;
pub use exchange::*;
pub use manifest::*;
pub use report::*;
