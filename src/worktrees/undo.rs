//! Takes an integration back, and returns its work to the worktree.

use serde_json::json;

use super::api::{Trees, Undo, UndoMethod, WorktreeChange, WorktreeStatus, short_id};
use super::harvest::save_review;
use super::lookup::{
    hold, latest_review, open_folder, recorded_trees, require_worktree, worktree_event,
};
use super::review::candidate;
use super::review::landing::{Intent, Purpose};
use super::review::uncommitted::next_base;
use super::series::first_of;
use super::settle::{audit_landing, carry_review, hold_for_landing, settle_note};
use super::tables::Landed;
use super::update::move_worktree;
use crate::base::{Code, Problem, Result, SessionId};
use crate::git::ObjectId;
use crate::protocol::Context;
use crate::sessions;
use crate::store::SessionLock;
use crate::store::audit::AuditType;

/// Takes back the session's last integration. No later or published commit is rewritten.
pub fn undo(cx: &Context, id: &SessionId, by: Option<&str>, may_prompt: bool) -> Result<Undo> {
    let repository = cx.project.repository()?;
    let (held, landing) =
        hold_for_landing(cx, hold(cx, id, sessions::lock_at_rest(cx, id)?)?, &|_| {})?;
    let name = &held.session.name;
    if let Some(pull) = held.worktree.merged_on_forge() {
        let message = format!("{name} was merged on the forge, as #{}", pull.number);
        return Err(
            Problem::new(Code::NothingToUndo, message).hint(format!("Revert it at {}", pull.url))
        );
    }
    let Some(Landed { branch, commit: landed }) = cx.store.read(|tx| tx.last_integration(id))?
    else {
        return Err(Problem::new(
            Code::NothingToUndo,
            format!("{name} has no integration to undo"),
        )
        .hint("`anvil worktrees list` shows which are integrated."));
    };
    if repository.commit_of(&landed)?.is_none() {
        let message =
            format!("The repository no longer has {}, in which {name} landed", short_id(&landed));
        return Err(Problem::new(Code::NothingToUndo, message)
            .hint("Fetch that commit from a clone that has it, then undo."));
    }
    let tip = candidate::tip(repository, &branch)
        .map_err(|problem| problem.hint("Make it again, then undo."))?;
    let first = first_of(cx, &landed)?;
    let (method, commit) =
        candidate::reversal(repository, &branch, &tip, (&first, &landed), may_prompt)?;
    let intent = Intent {
        session: id.clone(),
        by: cx.redactor().text(&cx.actor(by)).into_string(),
        branch: branch.clone(),
        old: tip,
        new: None,
        scratch: None,
        placeholder: None,
        checkout: None,
        purpose: Purpose::Undo { landed: landed.clone() },
    };
    if method == UndoMethod::Reopen {
        settle_undo(cx, &intent, &commit, &landed, Some(&held.lock))?;
    } else {
        let moved = landing.advance(&intent, &commit, &format!("anvil: undo {name}"));
        moved.and(settle_note(cx, &landing, Some(&held.lock)))?;
    }
    Ok(Undo { method, branch, undone: landed, commit })
}

/// The files stay as they are. The base loses what had landed, so that it is a change again.
pub(super) fn settle_undo(
    cx: &Context,
    intent: &Intent,
    commit: &str,
    landed: &str,
    lock: Option<&SessionLock>,
) -> Result<()> {
    let (repository, id) = (cx.project.repository()?, &intent.session);
    let worktree = require_worktree(cx, id)?;
    if worktree.landed.as_deref() != Some(landed) {
        return Ok(());
    }
    let before = repository.parent_of(&first_of(cx, &ObjectId::new(landed))?)?;
    let on = |commit: &str| next_base(repository, &worktree.base, commit);
    let base = if worktree.base == on(landed)? {
        on(&before)?
    } else {
        let without = repository.merge(landed, &worktree.base, &before)?;
        // Where later work has changed the same lines, all that differs from before counts.
        if without.clean {
            repository.keep(
                &without.tree,
                &[&worktree.base],
                "The base, without what was undone",
            )?
        } else {
            on(&before)?
        }
    };
    let trees = Trees { old: base, new: recorded_trees(cx, &worktree)?.new };
    let review = carry_review(cx, &latest_review(cx, &worktree)?, id, &trees)?;
    if let (Ok(mut folder), Some(_)) = (open_folder(cx, &worktree), lock) {
        let snapshot = folder.snapshot()?;
        let tree = snapshot.tree.clone();
        move_worktree(cx, &worktree, &mut folder, snapshot, &trees.old, &tree)?;
    }
    let summary = format!("Took {} back from {}", short_id(landed), intent.branch);
    cx.store.write(|tx| {
        tx.remove_integration(id, landed)?;
        tx.set_worktree_base(id, &trees.old)?;
        save_review(cx, tx, id, &review)?;
        if worktree.status == WorktreeStatus::Integrated {
            tx.set_worktree_status(id, WorktreeStatus::Ready)?;
        }
        tx.append(id, &worktree_event(cx, WorktreeChange::Undone, summary, Some(commit)))?;
        let details = json!({ "branch": intent.branch, "commit": commit, "undone": landed });
        audit_landing(cx, tx, AuditType::IntegrationUndone, intent, None, &details)
    })
}
