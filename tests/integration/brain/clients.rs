//! Other makers' clients mount the brain.

use serde_json::{Value, json};

use crate::real_agents::Model;
use crate::real_agents::harness::claude;
use crate::support::{ANVIL, Scratch, string, text, tools};

#[test]
#[ignore = "needs the Python MCP client"]
fn the_official_python_client_calls_every_tool() {
    let shop = Scratch::new();
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/brain/client.py");
    let output =
        shop.command(tools().join("main/bin/python")).args([client, ANVIL]).output().unwrap();
    let answers: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
    assert_eq!(answers["anymo.query"]["results"][0]["path"], "README.md");
    assert_eq!(answers["anymo.context_pack"]["text"], "## Goal\ntidy up\n");
    assert_eq!(answers["anymo.memory_read"]["memory"], json!([]));
    assert_eq!(
        shop.pending(2).iter().map(|one| string(&one["action"])).collect::<Vec<_>>(),
        ["memory.propose", "artifact.record"]
    );
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_mounts_the_server_on_its_own() {
    let mut shop = Scratch::new();
    shop.commit(&[("NOTES.md", "The warehouse closes at seven.\n")]);
    let script = json!([{ "tool": "mcp__brain__anymo_query", "input": { "query": "warehouse" } }, { "say": "Done." }]);
    let model = Model::start(&mut shop, &script);
    let server = json!({ "command": ANVIL, "args": ["mcp-serve", "--workspace", shop.repo], "alwaysLoad": true });
    let mut run = shop.command(claude());
    run.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .env("CLAUDE_CODE_TMPDIR", shop.top.join("tmp"));
    run.args(["-p", "--mcp-config", &json!({ "mcpServers": { "brain": server } }).to_string()]);
    let output = run.args(["--allowedTools", "mcp__brain", "--", "Look it up"]).output().unwrap();
    assert!(model.heard("claude", "The warehouse closes at seven."), "{}", text(&output.stdout));
}

#[test]
#[ignore = "needs Claude Code and Codex"]
fn what_one_agent_learned_reaches_another_only_if_approved() {
    let (wanted, unwanted) = ("Migrations run with make migrate", "Migrations may skip the backup");
    let propose =
        |fact| json!({ "tool": "mcp__anvil__anymo_memory_propose", "input": { "text": fact } });
    let mut shop = Scratch::new();
    let teacher =
        Model::start(&mut shop, &json!([propose(wanted), propose(unwanted), { "say": "Done." }]));
    shop.ok(&["runtimes", "enable", "claude"]);
    shop.ok(&["run", "claude", "Study the migrations"]);
    let queue = shop.pending(0);
    assert_eq!(
        queue.iter().map(|one| string(&one["input"]["text"])).collect::<Vec<_>>(),
        [wanted, unwanted]
    );
    shop.ok(&["approvals", "approve", &string(&queue[0]["id"])]);
    shop.ok(&["approvals", "reject", &string(&queue[1]["id"])]);
    drop(teacher);

    let search = json!({ "tool": "anymo_query", "namespace": "mcp__anvil", "input": { "query": "migrations" } });
    let learner = Model::start(&mut shop, &json!([search, { "say": "Done." }]));
    shop.ok(&["runtimes", "enable", "codex"]);
    shop.ok(&["run", "codex", "Add a migration"]);
    assert!(learner.requests("/responses")[0].to_string().contains(wanted));
    assert!(learner.heard("codex", "Snippets are quoted"));
    assert!(!learner.heard("codex", "skip the backup"));
}
