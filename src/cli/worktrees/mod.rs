//! `anvil worktrees`.

mod diff;
mod landing;
mod publishing;
mod queue;
mod views;
mod visit;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::ExitCode;

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

pub use self::publishing::goal_with_issue;
pub use self::views::describe;
pub use self::visit::visit;
use super::console::{Console, note};
use super::listing::Listing;
use crate::base::tasks::block_on;
use crate::base::text::count;
use crate::base::{Cannot, Code, Problem, Result, SessionId};
use crate::client::{Handle, Served};
use crate::forges::api::PullCommits;
use crate::protocol::{Channel, Reporter};
use crate::sessions::api::FindSession;
use crate::supervisor::api::Visit;
use crate::worktrees::api::{
    AddComment, AskToFix, CollectWorktrees, CompareAttempts, DeleteComment, DiscardWorktree,
    Harvest, KeepAttempt, Leftovers, ListLeftovers, ListRivalLeftovers, MeasureWorktrees, Place,
    PlanCollection, PredictConflicts, ReadNotes, ReportSession, Restore, SendReview, Side,
    WorktreeStatus,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the worktrees with their tests, conflicts and disk use
    List,
    /// Print a review's diff. Piped, it is a patch that `git apply` takes
    Diff(diff::Args),
    /// Open a shell in the worktree, at its session's level. What you change is harvested
    Shell { id: String },
    /// Run a command in the worktree, at its session's level, and exit with its code
    Exec {
        id: String,
        /// The program and its arguments. No shell reads them
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Print the worktree's folder, for `cd`
    Path { id: String },
    /// Record the worktree as it is now, and run its tests
    Harvest { id: String },
    /// Land a review on its target branch, or several in order, each tested on top of the last
    Integrate(landing::Integrate),
    /// Push a review, and open or update its pull request
    Publish(publishing::Publish),
    /// Show a pull request with its checks and new comments, or send those to the agent
    #[command(visible_alias = "pr")]
    PullRequest(publishing::Show),
    /// Merge what others pushed to its pull request into the worktree
    Pull {
        id: String,
        /// Leave the conflict markers for you to resolve
        #[arg(long)]
        no_agent: bool,
    },
    /// Take hunks or files of the review out of the worktree, and test the rest. A rewind brings them back
    Drop(landing::Drop),
    /// Take the last integration back, and return its work to the worktree
    Undo {
        id: String,
        /// Who decides, for the audit [default: your git name]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Merge the target into the worktree, and ask the agent to resolve what conflicts
    Update {
        id: String,
        /// Leave the conflict markers for you to resolve
        #[arg(long)]
        no_agent: bool,
        /// Make this branch its target
        #[arg(long, value_name = "BRANCH")]
        onto: Option<String>,
    },
    /// Show the agent its failing tests, and ask it to fix them
    Fix { id: String },
    /// Remove a worktree, having saved its work for `restore`
    Discard {
        id: String,
        /// Do not ask about edited files that git ignores
        #[arg(long, short)]
        yes: bool,
    },
    /// Bring back a worktree that was discarded or removed by hand
    Restore { id: String },
    /// Comment on a line or a range of the review
    Comment {
        id: String,
        /// Such as src/auth.rs:12 or src/auth.rs:12-20
        #[arg(value_name = "PATH:LINE")]
        place: Place,
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Count lines in the file as it was before the change
        #[arg(long)]
        old: bool,
    },
    /// List a review's comments
    Comments {
        id: String,
        /// Delete the comment with this number first
        #[arg(long, value_name = "N")]
        delete: Option<i64>,
    },
    /// Send the unsent comments to the agent, as one follow-up
    SendReview { id: String },
    /// Predict conflicts: each open worktree against its target and against the others
    Conflicts,
    /// Compare sessions side by side. One id stands for all the attempts at its goal
    Compare {
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
    },
    /// Keep one attempt, and discard the others at its goal
    Keep {
        id: String,
        /// Do not ask about edited files that git ignores
        #[arg(long, short)]
        yes: bool,
    },
    /// Discard the worktrees whose work has landed, and the spare, and prune old refs
    Gc {
        /// Only say what would go
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
}

pub fn run(command: Command, console: &Console) -> Result<ExitCode> {
    let core = &console.core()?;
    let find = |reference: &str| {
        core.call(FindSession { reference: reference.to_owned() }).map(|session| session.id)
    };
    match command {
        Command::List => list(core, console)?.answer(console),
        Command::Diff(args) => diff::run(&args, core, console),
        Command::Shell { id } => visit(core, find(&id)?, Visit::Shell),
        Command::Exec { id, command: mut args } => {
            visit(core, find(&id)?, Visit::Exec { program: args.remove(0), args })
        }
        Command::Path { id } => visit::path(core, find(&id)?, console),
        Command::Harvest { id } => {
            let id = find(&id)?;
            let report = operate(core, Harvest { session: id }, console)?;
            console.answer(&report, || describe(&report))
        }
        Command::Integrate(args) => landing::integrate(args, core, console),
        Command::Publish(args) => publishing::publish(args, core, console),
        Command::PullRequest(args) => publishing::show(args, core, console),
        Command::Pull { id, no_agent } => {
            let (id, asks_agent) = (find(&id)?, !no_agent);
            let update = operate(core, PullCommits { session: id.clone(), asks_agent }, console)?;
            landing::tell_of_update(&id, &update, asks_agent, core, console)
        }
        Command::Drop(args) => landing::drop(args, core, console),
        Command::Undo { id, by } => landing::undo(&find(&id)?, by.as_deref(), core, console),
        Command::Update { id, no_agent, onto } => {
            landing::update(&find(&id)?, onto.as_deref(), !no_agent, core, console)
        }
        Command::Fix { id: reference } => {
            let id = find(&reference)?;
            core.call(AskToFix { session: id.clone() })?;
            let text = format!(
                "Sent the failure. Watch with `anvil sessions events {reference} --follow`."
            );
            with_report(&id, json!({}), &text, core, console)
        }
        Command::Discard { id, yes } => discard(&find(&id)?, yes, core, console),
        Command::Restore { id } => {
            let id = find(&id)?;
            let (worktree, warnings) = operate(core, Restore { session: id.clone() }, console)?;
            let text = format!("Restored {} in {}", worktree.name, worktree.path.display());
            with_report(&id, json!({ "warnings": warnings }), &text, core, console)
        }
        Command::Comment { id: reference, place, text, old } => {
            let place = Place { side: if old { Side::Old } else { Side::New }, ..place };
            let comment = core.call(AddComment {
                session: find(&reference)?,
                on: None,
                place: place.clone(),
                text,
            })?;
            let text = || {
                format!(
                    "Noted at {place}. Send your comments with `anvil worktrees send-review {reference}`."
                )
            };
            console.answer(json!({ "comment": comment }), text)
        }
        Command::Comments { id, delete } => {
            let id = find(&id)?;
            delete.into_iter().try_for_each(|comment| {
                core.call(DeleteComment { session: id.clone(), comment })
            })?;
            let comments = core.call(ReadNotes { session: id, on: None })?.1;
            console.answer(json!({ "comments": comments }), || views::comments(&comments))
        }
        Command::SendReview { id: reference } => {
            let id = find(&reference)?;
            let sent = core.call(SendReview { session: id.clone() })?;
            let text = format!(
                "Sent {}. Watch with `anvil sessions events {reference} --follow`.",
                count(sent.len(), "comment")
            );
            with_report(&id, json!({ "comments": sent }), &text, core, console)
        }
        Command::Conflicts => {
            let conflicts = core.call(PredictConflicts)?;
            console.answer(json!({ "conflicts": conflicts }), || views::conflicts(&conflicts))
        }
        Command::Compare { ids } => {
            let attempts = core.call(CompareAttempts {
                sessions: ids.iter().map(|id| find(id)).collect::<Result<Vec<_>>>()?,
            })?;
            console.answer(json!({ "attempts": attempts }), || views::attempts(&attempts))
        }
        Command::Keep { id: reference, yes } => {
            let id = find(&reference)?;
            let look = || core.call(ListRivalLeftovers { session: id.clone() });
            confirm_loss("the other attempts", yes, look, console)?;
            let kept = core.call(KeepAttempt { session: id.clone() })?;
            warn(&kept.warnings, console);
            let text = || {
                format!(
                    "Kept {reference}, and discarded {}. `anvil worktrees restore ID` brings back what was saved of one.",
                    count(kept.discarded.len(), "other attempt")
                )
            };
            console.answer(&kept, text)
        }
        Command::Gc { dry_run } => {
            publishing::with_news(core, console)?;
            let collection =
                if dry_run { core.call(PlanCollection)? } else { core.call(CollectWorktrees)? };
            let mut fields = json!(collection);
            fields["warnings"] = json!(collection.warnings());
            warn(&collection.warnings(), console);
            console.answer(fields, || views::collection(&collection) + &views::pruning(&collection))
        }
    }
}

/// Follows an operation. Ctrl-C stops it; a second Ctrl-C, or any other signal, only leaves it.
pub fn operate<R: Served<Progress: std::fmt::Display>>(
    core: &Handle,
    request: R,
    console: &Console,
) -> Result<R::Answer> {
    let shows_steps = !console.json && std::io::stderr().is_terminal();
    // A signer that is stopped at its prompt leaves the echo off.
    let modes = tcgetattr(std::io::stdin());
    let answer = block_on(async {
        let listen = || signal(SignalKind::interrupt()).cannot("listen for Ctrl-C");
        let (mut first, mut every) = (listen()?, listen()?);
        let mut channel = Channel::until(async move { _ = first.recv().await });
        if shows_steps {
            channel.progress = Reporter::new(|step| note(&format!("{step}…")));
        }
        tokio::select! {
            answer = core.ask_with(request, channel) => answer,
            _ = async { every.recv().await.and(every.recv().await) } => {
                Err(Problem::new(Code::Interrupted, "Left before the operation had stopped")
                    .hint("It stops by itself; `anvil worktrees list` shows when."))
            }
        }
    });
    if let Ok(modes) = modes
        && tcgetattr(std::io::stdin()).is_ok_and(|now| now.local_modes != modes.local_modes)
        && answer.is_err()
    {
        let _nothing_more_to_do = tcsetattr(std::io::stdin(), OptionalActions::Now, &modes);
    }
    answer
}

pub fn list(core: &Handle, console: &Console) -> Result<Listing> {
    // The list is worth having with the last prediction too.
    if let Err(problem) = core.call(PredictConflicts) {
        note(&format!("warning: cannot predict conflicts: {problem}"));
    }
    let mut rows = publishing::with_news(core, console)?;
    let kept = rows.iter_mut().filter(|row| row.worktree.status != WorktreeStatus::Discarded);
    let mut kept: Vec<_> = kept.map(|row| &mut row.worktree).collect();
    let sessions = kept.iter().map(|worktree| worktree.session_id.clone()).collect();
    for (worktree, (_, bytes)) in kept.iter_mut().zip(core.call(MeasureWorktrees { sessions })?) {
        worktree.disk_bytes = Some(bytes);
    }
    Ok(views::worktrees(&rows))
}

fn discard(id: &SessionId, yes: bool, core: &Handle, console: &Console) -> Result<ExitCode> {
    let name = core.call(FindSession { reference: id.to_string() })?.name;
    confirm_loss(&name, yes, || core.call(ListLeftovers { session: id.clone() }), console)?;
    let discard = core.call(DiscardWorktree { session: id.clone() })?;
    let is_adopted =
        core.call(crate::worktrees::api::ReadStanding { session: id.clone() })?.worktree.adopted;
    let stays = if is_adopted { " It was adopted, so its folder and branch stay." } else { "" };
    let text = format!("Discarded {name}.{stays} `anvil worktrees restore {name}` brings it back.");
    with_report(id, json!(discard), &text, core, console)
}

/// Asks a person who is there before anything is lost for good.
fn confirm_loss(
    subject: &str,
    yes: bool,
    look: impl FnOnce() -> Result<Leftovers>,
    console: &Console,
) -> Result<()> {
    if yes || console.json || !console.can_ask() {
        return Ok(());
    }
    let lost = look()?.lost.join(", ");
    let question =
        format!("Git ignores {lost}, and what is there cannot be saved. Discard {subject}?");
    if lost.is_empty() || console.confirm(&question)? {
        return Ok(());
    }
    Err(Problem::new(Code::Cancelled, "Nothing was discarded"))
}

fn warn(warnings: &[String], console: &Console) {
    warnings.iter().filter(|_| !console.json).for_each(|it| note(&format!("warning: {it}")));
}

/// Answers with `fields` beside the session's report. As text, their `warnings` go to standard error.
pub fn with_report(
    id: &SessionId,
    mut fields: serde_json::Value,
    text: &str,
    core: &Handle,
    console: &Console,
) -> Result<ExitCode> {
    if console.json {
        let report = json!(core.call(ReportSession { session: id.clone() })?);
        for (name, value) in report.as_object().into_iter().flatten() {
            fields[name] = value.clone();
        }
    } else {
        let warnings = fields["warnings"].as_array().into_iter().flatten();
        warnings
            .filter_map(|warning| warning.as_str())
            .for_each(|warning| note(&format!("warning: {warning}")));
    }
    console.answer(fields, || text.to_owned())
}
