//! Finds a session's worktree and review, and holds them for a change.

use std::collections::HashMap;
use std::path::PathBuf;

use super::api::{
    Review, SessionReport, Standing, Trees, Worktree, WorktreeChange, WorktreeChanged, WorktreeRow,
    WorktreeStatus,
};
use super::pruning::is_pruned;
use super::read::look;
use super::review::Folder;
use super::unfinished::finish_work;
use crate::base::{Code, Problem, Result, SessionId};
use crate::git::ObjectId;
use crate::protocol::Context;
use crate::sessions;
use crate::sessions::api::Session;
use crate::store::{NewEvent, SessionLock};

/// A session that nothing else is working on.
pub struct Held {
    pub session: Session,
    pub worktree: Worktree,
    pub lock: SessionLock,
}

pub(super) fn require_not_discarded(worktree: &Worktree) -> Result<()> {
    if worktree.status != WorktreeStatus::Discarded {
        return Ok(());
    }
    let name = &worktree.name;
    Err(Problem::new(Code::WorktreeDiscarded, format!("The worktree of {name} was discarded"))
        .hint(format!("Bring it back with `anvil worktrees restore {name}`.")))
}

pub fn find_worktree(cx: &Context, id: &SessionId) -> Result<Option<Worktree>> {
    cx.store.read(|tx| tx.worktree(id))?.map(|worktree| locate(cx, worktree)).transpose()
}

/// Returns every worktree as recorded, newest first. It runs no git.
pub fn list(cx: &Context) -> Result<Vec<WorktreeRow>> {
    let rows: Vec<_> = cx.store.read(|tx| {
        let sessions = tx.sessions_with_worktrees()?.into_iter();
        let mut sessions = HashMap::<_, _>::from_iter(sessions.map(|it| (it.id.clone(), it)));
        let row = |worktree: Worktree| {
            let id = &worktree.session_id;
            Ok(WorktreeRow {
                session: sessions.remove(id).map_or_else(|| tx.session(id), Ok)?,
                review: tx.latest_review_summary(id)?,
                worktree,
            })
        };
        tx.worktrees()?.into_iter().map(row).collect()
    })?;
    rows.into_iter()
        .map(|row| Ok(WorktreeRow { worktree: locate(cx, row.worktree)?, ..row }))
        .collect()
}

/// Returns the latest review, having looked at the files to see whether it is stale.
pub fn checked_review(cx: &Context, id: &SessionId) -> Result<Option<Review>> {
    let Some(mut review) = recorded_review(cx, id, None)? else { return Ok(None) };
    // A worktree that cannot be read still has its review.
    if let Ok((_, stale)) = require_worktree(cx, id).and_then(|worktree| look(cx, &worktree)) {
        review.stale = stale;
    }
    Ok(Some(review))
}

/// Returns the review with this number, or else the latest. It runs no git.
pub fn recorded_review(
    cx: &Context,
    id: &SessionId,
    number: Option<u32>,
) -> Result<Option<Review>> {
    cx.store.read(|tx| tx.review(id, number))
}

pub fn require_worktree(cx: &Context, id: &SessionId) -> Result<Worktree> {
    match find_worktree(cx, id)? {
        Some(worktree) => Ok(worktree),
        None => Err(Problem::new(
            Code::WorktreeNotFound,
            format!("{} has no worktree", sessions::get(cx, id)?.name),
        )
        .hint("`anvil worktrees list` shows the sessions that have one.")),
    }
}

pub(super) fn latest_review(cx: &Context, worktree: &Worktree) -> Result<Review> {
    let name = &worktree.name;
    recorded_review(cx, &worktree.session_id, None)?.ok_or_else(|| {
        Problem::new(Code::ReviewNotFound, format!("{name} has no review yet"))
            .hint(format!("Once its turn has ended, run `anvil worktrees harvest {name}`."))
    })
}

/// Holds a worktree for a change. `lock` is from [`sessions::lock_at_rest`].
pub fn hold(cx: &Context, id: &SessionId, lock: SessionLock) -> Result<Held> {
    finish_work(cx, id)?;
    Ok(Held { session: sessions::get(cx, id)?, worktree: require_worktree(cx, id)?, lock })
}

pub(super) fn open_folder(cx: &Context, worktree: &Worktree) -> Result<Folder> {
    require_not_discarded(worktree)?;
    let folder = Folder::open(cx.project.repository()?, &worktree.first_name, &worktree.path);
    let folder = folder.map_err(|problem| match problem.code {
        Code::WorktreeForeign if worktree.adopted => {
            let Worktree { name, path, .. } = worktree;
            let message =
                format!("Anvil does not know {} for the worktree of {name}", path.display());
            Problem::new(problem.code, message)
                .hint(format!("`anvil worktrees restore {name}` adopts it again."))
        }
        _ => problem,
    })?;
    let checkout = cx.store.read(|tx| tx.checkout_behind(&worktree.path))?;
    if checkout.is_some_and(|checkout| !checkout.exists()) {
        cx.store
            .write(|tx| tx.set_worktree_place(&worktree.session_id, &worktree.path, cx.root()))?;
    }
    Ok(folder)
}

/// Finds a worktree that was moved by git, or along with its repository.
pub(super) fn locate(cx: &Context, worktree: Worktree) -> Result<Worktree> {
    if !worktree.missing {
        return Ok(worktree);
    }
    let repository = cx.project.repository()?;
    let settings = cx.config().map(|config| config.worktree).unwrap_or_default();
    let path = Folder::moved_to(repository, &worktree.first_name)
        .unwrap_or_else(|| settings.parent(repository).join(&worktree.first_name));
    if Folder::open(repository, &worktree.first_name, &path).is_err() {
        return Ok(worktree);
    }
    cx.store.write(|tx| tx.set_worktree_place(&worktree.session_id, &path, cx.root()))?;
    Ok(Worktree { path, missing: false, ..worktree })
}

/// Returns what the worktree holds as far as the records say: its latest review, or nothing
/// beyond its base if it has none or all of it has landed.
pub(super) fn recorded_trees(cx: &Context, worktree: &Worktree) -> Result<Trees> {
    match cx.store.read(|tx| tx.latest_review_summary(&worktree.session_id))? {
        Some(review)
            if review.base == worktree.base && !is_pruned(cx, worktree, review.number)? =>
        {
            Ok(review.trees())
        }
        _ => Ok(Trees {
            old: worktree.base.clone(),
            new: cx.project.repository()?.tree_of(&worktree.base)?,
        }),
    }
}

pub(super) fn worktree_event(
    cx: &Context,
    change: WorktreeChange,
    summary: String,
    commit: Option<&str>,
) -> [NewEvent; 1] {
    [cx.event(&WorktreeChanged { change, summary, commit: commit.map(ObjectId::new) })]
}

pub fn report(cx: &Context, id: &SessionId) -> Result<SessionReport> {
    let session = sessions::get(cx, id)?;
    Ok(SessionReport { session, worktree: find_worktree(cx, id)?, review: checked_review(cx, id)? })
}

/// Returns the folder from which a request's paths count.
pub fn workplace_of(cx: &Context, session: Option<&SessionId>) -> Result<PathBuf> {
    let worktree = session.map(|id| find_worktree(cx, id)).transpose()?.flatten();
    Ok(worktree.map_or_else(|| cx.root().to_owned(), |worktree| worktree.path))
}

pub fn standing(cx: &Context, id: &SessionId) -> Result<Standing> {
    let (worktree, session) = (require_worktree(cx, id)?, sessions::get(cx, id)?);
    Ok(Standing { worktree, session, review: recorded_review(cx, id, None)? })
}

/// Like [`report`], without a look at the folder.
pub fn recorded_report(cx: &Context, id: &SessionId) -> Result<SessionReport> {
    let (worktree, review) = (find_worktree(cx, id)?, recorded_review(cx, id, None)?);
    Ok(SessionReport { session: sessions::get(cx, id)?, worktree, review })
}
