//! Follows sessions in the foreground, and asks about their requests on the terminal.

use std::collections::HashSet;

use rustix::termios::{QueueSelector, tcflush};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::approvals::{describe, fact, how_to_decide};
use super::console::{Console, note, write_error};
use super::timeline::Timeline;
use crate::approvals::api::{
    AnswerApproval, Approval, ApprovalFilter, ApprovalKind, ApprovalStatus, ApproveAlways,
    DecideApprovals, Decision, FindApproval, ListApprovals, OfferAlways, Rule, Scope, Verdict,
};
use crate::base::tasks::block_on;
use crate::base::{ApprovalId, Cannot, Code, Problem, Result, SessionId};
use crate::client::{Feed, Handle};
use crate::sessions::api::{FindSession, ReadOn, Session, StopSession};

struct Followed {
    id: SessionId,
    printed: u64,
    timeline: Timeline,
}

struct Question {
    approval: Approval,
    /// What "always" would keep. Empty where it is not offered.
    rules: Vec<Rule>,
}

impl Question {
    fn put(&self) {
        match self.approval.kind {
            ApprovalKind::Question => return write_error("Answer [a number, or your own words]: "),
            ApprovalKind::Plan => {
                let modes = self.approval.modes().into_iter().map(|mode| format!("{mode} / "));
                let modes: String = modes.collect();
                return write_error(&format!("Go on in which mode? [{modes}n / what to change] "));
            }
            ApprovalKind::Action | ApprovalKind::Parked | ApprovalKind::Proposal => {}
        }
        let yes = if self.approval.flags.is_empty() { "y" } else { "type yes" };
        let always = if self.rules.is_empty() { "" } else { " / a for always" };
        write_error(&format!("Approve? [{yes} / n, with a reason if you like{always}] "));
    }
}

pub struct Watch<'a> {
    core: &'a Handle,
    console: &'a Console,
    sessions: Vec<Followed>,
    /// The question that is on the screen.
    asking: Option<Question>,
    announced: HashSet<ApprovalId>,
    /// Lines from the terminal. Reading starts with the first question.
    answers: Option<UnboundedReceiver<String>>,
    can_ask: bool,
    interrupts: Signal,
}

impl<'a> Watch<'a> {
    /// Follows each session from the event that was its last when it was read. From here on, no
    /// Ctrl-C is missed.
    pub fn new(core: &'a Handle, console: &'a Console, sessions: &[Session]) -> Result<Self> {
        let interrupts = block_on(async { signal(SignalKind::interrupt()) });
        let follow = |session: &Session| Followed {
            id: session.id.clone(),
            printed: session.last_event_id,
            timeline: Timeline::new(
                if sessions.len() > 1 { format!("{:<27}", session.name) } else { String::new() },
                false,
            ),
        };
        let sessions = sessions.iter().map(follow).collect();
        Ok(Self {
            core,
            console,
            sessions,
            asking: None,
            announced: HashSet::new(),
            answers: None,
            can_ask: console.can_ask(),
            interrupts: interrupts.cannot("listen for Ctrl-C")?,
        })
    }

    /// Returns once no session has a turn in progress. Ctrl-C stops them.
    pub async fn run(mut self) -> Result<()> {
        let mut changes = Feed::waiting(self.core);
        let mut stopping = false;
        while self.catch_up()? {
            tokio::select! {
                topics = changes.changed() => drop(topics?),
                answer = async { self.answers.as_mut()?.recv().await }, if self.asking.is_some() => self.take_answer(answer),
                _ = self.interrupts.recv() => {
                    if std::mem::replace(&mut stopping, true) {
                        return Err(Problem::new(Code::Interrupted, "Left before the turn had stopped")
                            .hint("It stops by itself; `anvil sessions list` shows when."));
                    }
                    note("\nStopping. The work so far is kept.");
                    self.sessions.iter().try_for_each(|session| self.core.call(StopSession { session: session.id.clone() }))?;
                }
            }
        }
        Ok(())
    }

    /// Prints what is new, and returns whether any turn is in progress.
    fn catch_up(&mut self) -> Result<bool> {
        if let Some(Question { approval: asked, .. }) = &self.asking {
            // Output would push the question off the screen.
            if self.core.call(FindApproval { reference: asked.id.to_string() })?.approval.status
                == ApprovalStatus::Pending
            {
                return Ok(true);
            }
            note("\nIt was settled elsewhere.");
            self.asking = None;
        }
        let (mut live, mut pending) = (false, Vec::new());
        for followed in &mut self.sessions {
            let session = Some(followed.id.clone());
            let filter = ApprovalFilter {
                status: Some(ApprovalStatus::Pending),
                session,
                ..ApprovalFilter::default()
            };
            pending.extend(self.core.call(ListApprovals { filter: filter.clone() })?);
            let session = self.core.call(FindSession { reference: followed.id.to_string() })?;
            live |= session.status.is_live();
            while !self.console.json && followed.printed < session.last_event_id {
                let events = self
                    .core
                    .call(ReadOn { session: followed.id.clone(), after: followed.printed })?
                    .events;
                followed.timeline.print(&events)?;
                followed.printed = events.last().map_or(session.last_event_id, |event| event.id);
            }
        }
        pending.retain(|approval| approval.kind != ApprovalKind::Proposal);
        pending.sort_by_key(|approval| approval.requested_at);
        for approval in pending {
            if self.can_ask {
                self.ask(approval);
                break;
            }
            if self.announced.insert(approval.id.clone()) {
                note(&how_to_decide(&approval));
            }
        }
        Ok(live)
    }

    fn ask(&mut self, approval: Approval) {
        // What was typed before the question was shown cannot be its answer.
        let _not_a_terminal = tcflush(std::io::stdin(), QueueSelector::IFlush);
        let answers = self.answers.get_or_insert_with(terminal_lines);
        while answers.try_recv().is_ok() {}
        let offer = approval
            .flags
            .is_empty()
            .then(|| self.core.call(OfferAlways { approval: approval.id.clone() }));
        let rules = offer.and_then(Result::ok).map(|it| it.rules(0).to_vec()).unwrap_or_default();
        let kept = rules.iter().map(|rule| fact("Always", &format!("{rule}, in this session")));
        note(format!("\n{}{}", describe(&approval), kept.collect::<String>()).trim_end());
        write_error("\x07");
        self.asking.insert(Question { approval, rules }).put();
    }

    fn take_answer(&mut self, answer: Option<String>) {
        let Some(question) = self.asking.take() else { return };
        let Some(answer) = answer else {
            self.can_ask = false;
            return;
        };
        let (word, reason) = answer.trim().split_once(' ').unwrap_or((answer.trim(), ""));
        let reason = Some(reason.trim().to_owned()).filter(|reason| !reason.is_empty());
        let decision = |verdict| Decision { verdict, by: None, reason: reason.clone() };
        let Question { approval: Approval { id, flags, .. }, rules } = &question;
        let decide = |verdict| {
            let request =
                DecideApprovals { approvals: vec![id.clone()], decision: decision(verdict) };
            self.core.call(request)?.remove(0)
        };
        let reply = |text| self.core.call(AnswerApproval { approval: id.clone(), text, by: None });
        let is_short =
            reason.is_none() && matches!(&*word.to_lowercase(), "y" | "yes" | "n" | "no");
        let decided = match word.trim_end_matches(',').to_lowercase().as_str() {
            _ if !word.is_empty()
                && let Some(asked) = question.approval.question() =>
            {
                reply(asked.meant_by(answer.trim()))
            }
            _ if question.approval.plan().is_some() && !is_short && !word.is_empty() => {
                reply(answer.trim().to_owned())
            }
            "yes" => decide(Verdict::Approve),
            "y" if flags.is_empty() => decide(Verdict::Approve),
            "a" | "always" if !rules.is_empty() && reason.is_none() => {
                self.core.call(ApproveAlways {
                    approval: id.clone(),
                    rules: rules.clone(),
                    scope: Scope::Session,
                    decision: decision(Verdict::Approve),
                })
            }
            "n" | "no" => decide(Verdict::Reject),
            _ => {
                note("That is no answer to this request.");
                return self.asking.insert(question).put();
            }
        };
        if let Err(problem) = decided {
            super::report(&problem, false);
        }
    }
}

fn terminal_lines() -> UnboundedReceiver<String> {
    let (sender, lines) = unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    lines
}
