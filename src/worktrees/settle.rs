//! Brings the records and the worktree in line with a branch that has moved.
//!
//! It works from the note alone and can be repeated, so the process that moved the branch and
//! the next one after a crash do the very same thing.

use std::time::Duration;

use serde_json::{Value, json};

use super::adopt::LANDED_HEAD;
use super::api::{
    Review, Step, TestStatus, Tests, Trees, Worktree, WorktreeChange, WorktreeStatus, short_id,
};
use super::baseline::remove_abandoned_scratch;
use super::conflicts::predict_from_records;
use super::harvest::{draft_review, review_ref, save_review};
use super::lookup::{Held, latest_review, open_folder, require_worktree, worktree_event};
use super::review::landing::{Intent, Landing, Purpose};
use super::review::uncommitted::next_base;
use super::scratch::remove_scratch;
use super::undo::settle_undo;
use super::unfinished::finish_abandoned_work;
use super::update::move_worktree;
use crate::base::{Result, SessionId, Timestamp};
use crate::protocol::Context;
use crate::services;
use crate::sessions;
use crate::store::audit::{AuditType, NewAuditEntry};
use crate::store::{SessionLock, Tx};

/// Completes or reports what a dead process left unfinished. It is called at every poll.
pub fn recover_worktrees(cx: &Context) -> Result<()> {
    for id in cx.store.read(|tx| tx.sessions_being_tested())? {
        if let Some(_lock) = cx.store.lock_session(&id, Duration::ZERO)? {
            cx.store.write(|tx| tx.abandon_tests(&id))?;
        }
    }
    if let Some(repository) = cx.project.repository.as_ref().filter(|it| Landing::is_noted(it))
        && let Some(landing) = Landing::try_lock(repository)?
    {
        recover_landing(cx, &landing, None)?;
    }
    cx.project.repository.iter().try_for_each(|it| it.recover_deletion())?;
    remove_abandoned_scratch(cx)?;
    finish_abandoned_work(cx)?;
    super::visits::recover_visits(cx)
}

/// Takes the session's lock and then the repository's, with nothing left unfinished.
pub(super) fn hold_for_landing(
    cx: &Context,
    held: Held,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<(Held, Landing)> {
    let (repository, id) = (cx.project.repository()?, &held.session.id.clone());
    let mut free = Landing::try_lock(repository)?;
    if free.is_none() {
        progress(Step::Waiting);
    }
    let landing = loop {
        if let Some(landing) = free {
            break landing;
        }
        sessions::refuse_if_stopped(cx, id)?;
        std::thread::sleep(Duration::from_millis(20));
        free = Landing::try_lock(repository)?;
    };
    recover_landing(cx, &landing, Some(&held))?;
    Ok((Held { worktree: require_worktree(cx, id)?, ..held }, landing))
}

/// Trouble with an old note goes on its session's timeline, and holds nothing else up.
fn recover_landing(cx: &Context, landing: &Landing, held: Option<&Held>) -> Result<()> {
    let Some(intent) = landing.noted().filter(|intent| sessions::get(cx, &intent.session).is_ok())
    else {
        landing.clear();
        return Ok(());
    };
    let own = held.filter(|held| held.session.id == intent.session).map(|held| &held.lock);
    let taken = if own.is_none() {
        cx.store.lock_session(&intent.session, Duration::from_secs(1))?
    } else {
        None
    };
    let cleaned = remove_scratch(cx, &intent);
    let summary = match settle_note(cx, landing, own.or(taken.as_ref()))
        .and_then(|moved| cleaned.map(|()| moved))
    {
        Ok(true) => return Ok(()),
        Ok(false) => format!(
            "Anvil was cut off before it moved {}, so the branch is as it was",
            intent.branch
        ),
        Err(problem) => format!(
            "Anvil was cut off while it moved {}, and cannot tidy up: {problem}",
            intent.branch
        ),
    };
    cx.store.write(|tx| {
        tx.append(&intent.session, &worktree_event(cx, WorktreeChange::Abandoned, summary, None))
    })?;
    landing.clear();
    Ok(())
}

/// Returns whether the noted move happened, and clears the note once that is recorded.
/// Without the session's lock, its files are left alone.
pub(super) fn settle_note(
    cx: &Context,
    landing: &Landing,
    lock: Option<&SessionLock>,
) -> Result<bool> {
    let Some(intent) = landing.noted() else { return Ok(false) };
    let moved = landing.conclude(&intent)?;
    if let Some(commit) = intent.new.as_ref().filter(|_| moved) {
        match &intent.purpose {
            Purpose::Integrate { base, chosen } => {
                settle_integration(cx, &intent, commit, base, chosen, lock)?
            }
            Purpose::Undo { landed } => settle_undo(cx, &intent, commit, landed, lock)?,
        }
        // The branch has moved either way, and the next prediction will catch up.
        let _ = predict_from_records(cx, None);
        let _the_user_has_changed_more_since = landing.follow_switch(&intent);
    }
    landing.clear();
    Ok(moved)
}

pub(super) fn settle_integration(
    cx: &Context,
    intent: &Intent,
    commit: &str,
    base: &str,
    chosen: &str,
    lock: Option<&SessionLock>,
) -> Result<()> {
    let (repository, id, branch) = (cx.project.repository()?, &intent.session, &intent.branch);
    let worktree = require_worktree(cx, id)?;
    let review = latest_review(cx, &worktree)?;
    let summary = format!("Integrated into {branch} as {}", short_id(commit));
    // First, so that whatever goes wrong in the worktree, the landing is audited and can be undone.
    cx.store.write(|tx| {
        if tx.add_integration(id, branch, commit)? {
            tx.settle_turn(id)?;
            tx.append(
                id,
                &worktree_event(cx, WorktreeChange::Integrated, summary.clone(), Some(commit)),
            )?;
            audit_landing(
                cx,
                tx,
                AuditType::IntegrationLanded,
                intent,
                None,
                &json!({ "branch": branch, "commit": commit, "reviewedTree": review.tree }),
            )?;
        }
        tx.set_worktree_target(id, branch)
    })?;
    if review.tree == chosen {
        let _the_landing_stands = services::stop_all(cx, id, "Its work was integrated");
    }
    if worktree.base != base || lock.is_none() {
        return Ok(());
    }

    // The base gains what landed. Where it can, the worktree moves onto the new commit.
    let taken = repository.keep(chosen, &[base], "The base, with what was integrated")?;
    let next = next_base(repository, base, commit)?;
    let rest = repository.merge(&taken, &review.tree, &next)?;
    let left = if rest.clean && follow_commit(cx, &worktree, &taken, &next)? {
        Trees { old: next, new: rest.tree }
    } else {
        repository.set_ref(&review_ref(&worktree.first_name, "base"), &taken)?;
        Trees { old: taken, new: review.tree.clone() }
    };
    let remainder =
        (review.tree != chosen).then(|| carry_review(cx, &review, id, &left)).transpose()?;
    cx.store.write(|tx| {
        tx.set_worktree_base(id, &left.old)?;
        match &remainder {
            Some(remainder) => save_review(cx, tx, id, remainder),
            None => tx.set_worktree_status(id, WorktreeStatus::Integrated),
        }
    })
}

/// Moves the worktree's files from the base `from` onto `commit`, unless they conflict with it.
fn follow_commit(cx: &Context, worktree: &Worktree, from: &str, commit: &str) -> Result<bool> {
    let repository = cx.project.repository()?;
    // A folder that is away may come back with the files that it had.
    let Ok(mut folder) = open_folder(cx, worktree) else {
        return Ok(repository.tree_of(from)? == repository.tree_of(commit)?);
    };
    if worktree.adopted {
        let landed = review_ref(&worktree.first_name, LANDED_HEAD);
        return folder
            .head()?
            .iter()
            .try_for_each(|it| repository.set_ref(&landed, it))
            .map(|()| false);
    }
    folder.undo_abandoned_switch()?;
    folder.strip_context()?;
    let snapshot = folder.snapshot()?;
    let merge = repository.merge(from, &snapshot.tree, commit)?;
    let follows = merge.clean && folder.in_the_way(&snapshot, &merge.tree)?.is_empty();
    if follows {
        move_worktree(cx, worktree, &mut folder, snapshot, commit, &merge.tree)?;
    }
    Ok(follows)
}

/// Returns the review that follows `previous` when only its base changes. No tests are run:
/// it has a result only if its very tree has one.
pub(super) fn carry_review(
    cx: &Context,
    previous: &Review,
    id: &SessionId,
    trees: &Trees,
) -> Result<Review> {
    let review = draft_review(cx, &sessions::get(cx, id)?, Some(previous), trees, None)?;
    let tests = match previous.tests.status {
        TestStatus::NotConfigured => previous.tests.clone(),
        _ if previous.tree == trees.new => Tests {
            baseline: previous.tests.baseline.and(Some(TestStatus::Skipped)),
            ..previous.tests.clone()
        },
        _ => {
            let line = previous.tests.command.as_deref().unwrap_or_default();
            let line = cx.config().map_or_else(|_| line.to_owned(), |config| config.located(line));
            let passed = cx.store.read(|tx| tx.passed(&trees.new, &line))?;
            passed.unwrap_or_else(|| {
                Tests::without_result(TestStatus::Skipped, previous.tests.command.clone())
            })
        }
    };
    Ok(Review { tests, ..review })
}

pub(super) fn audit_landing(
    cx: &Context,
    tx: &Tx,
    kind: AuditType,
    intent: &Intent,
    reason: Option<&str>,
    details: &Value,
) -> Result<()> {
    let redactor = cx.redactor();
    tx.audit(
        kind,
        &NewAuditEntry {
            approval: None,
            session: Some(&intent.session),
            at: Timestamp::now(),
            actor: Some(&redactor.text(&intent.by)),
            reason: reason.map(|reason| redactor.text(reason)).as_ref(),
            rule: None,
            details: &redactor.json(details),
        },
    )
}
