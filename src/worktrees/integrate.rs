//! Lands a recorded review: build the candidate aside, check it, and only then move the branch.

use serde_json::json;

use super::api::{
    CommitProposal, DiffSize, IntegrateRequest, Integration, Review, Step, TestStatus, Tests,
    Trees, Worktree,
};
use super::binding::bound_review;
use super::branch::Branch;
use super::checks::with_output;
use super::lookup::{Held, recorded_review, require_not_discarded, require_worktree};
use super::message::{commit_message, commits_so_far};
use super::read::{changed_files, reviewed_marks};
use super::review::candidate::{self, Candidate};
use super::review::landing::{Intent, Landing, Purpose};
use super::review::uncommitted::{self, committed_part};
use super::scratch::{Trial, remove_scratch};
use super::series;
use super::settle::{audit_landing, hold_for_landing, settle_note};
use super::update::require_resolved;
use crate::base::{Code, Problem, Result, SessionId};
use crate::config::Config;
use crate::protocol::Context;
use crate::sessions::{self, check_message};
use crate::store::audit::AuditType;

/// A target that moves during each of this many runs of the tests is left to a person.
const MOST_TRIES: usize = 3;

/// An integration that has passed every check that needs no command.
pub(super) struct Plan<'a> {
    pub config: &'a Config,
    pub held: &'a Held,
    pub request: &'a IntegrateRequest,
    pub review: &'a Review,
    pub candidate: Candidate,
    pub branch: Option<Branch<'a>>,
    pub intent: Intent,
    pub progress: &'a (dyn Fn(Step) + Sync),
}

/// Returns a message for an integration, and what would stop it whatever the message.
pub fn propose_commit(
    cx: &Context,
    id: &SessionId,
    request: &IntegrateRequest,
) -> Result<CommitProposal> {
    let (message, source) = commit_message(cx, id)?;
    let mut branch = cx.store.read(|tx| tx.branched(id))?.into_iter().next().map(|(name, _)| name);
    if let Some(name) = &branch
        && cx.project.repository()?.tip(name)?.is_none()
    {
        branch = None;
    }
    let obstacle = check_landing(cx, id, request).err();
    let has_commits = !commits_so_far(cx, &require_worktree(cx, id)?)?.is_empty();
    Ok(CommitProposal {
        obstacle,
        message,
        source,
        has_commits,
        marks: reviewed_marks(cx, id)?,
        branch,
    })
}

/// Returns the review that would land, unless it changes nothing, or conflicts with the target or
/// with the user's own changes.
pub fn check_landing(cx: &Context, id: &SessionId, request: &IntegrateRequest) -> Result<Review> {
    let worktree = require_worktree(cx, id)?;
    let review = open_review(cx, &worktree, request.tree.as_deref(), request.base.as_deref())?;
    let (target, candidate) = build(cx, &worktree, &review, request)?;
    // Whatever else holds the checkout up may have passed by then.
    match Landing::unlocked(cx.project.repository()?)?.check(
        &target,
        &candidate.tip,
        &candidate.tree,
    ) {
        Err(problem) if problem.code == Code::CheckoutOverlaps && request.branch.is_none() => {
            Err(problem)
        }
        _ => Ok(review),
    }
}

/// Returns the target, and what it would hold.
fn build(
    cx: &Context,
    worktree: &Worktree,
    review: &Review,
    request: &IntegrateRequest,
) -> Result<(String, Candidate)> {
    let (repository, name) = (cx.project.repository()?, &worktree.name);
    let (target, tip) = match (target_of(cx, worktree, request.onto.as_deref()), &request.branch) {
        // On a detached head, a new branch starts where the session did.
        (Err(problem), Some(branch)) if problem.code == Code::TargetMissing => {
            (branch.clone(), committed_part(repository, &review.base)?)
        }
        (target, _) => (target.clone()?, candidate::tip(repository, &target?)?),
    };

    let candidate = candidate::build(repository, &review.trees(), &request.only, &target, tip).map_err(|problem| match problem.code {
        Code::MergeConflict if worktree.adopted => problem.hint(format!("Nothing was changed. {}", super::adopt::how_to_update(worktree, &target))),
        Code::MergeConflict => problem.hint(format!("Nothing was changed. `anvil worktrees update {name}` asks its agent to resolve it.")),
        Code::NothingToIntegrate => problem.hint(format!("Ask for more with `anvil sessions send {name} TEXT`, or run `anvil worktrees discard {name}`.")),
        _ => problem,
    })?;
    require_resolved(cx, &worktree.first_name, review, &candidate)?;
    Ok((target, candidate))
}

/// Commits the latest review, or the chosen part, on the target branch.
pub async fn integrate(
    cx: &Context,
    held: Held,
    request: &IntegrateRequest,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<Integration> {
    request.message.iter().try_for_each(|message| {
        check_message(message, "commit message").map_err(|it| it.hint("Say what the change does."))
    })?;
    request.override_reason.iter().try_for_each(|reason| {
        check_message(reason, "reason")
            .map_err(|it| it.hint("Say why it should land with failing tests."))
    })?;
    let (held, landing) = hold_for_landing(cx, held, progress)?;
    // Both locks stay held, so every try lands the same review.
    let review = open_review(cx, &held.worktree, request.tree.as_deref(), request.base.as_deref())?;
    let attempt = || try_to_land(cx, (&held, &landing), &review, request, progress);
    for _ in 1..MOST_TRIES {
        match attempt().await {
            Err(problem) if problem.code == Code::TargetMoved => progress(Step::Retrying),
            outcome => return outcome,
        }
    }
    attempt().await
}

/// Builds, checks and lands the review on the target's tip as it is now.
async fn try_to_land(
    cx: &Context,
    (held, landing): (&Held, &Landing),
    review: &Review,
    request: &IntegrateRequest,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<Integration> {
    let (config, repository, id) = (&cx.config()?, cx.project.repository()?, &held.session.id);
    progress(Step::Merging);
    let name = &held.session.name;
    let (target, candidate) = build(cx, &held.worktree, review, request)?;
    let branch =
        request.branch.as_ref().map(|name| Branch::plan(cx, id, name, &candidate)).transpose()?;
    match &branch {
        Some(branch) => branch.require_free(landing)?,
        None => drop(landing.check(&target, &candidate.tip, &candidate.tree)?),
    }
    repository.require_identity()?;

    let scratch = format!("{name}-candidate-{}", SessionId::random().short());
    let intent = Intent {
        session: id.clone(),
        by: cx.redactor().text(&cx.actor(request.by.as_deref())).into_string(),
        branch: target,
        old: candidate.tip.clone(),
        new: None,
        scratch: Some(config.worktree.parent(repository).join(scratch).into()),
        placeholder: branch.as_ref().filter(|it| it.old.is_none()).map(|it| it.name.to_owned()),
        checkout: None,
        purpose: Purpose::Integrate { base: review.base.clone(), chosen: candidate.chosen.clone() },
    };
    landing.note(&intent)?;
    let plan = Plan { config, held, request, review, candidate, branch, intent, progress };
    let landed = land(cx, &plan, landing).await;
    let cleaned = remove_scratch(cx, &plan.intent);
    let settled = settle_note(cx, landing, Some(&held.lock));
    let mut integration = landed?;
    integration.warnings.extend(
        [settled.err(), cleaned.err()].into_iter().flatten().map(|problem| problem.with_hint()),
    );
    integration.warnings.extend(super::visits::is_visited(cx, &held.worktree).then(|| {
        format!("A shell or an editor is open in {name}. What changed there since the review has not landed, and stays.")
    }));
    integration.warnings.extend(config.untrusted.iter().map(|file| {
        format!("{file} is not trusted, so it did not count. Read it, then run `anvil trust`.")
    }));
    let left = recorded_review(cx, id, None)?
        .filter(|left| request.branch.is_none() && left.number > review.number);
    integration.remaining = left.map_or(0, |left| left.files.len());
    Ok(integration)
}

async fn land(cx: &Context, plan: &Plan<'_>, landing: &Landing) -> Result<Integration> {
    let Plan { held, request, candidate, intent, .. } = plan;
    let (repository, id) = (cx.project.repository()?, &held.session.id);
    let mut drafts = series::drafts(cx, plan)?;
    let mut trial = Trial::new(cx, plan)?;
    trial.run_commit_hooks(&mut drafts).await?;
    let tests = trial.test().await?;
    // Tests that a person stopped are not tests that they overrode.
    sessions::refuse_if_stopped(cx, id)?;
    let overridden = !tests.is_verified();
    if overridden && request.override_reason.is_none() {
        let lacking = uncommitted::lacking(repository, &plan.review.base, &candidate.tip)?;
        return Err(tests_failed(&held.worktree, plan.review, intent, &tests, lacking));
    }

    (plan.progress)(Step::Landing);
    let parents =
        plan.branch.as_ref().map_or(std::slice::from_ref(&candidate.tip), |it| &it.parents);
    let commits = series::commit_all(cx, plan, parents, &drafts)?;
    let commit = commits.last().expect("an integration has a commit").clone();
    sessions::refuse_if_stopped(cx, id)?;
    let branch = request.branch.as_ref().unwrap_or(&intent.branch);
    let size = DiffSize::of(&changed_files(
        cx,
        &Trees { old: candidate.tip.clone(), new: commit.clone() },
    )?);
    if overridden {
        let details = json!({ "branch": branch, "commit": commit, "tree": candidate.tree, "tests": tests.status, "command": tests.command });
        cx.store.write(|tx| {
            audit_landing(
                cx,
                tx,
                AuditType::IntegrationOverridden,
                intent,
                request.override_reason.as_deref(),
                &details,
            )
        })?;
    }
    if let Some(branch) = &plan.branch {
        let placeholder = trial.has_placeholder().then_some(candidate.tip.as_str());
        branch.advance(cx, (id, landing), placeholder, &commit)?;
        if request.only.is_empty() {
            cx.store.write(|tx| tx.settle_by_branch(id, plan.review.number))?;
            let _the_commit_stands = crate::services::stop_all(cx, id, "Its work went on a branch");
        }
    } else {
        landing.advance(intent, &commit, &format!("anvil: integrate {}", held.session.name))?;
    }
    Ok(Integration {
        warnings: Vec::from_iter(
            trial.run_post_commit(&commit).await.err().map(|problem| problem.message),
        ),
        commit,
        commits: if request.keeps_commits { commits } else { Vec::new() },
        branch: branch.clone(),
        previous: parents[0].clone(),
        tree: candidate.tree.clone(),
        size,
        tests,
        overridden,
        updated_branch: plan.branch.as_ref().is_some_and(|it| it.old.is_some()),
        remaining: 0,
    })
}

/// Returns the latest review, if it is the one that was named and has not landed.
pub(super) fn open_review(
    cx: &Context,
    worktree: &Worktree,
    tree: Option<&str>,
    base: Option<&str>,
) -> Result<Review> {
    require_not_discarded(worktree)?;
    let (review, name) = (bound_review(cx, &worktree.session_id, tree, base)?, &worktree.name);
    if review.base != worktree.base {
        return Err(Problem::new(
            Code::NothingToIntegrate,
            format!("The review of {name} is already integrated"),
        )
        .hint(format!(
            "If you have edited the worktree since, run `anvil worktrees harvest {name}`. If you took the commit off the branch, run `anvil worktrees undo {name}`."
        )));
    }
    Ok(review)
}

/// Returns the branch to land on. Without one of its own, it is the one checked out now.
pub(super) fn target_of(cx: &Context, worktree: &Worktree, onto: Option<&str>) -> Result<String> {
    let repository = cx.project.repository()?;
    match onto
        .map(str::to_owned)
        .or_else(|| worktree.target.clone())
        .or_else(|| repository.branch())
    {
        Some(target) if target != worktree.branch && repository.is_branch_name(&target)? => {
            Ok(target)
        }
        Some(target) => Err(Problem::new(
            Code::InvalidBranch,
            format!("`{target}` cannot be the target of {}", worktree.name),
        )
        .hint("Name one of your own branches.")),
        None => Err(Problem::new(
            Code::TargetMissing,
            format!("{} started on a detached head, so it has no target branch", worktree.name),
        )
        .hint("Check a branch out, or name one with `--onto BRANCH`.")),
    }
}

pub(super) fn tests_failed(
    Worktree { name, base, .. }: &Worktree,
    review: &Review,
    intent: &Intent,
    tests: &Tests,
    lacking: Option<(String, String)>,
) -> Problem {
    if tests.status == TestStatus::Skipped {
        let cause = tests.obstacle().unwrap_or("They were stopped.");
        return Problem::new(Code::TestsNotRun, format!("The tests did not run: {cause}"))
            .hint("Nothing was changed. To land it untested, give `--override REASON`.");
    }
    let verdict = if tests.status == TestStatus::TimedOut { "time out" } else { "fail" };
    let blame = review.tests.on_the_base().map(|it| format!(". They {it}")).unwrap_or_default();
    let without =
        lacking.as_ref().map(|(what, _)| format!(", and without {what}")).unwrap_or_default();
    let headline =
        format!("The tests {verdict} on {} with this change{without}{blame}", intent.branch);
    let mend = if review.tests.have_failed() {
        format!("Ask for a fix with `anvil worktrees fix {name}`")
    } else if let Some((_, remedy)) = lacking {
        format!("{remedy} first")
    } else if *base == intent.old {
        format!("Ask for a fix with `anvil sessions send {name} TEXT`")
    } else {
        format!("Run `anvil worktrees update {name}` and ask its agent for a fix")
    };
    Problem::new(Code::TestsFailed, with_output(&headline, &tests.output))
        .hint(format!("Nothing was changed. {mend}, or land it anyway with `--override REASON`."))
}
