//! Gives a worktree the files that it had at the end of an earlier turn.

use super::Testing;
use super::api::{Checkpoint, ReviewSummary, Rewound, WorktreeChange};
use super::harvest::{harvest, true_base};
use super::lookup::{Held, open_folder, recorded_trees, worktree_event};
use super::update::move_worktree;
use crate::base::{Code, Problem, Result, SessionId};
use crate::containment;
use crate::git::ObjectId;
use crate::protocol::Context;

/// Returns the review that each turn ended with, newest first.
pub fn checkpoints(cx: &Context, id: &SessionId) -> Result<Vec<ReviewSummary>> {
    let reviews = cx.store.read(|tx| tx.review_summaries(id))?;
    let turns = reviews.chunk_by(|newer, older| newer.turn == older.turn);
    Ok(turns.filter_map(<[_]>::last).cloned().collect())
}

pub async fn rewind(cx: &Context, held: &Held, to: Checkpoint) -> Result<Rewound> {
    let telling = Telling {
        change: WorktreeChange::Rewound,
        summary: format!("Rewound to {to}"),
        aside: format!(
            "A person has rewound the worktree to {to}. Later changes are gone, and the rest are uncommitted. Read a \
             file again before you rely on it."
        ),
    };
    let rewound = replace_files(cx, held, |base, _| tree_at(cx, held, to, base), telling).await?;
    // They may describe what is gone. A review is named to bring work back.
    if matches!(to, Checkpoint::Turn(_)) {
        cx.store.write(|tx| tx.forget_commit_messages(&held.session.id))?;
    }
    Ok(rewound)
}

/// What the timeline and the agent are told when a person changes the files.
pub(super) struct Telling {
    pub change: WorktreeChange,
    pub summary: String,
    pub aside: String,
}

/// Gives the worktree the tree that `choose` makes of its base and its present tree, and tests it.
/// What it replaces becomes a review first, so that a rewind can bring it back.
pub(super) async fn replace_files(
    cx: &Context,
    held: &Held,
    choose: impl FnOnce(&str, &str) -> Result<ObjectId>,
    Telling { change, summary, aside }: Telling,
) -> Result<Rewound> {
    let (id, worktree) = (&held.session.id, &held.worktree);
    let mut folder = open_folder(cx, worktree)?;
    folder.strip_context()?;
    let snapshot = folder.snapshot()?;
    let base = true_base(cx, worktree, &snapshot)?;
    let tree = choose(&base, &snapshot.tree)?;
    let latest = cx.store.read(|tx| tx.latest_review_summary(id))?;
    let replaced = match latest {
        Some(latest) if recorded_trees(cx, worktree)?.new == snapshot.tree => latest.number,
        _ => harvest(cx, held, Testing::Skip).await?.number,
    };
    let mut folder = open_folder(cx, worktree)?;
    let snapshot = folder.snapshot()?;
    move_worktree(cx, worktree, &mut folder, snapshot, &base, &tree)?;
    containment::set_private_git_aside(cx, id)?;

    let summary = format!("{summary}. What it replaced is review {replaced}");
    cx.store.write(|tx| {
        tx.add_aside(id, &cx.redactor().text(&aside))?;
        tx.append(id, &worktree_event(cx, change, summary, None))
    })?;
    harvest(cx, held, Testing::Run).await?;
    Ok(Rewound { tree, replaced_review: replaced })
}

/// Returns a checkpoint's changes on top of `base`, so that what an update brought in stays.
fn tree_at(cx: &Context, held: &Held, to: Checkpoint, base: &str) -> Result<ObjectId> {
    let (repository, id, name) = (cx.project.repository()?, &held.session.id, &held.session.name);
    let reviews = match to {
        // An adopted worktree starts with the work that it had.
        Checkpoint::Turn(0) if !held.worktree.adopted => return repository.tree_of(base),
        Checkpoint::Turn(_) => checkpoints(cx, id)?,
        Checkpoint::Review(_) => cx.store.read(|tx| tx.review_summaries(id))?,
    };
    let is_it = |it: &&ReviewSummary| {
        [Checkpoint::Turn(it.turn), Checkpoint::Review(it.number)].contains(&to)
    };
    let Some(review) = reviews.iter().find(is_it) else {
        let turns = checkpoints(cx, id)?.into_iter().rev().map(|it| format!(", {}", it.turn));
        return Err(Problem::new(
            Code::ReviewNotFound,
            format!("{name} has no checkpoint at {to}"),
        )
        .hint(format!("Choose a turn from 0{}.", turns.collect::<String>())));
    };
    super::pruning::require_kept(cx, id, review.number)?;
    if review.base == base {
        return Ok(review.tree.clone());
    }
    let merge = repository.merge(&review.base, base, &review.tree)?;
    if merge.clean {
        return Ok(merge.tree);
    }
    let message = format!(
        "What {name} had at {to} conflicts with its newer base in {}",
        merge.paths().join(", ")
    );
    Err(Problem::new(Code::MergeConflict, message).hint(
        "Nothing was changed. Choose a later turn, or ask the agent to take the change back.",
    ))
}
