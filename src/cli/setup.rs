//! `anvil init`, `anvil doctor`, `anvil completions` and `anvil man`.

use std::process::ExitCode;

use clap::CommandFactory;
use serde_json::json;

use super::Cli;
use super::console::{Console, write};
use crate::model::{Context, Result};
use crate::supervisor::{Checkup, Health, Supervisor};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set up this repository: its test command, and an example of runtimes
    Init {
        /// Use this shell line rather than the one that the project's files suggest
        #[arg(long, value_name = "LINE")]
        test_command: Option<String>,
    },
    /// Check git, the store, the configuration, runtimes and sandboxes
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, in roff
    Man,
}

pub fn run(command: Command, console: &Console) -> Result<ExitCode> {
    let mut printed = Vec::new();
    match command {
        Command::Init { test_command } => return init(test_command, console),
        Command::Doctor => return doctor(console),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "anvil", &mut printed)
        }
        Command::Man => {
            super::reference::manual_page(&mut printed).cannot("render the manual page")?
        }
    }
    write(&printed).map(|()| ExitCode::SUCCESS)
}

fn init(given: Option<String>, console: &Console) -> Result<ExitCode> {
    let supervisor = console.supervisor()?;
    let proposed = supervisor.proposed_test_command()?;
    super::trust::offer(&supervisor, console)?;
    let configured = supervisor.config()?.test_command("").map(str::to_owned);
    let chosen = match (given, &configured, proposed) {
        (Some(given), ..) => Some(given),
        (None, None, Some((line, file))) => {
            let question = format!("There is a {file}. Test each agent's work with `{line}`?");
            (!console.can_ask() || console.confirm(&question)?).then(|| line.to_owned())
        }
        _ => None,
    };
    let written = supervisor.init(chosen.as_deref())?;
    let written: Vec<String> = written.iter().map(|path| path.display().to_string()).collect();
    let test_command = chosen.or(configured);
    let found = supervisor.runtimes()?.into_iter().find(|runtime| !runtime.mock);
    console.answer(json!({ "testCommand": test_command, "written": written }), || {
        let mut lines: Vec<String> = written.iter().map(|path| format!("Wrote {path}")).collect();
        lines.push(match &test_command {
            Some(line) => format!("Each agent's work is tested with: {line}"),
            None => {
                "There is no test command. Set one with `anvil init --test-command LINE`.".into()
            }
        });
        lines.push(match found {
            Some(runtime) if !runtime.enabled => {
                format!("Next: `anvil runtimes enable {}`, then `anvil`.", runtime.id)
            }
            Some(_) => "Next: `anvil` opens the cockpit.".into(),
            None => {
                "No agent is installed. `anvil run mock \"say hello\"` tries the built-in mock."
                    .into()
            }
        });
        lines.join("\n")
    })
}

fn doctor(console: &Console) -> Result<ExitCode> {
    let checks = Supervisor::open(&console.project)?.doctor();
    let broken = checks.iter().any(|check| check.status == Health::Error);
    let line = |Checkup { name, status, message, hint }: &Checkup| {
        let mark = match status {
            Health::Ok => '✓',
            Health::Warning => '!',
            Health::Error => '✗',
        };
        let hint = hint.as_ref().map(|hint| format!("\n{:19}{hint}", "")).unwrap_or_default();
        format!("{mark} {name:<17}{message}{hint}\n")
    };
    console.conclude(u8::from(broken), json!({ "checks": checks }), || {
        checks.iter().map(line).collect()
    })
}
