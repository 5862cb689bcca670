//! `anvil sessions`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::console::{Console, write};
use super::listing::Listing;
use super::timeline::Timeline;
use super::verdict::{conclude, shortfall};
use super::watch::Watch;
use super::worktrees::{operate, visit, with_report};
use crate::base::tasks::block_on;
use crate::base::text::age;
use crate::base::{Code, Problem, Result, SessionId};
use crate::client::{Feed, Handle};
use crate::containment::api::Level;
use crate::sessions::api::{
    ArchiveSession, Attachment, AwaitSession, FindSession, ListSessions, Message, Mode, Need,
    ReadOn, RenameSession, RetrySession, SendMessage, Sent, Session, SetMode, SetModel,
    StopSession, Tail, Until, WhyUnsent,
};
use crate::supervisor::api::Visit;
use crate::worktrees::api::{Adopt, AdoptRequest, Checkpoint, ReportSession, Rewind};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the sessions, newest first, with what each needs of you
    List {
        /// List the archived ones instead
        #[arg(long)]
        archived: bool,
    },
    /// Bring a worktree that someone else made under review, with its agent's conversation
    Adopt {
        /// A folder of `git worktree add`. Anvil never moves or removes it
        dir: PathBuf,
        /// The runtime for its follow-ups [default: the one that last talked there]
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// The branch that it came from, and lands on [default: the checked-out or the default one]
        #[arg(long, value_name = "REF")]
        base: Option<String>,
        /// Contain its tests and its agent: bubblewrap, seatbelt, docker or kubernetes, or worktree for none
        #[arg(long, value_name = "BACKEND")]
        sandbox: Option<Level>,
    },
    /// Show a session with its worktree and review
    Show { id: String },
    /// Wait until a session's turn has ended and is harvested, or its operation has ended
    Wait { id: String },
    /// Print a session's timeline; with --json, one event a line
    Events {
        id: String,
        /// Start after the event with this id
        #[arg(long, value_name = "N", default_value_t = 0)]
        after: u64,
        /// Go on until the turn ends
        #[arg(long)]
        follow: bool,
        /// Also print logs, connections and protocol messages, which --json always has
        #[arg(long)]
        noise: bool,
    },
    /// Send a follow-up. During a turn, it is queued for a turn of its own
    Send {
        id: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Watch the turn until it ends
        #[arg(long)]
        wait: bool,
        /// Reach the turn that is running
        #[arg(long)]
        now: bool,
        /// Change to this model first
        #[arg(long, value_name = "NAME", conflicts_with = "now")]
        model: Option<String>,
        /// Send a file or an image along. Repeat it for more
        #[arg(long, value_name = "FILE")]
        attach: Vec<PathBuf>,
    },
    /// Send again what a turn did not finish, or after failed tests their output
    Retry {
        id: String,
        /// Watch the turn until it ends
        #[arg(long)]
        wait: bool,
    },
    /// Go on in the agent's own interface, on the same conversation, worktree and level
    Attach { id: String },
    /// Give a session another name. Its branch and folder keep theirs
    Rename { id: String, name: String },
    /// Take a session out of the inbox. Nothing is removed, and a message brings it back
    Archive {
        id: String,
        /// Put it back
        #[arg(long)]
        undo: bool,
    },
    /// Change what a session may do unasked: plan, ask, edits or auto
    Mode { id: String, mode: Mode },
    /// Change the model, from the next turn on
    Model { id: String, name: String },
    /// Give the worktree the files of an earlier turn. What that replaces is kept
    Rewind {
        id: String,
        /// Go back to the end of this turn, or with 0 to the start
        #[arg(long, value_name = "N", required_unless_present = "review")]
        turn: Option<u32>,
        /// Go to this review, such as one that a rewind replaced
        #[arg(long, value_name = "N", conflicts_with = "turn")]
        review: Option<u32>,
    },
    /// End a session's turn or operation. Its work is kept, and queued messages are not sent
    Stop { id: String },
    /// Free the output of old sessions, and its search index
    Prune(super::brain::Prune),
}

pub fn run(command: Command, console: &Console) -> Result<ExitCode> {
    let core = console.core()?;
    let show = |id: &SessionId| {
        conclude(console, &core.call(ReportSession { session: id.clone() })?, None)
    };
    match command {
        Command::Prune(args) => super::brain::prune(&args, &core, console),
        Command::List { archived } => list(&core, archived)?.answer(console),
        Command::Show { id } => show(&core.call(FindSession { reference: id.clone() })?.id),
        Command::Adopt { dir, agent, base, sandbox: level } => {
            // On another machine, it counts from the checkout.
            let here = std::path::absolute(&dir).ok().filter(|_| core.host().is_none());
            let folder = here.unwrap_or(dir);
            let request = AdoptRequest { folder, agent, base, level };
            show(&operate(&core, Adopt { request }, console)?.session.id)
        }
        Command::Wait { id } => {
            let id = core.call(FindSession { reference: id.clone() })?.id;
            core.call(AwaitSession { session: id.clone(), until: Until::AtRest })?;
            show(&id)
        }
        Command::Events { id, after, follow, noise } => events(
            &core,
            console,
            &core.call(FindSession { reference: id.clone() })?.id,
            after,
            follow,
            Timeline::new(String::new(), noise),
        ),
        Command::Send { id, text, wait, now, model, attach } => {
            let before = core.call(FindSession { reference: id.clone() })?;
            let message = Message {
                attachments: attachments(&attach)?,
                is_urgent: now,
                ..Message::new(text)
            };
            model
                .map(|model| core.call(SetModel { session: before.id.clone(), model }))
                .transpose()?;
            match core.call(SendMessage { session: before.id.clone(), message })? {
                Sent::Message(message) if wait => {
                    see_through(&core, console, &before, Some(message))
                }
                Sent::Message(_) => show(&before.id),
                Sent::Command(done) => with_report(&before.id, json!({}), &done, &core, console),
            }
        }
        Command::Retry { id, wait } => {
            let before = core.call(FindSession { reference: id })?;
            core.call(RetrySession { session: before.id.clone() })?;
            if wait { see_through(&core, console, &before, None) } else { show(&before.id) }
        }
        Command::Attach { id } => {
            visit(&core, core.call(FindSession { reference: id })?.id, Visit::Attach)
        }
        Command::Rename { id, name } => {
            let session = core.call(FindSession { reference: id })?.id;
            show(&core.call(RenameSession { session, name })?.id)
        }
        Command::Archive { id, undo } => {
            let session = core.call(FindSession { reference: id })?.id;
            show(&core.call(ArchiveSession { session, archived: !undo })?.id)
        }
        Command::Model { id, name } => {
            let session = core.call(FindSession { reference: id })?.id;
            show(&core.call(SetModel { session, model: name })?.id)
        }
        Command::Mode { id, mode } => {
            let session = core.call(FindSession { reference: id })?.id;
            show(&core.call(SetMode { session, mode })?.id)
        }
        Command::Rewind { id, turn, review } => {
            let Session { id, name, .. } = core.call(FindSession { reference: id })?;
            let to = review.map_or(Checkpoint::Turn(turn.unwrap_or(0)), Checkpoint::Review);
            let rewound = operate(&core, Rewind { session: id.clone(), to }, console)?;
            let text = format!(
                "Rewound {name} to {to}. Its agent hears of that with the next message.\n\
                 `anvil sessions rewind {name} --review {}` brings back what was replaced.",
                rewound.replaced_review
            );
            with_report(&id, json!({ "rewound": rewound }), &text, &core, console)
        }
        Command::Stop { id } => {
            let id = core.call(FindSession { reference: id.clone() })?.id;
            core.call(StopSession { session: id.clone() })?;
            core.call(AwaitSession { session: id.clone(), until: Until::Stopped })?;
            show(&id)
        }
    }
}

/// Watches the turn that a message has asked for, and judges its end.
fn see_through(
    core: &Handle,
    console: &Console,
    before: &Session,
    message: Option<i64>,
) -> Result<ExitCode> {
    block_on(Watch::new(core, console, std::slice::from_ref(before))?.run())?;
    let report = core.call(ReportSession { session: before.id.clone() })?;
    let why = message.map(|message| core.call(WhyUnsent { message })).transpose()?;
    let unsent = why.flatten().map(|reason| {
        Problem::new(Code::TurnFailed, format!("The message was not sent: {reason}"))
            .hint("Send it again if it still applies.")
    });
    conclude(console, &report, unsent.or_else(|| shortfall(&report)))
}

pub fn attachments(files: &[PathBuf]) -> Result<Vec<Attachment>> {
    let name = |file: &PathBuf| file.file_name().unwrap_or_default().display().to_string();
    files.iter().map(|file| Attachment::read(file, &name(file))).collect()
}

pub fn list(core: &Handle, archived: bool) -> Result<Listing> {
    let mut sessions = core.call(ListSessions { limit: None })?;
    let has_any = !sessions.is_empty();
    sessions.retain(|session| session.archived == archived);
    let rows = sessions.iter().map(|session| {
        let Session { id, name, agent, status, level, mode, goal, created_at, .. } = session;
        let goal = goal.chars().take(50).collect();
        let started = age(core.now().since(*created_at));
        [
            id.short().into(),
            name.clone(),
            agent.clone(),
            match (&session.operation, session.unsent_messages.len()) {
                (Some(it), _) => format!("{status}, {} {}", it.kind, it.status),
                (None, 0) => status.to_string(),
                (None, unsent) => format!("{status}, {unsent} not sent"),
            },
            session.needs.map_or("", Need::as_str).into(),
            level.to_string(),
            mode.to_string(),
            started,
            goal,
        ]
    });
    let headings = ["id", "name", "agent", "status", "needs", "level", "mode", "age", "goal"];
    let empty = match (archived, has_any) {
        (true, _) => "No session is archived.",
        (false, true) => "Every session is archived. `--archived` lists them.",
        (false, false) => "No sessions yet. Start one with `anvil run mock \"say hello\"`.",
    };
    Ok(Listing::new(("sessions", &sessions), headings, rows, empty))
}

fn events(
    core: &Handle,
    console: &Console,
    id: &SessionId,
    mut after: u64,
    follow: bool,
    mut timeline: Timeline,
) -> Result<ExitCode> {
    let mut changes = Feed::waiting(core);
    loop {
        let Tail { events, is_live } = core.call(ReadOn { session: id.clone(), after })?;
        match events.last() {
            Some(last) => after = last.id,
            None if follow && is_live => _ = changes.wait()?,
            None => return Ok(ExitCode::SUCCESS),
        }
        if console.json {
            let lines = events.iter().map(|event| json!(event).to_string() + "\n");
            write(lines.collect::<String>().as_bytes())?;
        } else {
            timeline.print(&events)?;
        }
    }
}
