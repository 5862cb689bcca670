//! `--all`: the list commands over every project, and deciding wherever an id is.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::console::{Console, mend, note};
use super::listing::Listing;
use super::{Command, approvals, sandbox, services, sessions, tasks, worktrees};
use crate::approvals::api::{ApprovalFilter, DecideApprovals, FindApproval, Verdict};
use crate::base::{ApprovalId, Cannot, Code, Problem, Result};
use crate::client::projects::{self, Project};
use crate::client::{Handle, Options};

/// As lists print it. A shorter id might be meant for a project that cannot be asked.
const SURE_ID: usize = 8;

pub fn run(command: Command, console: &Console) -> Result<ExitCode> {
    use approvals::Command::{Answer, Approve, List, Reject, Show};
    match command {
        Command::Sessions(sessions::Command::List { archived }) => {
            list("sessions", console, |core| sessions::list(core, archived))
        }
        Command::Tasks(tasks::Command::List) => list("tasks", console, tasks::all),
        Command::Worktrees(worktrees::Command::List) => {
            list("worktrees", console, |core| worktrees::list(core, console))
        }
        Command::Services(services::Command::List { id: None }) => {
            list("services", console, |core| services::list(core, None))
        }
        Command::Sandbox(sandbox::Command::Kept(sandbox::kept::Command::List { limit })) => {
            list("sandboxes", console, |core| sandbox::kept::list(core, limit))
        }
        Command::Approvals(List { status, session: None, limit }) => {
            let status = status.as_deref().map(approvals::parse_status).transpose()?;
            let filter = ApprovalFilter { status, limit, ..ApprovalFilter::default() };
            list("approvals", console, |core| approvals::list(filter.clone(), core, console))
        }
        Command::Approvals(Approve { decide, always: None, .. }) => {
            settle(&decide, Verdict::Approve, console)
        }
        Command::Approvals(Reject(decide)) => settle(&decide, Verdict::Reject, console),
        Command::Approvals(command)
            if let Show { id, .. } | Answer { id, .. } = &command
                && let id = id.clone() =>
        {
            in_its_project(&id, command, console)
        }
        Command::Approvals(command)
            if let Approve { decide, .. } = &command
                && let id = decide.ids[0].clone() =>
        {
            in_its_project(&id, command, console)
        }
        Command::Projects(command) => super::projects::run(command, console),
        _ => Err(Problem::usage("This is about one project, so --all does not go with it").hint(
            "Name one with --project NAME. --all is for the cockpit, whole lists, and deciding by id.",
        )),
    }
}

fn list(
    field: &'static str,
    console: &Console,
    read: impl Fn(&Handle) -> Result<Listing> + Sync,
) -> Result<ExitCode> {
    let projects = projects::at_least_one(&Options::default())?;
    let listings = projects::each(&projects, |core| mend(core).and_then(|()| read(core)));
    let empty = format!("No project has such {field}.");
    let mut all = Listing { headings: vec!["project", "problem"], empty, ..Listing::default() };
    let (mut labelled, mut unavailable) = (Vec::new(), Vec::new());
    for (Project { name, .. }, listing) in projects.iter().zip(listings) {
        match listing {
            Ok(Listing { records, headings, rows, notes, .. }) => {
                let mut records: Vec<Value> = serde_json::from_str(&records)
                    .map_err(std::io::Error::from)
                    .cannot("read a list")?;
                records.iter_mut().for_each(|record| record["project"] = json!(name));
                labelled.extend(records);
                all.headings = [vec!["project"], headings].concat();
                all.rows.extend(rows.into_iter().map(|row| [vec![name.clone()], row].concat()));
                all.notes.extend(notes.into_iter().map(|note| format!("{name}: {note}")));
            }
            Err(problem) => {
                all.rows.push(vec![name.clone(), format!("✗ {problem}")]);
                all.notes.extend(problem.hint.iter().map(|hint| format!("{name}: {hint}")));
                unavailable.push(json!({ "project": name, "error": problem }));
            }
        }
    }
    console.answer(json!({ field: labelled, "unavailable": unavailable }), || all.text())
}

/// Returns the one project that has this request, and its whole id.
fn locate<'a>(reference: &str, projects: &'a [Project]) -> Result<(&'a Project, ApprovalId)> {
    let find = |core: &Handle| core.call(FindApproval { reference: reference.into() });
    let (mut found, mut unasked) = (Vec::new(), Vec::new());
    for (project, answer) in projects.iter().zip(projects::each(projects, find)) {
        match answer {
            Ok(audited) => found.push((project, audited.approval.id)),
            Err(problem) if problem.code == Code::AmbiguousId => return Err(problem),
            Err(problem) if problem.code == Code::ApprovalNotFound => {}
            Err(problem) => unasked.push(format!("{} could not be asked: {problem}", project.name)),
        }
    }
    let is_sure = reference.trim_start_matches(ApprovalId::PREFIX).len() >= SURE_ID;
    let ambiguous = |cause: String| {
        Problem::new(Code::AmbiguousId, cause)
            .hint("Give more of the id, or name its project with --project NAME.")
    };
    match &found[..] {
        [only] if is_sure || unasked.is_empty() => Ok(only.clone()),
        [_] => Err(ambiguous(format!("`{reference}` is too short to be sure, as {}", unasked[0]))),
        [(first, _), (second, _), ..] => {
            Err(ambiguous(format!("`{reference}` is in {} and in {}", first.name, second.name)))
        }
        [] => {
            unasked.push("`anvil --all approvals list` shows the requests.".into());
            let message = format!("No project has a request `{reference}`");
            Err(Problem::new(Code::ApprovalNotFound, message).hint(unasked.join("\n")))
        }
    }
}

fn in_its_project(id: &str, command: approvals::Command, console: &Console) -> Result<ExitCode> {
    let projects = projects::at_least_one(&Options::default())?;
    let (project, _) = locate(id, &projects)?;
    let core = project.core()?;
    mend(&core)?;
    if !console.json {
        note(&format!("In {}:", project.name));
    }
    let mut console = Console::new(project.address.clone().into(), console.json);
    console.listed_as = Some(project.name.clone());
    approvals::run_in(&core, command, &console)
}

fn settle(decide: &approvals::Decide, verdict: Verdict, console: &Console) -> Result<ExitCode> {
    let projects = projects::at_least_one(&Options::default())?;
    // A mistyped id stops the whole command, before anything is decided.
    let found = decide.ids.iter().map(|id| locate(id, &projects)).collect::<Result<Vec<_>>>()?;
    let outcomes = found.into_iter().map(|(project, id)| {
        let core = project.core()?;
        mend(&core)?;
        let request = DecideApprovals { approvals: vec![id], decision: decide.decision(verdict) };
        Ok((Some(project.name.as_str()), core.call(request)?.remove(0)?))
    });
    approvals::tell_of(outcomes.collect(), console)
}
