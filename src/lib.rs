//! Anvil: run coding agents side by side, approve what they do, and land only what was reviewed.
//!
//! The stable surfaces are the command line, HTTP and MCP, so this library exports only [`main`].

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod agents;
mod approvals;
mod brain;
mod bridge;
mod cli;
mod config;
mod git;
mod http;
mod mcp;
mod model;
mod process;
mod proxy;
mod redact;
mod review;
mod sandbox;
mod store;
mod supervisor;
mod tui;
mod worker;

/// Runs the `anvil` program with this process's arguments.
pub fn main() -> std::process::ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    worker::dispatch(args.get(1..).unwrap_or_default()).unwrap_or_else(|| cli::main(&args))
}
