//! `anvil approvals`.

use std::process::ExitCode;

use super::console::Console;
use crate::model::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _console: &Console) -> Result<ExitCode> {
    match command {}
}

/// Describes a request whole, for a person who is about to decide it.
pub fn describe(approval: &crate::model::approval::Approval) -> String {
    format!("{} asks for {}\n{:#}", approval.agent, approval.action, approval.input)
}
