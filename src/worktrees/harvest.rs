//! Records a review: the worktree's tree, its diff against the base, its flags and its tests.

use std::collections::HashSet;

use super::adopt::has_left_base;
use super::api::{
    ArtifactCreated, FlagCode, HarvestRecorded, Review, ReviewFlag, TestStatus, Tests, Trees,
    Worktree, WorktreeStatus,
};
use super::baseline::Baseline;
use super::checks::{remember_tests, run_tests, set_up};
use super::conflicts::predict_from_records;
use super::lookup::{Held, open_folder, recorded_review, require_worktree};
use super::review::uncommitted::Carried;
use super::review::{self, Snapshot};
use super::tables::NewReview;
use crate::base::text::count;
use crate::base::{Result, SessionId, Timestamp};
use crate::config::Config;
use crate::git::{GitPath, ObjectId};
use crate::protocol::Context;
use crate::sessions::api::Session;
use crate::store::{NewEvent, SessionLock, Tx};

const MOST_NAMED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Testing {
    Run,
    /// After a stopped or interrupted turn.
    Skip,
}

/// Returns the ref that keeps a review's tree from `git gc`.
pub(super) fn review_ref(name: &str, number: impl std::fmt::Display) -> String {
    format!("refs/anvil/reviews/{name}/{number}")
}

/// Records a review outside a turn.
pub async fn harvest(cx: &Context, held: &Held, testing: Testing) -> Result<Review> {
    let config = &cx.config()?;
    if testing == Testing::Run {
        // The review says so if it fails.
        let _ = set_up(cx, config, &held.session, &mut open_folder(cx, &held.worktree)?).await;
    }
    record_harvest(cx, config, &held.session, &held.lock, testing).await
}

/// Records the review, its tests, `artifact.created` for each file that the last review did
/// not have as it is, and `runtime.harvest.recorded`.
pub async fn record_harvest(
    cx: &Context,
    config: &Config,
    session: &Session,
    _lock: &SessionLock,
    testing: Testing,
) -> Result<Review> {
    let (id, mut worktree) = (&session.id, require_worktree(cx, &session.id)?);
    let mut folder = open_folder(cx, &worktree)?;
    review::warm_up();
    folder.strip_context()?;
    let (snapshot, inner_gits) = review::in_parallel(|| folder.snapshot(), || folder.inner_gits());
    let snapshot = snapshot?;
    worktree.base = true_base(cx, &worktree, &snapshot)?;
    let trees = Trees { old: worktree.base.clone(), new: snapshot.tree.clone() };
    let previous = recorded_review(cx, id, None)?;
    let mut review =
        draft_review(cx, session, previous.as_ref(), &trees, snapshot.head.as_deref())?;
    review.flags.extend(snapshot.nested.iter().map(nested_flag));
    let refused =
        snapshot.refused.iter().cloned().chain(folder.unseen_by_git(&snapshot, inner_gits)?);
    review.flags.extend(refused.take(MOST_NAMED).map(|path| left_out_flag(&path)));

    let due = config.due_tests(&session.agent);
    let line = due.clone().unwrap_or_default();
    let can_run =
        testing == Testing::Run && (folder.is_set_up() || config.worktree.setup.is_none());
    let status = match line {
        None => TestStatus::NotConfigured,
        Some(_) if can_run => TestStatus::Running,
        Some(_) => TestStatus::Skipped,
    };
    review.tests =
        Tests::without_result(status, line.map(|line| cx.redactor().text(line).into_string()));
    if line.is_some() && testing == Testing::Run && !can_run {
        review.tests.output = "The set-up command has not succeeded in this worktree.".into();
    }
    if let Err(problem) = &due {
        review.tests = Tests::prevented(None, problem);
    }
    let mut events = artifact_events(cx, previous.as_ref(), &review);

    if let Some(line) = line.filter(|_| can_run) {
        cx.store
            .write(|tx| save_harvest(cx, tx, &worktree, &review, &std::mem::take(&mut events)))?;
        let is_only_the_tree = !folder.unsaved(&snapshot)?.iter().any(|it| !it.is_built);
        let running = folder.begin_command(&snapshot)?;
        let mut tests = run_tests(cx, config, session, (&folder, &review.tree), line).await;
        let written = folder.note_byproducts(&running).unwrap_or_default();
        tests.wrote = written.iter().take(MOST_NAMED).map(ToString::to_string).collect();
        // A pass may be owed to a file that will not land. Then the integration tests again.
        if is_only_the_tree || tests.have_failed() {
            remember_tests(cx, &review.tree, &config.located(line), &tests)?;
        }
        let baseline = Baseline { config, session, commit: &review.base, line };
        if tests.duration_ms.is_none() {
            // What kept them from starting says nothing about the base.
        } else if review.files.is_empty() {
            tests.baseline = tests.have_failed().then_some(tests.status);
            if is_only_the_tree {
                baseline.remember(cx, &tests)?;
            }
        } else if tests.have_failed() {
            review.tests.baseline = Some(TestStatus::Running);
            cx.store.write(|tx| save_review(cx, tx, id, &review))?;
            // Trouble with the base must not cost the review.
            tests.baseline = Some(baseline.status(cx).await.unwrap_or(TestStatus::Skipped));
        }
        review.tests = tests;
    }
    review.flags.extend(byproduct_flag(&folder.overwritten()));
    review.flags.sort_by_key(|flag| flag.code);
    tracing::info!(session = %id, tree = %review.tree, tests = %review.tests.status, "review recorded");
    events.push(harvest_event(cx, &review));
    cx.store.write(|tx| save_harvest(cx, tx, &worktree, &review, &events))?;
    // A prediction that fails must not cost the review. `worktrees conflicts` says why.
    let _ = predict_from_records(cx, Some(id));
    Ok(review)
}

/// Returns a review of `trees` that has no tests yet, with its tree pinned.
pub(super) fn draft_review(
    cx: &Context,
    session: &Session,
    previous: Option<&Review>,
    trees: &Trees,
    head: Option<&str>,
) -> Result<Review> {
    let number = match previous {
        Some(same) if same.trees() == *trees && same.turn == session.turns => same.number,
        previous => previous.map_or(1, |previous| previous.number + 1),
    };
    let (repository, redactor) = (cx.project.repository()?, cx.redactor());
    let first_name = cx.store.read(|tx| tx.first_name(&session.id))?;
    let (inspected, pinned) = review::in_parallel(
        || review::inspect(repository, trees, &|text| redactor.finds_secret(text)),
        || pin(cx, &review_ref(&first_name, number), trees, head),
    );
    let (files, flags) = pinned.and(inspected)?;
    Ok(Review {
        number,
        turn: session.turns,
        base: trees.old.clone(),
        tree: trees.new.clone(),
        stale: false,
        flags,
        files,
        tests: Tests::without_result(TestStatus::Skipped, None),
        recorded_at: Timestamp::now(),
    })
}

/// Keeps `trees.new` under the ref `name`, as a commit on the base and on the agent's own commits.
pub(super) fn pin(cx: &Context, name: &str, trees: &Trees, head: Option<&str>) -> Result<()> {
    let repository = cx.project.repository()?;
    let parents = Vec::from_iter(
        [trees.old.as_str()].into_iter().chain(head.filter(|head| trees.old != *head)),
    );
    repository
        .set_ref(name, &repository.keep(&trees.new, &parents, "A worktree, as Anvil found it")?)
}

pub(super) fn save_review(cx: &Context, tx: &Tx, id: &SessionId, review: &Review) -> Result<()> {
    let redactor = cx.redactor();
    let (tests, flags, files) =
        (redactor.json(&review.tests), redactor.json(&review.flags), redactor.json(&review.files));
    tx.save_review(id, &NewReview { summary: &review.summary(), tests, flags, files })
}

fn save_harvest(
    cx: &Context,
    tx: &Tx,
    worktree: &Worktree,
    review: &Review,
    events: &[NewEvent],
) -> Result<()> {
    let id = &worktree.session_id;
    save_review(cx, tx, id, review)?;
    tx.set_worktree_base(id, &review.base)?;
    let all_landed = review.files.is_empty() && worktree.landed.is_some();
    // A turn makes it ready as it closes, since nothing can be done with it before that.
    let is_in_turn = worktree.status == WorktreeStatus::Active && tx.session(id)?.status.is_live();
    if review.tests.status != TestStatus::Running && (all_landed || !is_in_turn) {
        tx.set_worktree_status(
            id,
            if all_landed { WorktreeStatus::Integrated } else { WorktreeStatus::Ready },
        )?;
    }
    tx.append(id, events).map(drop)
}

/// Returns another base if the agent merged its target or rebased onto it, or the owner of an
/// adopted worktree has gone elsewhere.
pub(super) fn true_base(
    cx: &Context,
    worktree: &Worktree,
    snapshot: &Snapshot,
) -> Result<ObjectId> {
    base_under(cx, worktree, snapshot.head.as_ref())
}

/// Like [`true_base`], for a worktree that has `head` checked out.
pub(super) fn base_under(
    cx: &Context,
    worktree: &Worktree,
    head: Option<&ObjectId>,
) -> Result<ObjectId> {
    let repository = cx.project.repository()?;
    if let (Some(head), Some(target)) = (head, &worktree.target)
        && *head != worktree.base
        && let Some(shared) = repository.merge_base(head, &format!("refs/heads/{target}"))?
        && shared != worktree.base
    {
        // After a landing, an adopted worktree's base is a commit that no branch has.
        if repository.is_ancestor(&worktree.base, &shared)?
            || (worktree.adopted
                && (!repository.is_ancestor(&shared, &worktree.base)?
                    || has_left_base(repository, worktree, target, &shared)?))
        {
            return Ok(shared);
        }
        if let Some(work) = Carried::by(repository, &worktree.base)?
            && work.parent != shared
            && repository.is_ancestor(&work.parent, &shared)?
        {
            return work.onto(repository, &shared);
        }
    }
    Ok(worktree.base.clone())
}

fn artifact_events(cx: &Context, previous: Option<&Review>, review: &Review) -> Vec<NewEvent> {
    let known: HashSet<_> = previous.iter().flat_map(|previous| &previous.files).collect();
    let artifacts =
        review.files.iter().filter(|file| !known.contains(file)).map(|file| ArtifactCreated {
            path: file.path.clone(),
            status: file.status,
            added: file.added,
            removed: file.removed,
            tree: review.tree.clone(),
        });
    artifacts.map(|artifact| cx.event(&artifact)).collect()
}

fn harvest_event(cx: &Context, review: &Review) -> NewEvent {
    let size = review.size();
    let mut summary = if size.files == 0 { "No changes".to_owned() } else { size.to_string() };
    summary += &match review.tests.status {
        TestStatus::NotConfigured => ", no test command".to_owned(),
        status => format!(", tests {}", status.in_words()),
    };
    summary.extend(review.tests.on_the_base().map(|it| format!(" (they {it})")));
    let flags = review.flags.len();
    summary.extend((flags > 0).then(|| format!(", {}", count(flags, "flag"))));
    cx.event(&HarvestRecorded {
        review: review.number,
        base: review.base.clone(),
        tree: review.tree.clone(),
        files: size.files,
        added: size.added,
        removed: size.removed,
        flags,
        tests: review.tests.status,
        summary,
    })
}

fn nested_flag(path: &GitPath) -> ReviewFlag {
    let message = "is a repository of its own, so the work in it is left out".to_owned();
    ReviewFlag { code: FlagCode::NestedRepository, path: path.to_string(), line: None, message }
}

fn left_out_flag(path: &GitPath) -> ReviewFlag {
    let message = "is something that git cannot take, so it is left out".to_owned();
    ReviewFlag { code: FlagCode::LeftOut, path: path.to_string(), line: None, message }
}

fn byproduct_flag(paths: &[GitPath]) -> Option<ReviewFlag> {
    let (first, others) = paths.split_first()?;
    let message = match others.len() {
        0 => "changed while set-up or the tests ran, and that change is left out".to_owned(),
        more => format!(
            "and {} changed while set-up or the tests ran, and that is left out",
            count(more, "other file")
        ),
    };
    Some(ReviewFlag {
        code: FlagCode::WrittenByTests,
        path: first.to_string(),
        line: None,
        message,
    })
}
