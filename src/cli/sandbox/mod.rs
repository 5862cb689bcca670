//! `anvil sandbox`.

use std::process::ExitCode;

use super::console::Console;
use crate::model::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _console: &Console) -> Result<ExitCode> {
    match command {}
}
