//! The commands that call no model, and the stub, on a Cell in TypeScript.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Scratch, string, text};

const CELL: &str = r#"import { app, channel, defineAgent, endpoint } from "@anvil-cloud/runtime";

const capabilities = { cells: ["read"], database: ["tickets.read"] };

export default app({
  agents: {
    support: defineAgent({
      name: "support",
      instructions: "./agents/support/instructions.md",
      model: { provider: "local", model: "stub" },
      capabilities,
      approvals: { requiredFor: ["email.send"] },
    }),
  },
  endpoints: { chat: endpoint({ method: "POST", path: "/chat", agent: "support", handler: async () => ({}) }) },
  channels: { help: channel({ provider: "slack", agent: "support", sessionKey: "sender-thread" }) },
});
"#;

fn cell() -> Scratch {
    let scratch = Scratch::new();
    scratch.commit(&[
        ("anvil.json", r#"{ "name": "desk", "entrypoints": { "server": "src/cell.server.ts" } }"#),
        ("src/cell.server.ts", CELL),
        ("agents/support/instructions.md", "Help."),
    ]);
    scratch
}

fn codes(findings: &Value) -> Vec<String> {
    findings.as_array().unwrap().iter().map(|finding| string(&finding["code"])).collect()
}

#[test]
fn a_cell_is_validated_compiled_and_discovered() {
    let scratch = cell();
    let valid = scratch.ok(&["agents", "validate"]);
    assert_eq!((&valid["agents"], &valid["providers"]), (&json!(["support"]), &json!(["local"])));
    assert_eq!(codes(&valid["warnings"]), ["AGENT_APPROVAL_REQUIRED"]);
    assert_eq!(
        valid["aws"]["support"]["unsupportedRequirements"],
        json!(["inferenceProvider:local"])
    );

    let manifest = scratch.ok(&["agents", "manifest"]);
    assert_eq!(manifest["agents"]["support"]["capabilities"]["database"], json!(["tickets.read"]));
    scratch.write("compiled.json", scratch.anvil(&["agents", "manifest"]).stdout);
    assert_eq!(scratch.ok(&["agents", "manifest", "--cell", "compiled.json"]), manifest);

    let found = scratch.ok(&["--project", "src", "agents", "discover"]);
    assert_eq!(
        found["projectAgents"],
        json!([{ "name": "support", "path": "agents/support/instructions.md", "kind": "instructions" }])
    );
    assert_eq!(found["mountedAgents"][0]["approvals"], json!(["email.send"]));
    assert_eq!(scratch.ok(&["agents", "sandboxes"])["sandboxes"], json!([]));
    assert!(!scratch.store_dir().join("anvil.db").exists());
}

#[test]
fn the_stub_answers_an_invocation_and_a_channel_with_no_server() {
    let scratch = cell();
    assert_eq!(
        scratch.ok(&["agents", "invoke", "support", "--input", "Review this Cell"])["result"],
        json!({
            "agentName": "support",
            "response": { "role": "assistant", "content": "Local stub response from Anvil Agent: Review this Cell" },
            "toolCalls": [],
            "approvalsRequired": [],
            "usage": { "inputTokens": 0, "outputTokens": 0, "totalTokens": 0 },
        })
    );
    let say = |sender| {
        scratch.ok(&[
            "channels",
            "simulate",
            "--channel",
            "help",
            "--sender",
            sender,
            "--thread",
            "T4",
            "--input",
            "Hi",
        ])["result"]
            .clone()
    };
    let (first, other, again) = (say("U1"), say("U2"), say("U1"));
    assert_eq!(
        first["session"]["channel"],
        json!({ "name": "help", "provider": "slack", "key": "help:U1:T4" })
    );
    assert_eq!(first["events"][0]["data"]["context"]["channel"]["sender"], "U1");
    assert_eq!(first["reply"][0]["message"]["content"], "Local stub response from Anvil Agent.");
    assert_eq!(
        (&again["session"]["sessionId"], &again["continuationToken"]),
        (&first["session"]["sessionId"], &json!("5"))
    );
    assert_ne!(other["session"]["sessionId"], first["session"]["sessionId"]);
    scratch.fails(
        &["channels", "simulate", "--channel", "gone", "--input", "Hi"],
        "CHANNEL_NOT_FOUND",
    );
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn each_command_has_its_exit_code_for_a_broken_definition() {
    let scratch = cell();
    let exit = |args: &[&str]| scratch.json(args).0;
    assert_eq!(exit(&["agents", "invoke", "gone", "--input", "Hi"]), 4);
    assert_eq!(exit(&["agents", "invoke", "support", "--input", " "]), 2);
    assert_eq!((exit(&["eval"]), exit(&["agents", "validate", "--cell", "gone.ts"])), (4, 4));

    scratch.write("src/cell.server.ts", CELL.replace(r#"["read"]"#, "readers()"));
    let error = scratch.fails(&["agents", "validate"], "DEFINITION_NOT_STATIC");
    assert_eq!((&error["file"], &error["line"]), (&json!("src/cell.server.ts"), &json!(3)));
    assert!(
        text(&scratch.anvil(&["agents", "validate"]).stderr)
            .starts_with("error: src/cell.server.ts:3: `readers()` is computed")
    );
    let exits = ["validate", "manifest", "sandboxes", "discover", "guardian"]
        .map(|command| exit(&["agents", command]));
    assert_eq!(exits, [4, 4, 4, 3, 6]);
    assert_eq!(codes(&scratch.json(&["review"]).1["findings"]), ["GUARD_ERRORS"]);
    assert_eq!(exit(&["agents", "invoke", "support", "--input", "Hi"]), 4);
}

#[test]
fn guardian_asks_for_review_of_writes_sandboxes_and_growth() {
    let scratch = cell();
    let passed = scratch.ok(&["agents", "guardian", "--since", "HEAD"]);
    assert_eq!(
        (&passed["report"]["status"], &passed["agent"]["name"]),
        (&json!("pass"), &json!("guardian"))
    );

    let grown = CELL
        .replace(
            r#""tickets.read"]"#,
            r#""tickets.read", "tickets.update"], filesystem: "read-write""#,
        )
        .replace(
            r#"approvals: { requiredFor: ["email.send"] }"#,
            r#"runtime: { sandbox: "required" }"#,
        );
    scratch.write("src/cell.server.ts", grown);
    let report = scratch.ok(&["--project", "src", "review", "--since", "main"])["report"].clone();
    assert_eq!(report["status"], "review");
    assert_eq!(
        codes(&report["findings"]).join(" "),
        "APPROVAL_DATA_RESOURCE_REVIEW APPROVAL_WRITE_ACCESS_REVIEW APPROVAL_AGENT_SANDBOX_REVIEW APPROVAL_CAPABILITY_GROWTH_REVIEW"
    );
    assert_eq!(
        report["agents"][0]["gained"],
        json!([
            "filesystem.read-write",
            "database.tickets.update",
            "`email.send` without approval"
        ])
    );
    scratch.fails(&["review", "--since", "no-such-branch"], "REVISION_NOT_FOUND");
}

#[test]
fn aws_gates_block_only_a_cell_that_targets_aws() {
    let mut scratch =
        project("model = { provider = 'aws-bedrock', model = 'm' }\nruntime.sandbox = 'required'");
    assert_eq!(scratch.ok(&["review"])["status"], "review");
    scratch.write("cell.toml", format!("target = 'aws'\n{}", scratch.read("cell.toml")));
    scratch.fails(&["review"], "APPROVAL_AWS_PREVIEW_SUPPORT_GATE");
    assert_eq!(scratch.ok(&["agents", "sandboxes"])["sandboxes"][0]["supported"], false);
    scratch.set_env("ANVIL_AWS_AGENT_SANDBOX_IMAGE", "image");
    assert_eq!(
        codes(&scratch.ok(&["review"])["findings"]),
        ["APPROVAL_AGENT_SANDBOX_REVIEW", "ROLLBACK_MANUAL"]
    );
    let aws = scratch.ok(&["agents", "validate"])["aws"]["ops"].clone();
    assert_eq!(
        (&aws["supported"], &aws["sandboxProvider"]),
        (&json!(true), &json!("aws-lambda-microvm"))
    );
}

#[test]
fn long_lists_fit_a_terminal_and_an_answer_says_how_to_go_on() {
    let tables: Vec<_> = (1..=4).map(|table| format!("supportTickets{table}.read")).collect();
    let scratch = project(&format!("{STUB}\ncapabilities.database = {tables:?}"));
    assert_eq!(
        text(&scratch.anvil(&["agents", "validate"]).stdout),
        "ops  local/stub
  may        database.supportTickets1.read, database.supportTickets2.read,
             database.supportTickets3.read, database.supportTickets4.read
  asks for   nothing

1 agent, no errors.
"
    );
    let answer = scratch.anvil(&["agents", "invoke", "ops", "--input", "Hello"]);
    assert_eq!(text(&answer.stderr), "\nGo on with --session hello\n");
}

#[test]
fn the_cell_is_that_of_the_folder_that_anvil_was_given() {
    let scratch = Scratch::new();
    let cell = format!("[agents.ops]\nname = 'ops'\n{STUB}\n{}", push_tool(""));
    scratch.commit(&[("desk/cell.toml", &cell)]);
    assert_eq!(scratch.ok(&["--project", "desk", "trust"])["trusted"], json!(["desk/cell.toml"]));
}

#[test]
fn an_agent_needs_no_repository() {
    let scratch = Scratch::without_git();
    scratch.write("agents/ops/agent.toml", format!("name = 'ops'\n{STUB}"));
    assert_eq!(invoke(&scratch, "Hi").1["agentName"], "ops");
}

#[test]
fn the_examples_have_no_warnings_and_pass_their_evals() {
    for example in ["release-notes", "support-desk"] {
        let scratch = Scratch::without_git();
        let source = format!("{}/examples/{example}/.", env!("CARGO_MANIFEST_DIR"));
        assert!(scratch.command("cp").args(["-R", &source, "."]).status().unwrap().success());
        assert_eq!(scratch.ok(&["agents", "discover"])["diagnostics"], json!([]), "{example}");
        assert_ne!(scratch.ok(&["eval"])["summary"]["passed"], 0);
    }
}
