//! Brings a worktree up to its target, and has its agent resolve what conflicts.

use super::Testing;
use super::api::{FlagCode, Review, Trees, Update, Worktree, WorktreeChange, short_id};
use super::harvest::{harvest, pin, review_ref, true_base};
use super::integrate::target_of;
use super::lookup::{Held, open_folder, recorded_trees, worktree_event};
use super::message::keep_commit_messages;
use super::review::candidate::{self, Candidate};
use super::review::{Folder, Snapshot, uncommitted};
use super::tables::Unfinished;
use crate::base::text::count;
use crate::base::{Code, Problem, Result, SessionId};
use crate::git::{Blobs, ObjectId, Renames};
use crate::protocol::Context;

/// Merges the target's tip into the worktree and harvests it. Conflicts are left as markers,
/// for [`Self::ask_to_resolve`] or for a person. `onto` becomes its target.
pub async fn update(cx: &Context, held: &Held, onto: Option<&str>) -> Result<Update> {
    let (repository, id) = (cx.project.repository()?, &held.session.id);
    // A mistake in the settings would stop the review that follows.
    cx.config()?;
    let worktree = &held.worktree;
    let mut folder = open_folder(cx, worktree)?;
    let target = target_of(cx, worktree, onto)?;
    if worktree.adopted {
        return Err(super::adopt::refuse_update(worktree, &target));
    }
    let tip = candidate::tip(repository, &target)?;
    if let Some(pull) = worktree.merged_on_forge().filter(|pull| pull.target == target)
        && !worktree.landed.as_ref().map_or(Ok(true), |it| repository.is_ancestor(it, &tip))?
    {
        let message = format!("Your {target} does not have the merge of #{} yet", pull.number);
        return Err(Problem::new(Code::LandingDropped, message).hint("Pull it, then update."));
    }
    // Its base has that work, so the merge would take it out of the files.
    if let Some(landed) = &worktree.landed
        && worktree.target.as_ref() == Some(&target)
        && candidate::was_dropped(
            repository,
            (&super::series::first_of(cx, landed)?, landed),
            &tip,
        )?
    {
        let name = &worktree.name;
        let message = format!("{target} does not have {}, which {name} landed", short_id(landed));
        return Err(Problem::new(Code::LandingDropped, message).hint(format!(
            "Make it a change again with `anvil worktrees undo {name}`, then update."
        )));
    }
    cx.store.write(|tx| tx.set_worktree_target(id, &target))?;
    let next = uncommitted::next_base(repository, &worktree.base, &tip)?;
    if next == worktree.base {
        if next != tip {
            let work = recorded_trees(cx, worktree)?;
            uncommitted::require_separable(repository, &work.old, &work.new, &tip)?;
        }
        return Ok(Update { target, base: next, moved: false, conflicts: Vec::new() });
    }
    folder.strip_context()?;
    let snapshot = folder.snapshot()?;
    let change = Trees { old: true_base(cx, worktree, &snapshot)?, new: next.clone() };
    let label = format!("{target} at {}", short_id(&tip));
    merge_in(cx, held, (folder, snapshot), Arrival { name: &target, label, change, base: next })
        .await
}

/// A change that comes into a worktree from elsewhere.
pub(super) struct Arrival<'a> {
    /// The branch that it comes from.
    pub name: &'a str,
    /// That branch with its commit, for the timeline.
    pub label: String,
    pub change: Trees,
    /// The worktree's base from then on.
    pub base: ObjectId,
}

pub(super) async fn merge_in(
    cx: &Context,
    held: &Held,
    (mut folder, snapshot): (Folder, Snapshot),
    Arrival { name, label, change, base }: Arrival<'_>,
) -> Result<Update> {
    let (repository, id, worktree) = (cx.project.repository()?, &held.session.id, &held.worktree);
    // Git labels the conflict markers with the names that it is given.
    let side = |label, tree| {
        let name = review_ref(&worktree.first_name, label);
        repository.set_ref(&name, &repository.side(&change.old, tree)?).map(|()| name)
    };
    // The worktree's side comes first, so that it is what stays of a binary file.
    let sides = (side("worktree", &snapshot.tree)?, side("target", &change.new)?);
    let merge = repository.merge_commits(&[sides])?.remove(0);
    require_room(worktree, &folder, &snapshot, &merge.tree)?;
    let conflicts = merge.paths();
    let outcome = if merge.clean {
        String::new()
    } else {
        format!(", with conflicts in {}", count(conflicts.len(), "file"))
    };
    let summary = format!("Updated to {label}{outcome}");
    let (from, to) = (snapshot.tree.clone(), merge.tree.clone());
    let note = Unfinished::Update { from, to, base: base.clone(), summary: summary.clone() };
    cx.store.begin(id, &note)?;
    move_worktree(cx, worktree, &mut folder, snapshot, &base, &merge.tree)?;
    record_update(cx, id, &base, summary)?;
    let testing = if merge.clean { Testing::Run } else { Testing::Skip };
    harvest(cx, held, testing).await?;
    cx.store.finish(id);
    Ok(Update { target: name.to_owned(), base, moved: true, conflicts })
}

pub(super) fn record_update(
    cx: &Context,
    id: &SessionId,
    base: &str,
    summary: String,
) -> Result<()> {
    let event = worktree_event(cx, WorktreeChange::Updated, summary, Some(base));
    cx.store
        .write(|tx| tx.set_worktree_base(id, base).and_then(|()| tx.append(id, &event)))
        .map(drop)
}

/// Fails if the candidate still has conflict markers that an update of this worktree wrote.
pub(super) fn require_resolved(
    cx: &Context,
    name: &str,
    review: &Review,
    candidate: &Candidate,
) -> Result<()> {
    let marked = review.flags.iter().filter(|flag| flag.code == FlagCode::ConflictMarkers);
    let marked: Vec<_> = marked.map(|flag| &flag.path).collect();
    if marked.is_empty() {
        return Ok(());
    }
    let repository = cx.project.repository()?;
    let markers = ["<<<<<<<", ">>>>>>>"].map(|sign| format!("{sign} {}", review_ref(name, "")));
    let is_marker = |line: &[u8]| markers.iter().any(|it| line.starts_with(it.as_bytes()));
    let (blobs, mut unresolved) = (Blobs::of(repository), Vec::new());
    for change in repository.changes(&candidate.tip, &candidate.tree, Renames::Ignore)? {
        let path = change.path.to_string();
        if let Some(new) = change.new.filter(|_| marked.contains(&&path))
            && blobs.read(&new.id)?.split(|byte| *byte == b'\n').any(is_marker)
        {
            unresolved.push(path);
        }
    }
    if unresolved.is_empty() {
        return Ok(());
    }
    let message = format!("Conflict markers are still in {}", unresolved.join(", "));
    Err(Problem::new(Code::ConflictUnresolved, message).hint(format!(
        "Nothing was changed. Ask the agent to resolve them, or do it yourself and run `anvil worktrees harvest {name}`."
    )))
}

/// Gives the worktree the files of `tree` on the commit `base`, having pinned what it held.
pub(super) fn move_worktree(
    cx: &Context,
    worktree: &Worktree,
    folder: &mut Folder,
    from: Snapshot,
    base: &str,
    tree: &str,
) -> Result<()> {
    require_room(worktree, folder, &from, tree)?;
    let held = Trees { old: worktree.base.clone(), new: folder.whole_tree(&from)? };
    let name = review_ref(&worktree.first_name, format_args!("before-{}", short_id(&held.new)));
    pin(cx, &name, &held, from.head.as_deref())?;
    let _the_goal_will_do = keep_commit_messages(cx, worktree);
    folder.mend(&worktree.branch)?;
    // Any note brings the next command here, and an update's says more.
    let id = &worktree.session_id;
    let is_unnoted = cx.store.unfinished(id).is_none();
    if is_unnoted {
        cx.store.begin(id, &Unfinished::Switch)?;
    }
    folder.switch(from, base, tree)?;
    folder.set_head(&worktree.branch, base)?;
    if is_unnoted {
        cx.store.finish(id);
    }
    Ok(())
}

/// Fails if giving the folder the files of `tree` would overwrite something that no snapshot holds.
fn require_room(worktree: &Worktree, folder: &Folder, from: &Snapshot, tree: &str) -> Result<()> {
    let paths = Vec::from_iter(folder.in_the_way(from, tree)?.iter().map(ToString::to_string));
    if paths.is_empty() {
        return Ok(());
    }
    let Worktree { name, path, .. } = worktree;
    let message = format!(
        "The worktree of {name} has its own {}, which git has no copy of and would overwrite",
        paths.join(", ")
    );
    Err(Problem::new(Code::WorktreeOverlaps, message).hint(format!(
        "Move it away in {}, then run `anvil worktrees update {name}`.",
        path.display()
    )))
}

/// Returns what to ask of the agent after an update, if anything.
pub fn resolve_request(update: &Update) -> Option<String> {
    if update.conflicts.is_empty() {
        return None;
    }
    let Update { target, conflicts, .. } = update;
    let text = format!(
        "{target} has moved, and I merged it into your worktree. These files conflict:\n\n- {}\n\n\
             Between each pair of conflict markers, your version comes first and that of {target} second. A file \
             without markers is binary, or one side deleted or moved it. Resolve each so that both changes do what \
             they were meant to, remove the markers, and run the tests. There is no need to commit.",
        conflicts.join("\n- ")
    );
    Some(text)
}
