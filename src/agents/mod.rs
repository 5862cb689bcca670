//! Defined agents: their definitions, their providers, their tools and the gate before each call.
//!
//! Nothing here keeps state or asks a person. A [`Conversation`] says what comes next, and the
//! supervisor records it, asks, and runs it.

mod capability;
pub mod channel;
mod conversation;
mod definition;
pub mod eval;
pub mod guardian;
pub mod provider;
pub mod tool;

pub use conversation::{Conversation, OpenCall, Step, completion};
pub use definition::Origin;
