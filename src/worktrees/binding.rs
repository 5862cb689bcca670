//! Makes sure that what lands is what was read: one tree, as a diff against one base.

use super::api::{Review, ReviewSummary, short_id};
use super::lookup::{latest_review, require_worktree};
use super::pruning::{is_pruned, require_kept};
use super::read::list_reviews;
use crate::base::{Code, Problem, Result, SessionId};
use crate::protocol::Context;

/// The fewest characters that `--tree` and `--base` take.
const SHORTEST_ID: usize = 7;

fn names(given: &str, id: &str) -> bool {
    given.len() >= SHORTEST_ID && id.starts_with(&given.to_ascii_lowercase())
}

/// Returns the latest review, unless it is another than the one that the person names.
pub fn bound_review(
    cx: &Context,
    id: &SessionId,
    tree: Option<&str>,
    base: Option<&str>,
) -> Result<Review> {
    let worktree = require_worktree(cx, id)?;
    let (review, name) = (latest_review(cx, &worktree)?, &worktree.name);
    require_kept(cx, id, review.number)?;
    let read = format!("Nothing was changed. Read it with `anvil worktrees diff {name}`");
    if let Some(tree) = tree.filter(|tree| !names(tree, &review.tree)) {
        let message = format!(
            "The latest review of {name} is not of the tree `{tree}`, but of {}",
            review.tree
        );
        return Err(
            Problem::new(Code::TreeChanged, message).hint(format!("{read}, then integrate that."))
        );
    }
    let other_base = match base {
        Some(base) => (!names(base, &review.base)).then(|| base.to_owned()),
        None if tree.is_some() => {
            other_reading(cx, id, &review)?.map(|other| other.base.to_string())
        }
        None => None,
    };
    let Some(other) = other_base else { return Ok(review) };
    let (other, base) = (short_id(&other), short_id(&review.base));
    let message = format!(
        "The latest review of {name} counts from the base {base}, not from {other}, so it is another change"
    );
    Err(Problem::new(Code::TreeChanged, message)
        .hint(format!("{read}, then integrate with `--base {base}`.")))
}

/// Returns an earlier review of the same tree whose diff would not give it from today's base.
fn other_reading(cx: &Context, id: &SessionId, latest: &Review) -> Result<Option<ReviewSummary>> {
    for earlier in list_reviews(cx, id)? {
        if earlier.tree == latest.tree
            && earlier.base != latest.base
            && !is_pruned(cx, &require_worktree(cx, id)?, earlier.number)?
        {
            let applied =
                cx.project.repository()?.merge(&earlier.base, &latest.base, &latest.tree)?;
            if !applied.clean || applied.tree != latest.tree {
                return Ok(Some(earlier));
            }
        }
    }
    Ok(None)
}
