//! `anvil import` and `anvil export`.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Scratch, string};

const APPROVALS: &str = ".anvil/local/approvals.json";
const SESSIONS: &str = ".anvil/local/agent-sessions.json";
const AT: &str = "2026-01-02T03:04:05.006Z";

fn approvals() -> Value {
    json!({ "approvals": [
        { "id": "appr_1", "status": "approved", "action": "git.push", "reason": "Why", "metadata": { "agent": "ops", "tool": "push" },
          "requestedAt": AT, "decidedAt": AT, "decidedBy": "Reviewer", "decisionReason": "ok",
          "audit": [{ "type": "approval.requested", "approvalId": "appr_1", "at": AT, "details": { "action": "git.push", "metadata": {} } },
                    { "type": "approval.approved", "approvalId": "appr_1", "at": AT, "actor": "Reviewer", "reason": "ok" }] },
        { "id": "appr_2", "status": "pending", "action": "git.push", "metadata": {}, "requestedAt": "2026-01-03T00:00:00.000Z", "audit": [] },
    ] })
}

fn sessions(reply: Value) -> Value {
    let event = |id, kind, data| json!({ "id": id, "sessionId": "session_1", "timestamp": AT, "type": kind, "data": data });
    json!([{ "sessionId": "session_1", "agent": "ops", "channel": { "name": "help", "provider": "slack", "key": "help" },
        "status": "idle", "createdAt": AT, "updatedAt": AT, "continuationToken": "3", "events": [
            event(1, "session.created", json!({ "agent": "ops" })),
            event(2, "channel.message", json!({ "input": "Earlier", "context": {} })),
            event(3, "channel.reply", json!({ "message": reply, "usage": {} })),
        ] }])
}

fn read(scratch: &Scratch, path: &str) -> Value {
    serde_json::from_str(&scratch.read(path)).unwrap()
}

#[test]
fn what_is_imported_is_exported_unchanged_and_its_conversation_goes_on() {
    let model = Peer::answering(vec![completion("Later", &[])]);
    let channel = "[channels.help]\nprovider = 'slack'\nagent = 'ops'\nsessionKey = 'channel'";
    let scratch = project(&format!("{}\n{channel}", model.model("openai", "")));
    let sessions = sessions(json!({ "role": "assistant", "content": "Noted" }));
    scratch.write(APPROVALS, format!("\u{feff}{:#}", approvals()).replace('\n', "\r\n"));
    scratch.write(SESSIONS, sessions.to_string());
    let (first, second) = (scratch.ok(&["import"]), scratch.ok(&["import"]));
    assert_eq!(
        [&first["approvals"], &first["sessions"], &second["approvals"], &second["unchanged"]],
        [2, 1, 0, 3]
    );
    scratch.ok(&["approvals", "audit", "--verify"]);

    std::fs::remove_dir_all(scratch.repo.join(".anvil/local")).unwrap();
    scratch.ok(&["export"]);
    assert_eq!((read(&scratch, APPROVALS), read(&scratch, SESSIONS)), (approvals(), sessions));
    assert_eq!(scratch.git(&["status", "--porcelain"]), "?? cell.toml");

    let answer = scratch.ok(&["channels", "simulate", "--channel", "help", "--input", "And now?"]);
    assert_eq!(answer["result"]["session"]["sessionId"], "session_1");
    assert_eq!(model.received()[0].body["messages"][1]["content"], "Noted");
    scratch.ok(&["approvals", "reject", "appr_2"]);
}

#[test]
fn an_imported_file_cannot_make_a_call_run() {
    let scratch = project(&format!(
        "{STUB}\n{}",
        push_tool("").replace("requiredFor = ['git.push']", "requiredFor = []")
    ));
    let open_call = json!({ "role": "assistant", "content": "", "toolCalls": [{ "id": "1", "name": "push", "arguments": {} }] });
    scratch.write(SESSIONS, sessions(open_call).to_string());
    scratch.ok(&["import"]);
    scratch.ok(&["agents", "invoke", "ops", "--session", "session_1", "--input", "Hi"]);
    assert_eq!(pushes(&scratch), [""; 0]);
}

#[test]
fn an_export_uses_only_the_formats_statuses_and_keeps_what_the_files_had() {
    let scratch = project(&format!("{}\n{}", playing("{ tool = 'push' }"), push_tool("")));
    scratch.write(APPROVALS, approvals().to_string());
    scratch.ok(&["sessions", "stop", &invoke(&scratch, "Stopped").0]);
    scratch.wait("stopped");
    invoke(&scratch, "Waiting");
    assert_eq!(scratch.ok(&["export"])["unchanged"], 2);
    let statuses = |records: &Value| {
        records
            .as_array()
            .unwrap()
            .iter()
            .map(|record| string(&record["status"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        statuses(&read(&scratch, APPROVALS)["approvals"]),
        ["approved", "pending", "rejected", "pending"]
    );
    assert_eq!(statuses(&read(&scratch, SESSIONS)), ["failed", "running"]);
}

#[test]
fn a_corrupt_file_is_an_error_and_is_left_alone() {
    let scratch = project(STUB);
    scratch.fails(&["import"], "NOTHING_TO_IMPORT");
    scratch.write(APPROVALS, approvals().to_string());
    let good = sessions(json!({})).to_string();
    for broken in [
        &good[..40],
        "",
        "{}",
        &good.replace("\"id\":2", "\"id\":7"),
        &good.replace("session_1", "../x"),
        &good.replace("idle", "done"),
    ] {
        scratch.write(SESSIONS, broken);
        for command in ["import", "export"] {
            assert!(
                string(&scratch.fails(&[command], "FILE_CORRUPT")["message"])
                    .contains("agent-sessions.json")
            );
        }
        assert_eq!(
            (scratch.read(SESSIONS).as_str(), read(&scratch, APPROVALS)),
            (broken, approvals())
        );
    }
    assert_eq!(scratch.ok(&["approvals", "list"])["approvals"], json!([]));
}
