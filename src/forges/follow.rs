//! Asks the forge how a pull request stands, and has the worktree follow its merge.

use std::collections::BTreeMap;
use std::time::Duration;

use super::dialects::Pull;
use super::feedback::gather;
use super::forge::Forge;
use super::record::{Publication, own_ref};
use crate::base::text::visible_line;
use crate::base::{Code, Problem, Result, SessionId, Timestamp};
use crate::git::{ObjectId, Repository};
use crate::protocol::Context;
use crate::sessions;
use crate::worktrees::api::{Check, PullRequest, PullState, ReviewState, Trees};
use crate::worktrees::review::candidate::has_landed;
use crate::worktrees::{self, Held};

/// Each that is followed adds this to the time between two askings, which bounds the requests an hour.
const PACE: Duration = Duration::from_secs(30);

pub fn published(cx: &Context, id: &SessionId) -> Result<(Publication, PullRequest)> {
    let worktree = worktrees::require_worktree(cx, id)?;
    cx.store.read(|tx| tx.publication(id))?.zip(worktree.pull_request).ok_or_else(|| {
        Problem::new(Code::NotPublished, format!("{} has no pull request", worktree.name))
            .hint(format!("Open one with `anvil worktrees publish {}`.", worktree.name))
    })
}

pub fn refresh(cx: &Context, id: &SessionId) -> Result<PullRequest> {
    let (publication, last) = published(cx, id)?;
    refresh_through(cx, Forge::open(cx, &publication.remote).as_ref(), id, last)?;
    Ok(published(cx, id)?.1)
}

pub fn refresh_all(cx: &Context, only_due: bool) -> Result<()> {
    let worktrees = cx.store.read(|tx| tx.worktrees())?;
    let followed =
        worktrees.iter().filter_map(|it| Some((it.session_id.clone(), it.followed()?.clone())));
    let followed = Vec::from_iter(followed);
    let now = Timestamp::now();
    if followed.is_empty() || cx.store.read(|tx| tx.forge_paused_until())? > Some(now) {
        return Ok(());
    }
    let every = PACE.saturating_mul(followed.len().try_into().unwrap_or(u32::MAX));
    let mut forges = BTreeMap::new();
    for (id, last) in followed {
        if only_due && now.since(last.asked_at) < every {
            continue;
        }
        let Some(Publication { remote, .. }) = cx.store.read(|tx| tx.publication(&id))? else {
            continue;
        };
        let forge = forges.entry(remote).or_insert_with_key(|remote| Forge::open(cx, remote));
        // Such a failure is the same for the others, and may have taken a long wait.
        if let Err(problem) = refresh_through(cx, forge.as_ref(), &id, last)
            && matches!(
                problem.code,
                Code::ForgeUnreachable | Code::ForgeRateLimited | Code::LoginRefused
            )
        {
            *forge = Err(problem);
        }
    }
    Ok(())
}

/// Notes a failure beside what was known before.
fn refresh_through(
    cx: &Context,
    forge: Result<&Forge, &Problem>,
    id: &SessionId,
    last: PullRequest,
) -> Result<()> {
    let asked = forge.map_err(Problem::clone).and_then(|forge| {
        let pull = read_again(forge, &last);
        pull.and_then(|pull| take_news(forge, id, &pull)).map_err(|problem| forge.masked(problem))
    });
    let Err(problem) = asked else { return Ok(()) };
    let last = published(cx, id).map_or(last, |(_, newest)| newest);
    let shown = PullRequest { asked_at: Timestamp::now(), error: Some(problem.clone()), ..last };
    let paused_until = forge.ok().and_then(|forge| forge.client.resumes_at.get());
    cx.store.write(|tx| {
        tx.set_pull_request(id, (&shown.branch, &cx.redactor().json(&shown)), paused_until)
    })?;
    Err(problem)
}

/// Fails if the number is now another's, as after a change of the remote's URL.
pub fn read_again(forge: &Forge, last: &PullRequest) -> Result<Pull> {
    let pull = forge.dialect.read(&forge.client, last.number)?;
    if pull.branch == last.branch {
        return Ok(pull);
    }
    let message =
        format!("#{} of {} is not from {}", last.number, forge.client.site.place(), last.branch);
    Err(Problem::new(Code::ForgeNotFound, message)
        .hint(format!("Point the remote back at {}.", last.url)))
}

/// Returns the pull request as people are shown it, without its checks and reviews.
pub fn shown(pull: &Pull, publication: &Publication) -> PullRequest {
    let line = |text: &str| visible_line(text).into_owned();
    PullRequest {
        number: pull.number,
        url: line(&pull.url),
        title: line(&pull.title),
        state: pull.state,
        draft: pull.is_draft,
        branch: publication.branch.clone(),
        target: line(&pull.target),
        head: pull.head.clone(),
        reviewed_tree: publication.reviewed_tree.clone(),
        review: ReviewState::Awaited,
        checks: Vec::new(),
        unsent: 0,
        others_pushed: false,
        merge_commit: None,
        asked_at: Timestamp::now(),
        error: None,
    }
}

fn take_news(forge: &Forge, id: &SessionId, pull: &Pull) -> Result<()> {
    let Forge { cx, client, dialect, .. } = forge;
    let (publication, last) = published(cx, id)?;
    let PullRequest { review, checks, merge_commit, .. } = last;
    let mut shown = PullRequest { review, checks, merge_commit, ..shown(pull, &publication) };
    let mut feedback = Vec::new();
    if pull.state == PullState::Open {
        let runs = if pull.head.is_empty() { Vec::new() } else { dialect.runs(client, pull)? };
        let (review, comments) = dialect.reviews(client, pull.number)?;
        feedback = gather(forge, id, &runs, comments)?;
        let checks = runs.into_iter().map(|run| Check { name: run.name, status: run.status });
        (shown.review, shown.checks) = (review, checks.collect());
        // For a moment after a push, a forge may still name the head before it.
        let repository = cx.project.repository()?;
        let is_earlier = (publication.held.as_ref())
            .map_or(Ok(false), |held| repository.is_ancestor(&pull.head, &held.new))?;
        shown.others_pushed =
            !(pull.head.is_empty() || is_earlier || publication.knows(&pull.head));
    }
    cx.store.write(|tx| {
        let is_current =
            tx.set_pull_request(id, (&shown.branch, &cx.redactor().json(&shown)), None)?;
        if is_current { tx.replace_feedback(id, &feedback) } else { Ok(()) }
    })?;
    // While something works on the session, the merge waits for a later asking.
    if pull.state == PullState::Merged
        && shown.merge_commit.is_none()
        && let Some(lock) = cx.store.lock_session(id, Duration::from_millis(200))?
        && !sessions::get(cx, id)?.status.is_live()
    {
        follow_merge(forge, &worktrees::hold(cx, id, lock)?, pull)?;
    }
    Ok(())
}

/// Has the worktree follow a merge, of whichever kind.
pub fn follow_merge(forge: &Forge, held: &Held, pull: &Pull) -> Result<()> {
    let (cx, id) = (&forge.cx, &held.session.id);
    let (mut publication, last) = published(cx, id)?;
    if last.number != pull.number || last.merge_commit.is_some() {
        return Ok(());
    }
    let repository = cx.project.repository()?;
    publication.confirm(cx, id, &pull.head)?;
    let (Some(change), true) = (&publication.held, repository.is_branch_name(&pull.target)?) else {
        return Err(forge.client.not_understood());
    };
    let own = own_ref(&held.worktree.first_name, "target");
    let tip = forge.git(&|| Ok(()))?.fetch(&pull.target, &own)?;
    let commit = match &pull.merge_commit {
        Some(commit) if repository.is_ancestor(commit, &tip)? => commit.clone(),
        _ if has_landed(repository, change, &tip)? => tip,
        _ => {
            let message = format!(
                "#{} is merged, but {}/{} does not have it",
                pull.number, forge.remote, pull.target
            );
            return Err(
                Problem::new(Code::LandingDropped, message).hint("The worktree stays as it is.")
            );
        }
    };
    let change = &merged_part(repository, change, &pull.head, &commit)?;
    let by = format!("{} on {}", pull.merged_by, forge.client.site.host());
    worktrees::settle_merge(cx, held, change, (&pull.target, &commit), by.trim_start())?;
    let PullRequest { review, checks, .. } = last;
    let shown =
        PullRequest { review, checks, merge_commit: Some(commit), ..shown(pull, &publication) };
    cx.store.write(|tx| {
        tx.set_pull_request(id, (&shown.branch, &cx.redactor().json(&shown)), None)?;
        tx.replace_feedback(id, &[])
    })
}

/// Returns as much of the `published` change as the `merge` took. A push may have come just after
/// it, and a forge may then name that commit as the `head` that was merged.
fn merged_part(
    repository: &Repository,
    published: &Trees,
    head: &ObjectId,
    merge: &ObjectId,
) -> Result<Trees> {
    if !repository.is_ancestor(head, &published.new)? {
        return Ok(published.clone());
    }
    let up_to = |tip: &ObjectId| {
        let old = repository.merge_base(tip, &published.old)?.unwrap_or(published.old.clone());
        Ok(Trees { old, new: tip.clone() })
    };
    let mut part = up_to(head)?;
    while part.old != part.new {
        if has_landed(repository, &part, merge)? {
            return Ok(part);
        }
        part = up_to(&repository.parent_of(&part.new)?)?;
    }
    up_to(head)
}
