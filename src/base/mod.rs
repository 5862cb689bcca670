//! What every layer shares: ids, problems, time, text and redaction.

mod code;
pub mod event;
pub mod host;
pub mod http;
mod id;
pub mod log;
pub mod path;
mod problem;
pub mod redact;
pub mod tasks;
pub mod text;
mod time;
mod word;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::code::{Code, ProblemKind};
pub use self::id::{ApprovalId, OperationId, SandboxId, SessionId, TaskId};
pub use self::problem::{Cannot, Problem, Result};
pub use self::time::Timestamp;
pub(crate) use self::word::words;

/// Locks a mutex, also after a panic under it. None of ours is left half changed by one.
pub fn locked<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the settings of a property test: `cases` cases, the same ones in every run.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
