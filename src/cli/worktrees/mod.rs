//! `anvil worktrees`.

use std::process::ExitCode;

use super::console::Console;
use crate::model::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _console: &Console) -> Result<ExitCode> {
    match command {}
}

/// Describes a session's worktree and review, with the commands that come next.
pub fn describe(report: &crate::model::session::SessionReport) -> String {
    report
        .worktree
        .iter()
        .map(|worktree| format!("Worktree  {}", worktree.path.display()))
        .collect()
}
