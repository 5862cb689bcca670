//! What can be asked of the queue, the rules and the audit.

use serde_json::Value;

use super::rule::{Imported, Offer, Rule, Ruling, Scope};
use super::{ActionRequest, Approval, ApprovalFilter, AuditedApproval, Decision};
use crate::base::{ApprovalId, Result, SessionId};
use crate::config::schema::Mode;
use crate::protocol::requests;
use crate::store::audit::{AuditEntry, AuditFilter, AuditHead};

requests! {
    "approvals.list" ListApprovals { filter: ApprovalFilter } -> Vec<Approval>;
    /// Answers with the text of a JSON array of [`AuditedApproval`]s.
    "approvals.listAudited" ListAudited { filter: ApprovalFilter } -> String;
    "approvals.find" FindApproval { reference: String } -> AuditedApproval;
    /// Answers with the input as it was before redaction.
    "approvals.reveal" RevealInput { approval: ApprovalId } -> Value;
    /// One commit, with an outcome for each.
    "approvals.decide" DecideApprovals { approvals: Vec<ApprovalId>, decision: Decision }
        -> Vec<Result<AuditedApproval>>;
    /// To a plan, a mode's name accepts it, and any other text sends it back.
    "approvals.answer" AnswerApproval { approval: ApprovalId, text: String, by: Option<String> }
        -> AuditedApproval;
    "approvals.offerAlways" OfferAlways { approval: ApprovalId } -> Offer;
    /// Reads rules in TOML, and fails unless they allow the request. Nothing is kept.
    "approvals.checkRules" CheckRules { approval: ApprovalId, text: String } -> Vec<Rule>;
    /// `rules` is the choice that was shown, or what [`CheckRules`] gave.
    "approvals.approveAlways" ApproveAlways {
        approval: ApprovalId, rules: Vec<Rule>, scope: Scope, decision: Decision,
    } -> AuditedApproval;
    "approvals.deliver" DeliverWebhook { reference: String } -> ();
    "approvals.hasGate" HasGate -> bool;
    /// Answers, once there is a decision, with the text that the agent expects.
    "approvals.passGate" PassGate { arguments: Value } -> String;
    "audit.read" ReadAudit { filter: AuditFilter } -> Vec<AuditEntry>;
    "audit.verify" VerifyAudit { head: Option<String> } -> AuditHead;
    "rules.list" ListRules { session: Option<SessionId> } -> Vec<Rule>;
    "rules.inForce" ListRulesInForce -> Vec<Rule>;
    "rules.import" ImportRules { dry_run: bool } -> Imported;
    "rules.warnings" ListRuleWarnings -> Vec<String>;
    /// Without a mode, that of the session, or of a new one.
    "rules.judge" JudgeAction { session: Option<SessionId>, mode: Option<Mode>, request: ActionRequest }
        -> Ruling;
}
