//! MCP servers over standard input and output.

pub mod brain;
pub mod sandbox;
pub mod session;
