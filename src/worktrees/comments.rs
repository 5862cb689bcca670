//! Comments on a review's lines, and the follow-up that takes them to the agent.

use super::api::{Author, Comment, Place, Side, Trees, short_id};
use super::lookup::{latest_review, require_worktree};
use super::review::anchor;
use super::tables::NewComment;
use crate::base::{Code, Problem, Result, SessionId};
use crate::protocol::Context;
use crate::sessions::{self, check_message};

/// Adds a comment on lines of the diff `on`, or else of the latest review.
pub fn add_comment(
    cx: &Context,
    id: &SessionId,
    on: Option<&Trees>,
    place: &Place,
    text: &str,
) -> Result<Comment> {
    check_message(text, "comment")?;
    let trees = match on {
        Some(trees) => trees.clone(),
        None => latest_review(cx, &require_worktree(cx, id)?)?.trees(),
    };
    let tree = match place.side {
        Side::Old => trees.old.clone(),
        Side::New => trees.new.clone(),
    };
    let repository = cx.project.repository()?;
    let quote = cx.redactor().text(&anchor::quote(repository, &tree, place)?);
    if on.is_some() {
        // Nothing else keeps the tree of a live diff.
        let name = super::harvest::review_ref(
            &cx.store.read(|tx| tx.first_name(id))?,
            format_args!("comment-{}", short_id(&tree)),
        );
        repository.bring_in(&tree).and_then(|()| repository.set_ref(&name, &tree))?;
    }
    let new = NewComment { tree: &tree, place, text: cx.redactor().text(text), quote };
    // An agent can run Anvil too, and its words must not pass for a person's.
    let writer = sessions::enclosing_session(cx).map(|it| sessions::get(cx, &it)).transpose()?;
    let reviewer = writer.map(|session| session.agent);
    let id = cx.store.write(|tx| tx.add_comment(id, &new, reviewer.as_deref()))?;
    let (text, quote) = (new.text.into_string(), new.quote.into_string());
    Ok(Comment {
        id,
        place: place.clone(),
        text,
        quote,
        tree,
        sent: false,
        outdated: false,
        author: Author::of(reviewer.as_deref()),
        reviewer,
    })
}

/// Returns the comments, each where its lines are in the diff `on`, or else in the latest review.
pub fn list_comments(cx: &Context, id: &SessionId, on: Option<&Trees>) -> Result<Vec<Comment>> {
    let (mut comments, latest) =
        cx.store.read(|tx| Ok((tx.comments(id)?, tx.latest_review_summary(id)?)))?;
    if let Some(trees) = on.cloned().or(latest.map(|review| review.trees())) {
        let followed = anchor::follow(cx.project.repository()?, &mut comments, &trees);
        // Without their trees, comments stay where they were written.
        if followed.is_err() && !super::pruning::was_ever_pruned(cx, &require_worktree(cx, id)?) {
            followed?;
        }
    }
    Ok(comments)
}

pub fn edit_comment(cx: &Context, id: &SessionId, comment: i64, text: &str) -> Result<()> {
    check_message(text, "comment")?;
    let text = cx.redactor().text(text);
    require_found(cx.store.write(|tx| tx.edit_comment(id, comment, &text))?, comment)
}

pub fn delete_comment(cx: &Context, id: &SessionId, comment: i64) -> Result<()> {
    require_found(cx.store.write(|tx| tx.delete_comment(id, comment))?, comment)
}

/// Returns the comments that have not been sent, and the follow-up that holds them.
pub fn review_request(cx: &Context, id: &SessionId) -> Result<(Vec<Comment>, String)> {
    let mut unsent = list_comments(cx, id, None)?;
    unsent.retain(|comment| !comment.sent);
    if unsent.is_empty() {
        let name = sessions::get(cx, id)?.name;
        return Err(Problem::new(Code::NoComments, format!("{name} has no comments to send"))
            .hint(format!("Write one with `anvil worktrees comment {name} PATH:LINE TEXT`.")));
    }
    let text = anchor::follow_up(&unsent);
    Ok((unsent, text))
}

pub fn mark_sent(cx: &Context, unsent: Vec<Comment>) -> Result<Vec<Comment>> {
    cx.store.write(|tx| unsent.iter().try_for_each(|comment| tx.mark_comment_sent(comment.id)))?;
    Ok(unsent.into_iter().map(|comment| Comment { sent: true, ..comment }).collect())
}

fn require_found(found: bool, comment: i64) -> Result<()> {
    found.then_some(()).ok_or_else(|| {
        Problem::new(Code::CommentNotFound, format!("This session has no comment {comment}"))
            .hint("`anvil worktrees comments ID` lists them.")
    })
}
