//! Starts sessions of runtimes. All that can be refused is refused before anything is made, and
//! no attempt starts until all of them can.

use super::mentions;
use super::serve::authorise;
use super::steering::stop_because;
use super::workers::spawn_worker;
use crate::base::{Code, Problem, Result, SessionId, Timestamp};
use crate::config::Config;
use crate::config::schema::containment::Level;
use crate::config::schema::runtime::{RuntimeRow, Tier};
use crate::containment;
use crate::protocol::{Access, Context};
use crate::runtimes;
use crate::sessions::api::{
    AgentKind, Budget, Message, Mode, Session, SessionStatus, StartRequest,
};
use crate::sessions::tables::{NewSession, Rounds};
use crate::sessions::{self, StagedMessage, check_message, name_for};
use crate::store::{SessionLock, Tx};
use crate::worktrees::api::Worktree;
use crate::worktrees::review::Folder;
use crate::worktrees::{self, Base, Groundwork};

const MOST_ATTEMPTS: usize = 32;

/// A session that lacks only its worker.
struct Attempt {
    session: Session,
    worktree: Worktree,
    goal: StagedMessage,
    lock: SessionLock,
}

/// A runtime, with the level and the mode of its session.
type Plan<'a> = (&'a RuntimeRow, Level, Mode);

/// What a session has that its request does not say.
pub(super) struct Particulars<'a> {
    /// In place of one that is made of its goal.
    pub name: Option<&'a str>,
    pub group: Option<String>,
    /// Runs in the change that makes the session. If it fails, there is none.
    pub record: &'a dyn Fn(&Tx, &SessionId) -> Result<()>,
}

/// Returns the level and the mode of a session that asks for neither.
pub(super) fn configured(config: &Config, row: &RuntimeRow) -> (Level, Mode) {
    let level = row.sandbox.backend.or(config.session.sandbox);
    (level.unwrap_or_default(), sessions::configured_mode(config, row))
}

/// Refuses all that the caller cannot have, and returns a plan for each attempt.
pub(super) fn check<'a>(
    cx: &Context,
    config: &'a Config,
    request: &StartRequest,
    base: &Base,
) -> Result<Vec<Plan<'a>>> {
    let each = request.attempts.max(1) as usize;
    let total = each.saturating_mul(request.runtimes.len());
    if !(1..=MOST_ATTEMPTS).contains(&total) {
        return Err(Problem::usage(format!("That would be {total} attempts"))
            .hint(format!("Ask for between 1 and {MOST_ATTEMPTS}.")));
    }
    let mut plans = Vec::new();
    for id in &request.runtimes {
        let (row, _) = runtimes::launchable(cx, config, id)?;
        let (level, configured) = configured(config, row);
        let (level, mode) = (request.level.unwrap_or(level), request.mode.unwrap_or(configured));
        if mode > configured {
            authorise(cx, Access::Person("raise a mode"))?;
        }
        sessions::check_mode(row, level, mode)?;
        request.model.iter().chain(&row.model).try_for_each(|it| runtimes::check_model(row, it))?;
        containment::check_level(cx, config, row, level)?;
        row.context_path().map(|path| worktrees::check_context_path(cx, base, path)).transpose()?;
        if request.fixes > 0 && config.due_tests(&row.id)?.is_none() {
            return Err(Problem::new(Code::TestsNotConfigured, "There are no tests to fix")
                .hint("Set their command with `anvil init --test-command LINE`."));
        }
        if let Some(reviewer) = &request.reviewer {
            check(cx, config, &for_reviewer(cx, config, reviewer, level)?, base)?;
        }
        plans.extend(std::iter::repeat_n((row, level, mode), each));
    }
    Ok(plans)
}

/// Returns the request for the reviewer of a session at `level`. It is contained if that one is.
pub(super) fn for_reviewer(
    cx: &Context,
    config: &Config,
    id: &str,
    level: Level,
) -> Result<StartRequest> {
    let (row, _) = runtimes::launchable(cx, config, id)?;
    if row.tier() != Tier::PerAction {
        let message = format!(
            "{} is not sure to ask before it acts, so it cannot be held to the mode plan",
            row.id
        );
        return Err(Problem::new(Code::ModeRefused, message)
            .hint("Choose a reviewer that `anvil runtimes` lists as per-action."));
    }
    let own = configured(config, row).0;
    Ok(StartRequest {
        runtimes: vec![row.id.clone()],
        level: Some(if own.is_contained() { own } else { level }),
        mode: Some(Mode::Plan),
        ..StartRequest::default()
    })
}

/// Starts one session, on a base and with a goal that are settled.
pub(super) fn start_one(
    cx: &Context,
    config: &Config,
    (request, goal): (&StartRequest, &Message),
    base: &Base,
    particulars: &Particulars,
) -> Result<Session> {
    let plan = check(cx, config, request, base)?[0];
    worktrees::check_area(cx, base)?;
    let Attempt { session, lock, .. } =
        prepare_attempt(cx, config, (request, goal), base, plan, particulars)?;
    spawn_worker(cx, &session.id, lock).map(|()| session)
}

/// Gives each attempt a session, a worktree and a detached worker.
pub(super) fn start(cx: &Context, request: &StartRequest) -> Result<Vec<Session>> {
    check_message(&request.goal, "goal")?;
    let base = worktrees::check_base(cx, request.base.as_deref())?;
    let config = cx.config()?;
    let plans = check(cx, &config, request, &base)?;
    let (attachments, has_mentions) = (request.attachments.clone(), request.has_mentions);
    let goal = Message { attachments, has_mentions, ..Message::new(&request.goal) };
    let goal = mentions::attach(cx, None, &goal)?;
    let base = if request.takes_uncommitted { base.with_uncommitted(cx, &config)? } else { base };
    worktrees::check_area(cx, &base)?;
    let group = (plans.len() > 1).then(|| uuid::Uuid::new_v4().to_string());
    let particulars = Particulars { name: None, group, record: &|_, _| Ok(()) };
    let mut prepared = Vec::new();
    for plan in plans {
        match prepare_attempt(cx, &config, (request, &goal), &base, plan, &particulars) {
            Ok(attempt) => prepared.push(attempt),
            Err(problem) => return Err(call_off(cx, &[], prepared, problem)),
        }
    }
    let (mut started, mut prepared) = (Vec::new(), prepared.into_iter());
    while let Some(Attempt { session, lock, .. }) = prepared.next() {
        if let Err(problem) = spawn_worker(cx, &session.id, lock) {
            return Err(call_off(cx, &started, prepared.collect(), problem));
        }
        started.push(session);
    }
    Ok(started)
}

/// Ends the other attempts after one could not start, and names in `problem` those that remain.
fn call_off(
    cx: &Context,
    started: &[Session],
    prepared: Vec<Attempt>,
    mut problem: Problem,
) -> Problem {
    let mut left = Vec::new();
    for session in started {
        let stopped = stop_because(cx, &session.id, "Another attempt could not start");
        let state = if stopped.is_ok() { "was stopped" } else { "is still running" };
        left.push(format!("{} {state}", session.name));
    }
    for attempt in prepared {
        if take_back(cx, &attempt).is_err() {
            left.push(format!("{} was made and has not run", attempt.session.name));
        }
    }
    if !left.is_empty() {
        problem.message += &format!("\nOf the other attempts, {}.", left.join(", "));
    }
    problem
}

/// No agent has run in the worktree, so it holds nobody's work.
fn take_back(cx: &Context, Attempt { session, worktree, goal, .. }: &Attempt) -> Result<()> {
    Folder::open(cx.project.repository()?, &worktree.first_name, &worktree.path)?
        .remove(Some(&worktree.branch))?;
    cx.store.write(|tx| {
        tx.delete_worktree(&session.id)?;
        tx.delete_session(&session.id)
    })?;
    sessions::unstage(cx, goal);
    Ok(())
}

fn prepare_attempt(
    cx: &Context,
    config: &Config,
    (request, message): (&StartRequest, &Message),
    base: &Base,
    (row, level, mode): Plan,
    particulars: &Particulars,
) -> Result<Attempt> {
    let groundwork = Groundwork::lay(cx, config, base)?;
    let goal = cx.redactor().text(&message.text);
    let new = NewSession {
        id: SessionId::random(),
        name: particulars.name.map_or_else(|| name_for(goal.as_str()), str::to_owned),
        agent: row.id.clone(),
        kind: AgentKind::Runtime,
        goal,
        level,
        tier: row.tier(),
        status: SessionStatus::Running,
        budget: Budget {
            tokens: request.budget.tokens.or(config.budget.tokens),
            usd: request.budget.usd.or(config.budget.usd),
        },
        attempt_group: particulars.group.clone(),
        created_at: Timestamp::now(),
    };
    let lock = sessions::lock(cx, &new.id)?;
    let names_in_use = groundwork.names_in_use(cx, config)?;
    let goal = sessions::stage_whole(cx, message)?;
    let make = || {
        let session = cx.store.write(|tx| {
            tx.create_session(&new, &names_in_use)?;
            tx.set_mode(&new.id, mode)?;
            cx.project.area.iter().try_for_each(|area| tx.set_area(&new.id, area))?;
            if let Some(model) = request.model.as_ref().or(row.model.as_ref()) {
                tx.set_model(&new.id, &cx.redactor().text(model))?;
            }
            if request.fixes > 0 || request.reviewer.is_some() {
                let reviewer =
                    request.reviewer.as_ref().and_then(|id| Some(config.runtime(id)?.id.clone()));
                tx.set_rounds(
                    &new.id,
                    &Rounds { fixes: request.fixes, reviewer, ..Rounds::default() },
                )?;
            }
            (particulars.record)(tx, &new.id)?;
            goal.queue(tx, &new.id)?;
            tx.session(&new.id)
        })?;
        match worktrees::create_worktree(cx, config, &session, base, groundwork) {
            Ok(worktree) => Ok((session, worktree)),
            Err(problem) => cx.store.write(|tx| tx.delete_session(&new.id)).and(Err(problem)),
        }
    };
    let (session, worktree) = make().inspect_err(|_| sessions::unstage(cx, &goal))?;
    Ok(Attempt { session, worktree, goal, lock })
}
