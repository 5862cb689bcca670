//! MCP servers over standard input and output.

pub mod brain;
mod cap;
pub mod sandbox;
pub mod session;
