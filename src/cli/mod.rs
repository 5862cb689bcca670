//! The command line: parse, make requests, print.

mod across;
mod agents;
mod approvals;
mod brain;
mod console;
mod demo;
mod listing;
mod phone;
mod policy;
mod projects;
mod reference;
mod run;
mod runtimes;
mod sandbox;
mod services;
mod sessions;
mod setup;
mod table;
mod tasks;
mod timeline;
mod trust;
mod usage;
mod verdict;
mod watch;
mod worktrees;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::console::Console;
pub use self::console::report;
use crate::base::{Problem, Result};
use crate::client;
use crate::tui;

/// Run coding agents side by side, approve what they do, and land only what was reviewed and tested.
///
/// Without a command, it opens the cockpit. New here? Try `anvil demo`.
#[derive(Default, Parser)]
#[command(name = "anvil", version, max_term_width = 100)]
struct Cli {
    /// The project's folder, its ssh:// address, or its name on your list [default: the present folder]
    #[arg(
        long,
        visible_alias = "workspace",
        value_name = "DIR",
        global = true,
        help_heading = "Global options"
    )]
    project: Option<PathBuf>,
    /// Every project on your list: for the cockpit, the list commands, and deciding by id
    #[arg(long, global = true, help_heading = "Global options")]
    all: bool,
    /// Answer in JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Open the cockpit for watching: no key changes anything
    #[arg(long)]
    read_only: bool,
    /// The cockpit's theme
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
    /// Leave the mouse to the terminal, for selecting text
    #[arg(long)]
    no_mouse: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Try Anvil on a scratch repository, with mock agents
    Demo(demo::Args),
    /// Give a goal to a runtime, in a worktree of its own
    Run(run::Run),
    /// Run a runtime: `anvil run` with the goal as an option
    #[command(subcommand)]
    Runtime(run::RuntimeCommand),
    /// List the runtimes on this machine, or switch one on or off
    Runtimes(runtimes::Args),
    /// List, watch, continue and stop sessions
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Queue goals, which start by themselves as others end
    #[command(subcommand)]
    Tasks(tasks::Command),
    /// Decide what agents ask for, and read the audit
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// Explain what the rules would decide
    #[command(subcommand)]
    Policy(policy::Command),
    /// Review, integrate or discard what agents changed
    #[command(subcommand)]
    Worktrees(worktrees::Command),
    /// Run a dev server, or another long-running command, in a worktree
    #[command(subcommand)]
    Services(services::Command),
    /// Keep the list of repositories, here or over SSH, that `anvil --all` shows
    #[command(subcommand)]
    Projects(projects::Command),
    /// Run code in a container
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    #[command(flatten)]
    Agents(agents::Command),
    #[command(flatten)]
    Phone(phone::Command),
    #[command(flatten)]
    Brain(brain::Command),
    #[command(flatten)]
    Setup(setup::Command),
    /// Add up tokens, cost and time spent waiting for a person, by day, agent and model
    Usage(usage::Args),
    /// Accept the configuration that came with the repository, as it is now
    Trust(trust::Args),
}

pub fn main(args: &[OsString]) -> ExitCode {
    // Describing every command to clap would be an eighth of the cockpit's start.
    let parsed = if args.len() > 1 { Cli::try_parse_from(args) } else { Ok(Cli::default()) };
    let cli = match parsed {
        Ok(cli) => cli,
        Err(error) => return refuse_usage(&error, args),
    };
    let json = cli.json;
    run_where_meant(cli).unwrap_or_else(|problem| report(&problem, json))
}

fn run_where_meant(cli: Cli) -> Result<ExitCode> {
    let is_named = cli.project.is_some();
    let place = cli.project.map_or_else(|| Ok(".".into()), client::projects::resolve)?;
    let console = Console::new(place, cli.json);
    let cockpit =
        tui::Options { read_only: cli.read_only, theme: cli.theme, no_mouse: cli.no_mouse };
    match cli.command {
        // It has an --all of its own.
        Some(Command::Brain(brain::Command::Memory(brain::MemoryCommand::List { .. }))) => {
            run(cli.command, cockpit, &console)
        }
        _ if cli.all && is_named => {
            Err(Problem::usage("--all and --project exclude each other")
                .hint("Leave one of them out."))
        }
        None if cli.all || (!is_named && client::projects::is_outside_any()?) => {
            tui::run_all(cockpit).map(|()| ExitCode::SUCCESS)
        }
        Some(command) if cli.all && !cockpit.read_only => across::run(command, &console),
        command => run(command, cockpit, &console),
    }
}

fn run(command: Option<Command>, cockpit: tui::Options, console: &Console) -> Result<ExitCode> {
    match command {
        None => tui::run(&console.project, cockpit).map(|()| ExitCode::SUCCESS),
        Some(Command::Demo(args)) => demo::run(&args, cockpit, console),
        Some(_) if cockpit.read_only => {
            Err(Problem::usage("--read-only is for the cockpit, and would not hold a command back")
                .hint("Run `anvil --read-only` alone."))
        }
        Some(Command::Brain(command)) => brain::run(command, console),
        Some(Command::Phone(command)) => phone::run(command, console),
        Some(Command::Setup(command)) => setup::run(command, console),
        Some(Command::Run(run)) => run::start(run, console),
        Some(Command::Runtime(command)) => run::start(command.into(), console),
        Some(Command::Runtimes(args)) => runtimes::run(args, console),
        Some(Command::Sessions(command)) => sessions::run(command, console),
        Some(Command::Tasks(command)) => tasks::run(command, console),
        Some(Command::Approvals(command)) => approvals::run(command, console),
        Some(Command::Policy(command)) => policy::run(command, console),
        Some(Command::Worktrees(command)) => worktrees::run(command, console),
        Some(Command::Services(command)) => services::run(command, console),
        Some(Command::Projects(command)) => projects::run(command, console),
        Some(Command::Sandbox(command)) => sandbox::run(command, console),
        Some(Command::Agents(command)) => agents::run(command, console),
        Some(Command::Usage(args)) => usage::run(&args, console),
        Some(Command::Trust(args)) => trust::run(&args, console),
    }
}

fn refuse_usage(error: &clap::Error, args: &[OsString]) -> ExitCode {
    let wants_json = args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json");
    if !(wants_json && error.use_stderr()) {
        error.exit();
    }
    let text = error.to_string();
    let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    report(&Problem::usage(cause).hint("Add --help to see the command's arguments."), true)
}
