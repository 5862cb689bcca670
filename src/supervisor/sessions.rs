//! Reading sessions, talking to them and stopping them.

use std::time::Duration;

use super::{SessionLock, Supervisor};
use crate::model::event::{Event, MessageQueued, Page};
use crate::model::session::{AgentKind, Session, SessionReport, SessionStatus};
use crate::model::{Problem, Result, SessionId};
use crate::redact::Redacted;
use crate::store::{Bell, Tx};

/// A message may become one argument, and Linux allows those 128 KiB.
const LONGEST_MESSAGE: usize = 100_000;
/// Covers a worker that is just exiting, and another process that looks whether the lock is free.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// A message that is ready to be queued, with its original kept aside if redaction changed it.
pub(super) struct StagedMessage {
    text: Redacted,
    original: Option<String>,
}

impl StagedMessage {
    pub(super) fn queue(&self, tx: &Tx, session: &SessionId) -> Result<()> {
        tx.queue_message(session, &self.text, self.original.as_deref())
    }
}

pub(super) fn check_message(text: &str, noun: &str) -> Result<()> {
    let (cause, hint) = if text.trim().is_empty() {
        ("is empty", "Say what the agent should do.")
    } else if text.len() > LONGEST_MESSAGE {
        (
            "is longer than 100,000 bytes",
            "Put the details in a file of the repository, and name that file.",
        )
    } else if text.contains('\0') {
        ("holds a NUL character", "Remove it.")
    } else {
        return Ok(());
    };
    Err(Problem::usage(format!("The {noun} {cause}")).hint(hint))
}

impl Supervisor {
    /// Returns every session, newest first.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        self.store.read(|tx| tx.sessions())
    }

    pub fn newest_sessions(&self, limit: usize) -> Result<Vec<Session>> {
        self.store.read(|tx| tx.newest_sessions(limit))
    }

    pub fn session(&self, id: &SessionId) -> Result<Session> {
        self.store.read(|tx| tx.session(id))
    }

    /// Takes an id, a name, or a unique prefix of an id.
    pub fn find_session(&self, reference: &str) -> Result<Session> {
        self.store.read(|tx| tx.find_session(reference))
    }

    pub fn report(&self, id: &SessionId) -> Result<SessionReport> {
        let session = self.session(id)?;
        Ok(SessionReport { session, worktree: self.worktree(id)?, review: self.review(id)? })
    }

    pub fn events(&self, id: &SessionId, page: Page) -> Result<Vec<Event>> {
        self.store.read(|tx| tx.events(id, page))
    }

    /// Returns the id of the nearest event, in `from`'s direction, whose text holds `needle`.
    pub fn find_event(&self, id: &SessionId, needle: &str, from: Page) -> Result<Option<u64>> {
        self.store.read(|tx| tx.find_event(id, needle, from))
    }

    /// Returns once the session has no turn in progress.
    pub async fn wait(&self, id: &SessionId) -> Result<Session> {
        let mut changes = self.store.subscribe(Bell::Control);
        loop {
            let session = self.session(id)?;
            if !session.status.is_live() {
                return Ok(session);
            }
            if !changes.changed().await {
                self.recover()?;
            }
        }
    }

    /// Starts a turn with `text`, or queues it for when the present turn ends.
    pub fn send(&self, id: &SessionId, text: &str) -> Result<Session> {
        check_message(text, "message")?;
        let session = self.session(id)?;
        if session.kind == AgentKind::Runtime {
            self.launchable(&self.config()?, &session.agent)?;
            self.check_follow_up(&session)?;
        }
        if let Some(overrun) = session.budget.overrun(&session.usage) {
            return Err(Problem::refused("BUDGET_SPENT", overrun)
                .hint("Start a new session with a larger budget."));
        }
        let message = self.stage_message(text)?;
        let queued = self.event(&MessageQueued { text: text.to_owned() });
        let queue_if_live = || {
            self.store.write(|tx| {
                let live = tx.session_state(id)?.status.is_live();
                if live {
                    message.queue(tx, id)?;
                    tx.append(id, std::slice::from_ref(&queued))?;
                }
                Ok(live)
            })
        };
        // Another sender may start the turn between the look and the lock.
        let started = std::time::Instant::now();
        while !queue_if_live()? {
            let Some(lock) = self.store.lock_session(id, Duration::from_millis(20))? else {
                if started.elapsed() > LOCK_PATIENCE {
                    message.original.iter().for_each(|name| self.store.forget_original(name));
                    return Err(busy(&session.name));
                }
                continue;
            };
            self.store.write(|tx| {
                message.queue(tx, id)?;
                if tx.session_state(id)?.status.is_live() {
                    return Ok(());
                }
                tx.set_status(id, SessionStatus::Running, None)
            })?;
            self.spawn_worker(id, lock)?;
            break;
        }
        self.session(id)
    }

    /// Asks the present turn to end, and cancels what it waits for. Its work is still harvested.
    pub fn stop(&self, id: &SessionId) -> Result<()> {
        self.stop_because(id, &format!("Stopped by {}", self.actor(None)))?;
        self.resume_parked(id)
    }

    pub(super) fn stop_because(&self, id: &SessionId, reason: &str) -> Result<()> {
        let reason = self.redactor().text(reason);
        self.store.write(|tx| {
            tx.request_stop(id, &reason)?;
            self.cancel_actions(tx, id, reason.as_str())
        })
    }

    /// Takes the session's lock, or says that something else is working on it.
    pub(super) fn lock(&self, id: &SessionId) -> Result<SessionLock> {
        match self.store.lock_session(id, LOCK_PATIENCE)? {
            Some(lock) => Ok(lock),
            None => Err(busy(&self.session(id)?.name)),
        }
    }

    pub(super) fn stage_message(&self, text: &str) -> Result<StagedMessage> {
        let redacted = self.redactor().text(text);
        let original =
            (redacted.as_str() != text).then(|| format!("message_{}", uuid::Uuid::new_v4()));
        original.iter().try_for_each(|name| self.store.keep_original(name, text))?;
        Ok(StagedMessage { text: redacted, original })
    }

    /// Removes the queued messages, and returns them as the person wrote them.
    pub(super) fn take_messages(&self, tx: &Tx, id: &SessionId) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for message in tx.take_messages(id)? {
            let original = message.original.as_deref().map(|name| self.store.original(name));
            texts.push(original.transpose()?.flatten().unwrap_or(message.text));
            message.original.iter().for_each(|name| self.store.forget_original(name));
        }
        Ok(texts)
    }
}

fn busy(name: &str) -> Problem {
    Problem::conflict("SESSION_BUSY", format!("Something else is working on {name}"))
        .hint(format!("Wait for it with `anvil sessions wait {name}`, or end it with `anvil sessions stop {name}`."))
}
