//! One turn of a runtime: prepare the worktree, run the agent, harvest what it left.

mod background;
mod clock;
mod conversation;
mod message;
mod previews;
mod recall;
mod recorder;
mod reviewer;
mod rounds;
mod streams;

use std::path::Path;
use std::time::Duration;

use self::conversation::Conversation;
pub(super) use self::message::ATTACHED;
use crate::approvals;
use crate::base::event::{Observation, ObservationKind};
use crate::base::tasks::on_heap;
use crate::base::{Cannot, Result};
use crate::brain;
use crate::config::Config;
use crate::config::schema::runtime::RuntimeRow;
use crate::containment::{self, Purpose};
use crate::process::{Job, ORPHANS_VARIABLE};
use crate::protocol::Context;
use crate::runtimes;
use crate::runtimes::bridge::{self, Said, TurnInput};
use crate::sessions::api::{
    Mode, RuntimeConnected, Session, SessionStatus, TaskCompleted, TaskFailed, TaskStarted,
    slash_word,
};
use crate::sessions::tables::{Rounds, SessionState};
use crate::sessions::{self, Workplace, stopped_early};
use crate::tasks;
use crate::worktrees::review::loan::Loan;
use crate::worktrees::{self, Testing};

const LONGEST_REMINDER: usize = 4000;

/// How the agent's part of a turn ended.
struct Ending {
    status: SessionStatus,
    reason: Option<String>,
    exit_code: Option<i32>,
    working_time: Duration,
    plan: Option<String>,
    /// Whether another turn follows at once, so that this one's work is not yet worth testing.
    gives_way: bool,
}

pub(super) async fn run_turns(cx: &Context, workplace: &Workplace<'_>) -> Result<()> {
    loop {
        let here = super::following_a_move(cx)?;
        let mut config = here.config()?;
        let rounds = here.store.read(|tx| tx.rounds(&workplace.session))?;
        // A reviewer runs nothing, so there is nothing to set up for it.
        config.worktree.setup.take_if(|_| rounds.is_reviewer);
        here.store.hold_reserve();
        let mut ended = converse(&here, &config, workplace).await;
        if let Ok(ending) = &mut ended
            && let Some(plan) = ending.plan.take()
        {
            let settled = if rounds.is_reviewer {
                reviewer::take_as_words(&here, &workplace.session, &plan).map(|()| false)
            } else {
                message::settle_plan(&here, &workplace.session, &plan).await
            };
            match settled {
                Ok(goes_on) => ending.gives_way = goes_on,
                Err(problem) => ended = Err(problem),
            }
        }
        let here = super::following_a_move(&here)?;
        if !on_heap(|| finish_turn(&here, &config, workplace, &rounds, ended)).await? {
            return Ok(());
        }
    }
}

/// Returns whether a queued message calls for another turn.
async fn finish_turn(
    cx: &Context,
    config: &Config,
    workplace: &Workplace<'_>,
    rounds: &Rounds,
    ended: Result<Ending>,
) -> Result<bool> {
    let id = &workplace.session;
    cx.store.make_room();
    let ending = match ended {
        Ok(ending) => ending,
        Err(problem) => {
            let stop_reason = cx.store.read(|tx| tx.session_state(id))?.stop_reason;
            let status =
                if stop_reason.is_some() { SessionStatus::Stopped } else { SessionStatus::Failed };
            let reason = stop_reason.or_else(|| Some(problem.with_hint()));
            Ending {
                status,
                reason,
                exit_code: None,
                working_time: Duration::ZERO,
                plan: None,
                gives_way: false,
            }
        }
    };
    sessions::mention_settings(cx, id)?;
    tracing::info!(session = %id, status = %ending.status, code = ending.exit_code, "agent ended");
    let session = record_ending(cx, workplace, &ending)?;
    let testing =
        if ending.status == SessionStatus::Stopped || ending.gives_way || rounds.is_reviewer {
            Testing::Skip
        } else {
            Testing::Run
        };
    let mut fix = None;
    let (status, reason) =
        match worktrees::record_harvest(cx, config, &session, workplace.lock, testing).await {
            Err(problem) if ending.reason.is_none() => {
                (SessionStatus::Failed, Some(problem.with_hint()))
            }
            Err(problem) => {
                cx.record(id, &Observation::new(ObservationKind::Notice, problem.with_hint()))?;
                (ending.status, ending.reason)
            }
            Ok(review) => {
                brain::learn_from(cx, &session, &review)?;
                if ending.status == SessionStatus::Idle {
                    fix = rounds::follow(cx, id, rounds, review).await?;
                }
                (ending.status, ending.reason)
            }
        };
    cx.store.write(|tx| {
        tx.release_worktree(id)?;
        rounds::close(cx, tx, id, fix.as_ref())?;
        let goes_on = sessions::close_turn(cx, tx, id, status, reason.as_deref())?;
        tasks::note_ending(cx, tx, id, status == SessionStatus::Failed).map(|()| goes_on)
    })
}

async fn converse(cx: &Context, config: &Config, workplace: &Workplace<'_>) -> Result<Ending> {
    let id = &workplace.session;
    let session = sessions::get(cx, id)?;
    let (row, program) = runtimes::launchable(cx, config, &session.agent)?;
    let connected =
        RuntimeConnected { runtime: row.id.clone(), program: program.display().to_string() };
    let (Said { text, images }, turn, state) = open_turn(cx, workplace, &connected)?;
    let session = Session { turns: turn, ..session };
    tracing::info!(session = %id, turn, "turn opened");
    for file in config.untrusted.iter().filter(|_| turn == 1) {
        let notice = format!(
            "{file} is not trusted, so it does not count. Read it, then run `anvil trust`."
        );
        cx.record(id, &Observation::new(ObservationKind::Notice, notice))?;
    }

    if turn == 1
        && let Err(problem) = cx.store.check_disk(&cx.project.user_state_dir)
    {
        cx.record(id, &Observation::new(ObservationKind::Notice, problem.with_hint()))?;
    }
    if turn == 1 && !row.can_ask() && config.session.mode == Some(Mode::Edits) {
        let notice =
            format!("{} cannot ask before it acts, so `edits` does not hold for it.", row.id);
        cx.record(id, &Observation::new(ObservationKind::Notice, notice))?;
    }

    let worktree =
        on_heap(|| worktrees::prepare_worktree(cx, config, &session, workplace.lock)).await?;
    let (loan, worktree) =
        (worktrees::lend_for_turn(cx, config, &session, &worktree), worktree.path);
    let context = brain::session_context(cx, config, &session)?;
    let context_file = if let Some(path) = row.context_path() {
        worktrees::inject_context(cx, &session, path, &context)?
    } else {
        let file = workplace.folder.join("context.md");
        std::fs::write(&file, &context).cannot("write the context file")?;
        file
    };
    if let Some(area) = &config.area {
        worktrees::make_area(&worktree, area)?;
    }
    let (knows_context, record) = match state.resume {
        Some(_) => cx
            .store
            .read(|tx| Ok((recall::knows_context(tx, id, &context)?, recall::record(tx, id)?)))?,
        None => Default::default(),
    };
    let mut input = TurnInput {
        knows_context,
        record,
        text,
        images,
        mode: session.mode,
        model: session.model.clone(),
        goal: session.goal.clone(),
        turn,
        trusted: runtimes::agent_hooks_trusted(cx, row, &worktree)?,
        contained: session.level.is_contained(),
        area: config.area.clone(),
        worktree,
        context,
        context_file,
        resume: state.resume,
        usage: session.usage,
        socket_command: containment::socket_command(&session, workplace),
    };
    let launch = Launch { cx, config, session: &session, workplace, row, program: &program };
    let mut ending = launch.run(&input, loan.as_ref(), state.event_bytes).await;
    if let Ok(Ending { status: SessionStatus::Failed, reason: Some(reason), .. }) = &ending
        && row.launch.resume_errors.iter().any(|words| reason.contains(words))
        && input.resume.take().is_some()
    {
        cx.record(id, &bridge::cannot_resume(reason))?;
        ending = launch.run(&input, loan.as_ref(), state.event_bytes).await;
    }
    let was_heard =
        ending.as_ref().is_ok_and(|it| it.status == SessionStatus::Idle && !it.gives_way);
    if !knows_context {
        cx.store.write(|tx| recall::note_context(tx, id, was_heard.then_some(&input.context)))?;
    }
    if let Ok(Ending { status: SessionStatus::Failed, reason: Some(reason), .. }) = &mut ending
        && let Some(lack) = runtimes::withheld_variables(config, row, reason)
    {
        *reason = format!("{reason}\n{}", lack.with_hint());
    }
    if ending.as_ref().is_ok_and(|ending| ending.gives_way) {
        // It may not have kept a message that it had only just got.
        let start = cx.redactor().text(&input.text).into_string();
        let start = &start[..start.floor_char_boundary(LONGEST_REMINDER)];
        let aside = format!("You were interrupted while you worked on this: {start}");
        cx.store.write(|tx| tx.add_aside(id, &cx.redactor().text(&aside)))?;
    }
    ending
}

/// What it takes to run a turn's agent.
struct Launch<'a> {
    cx: &'a Context,
    config: &'a Config,
    session: &'a Session,
    workplace: &'a Workplace<'a>,
    row: &'a RuntimeRow,
    program: &'a Path,
}

impl Launch<'_> {
    async fn run(
        &self,
        input: &TurnInput,
        loan: Option<&Loan>,
        event_bytes: usize,
    ) -> Result<Ending> {
        let Self { cx, config, session, workplace, row, program } = *self;
        let id = &session.id;
        let (mut invocation, adapter) = bridge::prepare(row, program, input)?;
        if !row.approval.settings.is_empty() {
            let version = runtimes::version_of(cx, config, row, program).await;
            bridge::add_settings(row, version.as_deref(), &mut invocation)?;
        }
        let own = invocation.env.into_iter().map(|(name, value)| (name.into(), value.into()));
        let own = own.chain([(ORPHANS_VARIABLE.into(), "1".into())]);
        let job = Job {
            program: invocation.program,
            args: invocation.args,
            cwd: invocation.cwd,
            env: loan.iter().flat_map(|loan| loan.env.clone()).chain(own).collect(),
            wants_stdin: adapter.needs_stdin(),
        };
        if input.turn == 1 && tasks::is_used(cx) {
            cx.store.write(|tx| tx.begin_task(id))?;
        }
        let (child, confinement) = containment::spawn_for(
            cx,
            config,
            session,
            job,
            Purpose::Agent(workplace, &input.worktree, loan.map_or(&[], |loan| &loan.linked)),
        )
        .await?;
        cx.store.write(|tx| {
            tx.forget_taken_message(id)?;
            tx.forget_aside(id)?;
            child.identity().map(|guard| tx.set_guard(id, guard)).transpose()
        })?;
        let ending = Conversation::new(
            cx,
            config,
            (session, &workplace.folder),
            adapter,
            child,
            event_bytes,
        )
        .run()
        .await;
        confinement.release().await.and(ending)
    }
}

/// Takes the next queued message, and returns it with the turn's number.
fn open_turn(
    cx: &Context,
    workplace: &Workplace,
    connected: &RuntimeConnected,
) -> Result<(Said, u32, SessionState)> {
    let id = &workplace.session;
    let (opened, queued) = cx.store.write(|tx| {
        let state = tx.session_state(id)?;
        // What is queued behind a stop is for the turn after this one.
        let queued = tx.next_message(id)?.filter(|_| state.stop_reason.is_none());
        let queued = queued.ok_or_else(stopped_early)?;
        let message::Unpacked { mut said, shown } =
            message::unpack(cx, &queued, &workplace.folder)?;
        if let Some(aside) = tx.aside(id)? {
            said.text = format!("{aside}\n\n{}", said.text);
        }
        let turn = tx.count_turn(id)?;
        let as_text = slash_word(&shown).map(|(word, _)| {
            let notice = format!("/{word} is no command here, so the agent reads this as text");
            cx.event(&Observation::new(ObservationKind::Notice, notice))
        });
        let started = TaskStarted { turn, text: shown };
        let opening = tx.append(id, &[cx.event(connected), cx.event(&started)])?;
        tx.take_message(queued.id, opening)?;
        tx.append(id, as_text.as_slice())?;
        if turn == 1 {
            // If the agent does not start, the next turn repeats the goal.
            tx.forget_taken_message(id)?;
        }
        Ok(((said, turn, state), queued))
    })?;
    queued.forget(&cx.store);
    Ok(opened)
}

fn record_ending(cx: &Context, workplace: &Workplace, ending: &Ending) -> Result<Session> {
    let id = &workplace.session;
    cx.store.write(|tx| {
        approvals::cancel_actions(cx, tx, id, "The turn ended")?;
        tx.add_working_time(id, ending.working_time)?;
        let session = tx.session(id)?;
        let turn = session.turns;
        let event = match ending.reason.clone() {
            Some(message) => cx.event(&TaskFailed {
                turn,
                status: ending.status,
                message,
                exit_code: ending.exit_code,
            }),
            None => {
                let duration_ms =
                    u64::try_from(ending.working_time.as_millis()).unwrap_or(u64::MAX);
                cx.event(&TaskCompleted { turn, duration_ms, usage: session.usage })
            }
        };
        if ending.reason.is_none() && sessions::ends_on_question(&sessions::last_words(tx, id)?) {
            tx.note_question(id)?;
        }
        tx.append(id, &[event])?;
        Ok(session)
    })
}
