//! The runtime bridge: turns a runtime's row into a command, and its output into steps.
//!
//! Adapters are state machines without I/O, so a recorded transcript can drive them.

mod adapter;

pub use adapter::{Adapter, Answer, Invocation, Outcome, Step, TurnInput};
