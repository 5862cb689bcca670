//! Runners: one detached process for the queued tasks of one origin, for as long as there are any.
//!
//! It has that origin's variables, which are kept nowhere else, and hands them to each worker. If it
//! dies, the next worker to end or the next recovery starts another.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::base::tasks::block_on;
use crate::base::{Code, Problem, Result, SessionId};
use crate::config::Project;
use crate::process::{detach, enclosing_sessions, own_program};
use crate::protocol::{Caller, Context};
use crate::runtimes;
use crate::sessions::LOCK_PATIENCE;
use crate::sessions::api::Message;
use crate::store::{Bell, SessionLock, Store, Tx};
use crate::supervisor::recovery::recover;
use crate::supervisor::start::{self, Particulars};
use crate::supervisor::steering::send_whole;
use crate::supervisor::{FORMATS, open, start_log};
use crate::tasks::tables::TaskRecord;
use crate::tasks::{self, Origin, Standings};
use crate::worktrees::review::Folder;
use crate::worktrees::{self, Base};

/// The hidden command that starts a runner.
pub const QUEUE_COMMAND: &str = "__queue";
/// Unlike a kill, a failure of git is likely to come again, so it gets few more tries.
const GIT_FAILURE_WEIGHT: u32 = 30;

/// Sees to it that each queued task has a runner. Call it after whatever may have freed one.
pub fn move_queue(cx: &Context) {
    move_from(cx, None);
}

/// `own` is this process's origin, if it has just added a task.
pub(super) fn move_from(cx: &Context, own: Option<&Origin>) {
    if let Err(problem) = tasks::is_used(cx).then(|| start_runners(cx, own)).transpose() {
        tracing::warn!(%problem, "the queue is left to the next recovery");
    }
}

/// Held while a runner is started or leaves, so that no task is added in between and missed.
fn lock_runners(cx: &Context) -> Result<SessionLock> {
    let lock = cx.store.lock_named("runners", LOCK_PATIENCE)?;
    lock.ok_or_else(|| Problem::new(Code::SessionBusy, "Something else is moving the queue"))
}

fn start_runners(cx: &Context, own: Option<&Origin>) -> Result<()> {
    for key in cx.store.read(|tx| tx.waiting_origins())? {
        let _one_at_a_time = lock_runners(cx)?;
        let Some(lock) = cx.store.lock_named(&format!("runner-{key}"), Duration::ZERO)? else {
            continue;
        };
        let (has_queued, has_obstacle) = cx.store.read(|tx| {
            let has_obstacle = |it: &TaskRecord| it.origin == key && it.obstacle.is_some();
            Ok((has_queued(tx, &key)?, tx.waiting_tasks()?.iter().any(has_obstacle)))
        })?;
        if !has_queued && !has_obstacle {
            continue;
        }
        match runner_command(cx, &key, own.is_some_and(|own| own.key == key)) {
            Ok(mut command) => {
                if has_obstacle {
                    cx.store.write(|tx| tx.set_obstacle(&key, None))?;
                }
                command.stdin(lock.share()?).stdout(Stdio::null()).stderr(Stdio::null());
                detach(command)?;
            }
            // An agent that only looks at the queue says nothing of what a person's process can do.
            Err(problem) if has_queued && enclosing_sessions().is_empty() => {
                let obstacle = cx.redactor().text(&problem.message);
                cx.store.write(|tx| tx.set_obstacle(&key, Some(&obstacle)))?;
            }
            Err(_) => {}
        }
    }
    Ok(())
}

fn has_queued(tx: &Tx, origin: &str) -> Result<bool> {
    Ok(Standings::new(tx).queued()?.iter().any(|(task, _)| task.origin == origin))
}

fn runner_command(cx: &Context, key: &str, is_own: bool) -> Result<Command> {
    let (origin, mut command) = (Origin::read(cx, key)?, Command::new(own_program()?));
    if !is_own {
        command.env_clear().envs(origin.variables()?);
    }
    // The repository may have been moved or copied since.
    let is_here = Project::find(&origin.checkout).is_ok_and(|it| it.store_dir == cx.store.dir());
    let checkout = if is_here { &origin.checkout } else { cx.root() };
    command.arg(QUEUE_COMMAND).arg(checkout).arg(key).current_dir(checkout);
    Ok(command)
}

/// Starts the origin's tasks as their turns come, and returns once none of them is queued.
pub fn run_queue(root: &Path, key: &str, lock: SessionLock) -> Result<()> {
    let found = open(root, Caller::Process)?;
    let project = Project { area: Origin::read(&found, key)?.area, ..(*found.project).clone() };
    let cx = &Context::new(project, Store::new(found.store.dir().into()), FORMATS, Caller::Process);
    drop(found);
    cx.settings.make_lasting();
    let _the_queue_matters_more = start_log(cx);
    let mut changes = cx.store.subscribe(Bell::Control);
    while cx.store.exists() {
        let limit = cx.config()?.limits.running_tasks.get();
        match cx.store.read(|tx| due(tx, key, limit))? {
            None => {
                let _one_at_a_time = lock_runners(cx)?;
                if !cx.store.read(|tx| has_queued(tx, key))? {
                    drop(lock);
                    break;
                }
            }
            Some(due) if due.is_empty() => {
                if !block_on(changes.changed()) {
                    let _tried_again_at_the_next_poll = recover(cx);
                }
            }
            Some(due) => std::thread::scope(|scope| {
                let starts = Vec::from_iter(
                    due.iter().map(|it| scope.spawn(move || take_up(cx, it, limit))),
                );
                starts
                    .into_iter()
                    .try_for_each(|start| start.join().expect("a start does not panic"))
            })?,
        }
    }
    Ok(())
}

/// Returns the origin's tasks whose turn has come, unless it has none that is queued.
fn due(tx: &Tx, origin: &str, limit: usize) -> Result<Option<Vec<TaskRecord>>> {
    let (queued, free) =
        (Standings::new(tx).queued()?, limit.saturating_sub(tx.count_running_tasks()?));
    if queued.iter().all(|(task, _)| task.origin != origin) {
        return Ok(None);
    }
    let ready = queued.into_iter().filter_map(|(task, is_ready)| is_ready.then_some(task));
    Ok(Some(ready.take(free).filter(|task| task.origin == origin).collect()))
}

/// What keeps a task from starting goes on its record.
fn take_up(cx: &Context, task: &TaskRecord, limit: usize) -> Result<()> {
    let started = match &task.session {
        Some(session) => go_on(cx, task, session),
        None => start_task(cx, task, limit),
    };
    let Some(problem) = started.err().filter(|it| it.code != Code::TaskStatus) else {
        return Ok(());
    };
    tracing::warn!(task = %task.id, %problem, "a task did not start");
    cx.store.write(|tx| {
        // It may have met the git that a killed runner left at work.
        if matches!(problem.code, Code::GitFailed | Code::GitKilled)
            && tx.count_false_start(&task.id, GIT_FAILURE_WEIGHT)?
        {
            return Ok(());
        }
        tx.fail_task(&task.id, &cx.redactor().text(&problem.with_hint()))
    })
}

fn go_on(cx: &Context, task: &TaskRecord, session: &SessionId) -> Result<()> {
    const LEAD: &str =
        "A rate limit interrupted you, and has passed. Go on with your work on this:";
    let goal = tasks::goal_of(cx, task).unwrap_or_else(|_| Message::new(&task.goal));
    let text = format!("{LEAD}\n\n{}", goal.text);
    send_whole(cx, session, &Message { text, has_mentions: false, ..goal }, None).map(drop)
}

fn start_task(cx: &Context, task: &TaskRecord, limit: usize) -> Result<()> {
    let (config, order) = (cx.config()?, &task.order);
    let (row, _) = runtimes::launchable(cx, &config, task.agent())?;
    let request = order.within(start::configured(&config, row));
    let moved_on = || Problem::new(Code::TaskStatus, "The queue has changed");
    let base = match &task.after {
        Some(after) => {
            let session = cx.store.read(|tx| tx.task(after))?.session.ok_or_else(moved_on)?;
            Base::result_of(cx, &session)?
        }
        None => order.base.as_of_now(cx)?,
    };
    let claim = |tx: &Tx, session: &SessionId| {
        let is_claimed = tx.count_running_tasks()? < limit && tx.claim_task(task, session)?;
        is_claimed.then_some(()).ok_or_else(moved_on)
    };
    let particulars =
        Particulars { name: Some(&task.name), group: order.attempt_group.clone(), record: &claim };
    start::start_one(cx, &config, (&request, &tasks::goal_of(cx, task)?), &base, &particulars)
        .map(drop)
}

/// Takes back the session of a task that was killed before its agent could run, which queues the
/// task again. Returns whether it was such a one. The caller holds the session's lock.
pub fn requeue_unbegun(cx: &Context, id: &SessionId) -> Result<bool> {
    if !tasks::is_used(cx) {
        return Ok(false);
    }
    let found = cx.store.read(|tx| {
        let session = tx.session(id)?;
        // Nobody has said anything to it, or stopped it.
        let is_untouched = session.turns + session.queued_messages <= 1
            && session.unsent_messages.is_empty()
            && tx.session_state(id)?.stop_reason.is_none();
        Ok((tx.unbegun_task(id)?.filter(|_| is_untouched), tx.next_message(id)?))
    })?;
    let (Some(task), message) = found else { return Ok(false) };
    if let Some(worktree) = worktrees::find_worktree(cx, id)? {
        let (repository, name) = (cx.project.repository()?, &worktree.first_name);
        let _the_next_session_gets_another_name =
            match Folder::open(repository, name, &worktree.path) {
                Ok(folder) => folder.remove(Some(&worktree.branch)),
                Err(_) => Folder::forget(repository, name, &worktree.path, Some(&worktree.branch)),
            };
    }
    let taken_back = cx.store.write(|tx| {
        tx.count_false_start(&task, 1)?;
        tx.delete_session(id)
    });
    let originals = message.iter().flat_map(|it| it.original.iter().chain(&it.attached));
    originals.for_each(|name| cx.store.forget_original(name));
    Ok(taken_back.is_ok())
}
