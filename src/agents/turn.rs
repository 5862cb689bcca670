//! The tool loop, as a worker runs it. Each step is recorded before the next begins.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;

use super::api::{
    ApprovalRequired, Cell, ChannelMessage, Filesystem, Input, Manifest, SessionFailed, ToolCalls,
    UserMessage,
};
use super::calls::Flow;
use super::confinement::check_contained;
use super::narration::narrate;
use super::packs;
use super::provider::{Registry, Request, Words, fit_to_store};
use super::roster::{for_cell, origin_of, require_callable, untrusted_definitions};
use super::{Conversation, Step};
use crate::approvals;
use crate::base::event::{Page, Payload};
use crate::base::{Code, Problem, Result, SessionId};
use crate::brain;
use crate::config::Config;
use crate::protocol::Context;
use crate::sessions::api::{Outlook, Session, SessionStatus};
use crate::sessions::{self, Workplace};
use crate::store::{NewEvent, SessionLock, Tx};
use crate::worktrees::api::WorktreeStatus;
use crate::worktrees::{self, Testing};

/// What one turn works with. The definition is read anew for each, and after each approval.
pub(super) struct Turn<'a> {
    /// Masks the Cell's secrets too.
    pub cx: Context,
    pub config: Config,
    pub session: Session,
    pub lock: &'a SessionLock,
    pub cell: &'a Cell,
    /// Holds what this worker saw unredacted, and the rest as it was stored.
    pub conversation: &'a mut Conversation,
    /// The first file of the definition that is not trusted.
    pub untrusted: Option<String>,
    /// Set once a tool has needed it.
    pub worktree: Option<PathBuf>,
    /// The part of a monorepo in which its tools work.
    pub area: Option<String>,
    started: Instant,
}

/// Works on a defined agent's session until it is idle or parked.
pub async fn run_defined(cx: &Context, workplace: &Workplace<'_>) -> Result<()> {
    let id = &workplace.session;
    let stored = cx.store.read(|tx| tx.agent_session(id))?;
    let (origin, providers) = (origin_of(cx, &stored.origin), Registry::new(stored.echo));
    let mut conversation = replay(cx, id)?;
    loop {
        let (cell, started) = (origin.load(), Instant::now());
        let masking = for_cell(cx, &cell);
        if !conversation.is_open() {
            take_message(&masking, id, &mut conversation)?;
        }
        let played = async {
            begin_turn(&masking, id, workplace.lock, &cell, &mut conversation)?
                .play(&providers)
                .await
        }
        .await;
        cx.store.write(|tx| tx.add_working_time(id, started.elapsed()))?;
        if played == Ok(Flow::Parked)
            || !end_turn(&masking, workplace, &cell, &mut conversation, played.err()).await?
        {
            return Ok(());
        }
    }
}

/// Keeps the turn of a dead worker if a person has a say in its call. `false` interrupts it.
pub fn recover_defined(cx: &Context, id: &SessionId, lock: &SessionLock) -> Result<bool> {
    let Ok(stored) = cx.store.read(|tx| tx.agent_session(id)) else { return Ok(false) };
    let (cell, mut conversation) = (origin_of(cx, &stored.origin).load(), replay(cx, id)?);
    let kept = begin_turn(&for_cell(cx, &cell), id, lock, &cell, &mut conversation)
        .and_then(|turn| turn.take_up_call());
    // Whatever is wrong with the definition, the next message will say.
    Ok(kept.unwrap_or(false))
}

fn replay(cx: &Context, id: &SessionId) -> Result<Conversation> {
    Ok(Conversation::replay(&sessions::events(cx, id, Page::After { id: 0, limit: usize::MAX })?))
}

fn begin_turn<'a>(
    cx: &Context,
    id: &SessionId,
    lock: &'a SessionLock,
    cell: &'a Cell,
    conversation: &'a mut Conversation,
) -> Result<Turn<'a>> {
    cell.check()?;
    let session = sessions::get(cx, id)?;
    check_contained(&require_callable(cx, cell, &session.agent)?.manifest, session.level)?;
    let untrusted = untrusted_definitions(cx, cell)?.into_iter().next().map(|file| file.path);
    Ok(Turn {
        cx: cx.clone(),
        config: cx.config()?,
        session,
        lock,
        cell,
        conversation,
        untrusted,
        worktree: None,
        area: cx.store.read(|tx| tx.area(id))?,
        started: Instant::now(),
    })
}

/// Opens a turn with the oldest queued message, if there is one.
fn take_message(cx: &Context, id: &SessionId, conversation: &mut Conversation) -> Result<()> {
    let Some(message) = cx.store.read(|tx| tx.oldest_message(id))? else { return Ok(()) };
    let original = message.original.as_deref().map(|name| cx.store.original(name)).transpose()?;
    let input =
        Input { input: original.flatten().unwrap_or(message.text), context: message.context };
    let kind = if message.from_channel { ChannelMessage::TYPE } else { UserMessage::TYPE };
    let (event, goal) =
        (NewEvent { kind, data: cx.redactor().json(&input) }, cx.redactor().text(&input.input));
    cx.store.write(|tx| {
        tx.deliver_message(message.id, tx.append(id, &[event])?)?;
        tx.set_missing_goal(id, &goal)?;
        tx.wake_waiters();
        tx.count_turn(id)
    })?;
    message.original.iter().for_each(|name| cx.store.forget_original(name));
    conversation.apply(kind, &json!(input));
    Ok(())
}

/// Harvests and closes a turn, and returns whether a queued message calls for another.
async fn end_turn(
    cx: &Context,
    workplace: &Workplace<'_>,
    cell: &Cell,
    conversation: &mut Conversation,
    failure: Option<Problem>,
) -> Result<bool> {
    let id = &workplace.session;
    let stopped =
        cx.store.read(|tx| tx.session_state(id))?.stop_reason.filter(|_| failure.is_some());
    let harvested = harvest_defined(cx, workplace, cell, stopped.is_some()).await;
    let (status, reason) = match (stopped, failure.or(harvested.err())) {
        (Some(reason), _) => (SessionStatus::Stopped, Some(reason)),
        (None, Some(problem)) => (SessionStatus::Failed, Some(problem.with_hint())),
        (None, None) => (SessionStatus::Idle, None),
    };
    let failed = reason.clone().map(|message| SessionFailed { message });
    failed.iter().for_each(|failed| conversation.apply(SessionFailed::TYPE, &json!(failed)));
    let event = failed.map(|failed| cx.event(&failed));
    cx.store.write(|tx| {
        approvals::cancel_actions(cx, tx, id, "The turn ended")?;
        tx.append(id, event.as_slice())?;
        tx.release_worktree(id)?;
        if conversation.last_words().is_some_and(|words| sessions::ends_on_question(&words)) {
            tx.note_question(id)?;
        }
        // Each message has a sender who waits, so one failure does not hold up the rest.
        if status == SessionStatus::Failed && tx.session(id)?.queued_messages > 0 {
            return tx.set_status(id, SessionStatus::Running, None).map(|()| true);
        }
        sessions::close_turn(cx, tx, id, status, reason.as_deref())
    })
}

async fn harvest_defined(
    cx: &Context,
    workplace: &Workplace<'_>,
    cell: &Cell,
    stopped: bool,
) -> Result<()> {
    let session = sessions::get(cx, &workplace.session)?;
    let only_reads = cell
        .agent(&session.agent)
        .is_ok_and(|agent| agent.manifest.capabilities.filesystem == Filesystem::Read);
    if worktrees::find_worktree(cx, &session.id)?
        .is_some_and(|tree| tree.status == WorktreeStatus::Active)
    {
        let testing = if stopped || only_reads { Testing::Skip } else { Testing::Run };
        let review =
            worktrees::record_harvest(cx, &cx.config()?, &session, workplace.lock, testing).await?;
        brain::learn_from(cx, &session, &review)?;
    }
    // An agent that has changed nothing has nothing to verify.
    let review = worktrees::recorded_review(cx, &session.id, None)?.filter(|_| !only_reads);
    if !stopped && review.is_none_or(|review| review.is_verified()) {
        brain::submit_held(cx, &session.id)?;
    }
    Ok(())
}

impl<'a> Turn<'a> {
    pub fn manifest(&self) -> Result<&'a Manifest> {
        Ok(&self.cell.agent(&self.session.agent)?.manifest)
    }

    async fn play(mut self, providers: &Registry) -> Result<Flow> {
        let (manifest, packs) = (self.manifest()?, packs::for_turn(&self)?);
        loop {
            match self.conversation.next(manifest)? {
                Step::Infer(agent, mut request) => {
                    // A subagent knows only what its parent tells it.
                    if std::ptr::eq(agent, manifest) {
                        packs::inform(&mut request, &packs);
                    }
                    self.infer(providers, agent, &request).await?;
                }
                Step::Call(agent, open) => {
                    if self.call(agent, open).await? == Flow::Parked {
                        return Ok(Flow::Parked);
                    }
                }
                Step::Complete(done) => self.record(&done)?,
                Step::Finished => return Ok(Flow::Done),
            }
        }
    }

    /// Gives up on `work` when the turn is stopped, or has had its time.
    pub async fn bounded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.config.limits.turn;
        tokio::select! {
            biased;
            () = sessions::stop_requested(&self.cx, &self.session.id) => Err(stopping()),
            () = tokio::time::sleep(limit.saturating_sub(self.started.elapsed())) => Err(too_long(limit)),
            done = work => done,
        }
    }

    async fn infer(
        &mut self,
        providers: &Registry,
        agent: &Manifest,
        request: &Request,
    ) -> Result<()> {
        if let Some(overrun) = self.session.budget.overrun(&self.session.usage) {
            return Err(Problem::new(Code::BudgetSpent, overrun)
                .hint("Start a new session, or raise `[budget]`."));
        }
        tracing::info!(session = %self.session.id, model = %agent.model, "asking the model");
        let words = Words::default();
        let told =
            narrate(&self.cx, &self.session.id, self.conversation.subagent(), words.follow());
        let asked = async {
            tokio::select! {
                biased;
                reply = providers.invoke(request, &words) => reply,
                // In JSON a field's name can give a secret away, and half a document has no fields.
                Err(problem) = told, if !request.wants_json() => Err(problem),
            }
        };
        let reply = self.bounded(asked).await?;
        let mut message = reply.message;
        self.conversation.name_calls(&mut message);
        let (kind, seen) = self.conversation.reply_event(message.clone(), reply.usage);
        let approvals = self.foreseen_approvals(agent, &message.tool_calls);
        fit_to_store(&mut message, request, self.cx.redactor());
        for call in &mut message.tool_calls {
            call.masked = self.cx.redactor().value(call.arguments.clone()) != call.arguments;
        }
        let tool_calls = message.tool_calls.clone();
        let data = self.cx.redactor().json(&self.conversation.reply_event(message, reply.usage).1);
        let mut events = vec![NewEvent { kind, data }];
        events.extend(
            (!approvals.is_empty()).then(|| self.cx.event(&ApprovalRequired { approvals })),
        );
        events.extend((!tool_calls.is_empty()).then(|| self.cx.event(&ToolCalls { tool_calls })));
        let usage = &mut self.session.usage;
        usage.input_tokens =
            Some(usage.input_tokens.unwrap_or(0).saturating_add(reply.usage.input_tokens));
        usage.output_tokens =
            Some(usage.output_tokens.unwrap_or(0).saturating_add(reply.usage.output_tokens));
        let (id, usage) = (&self.session.id, &self.session.usage);
        let outlook = Outlook { model: Some(agent.model.to_string()), ..Outlook::default() };
        let outlook = self.cx.redactor().json(&outlook);
        self.cx.store.write(|tx| {
            tx.append(id, &events)?;
            tx.set_outlook(id, &outlook)?;
            tx.set_usage(id, usage)
        })?;
        self.conversation.apply(kind, &seen);
        Ok(())
    }

    pub fn record<P: Payload>(&mut self, payload: &P) -> Result<()> {
        self.record_with(payload, |_| Ok(()))
    }

    /// Records an event in one transaction with `change`, unless that fails.
    pub fn record_with<P: Payload>(
        &mut self,
        payload: &P,
        change: impl FnOnce(&Tx) -> Result<()>,
    ) -> Result<()> {
        let event = self.cx.event(payload);
        self.cx
            .store
            .write(|tx| change(tx).and_then(|()| tx.append(&self.session.id, &[event])))?;
        self.conversation.apply(P::TYPE, &json!(payload));
        Ok(())
    }
}

pub(super) fn stopping() -> Problem {
    Problem::new(Code::TurnStopped, "The turn was stopped")
}

fn too_long(limit: Duration) -> Problem {
    Problem::new(
        Code::TurnTimedOut,
        format!("The turn passed its limit of {}", crate::base::text::age(limit)),
    )
    .hint("Send a message to let it go on, or raise the turn's limit in `[limits]`.")
}
