//! Removes the worktrees whose work has landed.

use std::time::Duration;

use super::api::{Collected, Collection, Worktree, WorktreeStatus};
use super::discard::{discard_held, list_leftovers};
use super::integrate::target_of;
use super::lookup::{list, open_folder, recorded_trees, require_worktree};
use super::pruning::{Needed, prune};
use super::review::candidate;
use super::visits::is_visited;
use crate::base::Result;
use crate::containment;
use crate::protocol::Context;
use crate::sessions;

/// Discards each worktree whose work has landed: merging it would change nothing.
/// Then it prunes the refs of those that were discarded earlier.
pub fn collect(cx: &Context, needed: &Needed, dry_run: bool) -> Result<Collection> {
    let looking = &cx.looking();
    let mut collection = remove_landed(cx, looking, dry_run)?;
    let just_removed = collection.removed.iter().map(|it| &it.session_id).collect();
    collection.refs = prune(looking, needed, &just_removed, dry_run)?;
    cx.project.repository.iter().for_each(|repository| repository.sweep_aside());
    Ok(collection)
}

fn remove_landed(cx: &Context, looking: &Context, dry_run: bool) -> Result<Collection> {
    let mut collection = Collection { dry_run, ..Collection::default() };
    for row in list(cx)?.into_iter().filter(|row| row.worktree.status != WorktreeStatus::Discarded)
    {
        let id = row.session.id;
        // A look lets go in a moment, and a turn does not.
        let patience = Duration::from_millis(if row.session.status.is_live() { 0 } else { 200 });
        let lock = cx.store.lock_session(&id, patience)?;
        let worktree = require_worktree(cx, &id)?;
        let disk_bytes = if worktree.adopted { 0 } else { super::overview::disk_bytes(&worktree) };
        let verdict = match &lock {
            Some(_) if is_visited(cx, &worktree) => {
                Some("a shell or an editor is open in it".into())
            }
            Some(_) => match sessions::reason_to_stay(cx, &sessions::get(cx, &id)?)? {
                Some(reason) => Some(reason.to_owned()),
                None => reason_to_keep(looking, &worktree)
                    .unwrap_or_else(|problem| Some(problem.message)),
            },
            None => Some("something is working on it".to_owned()),
        };
        let (list, reason, warnings) = match verdict {
            Some(reason) => (&mut collection.kept, reason, Vec::new()),
            None => {
                let warnings = if dry_run {
                    list_leftovers(looking, &id)?.warnings()
                } else {
                    let discard = discard_held(cx, &worktree)?;
                    containment::remove_private_home(cx, &id).map(|()| discard.warnings)?
                };
                let reason = match worktree.adopted {
                    true => "merging it would change nothing; it was adopted, so its folder stays",
                    false => "merging it would change nothing",
                };
                let reason = reason.to_owned();
                (&mut collection.removed, reason, warnings)
            }
        };
        let name = worktree.name;
        list.push(Collected { session_id: id, name, reason, disk_bytes, warnings });
    }
    collection.spare = super::spares::collect(cx, dry_run)?;
    Ok(collection)
}

fn reason_to_keep(cx: &Context, worktree: &Worktree) -> Result<Option<String>> {
    let repository = cx.project.repository()?;
    let mut work = recorded_trees(cx, worktree)?;
    let mut nested = Vec::new();
    if !worktree.missing {
        let snapshot = open_folder(cx, worktree)?.snapshot()?;
        if let Some(path) = snapshot.refused.first() {
            return Ok(Some(format!("git cannot take its {path}")));
        }
        (nested, work.new) = (snapshot.nested, snapshot.tree);
    }
    // The user's own branch has a merge on the forge only once they pull.
    let merged = worktree.merged_on_forge().and(worktree.landed.as_ref());
    let target = target_of(cx, worktree, None)?;
    if !merged.map_or(Ok(false), |commit| candidate::has_landed(repository, &work, commit))?
        && !candidate::has_landed(repository, &work, &candidate::tip(repository, &target)?)?
    {
        return Ok(Some(format!("it holds work that {target} does not")));
    }
    Ok(nested.first().map(|path| format!("the nested repository {path} holds work")))
}
