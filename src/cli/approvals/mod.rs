//! `anvil approvals`.

mod audit;
mod describe;

use std::process::ExitCode;

use serde_json::json;

use self::describe::{choices, standing};
pub use self::describe::{describe, fact, how_to_decide};
use super::console::{Console, note};
use super::listing::Listing;
use crate::approvals::api::{
    AnswerApproval, Approval, ApprovalFilter, ApprovalKind, ApprovalStatus, ApproveAlways,
    AuditedApproval, CheckRules, DecideApprovals, Decision, DeliverWebhook, FindApproval,
    ListApprovals, ListAudited, OfferAlways, RevealInput, Scope, Verdict,
};
use crate::base::text::{age, visible_line};
use crate::base::{Problem, Result};
use crate::client::Handle;
use crate::sessions::api::FindSession;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List requests: the pending ones oldest first, then the rest newest first
    List {
        /// pending, approved, rejected, expired or cancelled
        #[arg(long)]
        status: Option<String>,
        /// Only this session's
        #[arg(long)]
        session: Option<String>,
        /// At most this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a request whole
    Show {
        id: String,
        /// Show the secrets in a pending request too
        #[arg(long)]
        reveal: bool,
    },
    /// Let requests run, once each
    Approve {
        #[command(flatten)]
        decide: Decide,
        /// Also keep a rule for requests like it: session or project
        #[arg(long, value_name = "SCOPE")]
        always: Option<Scope>,
        /// Keep a wider rule than the usual one. Repeat it to go further
        #[arg(long, action = clap::ArgAction::Count, requires = "always")]
        wider: u8,
        /// Keep a narrower rule
        #[arg(long, action = clap::ArgAction::Count, requires = "always", conflicts_with = "wider")]
        narrower: u8,
        /// Keep this rule instead, written as in policy.toml. It has to allow the request
        #[arg(long, value_name = "TOML", requires = "always", conflicts_with_all = ["wider", "narrower"])]
        rule: Option<String>,
    },
    /// Answer a question, in words or by an option's number. A mode's name accepts a plan, and words send it back
    Answer {
        id: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Your name for the audit [default: git's user.name]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Keep requests from running
    Reject(Decide),
    /// Read the record of every request and decision, or check that nobody changed it
    Audit(audit::Args),
    /// Posts a request to the webhook. Anvil runs this itself.
    #[command(hide = true)]
    Deliver { id: String },
}

#[derive(clap::Args)]
pub struct Decide {
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<String>,
    /// Your name for the audit [default: git's user.name]
    #[arg(long, visible_alias = "actor", value_name = "NAME")]
    by: Option<String>,
    /// Why, for the audit and for the agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

impl Decide {
    pub fn decision(&self, verdict: Verdict) -> Decision {
        Decision { verdict, by: self.by.clone(), reason: self.reason.clone() }
    }
}

pub fn run(command: Command, console: &Console) -> Result<ExitCode> {
    run_in(&console.core()?, command, console)
}

pub fn run_in(core: &Handle, command: Command, console: &Console) -> Result<ExitCode> {
    match command {
        Command::List { status, session, limit } => {
            let filter = ApprovalFilter {
                status: status.as_deref().map(parse_status).transpose()?,
                session: session
                    .map(|name| core.call(FindSession { reference: name.clone() }))
                    .transpose()?
                    .map(|found| found.id),
                limit,
                ..ApprovalFilter::default()
            };
            list(filter, core, console)?.answer(console)
        }
        Command::Show { id, reveal } => {
            let mut audited = core.call(FindApproval { reference: id })?;
            let approval = &mut audited.approval;
            if reveal {
                (approval.input, approval.redacted) =
                    (core.call(RevealInput { approval: approval.id.clone() })?, false);
                approval.edits.clear();
            }
            console.answer(json!({ "approval": audited }), || {
                let offer = core.call(OfferAlways { approval: audited.approval.id.clone() });
                describe(&audited.approval)
                    + &standing(&audited.approval, core.now())
                    + &offer.map(|offer| choices(&offer)).unwrap_or_default()
            })
        }
        Command::Approve { decide, always: Some(scope), wider, narrower, rule } => approve_always(
            decide,
            (scope, isize::from(wider) - isize::from(narrower), rule),
            core,
            console,
        ),
        Command::Approve { decide, always: None, .. } => {
            settle(decide, Verdict::Approve, core, console)
        }
        Command::Answer { id, text, by } => {
            let asked = core.call(FindApproval { reference: id })?.approval;
            let text = asked.question().map_or(text.clone(), |question| question.meant_by(&text));
            let audited = core.call(AnswerApproval { approval: asked.id, text, by })?;
            console.answer(json!({ "approval": audited }), || confirmation(&audited.approval))
        }
        Command::Reject(decide) => settle(decide, Verdict::Reject, core, console),
        Command::Audit(args) => audit::run(args, core, console),
        Command::Deliver { id } => {
            core.call(DeliverWebhook { reference: id })?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

pub fn parse_status(word: &str) -> Result<ApprovalStatus> {
    word.parse().map_err(|cause| Problem::usage(format!("--status: {cause}")))
}

pub fn list(filter: ApprovalFilter, core: &Handle, console: &Console) -> Result<Listing> {
    if console.json {
        let records = core.call(ListAudited { filter })?;
        return Ok(Listing { field: "approvals", records, ..Listing::default() });
    }
    let now = core.now();
    let rows = core.call(ListApprovals { filter })?.into_iter().map(|approval| {
        let flags: Vec<_> = approval.flags.iter().map(|flag| flag.code.as_str()).collect();
        [
            approval.id.short().to_owned(),
            approval.status.to_string(),
            age(now.since(approval.requested_at)),
            approval.session_name.unwrap_or(approval.agent),
            flags.join(","),
            approval.summary,
        ]
    });
    let headings = ["id", "status", "age", "session", "flags", "request"];
    Ok(Listing::new(("approvals", &[(); 0]), headings, rows, "There are no such requests."))
}

fn settle(decide: Decide, verdict: Verdict, core: &Handle, console: &Console) -> Result<ExitCode> {
    // A mistyped id stops the whole command, before anything is decided.
    let ids = decide
        .ids
        .iter()
        .map(|id| Ok(core.call(FindApproval { reference: id.clone() })?.approval.id))
        .collect::<Result<Vec<_>>>()?;
    let results =
        core.call(DecideApprovals { approvals: ids, decision: decide.decision(verdict) })?;
    tell_of(results.into_iter().map(|result| Ok((None, result?))).collect(), console)
}

/// Says how decisions went. With `--all`, each has its project's name.
pub fn tell_of(
    results: Vec<Result<(Option<&str>, AuditedApproval)>>,
    console: &Console,
) -> Result<ExitCode> {
    let mut problems: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    let decided = Vec::from_iter(results.into_iter().flatten());
    if decided.is_empty() {
        return Err(problems.remove(0));
    }
    let records = Vec::from_iter(decided.iter().map(|(project, audited)| {
        let mut record = json!(audited);
        project.iter().for_each(|name| record["project"] = json!(name));
        record
    }));
    let mut body = json!({ "approval": records[0], "approvals": records });
    if !problems.is_empty() {
        body["errors"] = json!(problems);
    }
    console.conclude(u8::from(!problems.is_empty()), body, || {
        problems.iter().for_each(|problem| note(&format!("error: {problem}")));
        let line = |(project, audited): &(Option<&str>, AuditedApproval)| {
            project.map(|name| format!("{name}: ")).unwrap_or_default()
                + &confirmation(&audited.approval)
        };
        decided.iter().map(line).collect()
    })
}

fn approve_always(
    decide: Decide,
    (scope, wider, own): (Scope, isize, Option<String>),
    core: &Handle,
    console: &Console,
) -> Result<ExitCode> {
    let [id] = &decide.ids[..] else {
        return Err(Problem::usage("--always takes one request")
            .hint("Its rule also decides the others that match."));
    };
    let id = core.call(FindApproval { reference: id.clone() })?.approval.id;
    let rules = match own {
        Some(text) => core.call(CheckRules { approval: id.clone(), text })?,
        None => core.call(OfferAlways { approval: id.clone() })?.rules(wider).to_vec(),
    };
    let decision = decide.decision(Verdict::Approve);
    let audited = core.call(ApproveAlways {
        approval: id.clone(),
        rules: rules.clone(),
        scope,
        decision: decision.clone(),
    })?;
    console.answer(json!({ "approval": audited, "rules": rules, "scope": scope }), || {
        let kept = rules
            .iter()
            .map(|rule| format!("Kept for this {scope}: {}\n", visible_line(&rule.to_string())));
        confirmation(&audited.approval) + &kept.collect::<String>()
    })
}

fn confirmation(approval: &Approval) -> String {
    let verb = match (approval.kind, approval.status == ApprovalStatus::Approved) {
        (ApprovalKind::Question, true) => "Answered",
        (ApprovalKind::Plan, true) => "Accepted",
        (ApprovalKind::Plan, false) => "Sent back",
        (_, true) => "Approved",
        (_, false) => "Rejected",
    };
    let words = approval.decision_reason.as_ref().filter(|_| verb == "Answered");
    let line = format!(
        "{}{}",
        approval.summary,
        words.map(|words| format!(" {words}")).unwrap_or_default()
    );
    format!("{verb} {}: {}\n", approval.id.short(), visible_line(&line))
}
