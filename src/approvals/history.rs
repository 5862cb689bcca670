//! Reads the queue and the audit.

use serde::Serializer;
use serde::ser::SerializeSeq;

use super::api::{Approval, ApprovalFilter, AuditedApproval};
use crate::base::{Code, Problem, Result};
use crate::protocol::Context;
use crate::store::audit::{AuditEntry, AuditFilter, AuditHead};

pub fn list(cx: &Context, filter: &ApprovalFilter) -> Result<Vec<Approval>> {
    cx.store.read(|tx| tx.approvals(filter))
}

/// Takes an id, or a unique prefix of one.
pub fn find(cx: &Context, reference: &str) -> Result<Approval> {
    cx.store.read(|tx| tx.find_approval(reference))
}

pub fn audit_entries(cx: &Context, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
    cx.store.read(|tx| tx.audit_entries(filter))
}

/// Returns a JSON array of [`AuditedApproval`]s. Holding them all first would double the time.
pub fn list_audited(cx: &Context, filter: &ApprovalFilter) -> Result<String> {
    let mut text = Vec::new();
    let mut json = serde_json::Serializer::new(&mut text);
    let mut array = json.serialize_seq(None).expect("memory takes any write");
    cx.store.read(|tx| {
        tx.each_approval(filter, |approval| {
            let audited = AuditedApproval { audit: tx.audit_of(&approval.id)?, approval };
            array.serialize_element(&audited).expect("an approval is JSON");
            Ok(())
        })
    })?;
    array.end().expect("memory takes any write");
    Ok(String::from_utf8(text).expect("JSON is UTF-8"))
}

pub fn with_audit(cx: &Context, approval: Approval) -> Result<AuditedApproval> {
    Ok(AuditedApproval { audit: cx.store.read(|tx| tx.audit_of(&approval.id))?, approval })
}

/// Checks the whole chain, and that it still holds a `head` that was kept elsewhere.
pub fn verify_audit(cx: &Context, head: Option<&str>) -> Result<AuditHead> {
    cx.store.read(|tx| {
        let chain = tx.verify_audit()?;
        match head.filter(|head| !head.is_empty()) {
            Some(head) if !tx.audit_holds(head)? => Err(Problem::new(
                Code::AuditBroken,
                format!("No entry of the audit has the hash {head}"),
            )
            .hint("Check that it is this project's head. If it is, the audit was rewritten.")),
            _ => Ok(chain),
        }
    })
}
