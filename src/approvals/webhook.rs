//! Tells `ANVIL_APPROVAL_WEBHOOK_URL` that a request waits. Nothing that it answers decides anything.

use std::process::{Command, Stdio};
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;

use super::api::Approval;
use super::history::with_audit;
use crate::base::http::{client, explain};
use crate::base::{Result, Timestamp};
use crate::process::{SESSION_VARIABLE, detach, own_program};
use crate::protocol::Context;
use crate::store::audit::{AuditType, NewAuditEntry};

const URL_VARIABLE: &str = "ANVIL_APPROVAL_WEBHOOK_URL";
const SECRET_VARIABLE: &str = "ANVIL_APPROVAL_WEBHOOK_SECRET";
const TIMEOUT: Duration = Duration::from_secs(10);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Delivers from a process of its own, so that the asker neither waits for it nor cuts it short.
pub(super) fn start_webhook(cx: &Context, approval: &Approval) -> Result<()> {
    let Some(url) = variable(URL_VARIABLE) else { return Ok(()) };
    let started = own_program().and_then(|anvil| {
        let mut command = Command::new(anvil);
        command.args(["approvals", "deliver", approval.id.as_str()]);
        command.current_dir(cx.root()).env_remove(SESSION_VARIABLE);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        detach(command)
    });
    started.or_else(|problem| audit_delivery(cx, approval, &url, Err(problem.message)))
}

/// Posts the request once, and audits how that went.
pub async fn deliver_webhook(cx: &Context, approval: Approval) -> Result<()> {
    let Some(url) = variable(URL_VARIABLE) else { return Ok(()) };
    // The lines around an edit are the project's, and stay here.
    let audited = with_audit(cx, Approval { edits: Vec::new(), ..approval })?;
    let answer = post(&url, &json!({ "type": "approval.requested", "approval": audited })).await;
    audit_delivery(cx, &audited.approval, &url, answer)
}

fn audit_delivery(
    cx: &Context,
    approval: &Approval,
    url: &str,
    answer: Result<u16, String>,
) -> Result<()> {
    // Any other part may be the secret. For Slack and ntfy, it is the path.
    let url = Url::parse(url)
        .map_or_else(|_| URL_VARIABLE.to_owned(), |url| url.origin().ascii_serialization());
    let (kind, details) = match answer {
        Ok(status @ 200..300) => {
            (AuditType::WebhookDelivered, json!({ "url": url, "status": status }))
        }
        Ok(status) => (AuditType::WebhookFailed, json!({ "url": url, "status": status })),
        Err(message) => (AuditType::WebhookFailed, json!({ "url": url, "message": message })),
    };
    let details = cx.redactor().json(&details);
    cx.store.write(|tx| {
        tx.audit(
            kind,
            &NewAuditEntry {
                approval: Some(&approval.id),
                session: approval.session_id.as_ref(),
                at: Timestamp::now(),
                actor: None,
                reason: None,
                rule: None,
                details: &details,
            },
        )
    })
}

async fn post(url: &str, body: &Value) -> Result<u16, String> {
    let url = Url::parse(url).map_err(|error| format!("{URL_VARIABLE} is not a URL: {error}"))?;
    let client =
        client(&url, |builder| builder.timeout(TIMEOUT)).map_err(|problem| problem.message)?;
    let body = body.to_string();
    let mut request = client.post(url).header("content-type", "application/json");
    if let Some(secret) = variable(SECRET_VARIABLE) {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
        let signature = hex::encode(mac.chain_update(&body).finalize().into_bytes());
        request = request.header("x-anvil-signature", format!("sha256={signature}"));
    }
    let response =
        request.body(body).send().await.map_err(|error| explain(&error.without_url()))?;
    Ok(response.status().as_u16())
}
