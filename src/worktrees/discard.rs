//! Removes worktrees without losing what they hold, and brings them back.

use super::adopt::adopt_again;
use super::api::{Discard, Leftovers, Trees, Worktree, WorktreeChange, WorktreeStatus, short_id};
use super::checks::set_up;
use super::conflicts::predict_from_records;
use super::harvest::{pin, review_ref, true_base};
use super::hooks::after_checkout;
use super::lookup::{
    Held, hold, open_folder, recorded_trees, require_not_discarded, require_worktree,
    worktree_event,
};
use super::prepare::create_folder;
use super::pruning::ref_to_restore;
use super::read::list_reviews;
use super::review::{Folder, Shelf, Snapshot, Unsaved};
use super::tables::Unfinished;
use super::unfinished::finish_work;
use super::visits::require_vacant;
use crate::base::{Code, Problem, Result, SessionId};
use crate::git::await_git_in;
use crate::protocol::Context;
use crate::services;
use crate::sessions;
use crate::store::is_nearly_full;

/// Returns what is in no snapshot, sorted for a removal.
fn unsaved(folder: &Folder, snapshot: &Snapshot) -> Result<Vec<Unsaved>> {
    let mut unsaved = folder.unsaved(snapshot)?;
    if is_nearly_full(folder.path()) {
        Unsaved::make_room(&mut unsaved);
    }
    Ok(unsaved)
}

pub(super) fn recovery_ref(name: &str) -> String {
    format!("refs/anvil/discarded/{name}")
}

/// Returns what a discard would set aside or lose, so that a person can be warned first.
pub fn list_leftovers(cx: &Context, id: &SessionId) -> Result<Leftovers> {
    let worktree = require_worktree(cx, id)?;
    require_not_discarded(&worktree)?;
    let folder = open_folder(cx, &worktree).ok().filter(|_| !worktree.adopted);
    let Some(folder) = folder else { return Ok(Leftovers::default()) };
    cx.store.make_room();
    Ok(Unsaved::leftovers(&unsaved(&folder, &folder.snapshot()?)?))
}

/// Saves everything in the worktree under a recovery ref, then removes its folder and branch.
pub fn discard(cx: &Context, id: &SessionId) -> Result<Discard> {
    cx.store.make_room();
    let held = hold(cx, id, sessions::lock_at_rest(cx, id)?)?;
    discard_held(cx, &held.worktree)
}

/// The caller holds the lock.
pub(super) fn discard_held(cx: &Context, worktree: &Worktree) -> Result<Discard> {
    require_not_discarded(worktree)?;
    cx.store.make_room();
    let _vacancy = require_vacant(cx, worktree)?;
    services::forget(cx, &worktree.session_id)?;
    if worktree.adopted {
        return let_go(cx, worktree);
    }
    cx.store.begin(&worktree.session_id, &Unfinished::Removal)?;
    let discarded = save_and_remove(cx, worktree);
    if discarded.is_err() || Folder::has_remains(cx.project.repository()?, &worktree.first_name) {
        // It puts back what was set aside, or removes the rest.
        let _the_first_problem_is_reported = finish_work(cx, &worktree.session_id);
    }
    if discarded.is_ok() {
        cx.store.finish(&worktree.session_id);
    }
    discarded
}

/// Ends the review of an adopted worktree, and removes nothing of it. Its files are saved all the
/// same, since its owner may remove them next.
fn let_go(cx: &Context, worktree: &Worktree) -> Result<Discard> {
    let Worktree { session_id: id, first_name: name, path, .. } = worktree;
    let recovery_ref = recovery_ref(name);
    if let Ok(mut folder) = open_folder(cx, worktree) {
        folder.end_abandoned_command()?;
        folder.strip_context()?;
        let snapshot = folder.snapshot()?;
        let trees = Trees { old: true_base(cx, worktree, &snapshot)?, new: snapshot.tree };
        pin(cx, &recovery_ref, &trees, snapshot.head.as_deref())?;
    } else {
        save_without_folder(cx, worktree)?;
    }
    let summary = format!("Discarded. It was adopted, so {} and its branch stay", path.display());
    let event = worktree_event(cx, WorktreeChange::Discarded, summary, None);
    cx.store.write(|tx| {
        tx.dismiss_operation(id)?;
        tx.set_worktree_status(id, WorktreeStatus::Discarded).and_then(|()| tx.append(id, &event))
    })?;
    Folder::let_go(cx.project.repository()?, name)?;
    Ok(Discard { recovery_ref, warnings: Vec::new() })
}

fn save_and_remove(cx: &Context, worktree: &Worktree) -> Result<Discard> {
    let Worktree { session_id: id, first_name: name, branch, path, .. } = worktree;
    let (repository, recovery_ref) = (cx.project.repository()?, recovery_ref(name));
    let record = || {
        let event = worktree_event(
            cx,
            WorktreeChange::Discarded,
            format!("Discarded, and saved as {recovery_ref}"),
            None,
        );
        cx.store.write(|tx| {
            tx.dismiss_operation(id)?;
            tx.set_worktree_status(id, WorktreeStatus::Discarded)
                .and_then(|()| tx.append(id, &event))
        })
    };
    let warnings = match open_folder(cx, worktree) {
        Ok(mut folder) => {
            folder.strip_context()?;
            let snapshot = folder.snapshot()?;
            let unsaved = unsaved(&folder, &snapshot)?;
            let leftovers = Unsaved::leftovers(&unsaved);
            pin_branch(cx, worktree, snapshot.head.as_deref())?;
            let whole = Trees { old: worktree.base.clone(), new: folder.whole_tree(&snapshot)? };
            if whole.new != snapshot.tree {
                pin(cx, &review_ref(name, "with-byproducts"), &whole, None)?;
            }
            pin(
                cx,
                &recovery_ref,
                &Trees { new: snapshot.tree.clone(), ..whole },
                snapshot.head.as_deref(),
            )?;
            folder.set_aside(&snapshot, &unsaved)?;
            // First, so that a folder that is half removed is never taken for the work.
            record()?;
            let removed = folder.remove(Some(branch)).err().map(|problem| problem.with_hint());
            let shelf = Shelf::of(repository, name);
            let still_full = (!leftovers.kept.is_empty() && is_nearly_full(cx.store.dir()))
                .then(|| format!("To free more of the disk, empty {}", shelf.path().display()));
            leftovers.warnings().into_iter().chain(removed).chain(still_full).collect()
        }
        Err(
            problem @ Problem {
                code: Code::WorktreeMissing | Code::WorktreeForeign | Code::WorktreeIncomplete,
                ..
            },
        ) => {
            save_without_folder(cx, worktree)?;
            record()?;
            Folder::forget(repository, name, path, Some(branch))?;
            vec![format!("{problem}, so only its last review and its commits are saved")]
        }
        Err(problem) => return Err(problem),
    };
    Ok(Discard { recovery_ref, warnings })
}

/// Keeps the commits of the worktree's branch, if the agent left it for another.
fn pin_branch(cx: &Context, worktree: &Worktree, head: Option<&str>) -> Result<()> {
    let repository = cx.project.repository()?;
    match repository.tip(&worktree.branch)? {
        Some(tip) if Some(tip.as_str()) != head => {
            repository.set_ref(&review_ref(&worktree.first_name, "branch"), &tip)
        }
        _ => Ok(()),
    }
}

fn save_without_folder(cx: &Context, worktree: &Worktree) -> Result<()> {
    let repository = cx.project.repository()?;
    let (mut trees, tip) = (recorded_trees(cx, worktree)?, repository.tip(&worktree.branch)?);
    if let Some(tip) = &tip
        && list_reviews(cx, &worktree.session_id)?.is_empty()
    {
        trees.new = repository.tree_of(tip)?;
    }
    pin(cx, &recovery_ref(&worktree.first_name), &trees, tip.as_deref())
}

/// Brings back a worktree that was discarded, or whose folder was removed by hand.
/// Returns it with any warnings.
pub async fn restore(cx: &Context, held: &Held) -> Result<Vec<String>> {
    let (config, repository) = (cx.config()?, cx.project.repository()?);
    let (Held { session, worktree, .. }, id) = (held, &held.session.id);
    let name = &worktree.name;
    if worktree.status != WorktreeStatus::Discarded {
        if open_folder(cx, worktree).is_ok() {
            return Err(Problem::new(
                Code::NothingToRestore,
                format!("The worktree of {name} is still there"),
            )
            .hint(format!("It is in {}", worktree.path.display())));
        }
        discard_held(cx, worktree)?;
    }
    let worktree = &mut worktree.clone();
    if worktree.adopted && adopt_again(cx, worktree)? {
        return Ok(Vec::new());
    }
    let saved = ref_to_restore(cx, worktree)?;
    let Some(commit) = repository.commit_of(&saved)? else {
        return Err(Problem::new(
            Code::NothingToRestore,
            format!("The recovery ref {saved} was deleted"),
        )
        .hint(format!(
            "Its reviews may remain: `anvil worktrees diff {name}` prints the last one."
        )));
    };
    // The next discard takes the recovery ref's name.
    repository.set_ref(
        &review_ref(&worktree.first_name, format_args!("restored-{}", short_id(&commit))),
        &commit,
    )?;
    cx.store.begin(id, &Unfinished::Removal)?;
    clear_remains(cx, worktree)?;
    let worktree = Worktree {
        path: config.worktree.parent(repository).join(&worktree.first_name),
        ..worktree.clone()
    };
    cx.store.write(|tx| tx.set_worktree_place(id, &worktree.path, cx.root()))?;
    let mut folder = create_folder(cx, &config, &worktree, None)?;
    after_checkout(cx, &config, session, &mut folder).await?;
    let tree = repository.tree_of(&saved)?;
    folder.switch(folder.snapshot()?, &worktree.base, &tree)?;
    if let Some(head) = repository.commit_of(&format!("{saved}^2"))?
        && repository.parent_of(&saved)? == worktree.base
        && repository.is_ancestor(&worktree.base, &head)?
    {
        folder.set_head(&worktree.branch, &head)?;
    }
    let all_landed = worktree.landed.is_some() && tree == repository.tree_of(&worktree.base)?;
    let event =
        worktree_event(cx, WorktreeChange::Restored, format!("Restored from {saved}"), None);
    cx.store.write(|tx| {
        tx.set_worktree_place(id, folder.path(), cx.root())?;
        tx.set_worktree_status(
            id,
            if all_landed { WorktreeStatus::Integrated } else { WorktreeStatus::Ready },
        )?;
        tx.append(id, &event)
    })?;
    // Set-up runs again before the next turn if it fails now.
    let failed = set_up(cx, &config, session, &mut folder).await.err();
    let mut warnings = folder.bring_back()?;
    warnings.extend(failed.map(|problem| problem.with_hint()));
    cx.store.finish(id);
    let _ = predict_from_records(cx, Some(id));
    Ok(warnings)
}

/// Removes what an interrupted discard or restore left, having saved any files in it.
pub(super) fn clear_remains(cx: &Context, worktree: &Worktree) -> Result<()> {
    let (repository, Worktree { first_name: name, path, branch, base, .. }) =
        (cx.project.repository()?, worktree);
    if worktree.adopted || !Folder::has_remains(repository, name) {
        return Ok(());
    }
    match Folder::open(repository, name, path) {
        Ok(remains) => {
            await_git_in(path)?;
            let snapshot = remains.snapshot()?;
            let trees = Trees { old: base.clone(), new: remains.whole_tree(&snapshot)? };
            let label = format_args!("remains-{}", short_id(&trees.new));
            pin(cx, &review_ref(name, label), &trees, snapshot.head.as_deref())?;
            remains.set_aside(&snapshot, &unsaved(&remains, &snapshot)?)?;
            remains.remove(Some(branch))
        }
        Err(problem) if problem.code == Code::WorktreeForeign => Ok(()),
        Err(_) => Folder::forget(repository, name, path, Some(branch)),
    }
}
