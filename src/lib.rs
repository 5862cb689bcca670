//! Anvil: run coding agents side by side, approve what they do, and land only what was reviewed.
//!
//! The stable surfaces are the command line, HTTP and MCP, so this library exports only [`main`].

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod agents;
mod approvals;
mod brain;
mod bridge;
mod git;
mod http;
mod mcp;
mod model;
mod proxy;
mod review;
mod sandbox;
mod tui;
