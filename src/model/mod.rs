//! Plain data that every layer shares. Nothing here does I/O.

pub mod agent;
pub mod approval;
pub mod brain;
pub mod containment;
pub mod event;
mod id;
mod problem;
pub mod review;
pub mod runtime;
pub mod sandbox;
pub mod session;
pub mod text;
mod time;
mod word;

pub use id::{ApprovalId, SessionId};
pub use problem::{Context, Problem, ProblemKind, Result};
pub use time::Timestamp;
pub(crate) use word::words;
