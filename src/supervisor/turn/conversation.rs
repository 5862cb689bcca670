//! Carries lines between a running agent and its adapter, and carries out the adapter's steps.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::background::Background;
use super::clock::WorkClock;
use super::previews::PREVIEW_GAP;
use super::recorder::Recorder;
use super::streams::{Pipe, line_writer};
use super::{Ending, message};
use crate::approvals;
use crate::approvals::api::{ActionRequest, Approval, ApprovalKind, ApprovalStatus};
use crate::base::event::{Observation, ObservationKind, Stream};
use crate::base::text::{age, was_cut};
use crate::base::{ApprovalId, Result};
use crate::config::{Config, Limits};
use crate::process::platform::return_freed_memory;
use crate::process::{Child, ORPHAN_MARK};
use crate::protocol::Context;
use crate::runtimes;
use crate::runtimes::bridge::{Adapter, Outcome, Report, Steering, Step, is_log_line};
use crate::sessions::api::{MessageSteered, Mode, Outlook, Session, SessionStatus, Usage};
use crate::sessions::tables::QueuedMessage;
use crate::supervisor::gate;
use crate::supervisor::steering::stop_because;
use crate::worktrees;

/// How long an agent gets to act on an interrupt, and then to exit once its input closes.
const GRACE: Duration = Duration::from_secs(2);
/// So much of what it says is searched for a plan.
const MOST_WORDS: usize = 1 << 20;

/// Agents run commands outside their process group and end them only when asked gently, so each
/// way of ending is tried before the next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Talking,
    Interrupted(Instant),
    InputClosed(Instant),
    Terminated,
    /// Of its own accord.
    Exited,
}

pub(super) struct Conversation<'a> {
    cx: &'a Context,
    session: &'a Session,
    limits: Limits,
    adapter: Box<dyn Adapter>,
    child: Child,
    stdin: Option<UnboundedSender<String>>,
    recorder: Recorder<'a>,
    steps: Vec<Step>,
    /// The adapter's key for each request that waits.
    asked: Vec<(String, ApprovalId)>,
    phase: Phase,
    /// The first verdict on the turn stands, unless it was a success.
    verdict: Option<(SessionStatus, Option<String>)>,
    last_error_line: String,
    /// The row's words for a conversation that is gone, and the line of standard error that had some.
    resume_errors: Vec<String>,
    loss: Option<String>,
    has_written: bool,
    background: Background,
    clock: WorkClock,
    /// Where attached files go.
    folder: &'a Path,
    /// Urgent messages that the agent was given, with how each is shown.
    steering: Vec<(QueuedMessage, String)>,
    /// Whether it was interrupted to make way for an urgent message.
    gives_way: bool,
    outlook: Outlook,
    saved_outlook: Outlook,
    /// What it has said while planning, and a plan that it has handed in as one.
    words: String,
    plan: Option<String>,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(
        cx: &'a Context,
        config: &Config,
        (session, folder): (&'a Session, &'a Path),
        adapter: Box<dyn Adapter>,
        mut child: Child,
        session_bytes: usize,
    ) -> Self {
        Self {
            cx,
            session,
            limits: config.limits,
            adapter,
            stdin: child.stdin.take().map(line_writer),
            child,
            recorder: Recorder::new(cx, &session.id, config.limits, session_bytes),
            steps: Vec::new(),
            asked: Vec::new(),
            phase: Phase::Talking,
            verdict: None,
            last_error_line: String::new(),
            resume_errors: (config.runtime(&session.agent))
                .map_or_else(Vec::new, |row| row.launch.resume_errors.clone()),
            loss: None,
            has_written: false,
            background: Background::default(),
            folder,
            steering: Vec::new(),
            gives_way: false,
            outlook: session.outlook.clone(),
            saved_outlook: session.outlook.clone(),
            words: String::new(),
            plan: None,
            clock: WorkClock::start(),
        }
    }

    pub(super) async fn run(mut self) -> Result<Ending> {
        let carried = self.carry().await;
        if carried.is_err() {
            self.child.terminate();
            let _the_first_failure_counts = self.recorder.flush();
        }
        // The harvest must not start while anything of the agent's still runs.
        let code = self.child.wait().await?;
        carried?;
        let outcome = self.adapter.exit(code, &mut self.steps);
        self.take_steps()?;
        // A call that never ended keeps its last lines.
        self.recorder.preview_calls();
        self.background.farewell().into_iter().for_each(|notice| self.recorder.observe(notice));
        self.recorder.flush()?;
        self.phase = if self.phase == Phase::Talking { Phase::Exited } else { self.phase };
        self.look_at_store()?;
        if self.gives_way {
            self.verdict = Some((SessionStatus::Idle, None));
        }
        let (status, reason) = self.verdict.take().unwrap_or_else(|| match outcome {
            // A trace may follow that line, and OpenCode then exits with 0.
            _ if let Some(loss) = self.loss.take().filter(|_| !self.has_written) => {
                verdict(Outcome::Failed(loss))
            }
            Outcome::Failed(cause) if !self.last_error_line.is_empty() => {
                verdict(Outcome::Failed(format!("{cause}: {}", self.last_error_line)))
            }
            outcome => verdict(outcome),
        });
        let plan = self.plan.or_else(|| message::plan_in(&self.words).map(str::to_owned));
        Ok(Ending {
            status,
            reason,
            exit_code: Some(code),
            working_time: self.clock.elapsed(),
            plan: plan.filter(|_| status == SessionStatus::Idle && !self.gives_way),
            gives_way: self.gives_way,
        })
    }

    async fn carry(&mut self) -> Result<()> {
        // Getting here has taken more memory than the hours that may follow.
        self.cx.store.drop_caches();
        return_freed_memory();
        let mut control = self.cx.store.subscribe_to(&self.session.id);
        let mut tick = tokio::time::interval(Duration::from_secs(1));
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let [mut out, mut err] =
            [Stream::Stdout, Stream::Stderr].map(|it| Pipe::new(it, self.limits.line_bytes));
        let (mut heard, mut preview_at) = (true, None);
        self.adapter.start(&mut self.steps);
        self.take_steps()?;
        self.look_at_store()?;
        while out.open || err.open {
            self.take_steps()?;
            let (deadline, submit_at) = (self.deadline(), self.recorder.due().map(Instant::from));
            if out.has_unshown_line()
                || err.has_unshown_line()
                || self.recorder.has_unshown_output()
            {
                preview_at.get_or_insert_with(|| Instant::now() + PREVIEW_GAP);
            }
            tokio::select! {
                read = self.child.stdout.read_buf(&mut out.chunk), if out.open => {
                    heard = true;
                    if out.split(read, |line| self.read_line(line)) {
                        self.recorder.drop_line_preview(out.stream);
                    }
                }
                read = self.child.stderr.read_buf(&mut err.chunk), if err.open => {
                    heard = true;
                    if err.split(read, |line| self.read_error_line(line)) {
                        self.recorder.drop_line_preview(err.stream);
                    }
                }
                () = tokio::time::sleep_until(preview_at.unwrap_or(deadline)), if preview_at.is_some() => {
                    preview_at = None;
                    self.preview([&mut out, &mut err]);
                }
                () = tokio::time::sleep_until(submit_at.unwrap_or(deadline)), if submit_at.is_some() => {}
                _ = control.changed() => self.look_at_store()?,
                _ = tick.tick() => {
                    self.watch_background();
                    // A process that escaped the guard could hold the pipes for ever.
                    if !std::mem::take(&mut heard) && self.child.has_exited() {
                        break;
                    }
                }
                () = tokio::time::sleep_until(deadline), if self.phase != Phase::Terminated => self.escalate(),
            }
        }
        self.take_steps()
    }

    fn preview(&mut self, pipes: [&mut Pipe; 2]) {
        self.recorder.preview_calls();
        for pipe in pipes {
            pipe.look().iter().for_each(|line| self.recorder.preview_line(pipe.stream, line));
        }
    }

    /// A server never ends, so an agent that waits for one would hold the turn open.
    fn watch_background(&mut self) {
        if self.phase != Phase::Talking {
            return;
        }
        let (awaited, limit) = (self.adapter.only_awaited(), self.limits.background);
        self.steps.extend(self.background.wait_for(awaited, limit).map(Step::Observe));
        if self.background.is_overdue(limit) {
            self.steps.push(Step::Finish(Outcome::Completed));
        }
    }

    fn read_line(&mut self, line: &str) {
        let is_cut = line.len() > self.limits.line_bytes && was_cut(line).is_some();
        tracing::trace!(bytes = line.len(), "a line from the agent");
        self.has_written |= !line.trim().is_empty();
        self.adapter.read(line, &mut self.steps);
        if is_cut {
            self.adapter.refuse_cut(line, &mut self.steps);
        }
    }

    fn read_error_line(&mut self, line: &str) {
        if let Some((before, command)) = line.split_once(ORPHAN_MARK) {
            self.background.note(command.to_owned());
            return if !before.is_empty() {
                self.read_error_line(before)
            };
        }
        if !line.trim().is_empty() && line.len() < 500 {
            line.trim().clone_into(&mut self.last_error_line);
            if self.resume_errors.iter().any(|words| line.contains(words)) {
                self.loss = Some(line.trim().to_owned());
            }
        }
        let kind =
            if is_log_line(line) { ObservationKind::Detail } else { ObservationKind::Output };
        let observation = Observation { stream: Stream::Stderr, ..Observation::new(kind, line) };
        self.steps.push(Step::Observe(observation));
    }

    fn take_steps(&mut self) -> Result<()> {
        while !self.steps.is_empty() {
            for step in std::mem::take(&mut self.steps) {
                self.take_step(step)?;
                self.recorder.submit_if_full()?;
            }
        }
        self.save(None)?;
        self.recorder.submit_if_due()
    }

    fn take_step(&mut self, step: Step) -> Result<()> {
        let (cx, id) = (self.cx, &self.session.id);
        match step {
            Step::Observe(said) => {
                let is_planning = self.session.mode == Mode::Plan && self.words.len() < MOST_WORDS;
                if is_planning
                    && said.kind == ObservationKind::Message
                    && said.parent_call_id.is_none()
                {
                    self.words.extend([&said.text, "\n\n"]);
                }
                self.recorder.observe(said)
            }
            Step::ToolRequested(call) => self.recorder.tool_requested(call),
            Step::ToolCompleted(result) => self.recorder.tool_completed(result),
            Step::ToolPrinted { call_id, piece } => self.recorder.tool_printed(call_id, &piece),
            Step::LeftRunning(command) => self.background.note(command),
            Step::Ask { key, request, call_id } => {
                self.ask(key, ApprovalKind::Action, request, call_id)?
            }
            Step::Consult { key, question } => {
                self.ask(key, ApprovalKind::Question, question.request(), None)?
            }
            Step::Plan(plan) => self.plan = Some(plan),
            Step::Steered(message) => self.steered(message)?,
            Step::Report(report) => self.note(report)?,
            Step::EndInput => self.stdin = None,
            Step::Withdraw { key } => {
                for (_, approval) in self.asked.extract_if(.., |(asked, _)| *asked == key) {
                    approvals::withdraw(cx, &approval)?;
                }
            }
            Step::Send(line) => {
                tracing::trace!(bytes = line.len(), "a line to the agent");
                // An agent that has gone is noticed by its output closing.
                let _gone = self.stdin.as_ref().map(|stdin| stdin.send(line));
            }
            Step::Resume(resume) => {
                let resume = cx.redactor().text(&resume);
                cx.store.write(|tx| tx.set_resume(id, &resume))?;
            }
            Step::Usage(usage) => {
                self.save(Some(&usage))?;
                if let Some(overrun) = self.session.budget.overrun(&usage) {
                    stop_because(cx, id, &overrun)?;
                    self.look_at_store()?;
                }
            }
            Step::GateConfirmed => approvals::confirm_gate(cx, id)?,
            Step::Unasked(request) => {
                self.recorder.flush()?;
                if let Some(denial) = approvals::note_unasked(
                    cx,
                    id,
                    &worktrees::workplace_of(cx, Some(id))?,
                    &request,
                )? {
                    self.verdict.take_if(|(status, _)| *status == SessionStatus::Idle);
                    self.gives_way = false;
                    self.interrupt(SessionStatus::Failed, denial);
                }
            }
            Step::Finish(outcome) => {
                // An agent that wakes for its subagents reports once more each time.
                self.verdict.take_if(|(status, _)| *status == SessionStatus::Idle);
                self.verdict.get_or_insert_with(|| verdict(outcome));
                self.close_input();
            }
        }
        Ok(())
    }

    fn note(&mut self, report: Report) -> Result<()> {
        let outlook = &mut self.outlook;
        match report {
            Report::Todos(todos) => outlook.todos = todos,
            Report::Model(model) => outlook.model = Some(model),
            Report::Models(models) => {
                runtimes::remember_models(self.cx, &self.session.agent, &models)?
            }
            Report::Context { used, size } => {
                outlook.context_used = used.or(outlook.context_used);
                outlook.context_size = size.or(outlook.context_size);
            }
        }
        Ok(())
    }

    /// Records the usage and a changed outlook in one commit.
    fn save(&mut self, usage: Option<&Usage>) -> Result<()> {
        let (cx, id, has_changed) = (self.cx, &self.session.id, self.outlook != self.saved_outlook);
        if has_changed || usage.is_some() {
            let outlook = has_changed.then(|| cx.redactor().json(&self.outlook));
            cx.store.write(|tx| {
                outlook.iter().try_for_each(|outlook| tx.set_outlook(id, outlook))?;
                usage.iter().try_for_each(|usage| tx.set_usage(id, usage))
            })?;
            self.saved_outlook.clone_from(&self.outlook);
        }
        Ok(())
    }

    fn ask(
        &mut self,
        key: String,
        kind: ApprovalKind,
        request: ActionRequest,
        call_id: Option<String>,
    ) -> Result<()> {
        // The approver sees the steps that led here.
        self.recorder.flush()?;
        let approval = gate::ask(self.cx, self.session, kind, request, call_id.as_deref())?;
        if approval.status != ApprovalStatus::Pending {
            return self.answer(&key, &approval);
        }
        self.asked.push((key, approval.id));
        self.clock.pause();
        Ok(())
    }

    fn answer(&mut self, key: &str, approval: &Approval) -> Result<()> {
        self.adapter.answer(key, &gate::answer_to(self.cx, approval)?, &mut self.steps);
        Ok(())
    }

    fn steer(&mut self, queued: QueuedMessage) -> Result<()> {
        if self.phase != Phase::Talking || self.steering.iter().any(|(it, _)| it.id == queued.id) {
            return Ok(());
        }
        let message::Unpacked { said, shown } = message::unpack(self.cx, &queued, self.folder)?;
        match self.adapter.steer(queued.id, &said, &mut self.steps) {
            Steering::Sent => self.steering.push((queued, shown)),
            Steering::NotNow => {}
            Steering::Unable => {
                self.gives_way = true;
                let notice = "The agent takes no message within a turn, so it is interrupted";
                self.recorder.observe(Observation::new(ObservationKind::Notice, notice));
                self.interrupt(SessionStatus::Stopped, notice.into());
            }
        }
        Ok(())
    }

    fn steered(&mut self, message: i64) -> Result<()> {
        self.recorder.flush()?;
        for (queued, text) in self.steering.extract_if(.., |(queued, _)| queued.id == message) {
            let event = [self.cx.event(&MessageSteered { text })];
            self.cx
                .store
                .write(|tx| tx.deliver_message(message, tx.append(&self.session.id, &event)?))?;
            queued.forget(&self.cx.store);
        }
        Ok(())
    }

    /// Picks up decisions, urgent messages, and a request to stop.
    fn look_at_store(&mut self) -> Result<()> {
        let id = &self.session.id;
        if self.clock.is_paused() {
            approvals::expire_overdue(self.cx)?;
        }
        let (state, urgent, settled) = self.cx.store.read(|tx| {
            let pending: HashSet<_> = tx.pending_actions(id)?.into_iter().collect();
            let settled = self.asked.extract_if(.., |(_, approval)| !pending.contains(approval));
            let settled = settled.map(|(key, approval)| Ok((key, tx.approval(&approval)?)));
            Ok((
                tx.session_state(id)?,
                tx.urgent_messages(id)?,
                settled.collect::<Result<Vec<_>>>()?,
            ))
        })?;
        for (key, approval) in settled {
            self.answer(&key, &approval)?;
        }
        if state.status == SessionStatus::Waiting {
            self.clock.pause()
        } else {
            self.clock.resume()
        }
        if let Some(reason) = state.stop_reason {
            self.gives_way = false;
            self.interrupt(SessionStatus::Stopped, reason);
        }
        urgent.into_iter().try_for_each(|queued| self.steer(queued))
    }

    fn interrupt(&mut self, status: SessionStatus, reason: String) {
        if !matches!(self.phase, Phase::Talking | Phase::Exited) {
            return;
        }
        tracing::info!(%status, "interrupting the agent: {reason}");
        self.verdict.get_or_insert((status, Some(reason)));
        let before = self.steps.len();
        self.adapter.interrupt(&mut self.steps);
        let now = Instant::now();
        self.phase = match (self.steps.len() > before, before > 0) {
            (true, _) => Phase::Interrupted(now + GRACE),
            // It has an answer to read first.
            (false, true) => Phase::Interrupted(now + GRACE / 4),
            (false, false) => {
                // An adapter that is still greeting its agent must not go on to send the message.
                self.stdin = None;
                Phase::InputClosed(now)
            }
        };
    }

    fn close_input(&mut self) {
        self.stdin = None;
        if matches!(self.phase, Phase::Talking | Phase::Interrupted(_)) {
            self.phase = Phase::InputClosed(Instant::now() + GRACE);
        }
    }

    fn deadline(&self) -> Instant {
        match self.phase {
            Phase::Interrupted(at) | Phase::InputClosed(at) => at,
            Phase::Talking | Phase::Terminated | Phase::Exited => {
                Instant::now() + self.limits.turn.saturating_sub(self.clock.elapsed())
            }
        }
    }

    fn escalate(&mut self) {
        match self.phase {
            Phase::Talking if self.clock.elapsed() < self.limits.turn => {}
            Phase::Talking => {
                let reason = format!(
                    "The turn timed out after {}. To allow more, set limits.turn_seconds in config.toml.",
                    age(self.limits.turn)
                );
                self.interrupt(SessionStatus::Failed, reason);
            }
            Phase::Interrupted(_) => self.close_input(),
            Phase::InputClosed(_) | Phase::Terminated | Phase::Exited => {
                self.stdin = None;
                self.child.terminate();
                self.phase = Phase::Terminated;
            }
        }
    }
}

fn verdict(outcome: Outcome) -> (SessionStatus, Option<String>) {
    match outcome {
        Outcome::Completed => (SessionStatus::Idle, None),
        Outcome::Failed(cause) => (SessionStatus::Failed, Some(cause)),
        Outcome::Stopped => (SessionStatus::Stopped, Some("The agent ended its turn early".into())),
    }
}
