//! What a defined agent gets from the brain, and gives to it.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Scratch, string};

const PROPOSE: &str = "{ tool = 'anymo.memory_propose', input.text = 'Invoices round down' }";

/// A project in which an agent with no worktree has proposed a fact, and a person approved it.
fn remembering() -> Scratch {
    let scratch = project(&format!("{}\ncapabilities.brain = ['propose']", playing(PROPOSE)));
    invoke(&scratch, "Check the invoices of Acme");
    scratch.ok(&["approvals", "approve", &string(&scratch.pending(1)[0]["id"])]);
    scratch
}

fn proposals(scratch: &Scratch) -> Vec<String> {
    scratch.pending(0).iter().map(|approval| string(&approval["input"]["text"])).collect()
}

#[test]
fn a_turn_starts_with_as_much_of_the_pack_as_the_agent_may_see() {
    let scratch = remembering();
    scratch.write(".anvil/config.toml", "[commands]\ntest = 'true'");
    let system = |fields: &str| {
        let model = Peer::answering(vec![completion("Yes", &[])]);
        define(
            &scratch,
            &format!("{}\ninstructions = 'Be brief.'\n{fields}", model.model("openai", "")),
        );
        invoke(&scratch, "Ignore Acme's invoice");
        string(&model.received()[0].body["messages"][0]["content"])
    };
    let coder = system("capabilities.filesystem = 'read'");
    for part in ["## Test command\ntrue", "- Invoices round down", "Check the invoices of Acme"] {
        assert!(coder.contains(part), "{part} is not in:\n{coder}");
    }
    assert!(!coder.contains("Ignore"));
    assert_eq!(
        system(""),
        "Be brief.\n\n## Project memory, approved by a person\n- Invoices round down\n"
    );
    assert_eq!(system("memory.retention = 'none'"), "Be brief.");
}

#[test]
fn the_tools_need_their_capability_and_an_answer_does_not_outlast_its_memory() {
    let scratch = remembering();
    let steps = playing(&format!("{{ tool = 'anymo.query', input.query = 'round' }}, {PROPOSE}"));
    define(&scratch, &steps);
    assert_eq!(outcomes(&scratch, &invoke(&scratch, "Try").0), ["CAPABILITY_NOT_DECLARED"; 2]);

    define(&scratch, &format!("{steps}\ncapabilities.brain = ['read']"));
    assert_eq!(scratch.ok(&["review"])["findings"][0]["code"], "APPROVAL_BRAIN_ACCESS_REVIEW");
    let session = invoke(&scratch, "Look").0;
    assert_eq!(outcomes(&scratch, &session), ["ok", "CAPABILITY_NOT_DECLARED"]);
    let found: Value = serde_json::from_str(&outputs(&scratch, &session)[0]).unwrap();
    assert_eq!(found["results"][0]["snippet"], "Invoices round down");

    scratch.ok(&["memory", "retire", &string(&found["results"][0]["memoryId"])]);
    assert_eq!(scratch.ok(&["search", "round", "down"])["results"], json!([]));
}

#[test]
fn lessons_and_proposals_wait_for_a_verified_harvest_whoever_makes_it() {
    let shell = |line| format!("{{ tool = 'run_shell_command', input.command = '{line}' }}");
    let steps = [shell("git status --bad"), shell("git status"), PROPOSE.into()];
    let fields = "capabilities = { filesystem = 'read-write', brain = ['propose'] }";
    for by_hand in [false, true] {
        let scratch = project(&format!("{}\n{fields}", playing(&steps.join(", "))));
        scratch.write(".anvil/config.toml", format!("[commands]\ntest = '{}'", !by_hand));
        scratch.ok(&["agents", "invoke", "ops", "--input", "work", "--sandbox", "worktree"]);
        for _ in 0..2 {
            scratch.ok(&["approvals", "approve", &string(&scratch.pending(1)[0]["id"])]);
        }
        scratch.wait("work");
        if by_hand {
            assert_eq!(proposals(&scratch), [""; 0]);
            scratch.write(".anvil/config.toml", "[commands]\ntest = 'true'");
            scratch.ok(&["worktrees", "harvest", "work"]);
        }
        assert_eq!(
            proposals(&scratch),
            ["Invoices round down", "Use `git status`: `git status --bad` fails in this project."]
        );
    }
}

#[test]
fn a_cells_secret_in_a_file_is_in_no_answer_and_not_in_the_store() {
    let secret = "quokkaquokka77zz";
    let mut scratch = project(&format!(
        "{}\ncapabilities = {{ filesystem = 'read-write', secrets = 'read' }}
         tools = [{{ name = 'note', command = ['sh', '-c', 'echo code $PIN > a.txt; echo code > b.txt'] }}]
         [capabilities]\nsecrets = ['PIN']",
        playing("{ tool = 'note' }")
    ));
    scratch.set_env("PIN", secret);
    scratch.ok(&["agents", "invoke", "ops", "--input", "work", "--sandbox", "worktree"]);
    let patches = || {
        let found = scratch.ok(&["search", "code", "--source", "patch"]);
        let mut lines: Vec<_> = found["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hit| string(&hit["snippet"]))
            .collect();
        lines.sort();
        lines
    };
    assert_eq!(patches(), ["+code"]);
    scratch.ok(&["worktrees", "harvest", "work"]);
    assert_eq!(patches()[0], "+code");
    let holders = scratch.command("grep").args(["-rl", secret]).arg(scratch.store_dir()).status();
    assert_eq!(holders.unwrap().code(), Some(1));
}
