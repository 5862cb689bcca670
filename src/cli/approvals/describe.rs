//! A request as text, with nothing left out.

use serde_json::Value;

use crate::model::approval::Approval;
use crate::model::text::visible_line;

/// Describes a request whole, for a person who is about to decide it.
pub fn describe(approval: &Approval) -> String {
    let asker = match &approval.session_name {
        Some(session) => format!("{session} ({})", approval.agent),
        None => approval.agent.clone(),
    };
    let mut lines = vec![
        visible_line(&format!("{asker} asks for {}", approval.action)).into_owned(),
        String::new(),
    ];
    match &approval.input {
        Value::Object(fields) => lines.extend(fields.iter().map(|(key, value)| field(key, value))),
        other => lines.push(field("input", other)),
    }
    // A defined agent's tool may stand for a program.
    lines.extend(approval.metadata.get("command").map(|command| field("runs", command)));
    lines.push(String::new());

    let mut fact =
        |label: &str, text: &str| lines.push(format!("{label:<9} {}", visible_line(text)));
    approval.flags.iter().for_each(|flag| fact("Flag", &flag.message));
    approval.reason.iter().for_each(|reason| fact("Says", reason));
    if approval.redacted {
        fact(
            "Masked",
            &format!("`anvil approvals show {} --reveal` shows its secrets", approval.id.short()),
        );
    }
    fact("Id", approval.id.as_str());
    let by = approval.decided_by.as_ref().map(|actor| format!(" by {actor}")).unwrap_or_default();
    let when = match (approval.decided_at, approval.expires_at) {
        (Some(decided), _) => format!(" at {decided}"),
        (None, Some(expiry)) => format!(" until {expiry}"),
        (None, None) => String::new(),
    };
    fact("Status", &format!("{}{by}{when}", approval.status));
    approval.decision_reason.iter().for_each(|reason| fact("Because", reason));
    approval.rule.iter().for_each(|rule| fact("Rule", rule));
    lines.join("\n")
}

/// Every line of the agent's text gets a bar, so that none can pass for Anvil's own.
fn field(key: &str, value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut label = visible_line(key).into_owned();
    let lines = text.strip_suffix('\n').unwrap_or(&text).split('\n');
    let barred = lines.map(|line| format!("  {:<7} │ {line}", std::mem::take(&mut label)));
    barred.collect::<Vec<_>>().join("\n")
}
