//! What the turns of every kind of agent share.

use std::path::PathBuf;

use super::api::SessionStatus;
use crate::base::event::{Observation, ObservationKind};
use crate::base::redact::Redacted;
use crate::base::{Code, Problem, Result, SessionId};
use crate::protocol::Context;
use crate::store::{SessionLock, Tx};

/// What a worker has for as long as it lives.
pub struct Workplace<'a> {
    pub session: SessionId,
    pub lock: &'a SessionLock,
    /// A private folder with a short path, which holds the session socket.
    pub folder: PathBuf,
    /// The command of a stdio MCP server that reaches the session socket.
    pub socket_command: Vec<String>,
}

/// Closes a turn, and returns whether the worker should go on to a queued message.
///
/// A message was written for a turn that ends well, so any other ending withholds it. A stop has
/// done that already, and what is queued then was sent after it.
pub fn close_turn(
    cx: &Context,
    tx: &Tx,
    id: &SessionId,
    mut status: SessionStatus,
    reason: Option<&str>,
) -> Result<bool> {
    tx.wake_waiters();
    let (session, stop_reason) = (tx.session(id)?, tx.session_state(id)?.stop_reason);
    let overrun = session.budget.overrun(&session.usage);
    let cause = reason.or(stop_reason.as_deref()).or(overrun.as_deref());
    let cause = cause.map(|cause| cx.redactor().text(cause));
    let mut goes_on = session.queued_messages > 0;
    if let Some(cause) = &cause {
        if stop_reason.is_none() || overrun.is_some() {
            tx.withhold_queued_messages(id, cause)?;
            goes_on = false;
        }
        // Not all that was asked for is done, however well this turn went.
        if tell_unsent(cx, tx, id, cause)? && status == SessionStatus::Idle {
            status = SessionStatus::Stopped;
        }
    }
    if goes_on {
        tx.set_status(id, SessionStatus::Running, None)?;
    } else {
        tx.set_status(id, status, cause.as_ref().filter(|_| status != SessionStatus::Idle))?;
    }
    Ok(goes_on)
}

/// Puts the messages that this turn leaves unsent on the timeline. Returns whether there are any.
pub fn tell_unsent(cx: &Context, tx: &Tx, id: &SessionId, cause: &Redacted) -> Result<bool> {
    tx.withhold_taken_message(id, cause)?;
    let unsent = tx.newly_unsent_messages(id)?;
    tx.append(id, &unsent.iter().map(|message| cx.event(message)).collect::<Vec<_>>())?;
    Ok(!unsent.is_empty())
}

/// Returns once someone wants the session's turn to end.
pub async fn stop_requested(cx: &Context, id: &SessionId) {
    let mut changes = cx.store.subscribe_to(id);
    while !cx.store.read(|tx| tx.session_state(id)).is_ok_and(|state| state.stop_reason.is_some()) {
        changes.changed().await;
    }
}

/// Puts each warning about the settings on the session's timeline, once.
pub fn mention_settings(cx: &Context, session: &SessionId) -> Result<()> {
    cx.settings.warnings_new_to(session).iter().try_for_each(|warning| {
        cx.record(session, &Observation::new(ObservationKind::Notice, warning.with_hint()))
    })
}

pub fn stopped_early() -> Problem {
    Problem::new(Code::TurnStopped, "The turn was stopped before its agent started")
}

/// Fails once someone wants the session's operation to end.
pub fn refuse_if_stopped(cx: &Context, id: &SessionId) -> Result<()> {
    let reason = cx.store.read(|tx| tx.session_state(id))?.stop_reason;
    reason.map_or(Ok(()), |reason| Err(Problem::new(Code::OperationStopped, reason)))
}
