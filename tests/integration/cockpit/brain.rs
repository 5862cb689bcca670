//! Searching the brain and deciding its proposals in the cockpit.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use super::pty::Terminal;
use crate::support::{ANVIL, Scratch};

/// Proposes a fact as an MCP client does.
fn propose(scratch: &Scratch, text: &str) {
    let mut command = scratch.command(ANVIL);
    let mut server =
        command.arg("mcp-serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "client", "version": "1" } });
    let call = json!({ "name": "anymo.memory_propose", "arguments": { "text": text } });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }),
    ] {
        writeln!(server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
    BufReader::new(server.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
    server.wait().unwrap();
}

#[test]
fn a_proposal_waits_quietly_and_is_reworded_approved_found_and_retired() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::cockpit(&scratch, &[]);
    propose(&scratch, "Tests need the database");
    terminal
        .sees("◇1")
        .send("3")
        .sees("e edit")
        .send("e")
        .sees("Reword this proposal")
        .send(" running\r");
    terminal.sees("Reworded").sees("Tests need the database running").decides("a", "Approved");
    assert!(!terminal.output().contains("needs a decision"));
    assert_eq!(
        scratch.ok(&["memory", "list"])["memory"][0]["text"],
        "Tests need the database running"
    );

    terminal
        .send("1Sdatabase\r")
        .sees("fact from client")
        .send("D")
        .sees("Retire this fact?")
        .send("\r");
    terminal.sees("Nothing is remembered yet");
}

#[test]
fn a_search_jumps_to_the_line_in_its_session() {
    let scratch = Scratch::new();
    scratch.script_runtime("loud", r#"seq 1000; echo "about $1_marker"; seq 1000"#, "");
    for goal in ["first", "second"] {
        scratch.wait(&scratch.start("loud", goal).0);
    }
    let mut terminal = Terminal::cockpit(&scratch, &[]);
    terminal.send("Sfirst_marker\r").sees("first · loud").sees("▌  about first_marker");
}
