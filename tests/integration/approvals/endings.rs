//! An agent's outcome comes from its events, whatever its process does afterwards.

use serde_json::Value;

use crate::support::{Scratch, string};

/// Plays a recorded run of Claude Code through `filter`, with `rest` to follow.
fn replay(scenario: &str, filter: &str, rest: &str, config: &str) -> Value {
    let scratch = Scratch::new();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/transcripts");
    let script = format!("touch made; {filter} '{folder}/claude-2.1.358-{scenario}.jsonl'; {rest}");
    scratch.script_runtime("recorded", &script, "output.parser = 'claude'");
    scratch.write(".anvil/config.toml", config);
    let answer = scratch.wait(&scratch.start("recorded", "replay").0);
    assert_eq!(answer["review"]["files"][0]["path"], "made");
    answer["session"].clone()
}

#[test]
fn an_agent_that_hangs_after_its_result_is_ended_and_harvested() {
    let session = replay("print", "cat", "exec sleep 600", "");
    assert_eq!(
        (&session["status"], &session["usage"]["costUsd"]),
        (&"idle".into(), &0.0016.into())
    );
}

#[test]
fn an_exit_without_a_result_and_a_refused_key_both_fail_despite_code_0() {
    for (scenario, filter, cause) in
        [("print", "head -n 3", "before it gave a result"), ("print-401", "cat", "401")]
    {
        let session = replay(scenario, filter, "exit 0", "");
        assert_eq!(session["status"], "failed");
        assert!(string(&session["reason"]).contains(cause), "{session}");
    }
}

#[test]
fn a_budget_stops_a_turn_before_its_result() {
    let session = replay("print", "head -n 5", "exec sleep 600", "budget.tokens = 150");
    assert_eq!(session["status"], "stopped");
    assert!(string(&session["reason"]).contains("budget"), "{session}");
}
