//! `anvil runtimes`.

use std::process::ExitCode;

use serde_json::json;

use super::console::Console;
use super::table::table;
use crate::model::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Let a runtime run in this project
    Enable { id: String },
    /// Keep a runtime from running in this project
    Disable { id: String },
}

pub fn run(args: Args, console: &Console) -> Result<ExitCode> {
    let supervisor = console.supervisor()?;
    let (id, enabled) = match args.command {
        Some(Command::Enable { id }) => (id, true),
        Some(Command::Disable { id }) => (id, false),
        None => {
            super::trust::offer(&supervisor, console)?;
            let runtimes = supervisor.runtimes()?;
            let rows = runtimes.iter().map(|runtime| {
                [
                    runtime.id.clone(),
                    if runtime.enabled { "enabled" } else { "disabled" }.into(),
                    runtime.version.clone().unwrap_or_else(|| "-".into()),
                    runtime.approval_tier.to_string(),
                    runtime.surfaces.join(","),
                    runtime.source.clone(),
                    runtime.display_name.clone(),
                ]
            });
            let headings = ["id", "state", "version", "approval", "surfaces", "source", "name"];
            return console.answer(json!({ "runtimes": runtimes }), || {
                table(headings, rows, "No runtime was found.")
            });
        }
    };
    let file = supervisor.set_enabled(&id, enabled)?;
    console.answer(json!({ "id": id, "enabled": enabled, "file": file.to_string_lossy() }), || {
        format!("{} {id} in {}", if enabled { "Enabled" } else { "Disabled" }, file.display())
    })
}
