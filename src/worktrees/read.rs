//! What a reviewer reads: diffs of any two trees, earlier reviews and the live worktree.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::api::{
    Choice, DiffOptions, Ends, FileChange, FileDiff, Hunk, LiveChanges, Patch, ReviewSummary,
    TestStatus, Trees, Worktree,
};
use super::harvest::true_base;
use super::lookup::{
    checked_review, latest_review, open_folder, recorded_review, recorded_trees,
    require_not_discarded, require_worktree,
};
use super::pruning::require_kept;
use super::review::{diff, select};
use crate::base::redact::{LineRedactor, is_secret_file};
use crate::base::{Cannot, Code, Problem, Result, SessionId};
use crate::git::records;
use crate::protocol::Context;
use crate::sessions;

/// Returns the files that differ. A review already holds those of its own trees.
pub fn changed_files(cx: &Context, trees: &Trees) -> Result<Vec<FileChange>> {
    diff::files(cx.project.repository()?, trees)
}

pub fn file_diff(cx: &Context, file: &FileChange, options: DiffOptions) -> Result<FileDiff> {
    diff::file(cx.project.repository()?, file, options).map_err(|problem| match problem.code {
        Code::GitFailed => {
            problem.hint("If its worktree was discarded, `anvil worktrees gc` may have pruned it.")
        }
        _ => problem,
    })
}

/// Returns a file's hunks, and the lines that lead up to them, with their secrets masked. A file of credentials has none.
pub fn masked_diff(cx: &Context, file: &FileChange) -> Result<Option<(Vec<Hunk>, Vec<String>)>> {
    const MOST_LEADING: usize = 2000;
    if file.encrypted || file.old_path.iter().chain([&file.path]).any(|path| is_secret_file(path)) {
        return Ok(None);
    }
    let FileDiff { mut hunks, old_text, new_text } = file_diff(cx, file, DiffOptions::default())?;
    let ends = hunks.last().map(|it| (it.old_start + it.old_count, it.new_start + it.new_count));
    let (old_end, new_end) = ends.unwrap_or_default();
    let versions = [(old_text, old_end), (new_text, new_end)]
        .map(|(text, end)| LineRedactor::first_lines(cx.redactor(), &text, end as usize));
    for hunk in &mut hunks {
        // A heading is the start of an earlier line, and so may be the start of a secret.
        let mut earlier = versions[0].iter().take(hunk.old_start as usize);
        if !earlier.any(|line| line.starts_with(&hunk.heading)) {
            hunk.heading.clear();
        }
        for line in &mut hunk.lines {
            let numbered = versions.iter().zip([line.old, line.new]);
            let masked = numbered.filter_map(|(lines, number)| lines.get(number? as usize - 1));
            // An unchanged line may be part of a secret in only one version.
            line.text = masked.max_by_key(|text| **text != line.text).cloned().unwrap_or_default();
        }
    }
    let [_, mut leading] = versions;
    leading.truncate(MOST_LEADING);
    Ok(Some((hunks, leading)))
}

/// Returns a patch of the chosen files and hunks, or of everything. It is not redacted.
fn make_patch(cx: &Context, trees: &Trees, only: &[Choice]) -> Result<Vec<u8>> {
    cx.project.repository()?.patch(&trees.old, &choose(cx, trees, only)?.new)
}

/// Writes that patch to a new file.
pub fn save_patch(cx: &Context, trees: &Trees, only: &[Choice], file: &Path) -> Result<()> {
    let patch = make_patch(cx, trees, only)?;
    let written =
        File::create_new(cx.root().join(file)).and_then(|mut file| file.write_all(&patch));
    written
        .cannot(format_args!("write {}", file.display()))
        .map_err(|problem| problem.hint("Name a new file in a folder that exists."))
}

/// Returns the diff that holds only the chosen files and hunks.
fn choose(cx: &Context, trees: &Trees, only: &[Choice]) -> Result<Trees> {
    Ok(Trees { old: trees.old.clone(), new: select::tree(cx.project.repository()?, trees, only)? })
}

/// Returns a session's reviews, newest first.
pub(super) fn list_reviews(cx: &Context, id: &SessionId) -> Result<Vec<ReviewSummary>> {
    cx.store.read(|tx| tx.review_summaries(id))
}

/// Returns what the latest review changed since the turn before it, if there was one.
fn since_last_turn(cx: &Context, id: &SessionId) -> Result<Option<Trees>> {
    let reviews = list_reviews(cx, id)?;
    let Some(latest) = reviews.first() else { return Ok(None) };
    let Some(earlier) = reviews.iter().find(|review| review.turn < latest.turn) else {
        return Ok(None);
    };
    require_kept(cx, id, earlier.number)?;
    across(cx, &earlier.trees(), &latest.trees()).map(Some)
}

/// Returns the diff from one session's latest review to another's.
pub fn between(cx: &Context, from: &SessionId, to: &SessionId) -> Result<Trees> {
    let trees = |id| {
        let review = latest_review(cx, &require_worktree(cx, id)?)?;
        require_kept(cx, id, review.number).map(|()| review.trees())
    };
    across(cx, &trees(from)?, &trees(to)?)
}

/// Where it can, leaves out what only the target did between the two bases.
fn across(cx: &Context, from: &Trees, to: &Trees) -> Result<Trees> {
    let mut old = from.new.clone();
    if from.old != to.old {
        let moved = cx.project.repository()?.merge(&from.old, &to.old, &from.new)?;
        old = if moved.clean { moved.tree } else { old };
    }
    Ok(Trees { old, new: to.new.clone() })
}

/// Returns what the worktree holds now, also while its agent works.
pub fn live_changes(cx: &Context, id: &SessionId) -> Result<LiveChanges> {
    let (trees, stale) = look(cx, &require_worktree(cx, id)?)?;
    Ok(LiveChanges { files: changed_files(cx, &trees)?, trees, stale })
}

/// Returns the worktree's present trees and whether its review is stale, and records the latter.
pub(super) fn look(cx: &Context, worktree: &Worktree) -> Result<(Trees, bool)> {
    require_not_discarded(worktree)?;
    let id = &worktree.session_id;
    let review = cx.store.read(|tx| tx.latest_review_summary(id))?;
    // What running tests write cannot be told from work until they end.
    if let Some(review) = review.as_ref().filter(|review| review.tests == TestStatus::Running) {
        return Ok((review.trees(), false));
    }
    let snapshot = open_folder(cx, worktree)?.snapshot()?;
    let stale = review.is_some() && snapshot.tree != recorded_trees(cx, worktree)?.new;
    if let Some(review) = review.filter(|review| review.stale != stale) {
        cx.store.write(|tx| tx.turn_stale(id, &review))?;
    }
    Ok((Trees { old: true_base(cx, worktree, &snapshot)?, new: snapshot.tree }, stale))
}

/// Returns the patch between two ends of a session's work.
pub fn read_patch(
    cx: &Context,
    id: &SessionId,
    ends: &Ends,
    only: &[Choice],
    lists_files: bool,
) -> Result<Patch> {
    let (trees, stale) = trees_at(cx, id, ends)?;
    let trees = choose(cx, &trees, only)?;
    let files = if lists_files { changed_files(cx, &trees)? } else { Vec::new() };
    Ok(Patch { bytes: make_patch(cx, &trees, &[])?, trees, stale, files })
}

/// Also returns whether the worktree has changed since.
fn trees_at(cx: &Context, id: &SessionId, ends: &Ends) -> Result<(Trees, bool)> {
    let review = match ends {
        Ends::Against(other) => return Ok((between(cx, other, id)?, false)),
        Ends::Review(number) => {
            let Some(review) = recorded_review(cx, id, Some(*number))? else {
                let message = format!("{} has no review {number}", sessions::get(cx, id)?.name);
                return Err(Problem::new(Code::ReviewNotFound, message)
                    .hint("Leave --review out for the latest."));
            };
            return require_kept(cx, id, *number).map(|()| (review.trees(), false));
        }
        Ends::Live => None,
        Ends::Latest | Ends::LastTurn => checked_review(cx, id)?,
    };
    let Some(review) = review else { return Ok((look(cx, &require_worktree(cx, id)?)?.0, false)) };
    require_kept(cx, id, review.number)?;
    let since = if *ends == Ends::LastTurn { since_last_turn(cx, id)? } else { None };
    Ok((since.unwrap_or_else(|| review.trees()), review.stale))
}

pub fn last_turn(cx: &Context, id: &SessionId) -> Result<Option<(Vec<FileChange>, Trees)>> {
    since_last_turn(cx, id)?.map(|trees| Ok((changed_files(cx, &trees)?, trees))).transpose()
}

/// Returns the [`FileChange::mark`] of each file that is marked as reviewed.
pub fn reviewed_marks(cx: &Context, id: &SessionId) -> Result<HashSet<String>> {
    cx.store.read(|tx| tx.reviewed_marks(id))
}

pub fn set_reviewed(cx: &Context, id: &SessionId, file: &FileChange, reviewed: bool) -> Result<()> {
    cx.store.write(|tx| tx.set_reviewed(id, file, reviewed))
}

/// Returns the files of a session's latest review, or else of the commit that is checked out.
pub fn list_files(cx: &Context, session: Option<&SessionId>) -> Result<Vec<String>> {
    let recorded =
        |id| Ok::<_, Problem>(recorded_trees(cx, &require_worktree(cx, id)?)?.new.to_string());
    let tree = session.map_or_else(|| Ok("HEAD".into()), recorded)?;
    let git = cx.project.repository()?.inert().args([
        "ls-tree",
        "-rz",
        "--full-tree",
        "--name-only",
        &tree,
    ]);
    Ok(records(&git.bytes()?).map(|path| String::from_utf8_lossy(path).into_owned()).collect())
}
