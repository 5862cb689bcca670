//! Puts right what a dead process left. Whoever comes next does it, since no daemon can.

use std::time::Duration;

use super::operations::recover_operations;
use super::queue::{disown_tasks, move_queue, requeue_unbegun};
use super::workers::{abandon_turn, resume_parked};
use crate::agents;
use crate::approvals;
use crate::base::{Result, SessionId, Timestamp};
use crate::notices;
use crate::process::end_leftovers;
use crate::protocol::Context;
use crate::sandboxes;
use crate::sandboxes::api::SandboxStatus;
use crate::sandboxes::tables::SandboxRecord;
use crate::services;
use crate::sessions::api::{AgentKind, SessionStatus};
use crate::worktrees;

/// Call it at the start, and whenever a subscription's slow poll returns. With nothing to
/// mend, it writes nothing.
pub(super) fn recover(cx: &Context) -> Result<()> {
    if !cx.store.exists() {
        return Ok(());
    }
    cx.store.if_copied(|| disown_running_work(cx))?;
    for session in cx.store.read(|tx| tx.live_session_ids())? {
        recover_session(cx, &session)?;
    }
    recover_operations(cx)?;
    approvals::expire_overdue(cx)?;
    worktrees::recover_worktrees(cx)?;
    services::recover_services(cx)?;
    move_queue(cx);
    notices::revive(cx);
    sandboxes::recover_sandboxes(cx)
}

/// In a copy every lock is free, so all that the original runs would look like leftovers.
fn disown_running_work(cx: &Context) -> Result<()> {
    const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
    const REASON: &str = "It belongs to the repository that this one was copied from";
    disown_tasks(cx, REASON)?;
    for session in cx.store.read(|tx| tx.live_sessions())? {
        cx.store.write(|tx| tx.set_parked(&session.id, false))?;
        abandon_turn(cx, &session.id, SessionStatus::Interrupted, REASON)?;
    }
    services::disown(cx)?;
    cx.store.write(|tx| {
        for (mut sandbox, _) in tx.sandboxes_to_check(Timestamp::now().after(CENTURY))? {
            if sandbox.status.is_live() {
                sandbox.reason = Some(REASON.into());
                sandbox.end(SandboxStatus::Interrupted);
            }
            tx.update_sandbox(&SandboxRecord::new(cx.redactor(), &sandbox))?;
            tx.check_sandbox_at(&sandbox.id, None)?;
        }
        Ok(())
    })
}

fn recover_session(cx: &Context, id: &SessionId) -> Result<()> {
    let Some(lock) = cx.store.lock_session(id, Duration::ZERO)? else { return Ok(()) };
    // The turn may have ended well, or never begun, between the list and the lock.
    let Ok(state) = cx.store.read(|tx| tx.session_state(id)) else { return Ok(()) };
    if state.parked {
        drop(lock);
        return resume_parked(cx, id);
    }
    if state.status.is_live() {
        end_leftovers(id, state.guard);
        cx.store.remove_door(id);
        let _already_gone = state.worker_folder.map(std::fs::remove_dir_all);
        if agents::recover_defined(cx, id, &lock)?
            || requeue_unbegun(cx, id)?
            || take_back_unplaced(cx, id)?
        {
            return Ok(());
        }
        let cause = match cx.store.read(|tx| tx.session(id))?.turns {
            0 => "Its start was cut short, before the agent ran",
            _ => "Its worker died before the turn ended",
        };
        abandon_turn(cx, id, SessionStatus::Interrupted, cause)?;
    }
    Ok(())
}

/// A start that died before it had recorded a worktree has answered nobody, and no turn could follow.
fn take_back_unplaced(cx: &Context, id: &SessionId) -> Result<bool> {
    let (session, goal) = cx.store.read(|tx| Ok((tx.session(id)?, tx.next_message(id)?)))?;
    let is_unplaced = session.kind == AgentKind::Runtime
        && session.turns == 0
        && worktrees::find_worktree(cx, id)?.is_none();
    if !is_unplaced || cx.store.write(|tx| tx.delete_session(id)).is_err() {
        return Ok(false);
    }
    goal.iter().for_each(|goal| goal.forget(&cx.store));
    Ok(true)
}
