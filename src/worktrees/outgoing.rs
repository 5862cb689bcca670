//! Commits a review for a branch of a remote. It is tried like an integration, and moves no branch.

use super::api::{FlagCode, IntegrateRequest, MessageSource, Review, Step, Tests, Worktree};
use super::integrate::{Plan, open_review, target_of, tests_failed};
use super::lookup::Held;
use super::message::commit_message;
use super::review::candidate::{self, Candidate};
use super::review::landing::{Intent, Purpose};
use super::review::uncommitted::{self, committed_part, lacking};
use super::scratch::{Trial, remove_scratch};
use super::series;
use super::settle::hold_for_landing;
use super::update::require_resolved;
use crate::base::text::{count, first_few};
use crate::base::{Code, Problem, Result, SessionId};
use crate::git::ObjectId;
use crate::protocol::Context;
use crate::sessions;

/// What a remote holds now.
pub struct Destination<'a> {
    pub branch: &'a str,
    /// The branch's tip, if it is there. The worktree must have all that it holds.
    pub head: Option<&'a ObjectId>,
    /// The target as people call it, such as `origin/main`.
    pub target: &'a str,
    pub target_tip: &'a ObjectId,
}

pub struct Outgoing {
    /// The branch's own tip, if that has the work already.
    pub commit: ObjectId,
    pub tree: ObjectId,
    /// The commit of the target from which the change counts.
    pub fork: ObjectId,
    pub tests: Tests,
    pub warnings: Vec<String>,
}

/// Returns the latest review if it is the one that was named, and its target.
pub fn review_to_publish(
    cx: &Context,
    worktree: &Worktree,
    request: &IntegrateRequest,
) -> Result<(Review, String)> {
    let review = open_review(cx, worktree, request.tree.as_deref(), request.base.as_deref())?;
    Ok((review, target_of(cx, worktree, request.onto.as_deref())?))
}

/// Returns the message that the agent wrote, or else the goal as one.
pub fn proposed_message(cx: &Context, id: &SessionId) -> Result<(String, MessageSource)> {
    commit_message(cx, id)
}

/// Makes a commit that follows the branch's tip, and whose history has nothing that the remote lacks.
pub async fn commit_outgoing(
    cx: &Context,
    held: &Held,
    (review, request): (&Review, &IntegrateRequest),
    destination: &Destination<'_>,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<Outgoing> {
    let (config, repository) = (&cx.config()?, cx.project.repository()?);
    if request.override_reason.is_none() {
        refuse_secrets(review)?;
    }
    let (candidate, warnings) = build(cx, &held.worktree, review, destination)?;
    repository.require_identity()?;
    let (session, worktree) = (held.session.clone(), held.worktree.clone());
    let same = Held { session, worktree, lock: held.lock.duplicate()? };
    // Its note is what clears the scratch worktree away after a kill.
    let (_, landing) = hold_for_landing(cx, same, progress)?;
    let suffix = format!("candidate-{}", SessionId::random().short());
    let for_hooks = match repository.require_new_branch(destination.branch) {
        Ok(()) => destination.branch.to_owned(),
        Err(_) => format!("{}-{suffix}", held.worktree.branch),
    };
    let scratch = format!("{}-{suffix}", held.session.name);
    let intent = Intent {
        session: held.session.id.clone(),
        by: String::new(),
        branch: destination.target.to_owned(),
        old: candidate.tip.clone(),
        new: None,
        scratch: Some(config.worktree.parent(repository).join(scratch).into()),
        placeholder: Some(for_hooks.clone()),
        checkout: None,
        purpose: Purpose::Integrate { base: review.base.clone(), chosen: candidate.chosen.clone() },
    };
    landing.note(&intent)?;
    let request = &IntegrateRequest { branch: Some(for_hooks), ..request.clone() };
    let plan = Plan { config, held, request, review, candidate, branch: None, intent, progress };
    let made = try_and_commit(cx, &plan, destination.head).await;
    let cleaned = remove_scratch(cx, &plan.intent);
    landing.clear();
    let (commit, tests) = made?;
    let warnings = warnings.into_iter().chain(cleaned.err().map(|it| it.with_hint())).collect();
    Ok(Outgoing { commit, tree: plan.candidate.tree, fork: plan.candidate.tip, tests, warnings })
}

fn refuse_secrets(review: &Review) -> Result<()> {
    let flagged = review.flags.iter().filter(|flag| flag.code == FlagCode::Secret);
    let paths = Vec::from_iter(flagged.map(|flag| flag.path.clone()));
    if paths.is_empty() {
        return Ok(());
    }
    let message = format!("The change adds what looks like a secret to {}", first_few(&paths));
    Err(Problem::new(Code::SecretFlagged, message).hint(
        "Nothing was pushed, since a push cannot be taken back. Remove it, or give `--override REASON`.",
    ))
}

/// Puts the change on the last commit that its base shares with the remote. Usually that is the
/// base itself, and the tree is the review's own.
fn build(
    cx: &Context,
    worktree: &Worktree,
    review: &Review,
    &Destination { head, target, target_tip, .. }: &Destination,
) -> Result<(Candidate, Vec<String>)> {
    let (repository, name) = (cx.project.repository()?, &worktree.name);
    let committed = committed_part(repository, &review.base)?;
    let mut fork = repository.merge_base(&committed, target_tip)?.ok_or_else(|| {
        Problem::new(Code::TargetMissing, format!("{name} shares no history with {target}"))
            .hint("Name another target with `--onto BRANCH`. In a shallow clone, fetch more first.")
    })?;
    // What the branch has gained of its target must not be taken out again.
    if let Some(head) = head
        && let Some(later) = repository.merge_base(head, target_tip)?
        && repository.is_ancestor(&fork, &later)?
    {
        fork = later;
    }
    // What it was built on, such as an earlier task's result, has arrived there since.
    if committed != review.base && lacking(repository, &review.base, target_tip)?.is_none() {
        fork = target_tip.clone();
    }
    let unpushed = repository.commits_between(target_tip, &committed)?;
    let yours = format!("{} that {target} lacks", count(unpushed.len(), "commit"));
    let built = candidate::build(repository, &review.trees(), &[], target, fork);
    let candidate = built.map_err(|problem| match problem.code {
        Code::MergeConflict if !unpushed.is_empty() => Problem::new(
            Code::BuildsOnUnpushed,
            format!("The change builds on {yours}: {}", first_few(&unpushed)),
        )
        .hint("Nothing was pushed. Push that work yourself, then publish again."),
        Code::MergeConflict => problem.hint(format!(
            "Nothing was pushed. Pull {target}, and run `anvil worktrees update {name}`."
        )),
        Code::BuildsOnUncommitted => {
            problem.hint(format!("Nothing was pushed. Publish again once {target} has that work."))
        }
        _ => problem,
    })?;
    require_resolved(cx, &worktree.first_name, review, &candidate)?;
    let left_out = (!unpushed.is_empty()).then(|| {
        format!(
            "The session started from {yours}: {}. Only its own change is published, and it was tested without them.",
            first_few(&unpushed)
        )
    });
    Ok((candidate, Vec::from_iter(left_out)))
}

async fn try_and_commit(
    cx: &Context,
    plan: &Plan<'_>,
    head: Option<&ObjectId>,
) -> Result<(ObjectId, Tests)> {
    let Plan { held, request, review, candidate, intent, .. } = plan;
    let repository = cx.project.repository()?;
    let mut parents = Vec::from_iter(head.cloned());
    if !head.map_or(Ok(false), |head| repository.is_ancestor(&candidate.tip, head))? {
        parents.push(candidate.tip.clone());
    }
    let is_there = matches!((head, &parents[..]), (Some(head), [_]) if repository.tree_of(head)? == candidate.tree);
    let (mut drafts, mut trial) = (series::drafts(cx, plan)?, Trial::new(cx, plan)?);
    if !is_there {
        trial.run_commit_hooks(&mut drafts).await?;
    }
    let tests = trial.test().await?;
    sessions::refuse_if_stopped(cx, &held.session.id)?;
    if !tests.is_verified() && request.override_reason.is_none() {
        let lacking = uncommitted::lacking(repository, &review.base, &candidate.tip)?;
        return Err(tests_failed(&held.worktree, review, intent, &tests, lacking));
    }
    let mut commits =
        if is_there { parents } else { series::commit_all(cx, plan, &parents, &drafts)? };
    Ok((commits.pop().expect("there is a commit"), tests))
}
