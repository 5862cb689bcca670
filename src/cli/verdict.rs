//! Says where a session stands, and whether a finished run is a success.

use std::process::ExitCode;

use serde_json::{Map, Value, json};

use super::console::Console;
use crate::base::text::{count, visible_line};
use crate::base::{Code, Problem, Result};
use crate::sessions::api::{AgentKind, SessionStatus};
use crate::worktrees::api::SessionReport;

/// Says why a finished run is no success: its turn did not end well, or its harvest is not verified.
pub fn shortfall(SessionReport { session, review, .. }: &SessionReport) -> Option<Problem> {
    let name = &session.name;
    match review {
        _ if session.status != SessionStatus::Idle => {
            let reason =
                session.reason.clone().unwrap_or_else(|| format!("{name} is {}", session.status));
            Some(
                Problem::new(Code::TurnFailed, reason)
                    .hint(format!("`anvil sessions events {name}` shows what happened.")),
            )
        }
        Some(review) if review.needs_fix() => {
            let blame = review.tests.on_the_base().map(|it| format!(". They {it}"));
            let message = format!("The tests of {name} did not pass{}", blame.unwrap_or_default());
            let hint = format!("`anvil worktrees fix {name}` sends their output to the agent.");
            Some(Problem::new(Code::TestsFailed, message).hint(hint))
        }
        Some(review) if review.tests.have_failed() => Some(
            Problem::new(Code::TestsFailed, format!("The tests fail, but {name} changed nothing"))
                .hint(
                    "If the command is wrong, set another with `anvil init --test-command LINE`.",
                ),
        ),
        // Without a command, as when it is not trusted, it is `integrate` that refuses.
        Some(review) if !review.is_verified() && review.tests.command.is_some() => Some(
            Problem::new(
                Code::TestsFailed,
                format!("The tests of {name} are {}", review.tests.status),
            )
            .hint(format!(
                "{}`anvil worktrees harvest {name}` runs them.",
                review.tests.obstacle().map(|cause| format!("{cause} ")).unwrap_or_default()
            )),
        ),
        _ => None,
    }
}

pub fn whole_answer(report: &SessionReport, problem: Option<Problem>) -> Value {
    let mut answer = json!(report);
    answer["ok"] = problem.is_none().into();
    if let Some(problem) = problem {
        answer["errors"] = json!([problem]);
    }
    answer
}

pub fn conclude(
    console: &Console,
    report: &SessionReport,
    problem: Option<Problem>,
) -> Result<ExitCode> {
    conclude_with(Map::new(), console, report, problem)
}

pub fn conclude_with(
    fields: Map<String, Value>,
    console: &Console,
    report: &SessionReport,
    problem: Option<Problem>,
) -> Result<ExitCode> {
    let exit = u8::from(problem.is_some());
    if let Some(problem) = problem.as_ref().filter(|_| !console.json) {
        super::report(problem, false);
    }
    let mut answer = whole_answer(report, problem);
    fields.into_iter().for_each(|(name, value)| answer[name] = value);
    console.conclude(exit, answer, || describe(report))
}

pub fn describe(report: &SessionReport) -> String {
    let session = &report.session;
    let mut lines = vec![
        format!("Session   {}  {}", session.name, session.id),
        format!(
            "Agent     {}, level {}, mode {}, approval {}",
            session.agent, session.level, session.mode, session.approval_tier
        ),
        format!(
            "Status    {}{}",
            session.status,
            session.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default()
        ),
    ];
    lines.extend(session.needs.map(|need| format!("Needs     {need}")));
    let is_cut_short =
        session.status == SessionStatus::Interrupted && session.kind == AgentKind::Runtime;
    lines.extend(is_cut_short.then(|| format!("Retry     anvil sessions retry {}", session.name)));
    lines.extend(session.archived.then(|| "Inbox     archived".to_owned()));
    lines.extend(
        (session.queued_messages > 0 && session.turns > 0)
            .then(|| format!("Queued    {}", count(session.queued_messages as usize, "message"))),
    );
    if let Some(operation) = &session.operation {
        lines.push(format!("Operation {}", operation.summary()));
        lines.extend(
            operation
                .error
                .iter()
                .flat_map(|problem| &problem.hint)
                .map(|hint| format!("          {hint}")),
        );
    }
    lines.extend(session.unsent_messages.iter().map(|message| {
        format!("Not sent  {}", message.text.trim_end().replace('\n', "\n          "))
    }));
    lines.extend(session.present_model().map(|model| format!("Model     {model}")));
    let mut label = "To do";
    lines.extend(session.outlook.todos.iter().map(|todo| {
        format!(
            "{:<10}{} {}",
            std::mem::take(&mut label),
            todo.status.mark(),
            visible_line(&todo.text)
        )
    }));
    let usage = [
        session.usage.input_tokens.map(|tokens| format!("{tokens} tokens in")),
        session.usage.output_tokens.map(|tokens| format!("{tokens} out")),
        session.usage.cost_usd.map(|cost| format!("${cost:.4}")),
        session.outlook.fullness(),
    ];
    let usage: Vec<String> = usage.into_iter().flatten().collect();
    lines.extend((!usage.is_empty()).then(|| format!("Usage     {}", usage.join(", "))));
    lines.push(super::worktrees::describe(report));
    lines.extend(
        session
            .status
            .is_live()
            .then(|| format!("Watch     anvil sessions events {} --follow", session.name)),
    );
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}
