//! Detached workers: one process for the turns of one session.

use std::process::{Command, Stdio};

use super::turn::run_turns;
use crate::agents;
use crate::approvals;
use crate::base::tasks::on_heap;
use crate::base::{Result, SessionId};
use crate::notices;
use crate::process::{SESSION_VARIABLE, detach, own_program};
use crate::protocol::Context;
use crate::sessions::api::{AgentKind, SessionStatus, TaskFailed};
use crate::sessions::{self, Workplace};
use crate::store::{SessionLock, Tx};

/// The hidden command that starts a worker.
pub const WORKER_COMMAND: &str = "__worker";

/// Hands the lock to a new worker, which takes the session's queued messages one a turn.
pub(super) fn spawn_worker(cx: &Context, id: &SessionId, lock: SessionLock) -> Result<()> {
    let spawn = || {
        let mut command = Command::new(own_program()?);
        command.arg(WORKER_COMMAND).arg(cx.root()).arg(id.as_str());
        command.current_dir(cx.root()).env_remove(SESSION_VARIABLE);
        command.stdin(lock.share()?).stdout(Stdio::null()).stderr(Stdio::null());
        detach(command)
    };
    spawn().or_else(|problem| {
        abandon_turn(cx, id, SessionStatus::Failed, &problem.with_hint())?;
        Err(problem)
    })
}

/// Runs turns until no message waits. Whatever goes wrong is recorded on the session.
pub async fn work(cx: &Context, workplace: &Workplace<'_>) -> Result<()> {
    let _door = cx.store.open_door(&workplace.session);
    cx.store.write(|tx| tx.set_worker_folder(&workplace.session, &workplace.folder))?;
    notices::watch(cx);
    let worked = match sessions::get(cx, &workplace.session)?.kind {
        AgentKind::Runtime => run_turns(cx, workplace).await,
        AgentKind::Defined => on_heap(|| agents::run_defined(cx, workplace)).await,
    };
    match worked {
        Ok(()) => forget_originals(cx, &workplace.session),
        Err(problem) => {
            abandon_turn(cx, &workplace.session, SessionStatus::Failed, &problem.with_hint())
        }
    }
}

/// Closes a turn that cannot close itself. The caller holds the lock.
pub fn abandon_turn(
    cx: &Context,
    id: &SessionId,
    status: SessionStatus,
    message: &str,
) -> Result<()> {
    tracing::warn!(session = %id, %status, "turn abandoned: {message}");
    let reason = cx.redactor().text(message);
    cx.store.make_room();
    cx.store.write(|tx| {
        let session = tx.session(id)?;
        if !session.status.is_live() {
            return Ok(());
        }
        approvals::cancel_actions(cx, tx, id, message)?;
        let failed =
            TaskFailed { turn: session.turns, status, message: message.into(), exit_code: None };
        tx.append(id, &[cx.event(&failed)])?;
        tx.release_worktree(id)?;
        tx.wake_waiters();
        tx.withhold_queued_messages(id, &reason)?;
        sessions::tell_unsent(cx, tx, id, &reason)?;
        tx.set_status(id, status, Some(&reason))
    })?;
    forget_originals(cx, id)
}

fn forget_originals(cx: &Context, id: &SessionId) -> Result<()> {
    sessions::forget_spent_originals(cx, id)?;
    approvals::forget_answers(cx, id)
}

/// Starts a worker for a parked turn, once nothing of it is pending.
pub(super) fn resume_parked(cx: &Context, id: &SessionId) -> Result<()> {
    let is_due = |tx: &Tx| {
        let state = tx.session_state(id)?;
        Ok(state.parked && state.status == SessionStatus::Running)
    };
    if !cx.store.read(is_due)? {
        return Ok(());
    }
    // If the worker that parked it lingers, the next recovery comes back here.
    let Some(lock) = cx.store.lock_session(id, std::time::Duration::from_secs(1))? else {
        return Ok(());
    };
    let due = cx.store.write(|tx| Ok(is_due(tx)? && tx.set_parked(id, false).map(|()| true)?))?;
    if due { spawn_worker(cx, id, lock) } else { Ok(()) }
}
