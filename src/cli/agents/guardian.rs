//! `anvil review` and `anvil agents guardian`: one report, in two shapes.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::{CHECK_FAILED, Project, diagnostics, listed};
use crate::cli::table::table;
use crate::model::Result;
use crate::model::agent::{Cell, FindingSeverity, TrustReport, TrustStatus};

#[derive(clap::Args)]
pub struct Args {
    /// Also report the capabilities gained since this git revision
    #[arg(long, visible_alias = "base", value_name = "REV")]
    since: Option<String>,
    /// Review for this target instead of the Cell's own
    #[arg(long, value_parser = ["local", "aws"])]
    target: Option<String>,
}

pub fn review(project: &Project, args: &Args) -> Result<ExitCode> {
    answer(
        project,
        args,
        |report| json!({ "status": report.status, "report": report, "findings": report.findings }),
    )
}

pub fn guardian(project: &Project, args: &Args) -> Result<ExitCode> {
    let purpose = "Reviews what a Cell's agents may do, by fixed rules and with no model";
    let agent = json!({ "name": "guardian", "exposure": "project", "purpose": purpose });
    answer(
        project,
        args,
        |report| json!({ "agent": agent, "report": report, "findings": report.findings }),
    )
}

fn answer(
    project: &Project,
    args: &Args,
    body: impl FnOnce(&TrustReport) -> Value,
) -> Result<ExitCode> {
    let cell = Cell {
        target: args.target.clone().or(project.cell.target.clone()),
        ..project.cell.clone()
    };
    let report = project.supervisor.trust_report(&project.origin, &cell, args.since.as_deref())?;
    let (mut body, blocked) = (body(&report), report.status == TrustStatus::Block);
    if blocked {
        body["errors"] = json!(
            report
                .findings
                .iter()
                .filter(|finding| finding.severity == FindingSeverity::Block)
                .collect::<Vec<_>>()
        );
    }
    project.console.conclude(if blocked { CHECK_FAILED } else { 0 }, body, || describe(&report))
}

fn describe(report: &TrustReport) -> String {
    let agents = report.agents.iter().map(|agent| {
        let sandbox = if agent.sandbox { "required" } else { "optional" };
        [
            agent.mount.clone(),
            agent.model.clone(),
            sandbox.into(),
            listed(&agent.capabilities.names()),
            listed(&agent.approvals),
        ]
    });
    let findings: String = report
        .findings
        .iter()
        .map(|finding| format!("{:<7} {}\n", finding.severity, finding.message))
        .collect();
    format!(
        "{}{}\n\n{findings}\n{} for {}: {}",
        diagnostics(&report.diagnostics),
        table(["agent", "model", "sandbox", "may", "asks for"], agents, "No agent is defined."),
        report.cell,
        report.target,
        report.status,
    )
}
