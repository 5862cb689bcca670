//! `anvil agents invoke`: one message, and what came of it.

use std::process::ExitCode;

use serde_json::{Map, Value, json};

use super::Project;
use crate::agents::api::{Answer, AwaitAnswer, Input, InvokeAgent, Opening, PostMessage, Receipt};
use crate::base::tasks::block_on;
use crate::base::{Code, Problem, Result};
use crate::cli::console::note;
use crate::cli::watch::Watch;
use crate::containment::api::Level;
use crate::sessions::api::{FindSession, Session};
use crate::worktrees::api::ReportSession;

#[derive(clap::Args)]
pub struct Args {
    /// The name that the agent is mounted under
    name: String,
    #[command(flatten)]
    message: Message,
    /// Go on with this session instead of starting one
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Contain its commands: bubblewrap, seatbelt, docker or kubernetes, or worktree for none
    #[arg(long, value_name = "BACKEND", conflicts_with = "session")]
    sandbox: Option<Level>,
    /// At an approval, wait for the decision instead of returning
    #[arg(long)]
    wait: bool,
}

#[derive(clap::Args)]
pub struct Message {
    /// The message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    input: String,
    /// A JSON object that the agent's own tools get in ANVIL_CONTEXT
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    context: Option<Map<String, Value>>,
}

impl Message {
    pub fn into_input(self) -> Result<Input> {
        if self.input.trim().is_empty() {
            return Err(Problem::usage("--input is empty").hint("Say what the agent should do."));
        }
        Ok(Input { input: self.input, context: self.context.unwrap_or_default() })
    }
}

pub fn run(project: &Project, args: Args) -> Result<ExitCode> {
    let Project { console, core, origin, cell } = project;
    let input = args.message.into_input()?;
    cell.agent(&args.name)?;
    project.warn_of_untrusted()?;
    let (receipt, seen) = match args
        .session
        .map(|reference| core.call(FindSession { reference: reference.clone() }))
        .transpose()?
    {
        Some(session) if session.agent != args.name => {
            return Err(Problem::usage(format!(
                "{} is a session of `{}`",
                session.name, session.agent
            )));
        }
        Some(session) => {
            (core.call(PostMessage { session: session.id, input })?, session.last_event_id)
        }
        None => {
            let opening = Opening { echo: true, level: args.sandbox, ..Opening::default() };
            let invoke = InvokeAgent { origin: origin.clone(), mount: args.name, input, opening };
            (core.call(invoke)?, 0)
        }
    };
    // A person at a terminal sees each step, and decides there.
    let watches = args.wait || console.can_ask() && !console.json;
    if watches {
        let session = Session {
            last_event_id: seen,
            ..core.call(FindSession { reference: receipt.session.to_string() })?
        };
        block_on(Watch::new(core, console, &[session])?.run())?;
    }
    let answer = wait(project, &receipt)?;
    let report = core.call(ReportSession { session: receipt.session.clone() })?;
    let changed = report.review.as_ref().is_some_and(|review| !review.files.is_empty());
    let mut body = json!(report);
    (body["result"], body["session"]) = (json!(answer.result), json!(answer.session));
    let exit = console.answer(body, || {
        if watches {
            String::new()
        } else {
            describe(&answer.result.response.text(), &json!(answer.result.approvals_required))
        }
    })?;
    if !console.json {
        note(&next_steps(&answer, changed));
    }
    Ok(exit)
}

fn next_steps(answer: &Answer, changed: bool) -> String {
    let name = &answer.session.session.name;
    if answer.events.is_empty() {
        return format!(
            "\nYour message is queued in {name}, and has its turn after that decision."
        );
    }
    let review = format!(", or review its changes with `anvil worktrees diff {name}`");
    format!("\nGo on with --session {name}{}", if changed { &review } else { "" })
}

/// Returns the answer, or the reason that its turn failed.
pub fn wait(project: &Project, receipt: &Receipt) -> Result<Answer> {
    let answer = project.core.call(AwaitAnswer { receipt: receipt.clone() })?;
    match &answer.failure {
        Some(failure) => {
            let (message, advice) = failure.split_once('\n').unwrap_or((failure, ""));
            let hint = format!(
                "{advice} `anvil sessions events {}` shows what happened.",
                answer.session.session.name
            );
            Err(Problem::new(Code::TurnFailed, message).hint(hint.trim_start()))
        }
        None => Ok(answer),
    }
}

/// Returns a reply's text, and how to decide what it waits for.
pub fn describe(text: &str, approvals: &Value) -> String {
    let mut lines = vec![text.to_owned()];
    for approval in approvals.as_array().into_iter().flatten() {
        let [action, id] =
            ["action", "approvalId"].map(|key| approval[key].as_str().unwrap_or_default());
        lines.push(format!(
            "Waiting for approval: {action}\n  anvil approvals show {id}\n  anvil approvals approve {id}\n  anvil approvals reject {id} --reason TEXT"
        ));
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n\n")
}
