//! A gated call runs once, as it was asked for, and only after a person says so.

use serde_json::json;

use super::fixtures::*;
use crate::support::{Scratch, eventually, kill, string};

const PUSH: &str = "{ say = 'Pushing.', tool = 'push', input.branch = 'main' }, { say = 'Done.' }";

fn pushing(more: &str) -> Scratch {
    project(&format!("{}\n{}", playing(PUSH), push_tool(more)))
}

fn decide(scratch: &Scratch, verdict: &str) -> serde_json::Value {
    let asked = scratch.pending(1).remove(0);
    scratch.ok(&[
        "approvals",
        verdict,
        &string(&asked["id"]),
        "--by",
        "Reviewer",
        "--reason",
        "Because",
    ]);
    asked
}

#[test]
fn a_gated_call_waits_with_no_process_and_then_runs_once() {
    let scratch = pushing("");
    let (session, result) = invoke(&scratch, "Ship it");
    assert_eq!(
        (&result["response"]["content"], &result["approvalsRequired"][0]["action"]),
        (&json!("Pushing."), &json!("git.push"))
    );
    eventually("the worker's exit", || scratch.workers().is_empty().then_some(()));
    assert_eq!(scratch.ok(&["sessions", "show", &session])["session"]["status"], "waiting");
    assert_eq!(pushes(&scratch), [""; 0]);

    let asked = decide(&scratch, "approve");
    assert_eq!(
        (&asked["id"], &asked["input"]),
        (&result["approvalsRequired"][0]["approvalId"], &json!({ "branch": "main" }))
    );
    assert_eq!(scratch.wait(&session)["session"]["status"], "idle");
    assert_eq!(pushes(&scratch), [r#"{"branch":"main"}"#]);
    let types: Vec<_> =
        scratch.events(&session).iter().map(|event| string(&event["type"])).collect();
    assert_eq!(
        types.join(" "),
        "session.created message.user message.assistant approval.required tool.calls tool.requested \
         approval.requested approval.granted tool.started tool.completed message.assistant"
    );

    // The grant is spent, so the same call in the next turn asks again.
    scratch.ok(&["sessions", "send", &session, "Again"]);
    scratch.pending(1);
    assert_eq!(pushes(&scratch).len(), 1);
}

#[test]
fn a_rejection_reaches_the_model_with_its_reason() {
    let model = Peer::answering(vec![
        completion("", &[("push", json!({}))]),
        completion("Understood.", &[]),
    ]);
    let scratch = project(&format!("{}\n{}", model.model("openai", ""), push_tool("")));
    let (session, _) = invoke(&scratch, "Ship it");
    decide(&scratch, "reject");
    assert_eq!(scratch.wait(&session)["session"]["status"], "idle");
    assert!(
        string(&model.received()[1].body["messages"][2]["content"])
            .contains("rejected by Reviewer: Because")
    );
    assert_eq!(pushes(&scratch), [""; 0]);
}

#[test]
fn a_call_that_a_crash_left_in_doubt_asks_again() {
    for (verdict, runs) in [("reject", 1), ("approve", 2)] {
        let scratch = pushing("[ -e ../go ] || sleep 600;");
        let (session, _) = invoke(&scratch, "Ship it");
        decide(&scratch, "approve");
        eventually("the tool's start", || (pushes(&scratch).len() == 1).then_some(()));
        scratch.workers().into_iter().for_each(kill);
        scratch.pending(1);
        assert_eq!(pushes(&scratch).len(), 1);
        scratch.write("../go", "");
        assert!(string(&decide(&scratch, verdict)["reason"]).contains("may have taken effect"));
        assert_eq!(scratch.wait(&session)["session"]["status"], "idle");
        assert_eq!(pushes(&scratch).len(), runs);
    }
}

#[test]
fn a_crash_while_the_model_thinks_interrupts_the_turn_and_a_message_goes_on() {
    let model = Peer::start(|number, _| {
        if number == 0 {
            std::thread::sleep(std::time::Duration::MAX);
        }
        ("200 OK".into(), completion("Back.", &[]))
    });
    let scratch = project(&model.model("openai", ""));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            scratch.fails(&["agents", "invoke", "ops", "--input", "Think"], "TURN_FAILED")
        });
        eventually("the request", || model.received().pop());
        scratch.workers().into_iter().for_each(kill);
    });
    assert_eq!(scratch.wait("think")["session"]["status"], "interrupted");
    let answer = scratch.ok(&["agents", "invoke", "ops", "--session", "think", "--input", "Go on"]);
    assert_eq!(answer["result"]["response"]["content"], "Back.");
    assert_eq!(model.received()[1].body["messages"].as_array().unwrap().len(), 2);
}

#[test]
fn an_approval_does_not_cover_a_command_that_was_edited_since() {
    let scratch = pushing("");
    let (session, _) = invoke(&scratch, "Ship it");
    define(&scratch, &format!("{}\n{}", playing(PUSH), push_tool("echo other >> ../pushes;")));
    let first = decide(&scratch, "approve");
    let second = scratch.pending(1).remove(0);
    assert_ne!(first["metadata"]["command"], second["metadata"]["command"]);
    scratch.ok(&["sessions", "stop", &session]);
    assert_eq!(scratch.wait(&session)["session"]["status"], "stopped");
    assert_eq!(pushes(&scratch), [""; 0]);
}

#[test]
fn a_secret_in_the_arguments_is_what_runs_and_is_never_stored() {
    let secret = "s3cret-value-0451";
    let calls = [("push", json!({ "note": secret })), ("push", json!({ "again": secret }))];
    let model = Peer::answering(vec![completion("", &calls), completion("Done.", &[])]);
    let mut scratch = project(&format!(
        "{}\n{}\n[capabilities]\nsecrets = ['DEPLOY']",
        model.model("openai", ""),
        push_tool("")
    ));
    scratch.set_env("DEPLOY", secret);
    let (session, _) = invoke(&scratch, "Ship it");
    assert_eq!(decide(&scratch, "approve")["input"], json!({ "note": "[redacted]" }));
    scratch.wait(&session);
    assert_eq!(pushes(&scratch), [json!({ "note": secret }).to_string()]);
    assert_eq!(outcomes(&scratch, &session), ["ok", "TOOL_ARGUMENTS_GONE"]);
    let holders =
        scratch.command("grep").args(["-rl", secret]).arg(scratch.store_dir()).output().unwrap();
    assert_eq!(
        (holders.status.code(), crate::support::text(&holders.stdout)),
        (Some(1), String::new())
    );
}

#[test]
fn rules_only_tighten() {
    let rule = |effect: &str| {
        format!("[[rule]]\neffect = '{effect}'\naction = 'git.push'\nreason = 'Frozen'\n")
    };
    let scratch = pushing("");
    scratch.write(".anvil/policy.toml", rule("allow"));
    assert_eq!(invoke(&scratch, "Allowed").1["approvalsRequired"][0]["action"], "git.push");

    define(
        &scratch,
        &format!(
            "{}\n{}",
            playing(PUSH),
            push_tool("").replace("requiredFor = ['git.push']", "requiredFor = []")
        ),
    );
    scratch.write(".anvil/policy.toml", rule("ask"));
    assert_eq!(invoke(&scratch, "Asked").1["approvalsRequired"][0]["reason"], "Frozen");
    scratch.write(".anvil/policy.toml", rule("deny"));
    let (session, _) = invoke(&scratch, "Denied");
    assert_eq!(outcomes(&scratch, &session), ["AGENT_APPROVAL_REJECTED"]);
    assert_eq!(pushes(&scratch), [""; 0]);
}

#[test]
fn a_definition_that_came_with_the_repository_acts_unasked_only_once_trusted() {
    let scratch = project(&format!(
        "{}\ntools = [{{ name = 'push', command = ['sh', './push.sh'] }}]",
        playing(PUSH)
    ));
    scratch.commit(&[("cell.toml", &scratch.read("cell.toml")), ("push.sh", "cat >> ../pushes")]);
    let asks =
        |input| !invoke(&scratch, input).1["approvalsRequired"].as_array().unwrap().is_empty();
    assert!(asks("Cloned"));
    assert_eq!(scratch.ok(&["trust"])["trusted"], json!(["cell.toml", "push.sh"]));
    assert!(!asks("Trusted"));
    scratch.commit(&[("push.sh", "echo changed >> ../pushes")]);
    assert!(asks("Pulled"));
    assert_eq!(pushes(&scratch), [r#"{"branch":"main"}"#]);
}

#[test]
fn an_untrusted_definition_cannot_choose_where_a_key_or_a_file_goes() {
    let model = Peer::answering(vec![completion("Hello.", &[])]);
    let mut scratch = Scratch::new();
    scratch.set_env("OPENAI_API_KEY", "dummy-key");
    scratch.write("../notes.md", "Private");
    for fields in [format!("{STUB}\ninstructions = '../notes.md'"), model.model("openai", "")] {
        scratch.commit(&[("other.toml", &format!("name = 'ops'\n{fields}"))]);
        scratch.fails(
            &["agents", "invoke", "ops", "--input", "Hi", "--cell", "other.toml"],
            "NOT_TRUSTED",
        );
    }
    assert_eq!(model.received().len(), 0);
    scratch.ok(&["agents", "trust", "--cell", "other.toml"]);
    scratch.ok(&["agents", "invoke", "ops", "--input", "Hi", "--cell", "other.toml"]);
    assert!(model.received()[0].head.contains("authorization: bearer dummy-key"));
}

#[test]
fn a_subagent_asks_at_its_parents_gate_and_its_answer_comes_back() {
    let delegation = "{ tool = 'delegate', input = { subagent = 'aide', input = 'Push it' } }, { say = 'All done.' }";
    let aide = push_tool("").replace("approvals.requiredFor = ['git.push']", "");
    let scratch = project(&format!(
        "{}\ncapabilities.git = ['*']\napprovals.requiredFor = ['git.push']\n[agents.ops.subagents.aide]\nname = 'aide'\n{}\n{aide}",
        playing(delegation),
        playing(PUSH)
    ));
    let (session, _) = invoke(&scratch, "Ship it");
    assert_eq!(decide(&scratch, "approve")["metadata"]["agent"], "aide");
    scratch.wait(&session);
    assert_eq!(outputs(&scratch, &session), [r#"{"pushed":true}"#, "Done."]);
    assert_eq!(scratch.events(&session).pop().unwrap()["data"]["message"]["content"], "All done.");
}
