//! The Docker engine, through its API.

mod attach;
pub mod container;
mod discovery;
mod engine;
mod kept;
mod pull;
mod shell;
mod throwaway;

pub use discovery::find_endpoint;
pub use engine::{Engine, cut_off};
