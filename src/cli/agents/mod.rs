//! The top-level commands for defined agents: agents, review, channels, eval, serve, import and export.

use std::process::ExitCode;

use super::console::Console;
use crate::model::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _console: &Console) -> Result<ExitCode> {
    match command {}
}
