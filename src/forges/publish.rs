//! Pushes a review, and opens or updates its one pull request. Every step can be repeated.
//!
//! A push only ever adds a commit to the tip that the worktree has all of.

use super::api::{Proposal, PublishRequest, Published};
use super::description;
use super::dialects::{NewPull, Pull};
use super::follow::{follow_merge, published, read_again, shown};
use super::forge::{Forge, remote_of, site_of};
use super::issue::IssueGoal;
use super::login::TOKEN_VARIABLES;
use super::record::{Publication, Push, own_ref};
use crate::base::text::first_few;
use crate::base::{Code, Problem, Result, SessionId};
use crate::git::Remote;
use crate::protocol::Context;
use crate::sessions::api::Session;
use crate::sessions::{self, check_message};
use crate::worktrees::api::{
    IntegrateRequest, MessageSource, PullRequest, PullState, Review, Step, Trees, Update,
    WorktreeChange, WorktreeChanged,
};
use crate::worktrees::{self, Destination, Held, Outgoing};

const MOST_TRIES: usize = 3;

/// Returns a commit message, and what the agent said in it below the subject.
fn message_for(cx: &Context, session: &Session) -> Result<(String, Option<String>)> {
    let (message, source) = worktrees::proposed_message(cx, &session.id)?;
    let (rest, trailer) = message.rsplit_once('\n').unwrap_or_default();
    if source != MessageSource::Goal {
        let account = rest.split_once("\n\n").map(|(_, body)| body.trim().to_owned());
        return Ok((message, account.filter(|it| !it.is_empty())));
    }
    let of_issue = IssueGoal::of(&session.goal)
        .map(|it| format!("{}\n\nRefs #{}\n\n{trailer}", it.title, it.number));
    Ok((of_issue.unwrap_or(message), None))
}

pub fn propose(cx: &Context, id: &SessionId) -> Result<Proposal> {
    let worktree = worktrees::require_worktree(cx, id)?;
    let (_, target) = worktrees::review_to_publish(cx, &worktree, &IntegrateRequest::default())?;
    let place = site_of(cx, &remote_of(cx, Some(&target))?)?.0.place();
    Ok(Proposal { place, target, message: message_for(cx, &sessions::get(cx, id)?)?.0 })
}

struct Job<'a> {
    forge: &'a Forge,
    git: Remote<'a>,
    held: &'a Held,
    review: Review,
    request: IntegrateRequest,
    progress: &'a (dyn Fn(Step) + Sync),
}

pub async fn publish(
    cx: &Context,
    held: &Held,
    PublishRequest { commit: request, is_draft }: &PublishRequest,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<Published> {
    let (id, repository) = (&held.session.id, cx.project.repository()?);
    for (text, noun) in [(&request.message, "commit message"), (&request.override_reason, "reason")]
    {
        text.iter()
            .try_for_each(|text| check_message(text, noun).map_err(|it| it.hint("Write one.")))?;
    }
    if let Some(branch) = &request.branch
        && !repository.is_branch_name(branch)?
    {
        repository.require_new_branch(branch)?;
    }
    let (review, target) = worktrees::review_to_publish(cx, &held.worktree, request)?;
    let (message, account) = message_for(cx, &held.session)?;
    let message = Some(request.message.clone().unwrap_or(message));
    let request =
        IntegrateRequest { message, only: Vec::new(), keeps_commits: false, ..request.clone() };
    let earlier = cx.store.read(|tx| tx.publication(id))?;
    let remote = earlier
        .as_ref()
        .map_or_else(|| remote_of(cx, Some(&target)), |it| Ok(it.remote.clone()))?;
    let forge = &Forge::open(cx, &remote)?;
    let unless_stopped = || sessions::refuse_if_stopped(cx, id);
    let job = Job { forge, git: forge.git(&unless_stopped)?, held, review, request, progress };
    let done = async {
        let (mut publication, pull) = job.resume(earlier, &target)?;
        let target = pull.as_ref().map_or(target.clone(), |pull| pull.target.clone());
        let (outgoing, pushed) = job.push(&mut publication, &target, pull.as_ref()).await?;
        job.present(publication, pull, (&target, *is_draft), (outgoing, pushed), account.as_deref())
    };
    done.await.map_err(|problem| forge.masked(problem))
}

impl Job<'_> {
    /// Returns the publication to go on with, and its open pull request. It proves the login too.
    fn resume(
        &self,
        earlier: Option<Publication>,
        target: &str,
    ) -> Result<(Publication, Option<Pull>)> {
        let (Forge { cx, .. }, Held { session, worktree, .. }) = (self.forge, self.held);
        let (id, name, last) = (&session.id, &session.name, worktree.pull_request.as_ref());
        let has_pushed = |it: &Publication| it.held.is_some() || !it.attempts.is_empty();
        let is_over = last.is_some_and(|it| it.merge_commit.is_some());
        let Some(publication) = earlier.filter(|it| has_pushed(it) && !is_over) else {
            return self.begin(target);
        };
        let pull = match last {
            Some(last) => Some(read_again(self.forge, last)?),
            None => self.find(&publication)?,
        };
        let wants_another =
            self.request.branch.as_ref().is_some_and(|it| *it != publication.branch);
        let Some(pull) = pull else {
            return if wants_another { self.begin(target) } else { Ok((publication, None)) };
        };
        if last.is_none_or(|last| last.state != pull.state) {
            self.show(&shown(&pull, &publication))?;
        }
        let number = pull.number;
        let wants_elsewhere = self.request.onto.as_ref().is_some_and(|it| *it != pull.target);
        match pull.state {
            PullState::Open if !cx.project.repository()?.is_branch_name(&pull.target)? => {
                Err(self.forge.client.not_understood())
            }
            PullState::Open if wants_another || wants_elsewhere => {
                let message =
                    format!("{name} has #{number}, from {} into {}", pull.branch, pull.target);
                Err(Problem::new(Code::PullRequestExists, message).hint(
                    "Leave out --branch and --onto, or change or close it on the forge first.",
                ))
            }
            PullState::Open => Ok((publication, Some(pull))),
            PullState::Closed if wants_another => self.begin(target),
            PullState::Closed => {
                Err(Problem::new(Code::PullRequestClosed, format!("#{number} was closed")).hint(
                    format!("Reopen it at {}, or open another with `--branch NEW-NAME`.", pull.url),
                ))
            }
            PullState::Merged => {
                follow_merge(self.forge, self.held, &pull)?;
                let hint = match worktrees::require_worktree(cx, id)?.status.is_open() {
                    true => format!(
                        "What it lacks is a new review. Read it with `anvil worktrees diff {name}`, then publish that."
                    ),
                    false => {
                        "It had all of this work. `anvil worktrees gc` removes the worktree.".into()
                    }
                };
                Err(Problem::new(Code::PullRequestClosed, format!("#{number} has been merged"))
                    .hint(hint))
            }
        }
    }

    /// Chooses a branch that nobody has on the remote.
    fn begin(&self, target: &str) -> Result<(Publication, Option<Pull>)> {
        let Forge { cx, client, remote, .. } = self.forge;
        client.get("")?;
        let wanted = self.request.branch.as_ref().unwrap_or(&self.held.worktree.branch);
        let taken = self.git.branches(&[&format!("{wanted}*")])?;
        let earlier = self.held.worktree.pull_request.as_ref().map(|pull| &pull.branch);
        let is_free =
            |name: &String| !taken.contains_key(name) && name != target && Some(name) != earlier;
        if self.request.branch.is_some() && !is_free(wanted) {
            return Err(Problem::new(
                Code::BranchExists,
                format!("The branch {wanted} of {remote} is taken"),
            )
            .hint("Nothing was pushed. Choose another name."));
        }
        let mut names =
            [wanted.clone()].into_iter().chain((2..).map(|number| format!("{wanted}-{number}")));
        let branch = names.find(is_free).expect("the names never end");
        let (id, publication) = (
            &self.held.session.id,
            Publication { remote: remote.clone(), branch, ..Publication::default() },
        );
        cx.store.write(|tx| {
            tx.end_publication(id)?;
            tx.set_publication(id, &cx.redactor().json(&publication))
        })?;
        Ok((publication, None))
    }

    /// Finds the pull request that an earlier try opened, or a person did.
    fn find(&self, publication: &Publication) -> Result<Option<Pull>> {
        let mut found = self.forge.dialect.find(&self.forge.client, &publication.branch)?;
        let is_ours = publication.held.is_some();
        found.retain(|it| publication.knows(&it.head) || (is_ours && it.state == PullState::Open));
        Ok(found.into_iter().min_by_key(|it| it.state))
    }

    fn show(&self, shown: &PullRequest) -> Result<()> {
        let cx = &self.forge.cx;
        let stored = (shown.branch.as_str(), &cx.redactor().json(shown));
        cx.store.write(|tx| tx.set_pull_request(&self.held.session.id, stored, None)).map(drop)
    }

    /// Returns what the branch then holds, and whether it had to move.
    async fn push(
        &self,
        publication: &mut Publication,
        target: &str,
        pull: Option<&Pull>,
    ) -> Result<(Outgoing, bool)> {
        let Self { forge: Forge { cx, remote, .. }, git, held, review, request, progress } = self;
        let (id, name, branch) =
            (&held.session.id, &held.session.name, &publication.branch.clone());
        for _ in 0..MOST_TRIES {
            progress(Step::Fetching);
            let tips = git.branches(&[target, branch])?;
            if !tips.contains_key(target) {
                return Err(Problem::new(
                    Code::TargetMissing,
                    format!("{remote} has no branch {target}"),
                )
                .hint("Push it yourself first, or name another target with `--onto BRANCH`."));
            }
            let fetch =
                |branch, label| git.fetch(branch, &own_ref(&held.worktree.first_name, label));
            let target_tip = &fetch(target, "target")?;
            let head = tips.get(branch).map(|_| fetch(branch, "branch")).transpose()?;
            if let Some(head) = &head {
                publication.confirm(cx, id, head)?;
                let Some(known) = &publication.held else {
                    return Err(Problem::new(
                        Code::BranchExists,
                        format!("Someone else has made {remote}/{branch}"),
                    )
                    .hint("Nothing was pushed. Publish with `--branch NEW-NAME`."));
                };
                if known.new != *head {
                    let theirs = cx.project.repository()?.commits_between(&known.new, head)?;
                    let what = if theirs.is_empty() {
                        "it was rewound".into()
                    } else {
                        first_few(&theirs)
                    };
                    let message = format!("Someone else has pushed to {remote}/{branch}: {what}");
                    return Err(Problem::new(Code::BranchMoved, message).hint(format!(
                        "Nothing was pushed. `anvil worktrees pull {name}` takes that into the worktree. Read the new review, then publish again."
                    )));
                }
            }
            let (target, head) = (&format!("{remote}/{target}"), head.as_ref());
            let destination = Destination { branch, head, target, target_tip };
            let outgoing =
                worktrees::commit_outgoing(cx, held, (review, request), &destination, *progress)
                    .await?;
            if Some(&outgoing.commit) == head {
                return Ok((outgoing, false));
            }
            progress(Step::Pushing);
            git.run_pre_push((branch, head), &outgoing.commit, &TOKEN_VARIABLES)?;
            sessions::refuse_if_stopped(cx, id)?;
            pull.map_or(Ok(()), |pull| self.require_still_open(pull.number))?;
            publication.attempts.push(Push {
                change: Trees { old: outgoing.fork.clone(), new: outgoing.commit.clone() },
                reviewed_tree: review.tree.clone(),
                tests: outgoing.tests.status,
                by: cx.actor(request.by.as_deref()),
                override_reason: request.override_reason.clone(),
            });
            publication.save(cx, id)?;
            // Cut short, it might arrive all the same, and nobody would know.
            if self.forge.git(&|| Ok(()))?.push(branch, head, &outgoing.commit)? {
                publication.confirm(cx, id, &outgoing.commit)?;
                sessions::refuse_if_stopped(cx, id).map_err(|problem| {
                    problem.hint(format!(
                        "It was already on its way, and is on {remote}/{branch}. Publish again for the pull request's text."
                    ))
                })?;
                return Ok((outgoing, true));
            }
        }
        Err(Problem::new(Code::BranchMoved, format!("{remote}/{branch} keeps moving"))
            .hint("Try again later."))
    }

    /// The tests may have taken long.
    fn require_still_open(&self, number: u64) -> Result<()> {
        match self.forge.dialect.read(&self.forge.client, number)?.state {
            PullState::Open => Ok(()),
            state => Err(Problem::new(
                Code::PullRequestClosed,
                format!("#{number} was {state} meanwhile"),
            )
            .hint("Nothing was pushed. Publish again, to see what is left.")),
        }
    }

    /// Opens the pull request, or brings Anvil's part of its text up to date.
    fn present(
        &self,
        mut publication: Publication,
        pull: Option<Pull>,
        (target, is_draft): (&str, bool),
        (outgoing, pushed): (Outgoing, bool),
        account: Option<&str>,
    ) -> Result<Published> {
        let (Forge { cx, client, dialect, .. }, session) = (self.forge, &self.held.session);
        (self.progress)(Step::Describing);
        let audit = cx.store.read(|tx| tx.verify_audit())?;
        let reason = self.request.override_reason.as_deref();
        let own = description::own_part(session, account, (&outgoing, reason), &audit);
        let own = cx.redactor().text(&own).into_string();
        publication.written.extend(own.lines().map(description::mark));
        publication.reviewed_tree = self.review.tree.clone();
        publication.save(cx, &session.id)?;

        let mut opened = pull.is_none();
        let pull = match pull {
            // Someone may have edited it while the tests ran.
            Some(pull) => dialect.read(client, pull.number)?,
            None => {
                let title = cx.redactor().text(self.request.message.as_deref().unwrap_or_default());
                let (title, body) = (
                    &description::title(title.as_str()),
                    &description::merged("", &own, &publication.written),
                );
                let new = NewPull { title, body, branch: &publication.branch, target, is_draft };
                // The request of a try that was killed may have arrived only now.
                dialect.open(client, &new).or_else(|problem| {
                    opened = false;
                    let hint = problem.hint.clone().unwrap_or_default();
                    let problem = problem
                        .hint(format!("{hint} The branch {} is pushed.", publication.branch));
                    self.find(&publication).ok().flatten().ok_or(problem)
                })?
            }
        };
        let mut now = PullRequest { head: outgoing.commit.clone(), ..shown(&pull, &publication) };
        if let Some(last) =
            self.held.worktree.pull_request.as_ref().filter(|it| it.number == now.number)
        {
            now.review = last.review;
            now.checks.extend(last.checks.iter().filter(|_| !pushed).cloned());
        }
        self.show(&now)?;
        let body = description::merged(&pull.body, &own, &publication.written);
        if body.trim() != pull.body.trim() {
            dialect.describe(client, pull.number, &body)?;
        }
        let summary = format!("Opened {}", now.url);
        let event = WorktreeChanged { change: WorktreeChange::Published, summary, commit: None };
        cx.store.write(|tx| {
            tx.append(&session.id, &Vec::from_iter(opened.then(|| cx.event(&event))))?;
            tx.settle_by_branch(&session.id, self.review.number)
        })?;

        let Outgoing { commit, tree, tests, mut warnings, .. } = outgoing;
        if is_draft && !pull.is_draft {
            warnings.push(format!("#{} was open already, so it is not made a draft.", pull.number));
        }
        if worktrees::checked_review(cx, &session.id)?.is_some_and(|review| review.stale) {
            warnings.push(
                "The worktree has edits that no review holds, so they are not published.".into(),
            );
        }
        let pull_request = published(cx, &session.id)?.1;
        Ok(Published { pull_request, commit, tree, tests, opened, pushed, warnings })
    }
}

/// Merges what others pushed to the branch into the worktree, where it is reviewed like the rest.
pub async fn pull(cx: &Context, held: &Held) -> Result<Update> {
    let (id, name, repository) = (&held.session.id, &held.session.name, cx.project.repository()?);
    let last = held.worktree.pull_request.as_ref();
    let earlier = cx.store.read(|tx| tx.publication(id))?;
    let Some(mut publication) =
        earlier.filter(|_| last.is_none_or(|it| it.state != PullState::Merged))
    else {
        return Err(Problem::new(Code::NotPublished, format!("{name} has no open pull request"))
            .hint(format!("Open one with `anvil worktrees publish {name}`.")));
    };
    let (forge, unless_stopped) =
        (Forge::open(cx, &publication.remote)?, || sessions::refuse_if_stopped(cx, id));
    let (cx, git) = (&forge.cx, forge.git(&unless_stopped)?);
    let fetch = |branch: &str, label| {
        git.fetch(branch, &own_ref(&held.worktree.first_name, label)).map_err(|it| forge.masked(it))
    };
    let target =
        last.map(|it| &it.target).or(held.worktree.target.as_ref()).cloned().unwrap_or_default();
    let (head, target_tip) = (fetch(&publication.branch, "branch")?, fetch(&target, "target")?);
    publication.confirm(cx, id, &head)?;
    let branch = format!("{}/{}", publication.remote, publication.branch);
    let (Some(known), Some(fork)) = (&publication.held, repository.merge_base(&head, &target_tip)?)
    else {
        return Err(Problem::new(Code::BranchExists, format!("{branch} is not made of this work"))
            .hint("Nothing was changed. Publish with `--branch NEW-NAME`."));
    };
    if known.new == head {
        return Ok(Update {
            target: branch,
            base: held.worktree.base.clone(),
            moved: false,
            conflicts: Vec::new(),
        });
    }
    let pushed = Trees { old: known.new.clone(), new: head.clone() };
    let update = worktrees::take_in(cx, held, (&branch, &pushed), &fork).await?;
    // Only now, since a review without their work would take it off the branch again.
    publication.held = Some(Trees { old: fork, new: head.clone() });
    publication.save(cx, id)?;
    if let Some(last) = last {
        let shown = cx.redactor().json(&PullRequest { head, others_pushed: false, ..last.clone() });
        cx.store.write(|tx| tx.set_pull_request(id, (&last.branch, &shown), None))?;
    }
    Ok(update)
}
