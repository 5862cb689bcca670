//! Runs a harvest, an integration, an update, a restore, a rewind or a drop in a process of its own.
//!
//! Whoever asks takes the session's lock and passes it on, as for a turn, with the order on a
//! socket. The process records the order and reports back there. The asker may leave at any time.

use std::io::{BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Served;
use super::recovery::recover;
use super::serve::authorise;
use super::steering::{send_whole, stop};
use crate::agents;
use crate::base::tasks::{block_on, blocking};
use crate::base::{Cannot, Code, OperationId, Problem, Result, SessionId};
use crate::brain;
use crate::forges;
use crate::forges::api::{Publish, PublishRequest};
use crate::process::{detach, leave_running, own_program};
use crate::protocol::{Caller, Channel, Context, wire};
use crate::sessions;
use crate::sessions::api::{
    Message, Operation, OperationFailed, OperationKind, OperationStatus, Session,
};
use crate::store::SessionLock;
use crate::worktrees::api::{Checkpoint, DropRequest, Integrate, IntegrateRequest, Step};
use crate::worktrees::{self, Testing};

/// The hidden command that runs an operation.
pub const OPERATION_COMMAND: &str = "__operation";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Order {
    Harvest,
    Integrate(IntegrateRequest),
    Update { onto: Option<String>, asks_agent: bool },
    Publish(PublishRequest),
    Pull { asks_agent: bool },
    Restore,
    Rewind(Checkpoint),
    Drop(DropRequest),
}

#[derive(Serialize, Deserialize)]
enum Report {
    /// The first says that it is recorded, and so can be stopped and waited for.
    Step(Step),
    /// Tells the process whether anyone still listens.
    Ending,
    Outcome(Result<Value>),
}

impl Order {
    fn opening(&self) -> (OperationKind, Step) {
        match self {
            Self::Harvest => (OperationKind::Harvest, Step::Harvesting),
            Self::Integrate(_) => (OperationKind::Integration, Step::Integrating),
            Self::Publish(_) => (OperationKind::Publication, Step::Publishing),
            Self::Update { .. } | Self::Pull { .. } => (OperationKind::Update, Step::Updating),
            Self::Rewind(_) => (OperationKind::Rewind, Step::Rewinding),
            Self::Drop(_) => (OperationKind::Drop, Step::Dropping),
            Self::Restore => (OperationKind::Restore, Step::Restoring),
        }
    }
}

/// Returns the operation's answer. From its first step on, it no longer needs this process.
pub(super) fn run<T: DeserializeOwned>(
    cx: &Context,
    session: &SessionId,
    order: &Order,
    channel: Channel<Step>,
) -> Result<T> {
    let line = launch(cx, session, order)?;
    let Some(outcome) = block_on(follow(cx, session, line, channel))? else {
        abandon_operation(cx, session, &sessions::lock(cx, session)?)?;
        cx.store.write(|tx| tx.dismiss_operation(session))?;
        recover(cx)?;
        return Err(cut_off(&sessions::get(cx, session)?.name));
    };
    let answer = outcome.inspect_err(|_| {
        let _shown_once_more = cx.store.write(|tx| tx.dismiss_operation(session));
    })?;
    serde_json::from_value(answer)
        .map_err(|error| Problem::new(Code::InternalError, error.to_string()))
}

/// Like [`run`], and returns as soon as the operation is recorded.
pub(super) fn begin(cx: &Context, session: &SessionId, order: &Order) -> Result<()> {
    match wire::receive(BufReader::new(launch(cx, session, order)?)).next() {
        Some(Report::Outcome(outcome)) => outcome.map(drop),
        Some(Report::Step(_) | Report::Ending) => Ok(()),
        None => Err(cut_off(&sessions::get(cx, session)?.name)),
    }
}

fn launch(cx: &Context, session: &SessionId, order: &Order) -> Result<UnixStream> {
    let lock = sessions::lock_at_rest(cx, session)?;
    let (mut line, far_end) = UnixStream::pair().cannot("open a line to the operation")?;
    let mut command = Command::new(own_program()?);
    command.arg(OPERATION_COMMAND).arg(cx.root()).arg(session.as_str()).current_dir(cx.root());
    command.stdin(lock.share()?).stdout(OwnedFd::from(far_end)).stderr(Stdio::null());
    let keeps_terminal = matches!(order, Order::Integrate(request) | Order::Publish(PublishRequest { commit: request, .. }) if request.may_prompt)
        && cx.project.repository()?.signs_commits()?;
    if keeps_terminal {
        leave_running(command)?
    } else {
        detach(command)?
    }
    let _its_silence_will_tell = line.write_all(&wire::encode(&(order, cx.settings.is_lasting()))?);
    Ok(line)
}

/// Reports each step, and passes on a stop. Returns no outcome if the process died.
async fn follow(
    cx: &Context,
    session: &SessionId,
    line: UnixStream,
    channel: Channel<Step>,
) -> Result<Option<Result<Value>>> {
    let Channel { progress, stop: stopped, .. } = channel;
    let (recorded, mut is_recorded) = watch::channel(false);
    let mut outcome = std::pin::pin!(blocking(move || {
        Ok(wire::receive(BufReader::new(line)).find_map(|report| match report {
            Report::Step(step) => {
                recorded.send_replace(true);
                progress.report(step);
                None
            }
            Report::Ending => None,
            Report::Outcome(outcome) => Some(outcome),
        }))
    }));
    tokio::select! {
        outcome = &mut outcome => return outcome,
        _ = async { tokio::join!(stopped, is_recorded.wait_for(|it| *it).map(drop)) } => {}
    }
    stop(cx, session)?;
    // Where it has the terminal, the same Ctrl-C ends its git, before the stop is recorded.
    let as_stopped = |problem: Problem| match problem.code {
        Code::OperationStopped => problem,
        _ => Problem::new(Code::OperationStopped, format!("Stopped by {}", cx.actor(None))),
    };
    Ok(outcome.await?.map(|outcome| outcome.map_err(as_stopped)))
}

/// Carries out the order that comes on `line`.
pub fn operate(root: &Path, session: &SessionId, lock: SessionLock, line: &UnixStream) {
    let report = |report: &Report| {
        wire::encode(report).is_ok_and(|bytes| (&*line).write_all(&bytes).is_ok())
    };
    let Some((order, is_lasting)) = wire::receive(BufReader::new(line)).next() else { return };
    let outcome = super::open_for(root, Caller::Process, Some(session)).and_then(|cx| {
        // A typo in the settings counts as it does for the asker.
        if is_lasting {
            cx.settings.make_lasting();
        }
        let _the_operation_matters_more = super::start_log(&cx);
        record_and_do(&agents::for_session(&cx, session), session, order, &lock, &report)
    });
    // The asker may want the lock as soon as it has its answer.
    drop(lock);
    report(&Report::Outcome(outcome));
}

fn record_and_do(
    cx: &Context,
    session: &SessionId,
    order: Order,
    lock: &SessionLock,
    report: &(dyn Fn(&Report) -> bool + Sync),
) -> Result<Value> {
    // One that is still recorded has died, or the lock would not have been free.
    abandon_operation(cx, session, lock)?;
    let (id, (kind, step), masked) =
        (&OperationId::random(), order.opening(), cx.redactor().json(&order));
    cx.store.write(|tx| tx.begin_operation((id, session), kind, step.as_str(), &masked))?;
    tracing::info!(%id, %session, %kind, "operation began");
    report(&Report::Step(step));
    let progress = |step: Step| {
        tracing::info!(%id, "{step}");
        let _only_for_show = cx.store.write(|tx| tx.set_step(id, step.as_str()));
        report(&Report::Step(step));
    };
    let outcome = block_on(carry_out(cx, session, order, lock, &progress));
    let outcome = outcome.or_else(|problem| match problem.code {
        Code::OperationStopped => Err(problem),
        // A hook or a set-up command that was stopped fails in words of its own.
        _ => sessions::refuse_if_stopped(cx, session).and(Err(problem)),
    });
    // What has landed has landed, so the asker hears of it even if this cannot be recorded.
    let _recovery_closes_it = conclude(cx, (id, session), &outcome, report(&Report::Ending));
    super::move_queue(cx);
    outcome
}

async fn carry_out(
    cx: &Context,
    session: &SessionId,
    order: Order,
    lock: &SessionLock,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<Value> {
    let held = worktrees::hold(cx, session, lock.duplicate()?)?;
    let name = held.session.name.clone();
    let stopped_after = |done: &str| {
        let hint = format!(
            "{done}, without a verdict. `anvil worktrees harvest {name}` sets it up and tests it."
        );
        sessions::refuse_if_stopped(cx, session).map_err(|problem| problem.hint(hint))
    };
    match order {
        Order::Harvest => {
            brain::learn_from(
                cx,
                &held.session,
                &worktrees::harvest(cx, &held, Testing::Run).await?,
            )?;
            stopped_after("The review is recorded").map(|()| Value::Null)
        }
        Order::Integrate(request) => {
            authorise(cx, Integrate::ACCESS)?;
            let landed = worktrees::integrate(cx, held, &request, progress).await;
            if landed.as_ref().is_err_and(|problem| problem.code == Code::HookChangedTree) {
                learn_from_latest(cx, session)?;
            }
            Ok(json!(landed?))
        }
        Order::Publish(request) => {
            authorise(cx, Publish::ACCESS)?;
            Ok(json!(forges::publish(cx, &held, &request, progress).await?))
        }
        Order::Update { asks_agent, .. } | Order::Pull { asks_agent } => {
            let update = match &order {
                Order::Update { onto, .. } => worktrees::update(cx, &held, onto.as_deref()).await?,
                _ => forges::pull(cx, &held).await?,
            };
            if update.moved {
                learn_from_latest(cx, session)?;
            }
            stopped_after(&format!("It is updated to {}", update.target))?;
            if let Some(text) = worktrees::resolve_request(&update).filter(|_| asks_agent) {
                send_whole(cx, session, &Message::new(text), Some(held.lock))?;
            }
            Ok(json!(update))
        }
        Order::Rewind(to) => {
            let rewound = worktrees::rewind(cx, &held, to).await?;
            stopped_after("It is rewound").map(|()| json!(rewound))
        }
        Order::Drop(request) => {
            let dropped = worktrees::drop_changes(cx, &held, &request).await?;
            stopped_after("It is dropped").map(|()| json!(dropped))
        }
        Order::Restore => {
            let warnings = worktrees::restore(cx, &held).await?;
            stopped_after("The worktree is back").map(|()| json!(warnings))
        }
    }
}

fn learn_from_latest(cx: &Context, session: &SessionId) -> Result<()> {
    let Some(review) = worktrees::recorded_review(cx, session, None)? else { return Ok(()) };
    brain::learn_from(cx, &sessions::get(cx, session)?, &review)
}

/// A failure that nobody hears goes on the timeline.
fn conclude(
    cx: &Context,
    (id, session): (&OperationId, &SessionId),
    outcome: &Result<Value>,
    is_heard: bool,
) -> Result<()> {
    let redactor = cx.redactor();
    let (status, stored) = match outcome {
        Ok(answer) => (OperationStatus::Succeeded, redactor.json(answer)),
        Err(problem) => {
            let status = match problem.code {
                Code::OperationStopped => OperationStatus::Stopped,
                Code::OperationInterrupted => OperationStatus::Interrupted,
                _ => OperationStatus::Failed,
            };
            (status, redactor.json(problem))
        }
    };
    tracing::info!(%id, %session, %status, "operation ended");
    cx.store.make_room();
    cx.store.write(|tx| {
        if tx.end_operation(id, status, &stored)?
            && !is_heard
            && let Some(operation) = tx.session(session)?.operation
        {
            let failed = OperationFailed { summary: operation.summary(), operation };
            tx.append(session, &[cx.event(&failed)])?;
        }
        Ok(())
    })
}

/// Closes the record of each operation whose process died. What it left is mended by its notes.
pub(super) fn recover_operations(cx: &Context) -> Result<()> {
    for session in cx.store.read(|tx| tx.running_operations())? {
        if let Some(lock) = cx.store.lock_session(&session, Duration::ZERO)? {
            abandon_operation(cx, &session, &lock)?;
        }
    }
    Ok(())
}

pub(super) fn abandon_operation(cx: &Context, session: &SessionId, _: &SessionLock) -> Result<()> {
    let Session { name, operation, .. } = sessions::get(cx, session)?;
    let Some(operation) = operation.filter(Operation::is_running) else { return Ok(()) };
    if operation.kind == OperationKind::Attach {
        let cause = "Its process died, at this time or before".to_owned();
        return super::attach::end(cx, (&operation, session), None, Some(cause));
    }
    conclude(cx, (&operation.id, session), &Err(cut_off(&name)), false)
}

fn cut_off(name: &str) -> Problem {
    Problem::new(Code::OperationInterrupted, "The operation's process died before it could answer")
        .hint(format!("`anvil sessions show {name}` says how things stand. Then try again."))
}
