//! The routes of the approval queue, which defined agents and runtimes share.

use std::collections::HashMap;

use axum::extract::{Path, Query, State};
use serde::Deserialize;
use serde_json::json;

use super::Server;
use super::reply::{Body, Reply, ok};
use crate::approvals::api::{
    ApprovalFilter, AuditFilter, DecideApprovals, Decision, FindApproval, ListAudited, ReadAudit,
    Verdict,
};
use crate::base::{Cannot, Code, Problem};

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Given {
    actor: Option<String>,
    reason: Option<String>,
    /// Another name for `reason`.
    justification: Option<String>,
}

pub async fn list(
    State(server): State<Server>,
    Query(query): Query<HashMap<String, String>>,
) -> Reply {
    let status =
        query.get("status").filter(|status| !status.is_empty()).map(|status| status.parse());
    let status =
        status.transpose().map_err(|why: String| Problem::new(Code::ApprovalStatusInvalid, why))?;
    let filter = ApprovalFilter { status, ..ApprovalFilter::default() };
    let approvals = server.core.ask(ListAudited { filter }).await?;
    let approvals: serde_json::Value =
        approvals.parse().map_err(std::io::Error::from).cannot("read the list of requests")?;
    Ok(ok(json!({ "approvals": approvals })))
}

pub async fn audit(State(server): State<Server>) -> Reply {
    let events = server.core.ask(ReadAudit { filter: AuditFilter::default() }).await?;
    Ok(ok(json!({ "events": events })))
}

pub async fn approve(State(server): State<Server>, Path(id): Path<String>, body: Body) -> Reply {
    decide(&server, id, Verdict::Approve, &body).await
}

pub async fn reject(State(server): State<Server>, Path(id): Path<String>, body: Body) -> Reply {
    decide(&server, id, Verdict::Reject, &body).await
}

async fn decide(server: &Server, id: String, verdict: Verdict, body: &Body) -> Reply {
    let Given { actor, reason, justification } = body.parse(Code::ApprovalInputInvalid)?;
    let decision = Decision { verdict, by: actor, reason: reason.or(justification) };
    let approvals = vec![server.core.ask(FindApproval { reference: id }).await?.approval.id];
    let approval = server.core.ask(DecideApprovals { approvals, decision }).await?.remove(0)?;
    Ok(ok(json!({ "approval": approval })))
}
