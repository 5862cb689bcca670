//! Finishes or takes back what a killed process was doing to a worktree. Each step can be repeated.

use std::time::Duration;

use super::api::{Trees, Worktree, WorktreeChange, WorktreeStatus};
use super::discard::clear_remains;
use super::harvest::save_review;
use super::lookup::{find_worktree, open_folder, recorded_review, worktree_event};
use super::review::{Folder, Shelf};
use super::settle::carry_review;
use super::tables::Unfinished;
use super::update::{move_worktree, record_update};
use crate::base::{Result, SessionId};
use crate::git::ObjectId;
use crate::protocol::Context;

/// Trouble with one worktree holds up only the commands on that worktree, which report it.
pub(super) fn finish_abandoned_work(cx: &Context) -> Result<()> {
    for id in cx.store.sessions_with_unfinished_work() {
        if let Some(_lock) = cx.store.lock_session(&id, Duration::ZERO)? {
            let _reported_at_its_next_use = finish_work(cx, &id);
        }
    }
    Ok(())
}

/// The caller holds the session's lock.
pub(super) fn finish_work(cx: &Context, id: &SessionId) -> Result<()> {
    let Some(worktree) = find_worktree(cx, id)? else {
        cx.store.finish(id);
        return Ok(());
    };
    let is_discarded = worktree.status == WorktreeStatus::Discarded;
    cx.project.repository()?.unlock_refs_of(&worktree.first_name);
    if let Ok(mut folder) = open_folder(cx, &worktree) {
        folder.undo_abandoned_switch()?;
        folder.end_abandoned_command()?;
    }
    match cx.store.unfinished(id) {
        Some(Unfinished::Removal) if is_discarded => clear_remains(cx, &worktree)?,
        Some(Unfinished::Update { from, to, base, summary }) => {
            finish_update(cx, &worktree, &Trees { old: from, new: to }, &base, summary)?;
        }
        Some(Unfinished::Creation) => clear_half_made(cx, &worktree)?,
        Some(Unfinished::Removal | Unfinished::Switch) | None => {}
    }
    if !Shelf::of(cx.project.repository()?, &worktree.first_name).is_empty()
        && let Ok(folder) = open_folder(cx, &worktree)
    {
        for warning in folder.bring_back()? {
            let event = worktree_event(cx, WorktreeChange::Restored, warning, None);
            cx.store.write(|tx| tx.append(id, &event))?;
        }
    }
    cx.store.finish(id);
    Ok(())
}

fn clear_half_made(
    cx: &Context,
    Worktree { first_name, path, branch, .. }: &Worktree,
) -> Result<()> {
    let repository = cx.project.repository()?;
    if Folder::open(repository, first_name, path).is_ok() {
        return Ok(());
    }
    // Without Anvil's notes, it has not come as far as the branch.
    let branch = Folder::has_remains(repository, first_name).then_some(branch.as_str());
    Folder::forget(repository, first_name, path, branch)
}

fn finish_update(
    cx: &Context,
    worktree: &Worktree,
    change: &Trees,
    base: &str,
    summary: String,
) -> Result<()> {
    let (repository, id) = (cx.project.repository()?, &worktree.session_id);
    // A restore brings back the last review, on the base that is recorded.
    let Ok(mut folder) = open_folder(cx, worktree) else { return Ok(()) };
    let snapshot = folder.snapshot()?;
    let mut tree = snapshot.tree.clone();
    if worktree.base != base {
        // Each file is as it was or as it should be, unless someone has edited it since.
        let before = repository.keep(&change.old, &[], "A worktree, before its update")?;
        let rest = repository.merge(&before, &snapshot.tree, &change.new)?;
        tree = if rest.clean { rest.tree } else { change.new.clone() };
        move_worktree(cx, worktree, &mut folder, snapshot, base, &tree)?;
        record_update(cx, id, base, summary)?;
    }
    let Some(previous) = recorded_review(cx, id, None)? else { return Ok(()) };
    if previous.base == base {
        return Ok(());
    }
    let review = carry_review(cx, &previous, id, &Trees { old: ObjectId::new(base), new: tree })?;
    cx.store.write(|tx| save_review(cx, tx, id, &review))
}
