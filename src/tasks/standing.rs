//! Where each task stands.
//!
//! It is worked out from its session at each read. So a session that a person mends, by whatever
//! means, frees the tasks that were held for it.

use std::collections::HashMap;

use super::api::{Shift, Task, TaskStatus};
use super::tables::TaskRecord;
use crate::base::{Code, Problem, Result, TaskId};
use crate::protocol::Context;
use crate::sessions::api::{Fate, Need, SessionStatus};
use crate::store::Tx;
use crate::worktrees::api::TestStatus;

/// How a task stands by itself, whatever it comes after.
#[derive(Clone)]
struct Own {
    name: String,
    status: TaskStatus,
    reason: Option<String>,
    is_discarded: bool,
    /// What it has yet to start from.
    after: Option<TaskId>,
}

/// The tasks as one transaction sees them.
pub struct Standings<'a> {
    tx: &'a Tx<'a>,
    known: HashMap<TaskId, Own>,
}

impl<'a> Standings<'a> {
    pub fn new(tx: &'a Tx<'a>) -> Self {
        Self { tx, known: HashMap::new() }
    }

    /// Returns a task without its position. One that is queued for no reason needs only a free place.
    pub fn of(&mut self, record: &TaskRecord) -> Result<Task> {
        let Own { mut status, mut reason, after, .. } = self.own(record)?;
        let mut paused_until = None;
        if status == TaskStatus::Queued {
            (status, reason) = self.behind(after, &record.name)?;
        }
        if status == TaskStatus::Queued {
            paused_until = self.tx.pause_of(record.agent())?;
            let pause = paused_until.map(|_| format!("{} has met a rate limit", record.agent()));
            reason = reason.or(pause);
        }
        let after = record.after.as_ref().map(|id| self.own_by_id(id)).transpose()?;
        Ok(Task {
            id: record.id.clone(),
            name: record.name.clone(),
            goal: record.goal.clone(),
            agent: record.agent().to_owned(),
            level: record.order.level,
            mode: record.order.mode,
            status,
            reason,
            position: None,
            after: after.map(|it| it.name),
            paused_until,
            session_id: record.session.clone(),
            created_at: record.created_at,
        })
    }

    /// Returns the queued tasks in their order, each with whether it needs only a free place.
    pub fn queued(&mut self) -> Result<Vec<(TaskRecord, bool)>> {
        let mut queued = Vec::new();
        for record in self.tx.waiting_tasks()? {
            let task = self.of(&record)?;
            if task.status == TaskStatus::Queued {
                queued.push((record, task.reason.is_none()));
            }
        }
        Ok(queued)
    }

    /// Says what the tasks ahead of one mean for it.
    fn behind(
        &mut self,
        mut next: Option<TaskId>,
        own_name: &str,
    ) -> Result<(TaskStatus, Option<String>)> {
        let mut awaited = None;
        while let Some(id) = next {
            let Own { name, status, is_discarded, after, .. } = self.own_by_id(&id)?;
            let cause = match status {
                _ if is_discarded => "was discarded",
                TaskStatus::Failed => "failed",
                TaskStatus::Cancelled => "was cancelled",
                TaskStatus::Held => "is held",
                TaskStatus::Done => break,
                TaskStatus::Queued | TaskStatus::Running => {
                    awaited.get_or_insert(format!("It comes after {name}"));
                    next = after;
                    continue;
                }
            };
            let reason = format!(
                "It comes after {name}, which {cause}\nMend that, or start it without: `anvil tasks retry {own_name} --alone`."
            );
            return Ok((TaskStatus::Held, Some(reason)));
        }
        Ok((TaskStatus::Queued, awaited))
    }

    fn own_by_id(&mut self, id: &TaskId) -> Result<Own> {
        match self.known.get(id) {
            Some(known) => Ok(known.clone()),
            None => self.own(&self.tx.task(id)?),
        }
    }

    fn own(&mut self, record: &TaskRecord) -> Result<Own> {
        let session = record.session.as_ref().map(|id| self.tx.session(id)).transpose()?;
        let name = record.name.clone();
        let waiting = match &record.obstacle {
            Some(obstacle) => {
                let hint = format!("`anvil tasks retry {name}` starts it from your shell.");
                (TaskStatus::Held, Some(format!("{obstacle}\n{hint}")))
            }
            None => (TaskStatus::Queued, None),
        };
        let (status, reason) = match &session {
            _ if record.is_cancelled => (TaskStatus::Cancelled, None),
            Some(session) if session.status.is_live() => (TaskStatus::Running, None),
            Some(session) if session.fate == Some(Fate::Landed) => (TaskStatus::Done, None),
            _ if record.failure.is_some() => (TaskStatus::Failed, record.failure.clone()),
            None => waiting,
            Some(session) if record.limited_at == Some(session.updated_at) => waiting,
            Some(session) if session.status != SessionStatus::Idle => {
                (TaskStatus::Failed, session.reason.clone())
            }
            Some(session) => {
                let review = self.tx.latest_review_summary(&session.id)?;
                match review.filter(|it| it.size.files > 0).map(|it| it.tests) {
                    Some(TestStatus::Failed | TestStatus::TimedOut) => {
                        (TaskStatus::Failed, Some("Its tests fail".into()))
                    }
                    Some(TestStatus::Skipped) => {
                        let hint = format!("`anvil worktrees harvest {}` runs them.", session.name);
                        (TaskStatus::Held, Some(format!("Its tests have not run\n{hint}")))
                    }
                    None if session.needs == Some(Need::Answer) => {
                        (TaskStatus::Held, Some("Its agent waits for an answer".into()))
                    }
                    _ => (TaskStatus::Done, None),
                }
            }
        };
        let is_discarded = session.as_ref().is_some_and(|it| it.fate == Some(Fate::Discarded));
        let after = record.after.clone().filter(|_| session.is_none());
        let own = Own { name, status, reason, is_discarded, after };
        self.known.insert(record.id.clone(), own.clone());
        Ok(own)
    }
}

fn describe(tx: &Tx, records: &[TaskRecord]) -> Result<Vec<Task>> {
    let mut standings = Standings::new(tx);
    let mut tasks = records.iter().map(|it| standings.of(it)).collect::<Result<Vec<_>>>()?;
    let waits = |task: &&mut Task| {
        task.status == TaskStatus::Queued
            || (task.status == TaskStatus::Held && task.session_id.is_none())
    };
    for (task, position) in tasks.iter_mut().filter(waits).zip(1..) {
        task.position = Some(position);
    }
    Ok(tasks)
}

pub fn list(cx: &Context, only_waiting: bool) -> Result<Vec<Task>> {
    if !super::is_used(cx) {
        return Ok(Vec::new());
    }
    cx.store.read(|tx| {
        let records = if only_waiting { tx.waiting_tasks()? } else { tx.all_tasks()? };
        let mut tasks = describe(tx, &records)?;
        tasks.retain(|it| !only_waiting || it.position.is_some() || it.session_id.is_none());
        Ok(tasks)
    })
}

/// Returns these tasks, with their positions.
pub fn show(tx: &Tx, ids: &[TaskId]) -> Result<Vec<Task>> {
    let (waiting, mut standings) = (describe(tx, &tx.waiting_tasks()?)?, Standings::new(tx));
    let mut waiting: HashMap<_, _> = waiting.into_iter().map(|it| (it.id.clone(), it)).collect();
    ids.iter()
        .map(|id| waiting.remove(id).map_or_else(|| standings.of(&tx.task(id)?), Ok))
        .collect()
}

/// Moves a task among those that have yet to start.
pub fn shift(cx: &Context, reference: &str, shift: Shift) -> Result<Task> {
    cx.store.write(|tx| {
        let TaskRecord { id, name, .. } = tx.find_task(reference)?;
        let waiting = describe(tx, &tx.waiting_tasks()?)?.into_iter();
        let mut ids = Vec::from_iter(waiting.filter(|it| it.position.is_some()).map(|it| it.id));
        let Some(from) = ids.iter().position(|it| *it == id) else {
            return Err(Problem::new(Code::TaskStatus, format!("{name} is not in the queue"))
                .hint("Only a task that waits can be moved. `anvil tasks list` shows them."));
        };
        let to = match shift {
            Shift::To(position) => position.saturating_sub(1),
            Shift::By(places) => from.saturating_add_signed(places),
        };
        ids.remove(from);
        ids.insert(to.min(ids.len()), id.clone());
        tx.order_tasks(&ids)?;
        Ok(show(tx, &[id])?.remove(0))
    })
}

/// Refuses to let `task` come after `other`, if that comes after it in turn.
pub fn check_after(tx: &Tx, task: &TaskRecord, other: &TaskRecord) -> Result<()> {
    let (mut names, mut next) = (vec![task.name.clone()], Some(other.id.clone()));
    while let Some(id) = next {
        let ahead = tx.task(&id)?;
        names.push(ahead.name);
        if id == task.id {
            let message = format!("That would make a cycle: {}", names.join(" after "));
            return Err(Problem::new(Code::TaskCycle, message)
                .hint("Nothing was changed. Name another task, or give --alone."));
        }
        next = ahead.after;
    }
    Ok(())
}

/// Returns what the tasks that are not done start from, since any of them can be retried.
pub fn needed(cx: &Context) -> Result<crate::worktrees::Needed> {
    cx.store.read(|tx| {
        let (mut needed, mut standings) = (crate::worktrees::Needed::default(), Standings::new(tx));
        for task in tx.all_tasks()? {
            if standings.of(&task)?.status != TaskStatus::Done {
                needed.commits.insert(task.order.base.commit().to_owned());
                let after = task.after.as_ref().map(|after| tx.task(after)).transpose()?;
                needed.sessions.extend(after.and_then(|after| after.session));
            }
        }
        Ok(needed)
    })
}
