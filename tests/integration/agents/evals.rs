//! Assertions and baselines.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::string;

const BASELINE: &str = ".anvil/evals/baseline.json";

fn scenario(fields: &str) -> String {
    format!(
        "{STUB}\n{}\n[[agents.ops.evals.scenarios]]\nname = 'one'\ninput = 'Ship it'\n{fields}",
        push_tool("")
    )
}

fn verdicts(assertions: &Value) -> String {
    let verdict = |one: &Value| format!("{}={}", string(&one["code"]), one["ok"]);
    assertions.as_array().unwrap().iter().map(verdict).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_assertion_can_hold_and_can_fail_and_no_tool_runs() {
    let expect = "expect = { responseIncludes = ['Pushing'], toolCalls = { count = 1, names = ['push'] }, \
                  approvalsRequired = ['git.push'], capabilities = { used = ['git.push'], notUsed = ['filesystem.read'] } }";
    let codes = "RESPONSE_INCLUDES TOOL_CALL_COUNT TOOL_CALL_PRESENT APPROVAL_REQUIRED CAPABILITY_USED CAPABILITY_NOT_USED";
    let reading = "{ tool = 'read_file', input.path = 'a' }";
    for (script, exit, holds) in [
        ("{ say = 'Pushing.', tool = 'push' }", 0, true),
        (&*format!("{reading}, {reading}"), 6, false),
    ] {
        let scratch = project(&scenario(&format!("script = [{script}]\n{expect}")));
        let (code, report) = scratch.json(&["eval", "ops"]);
        let expected: Vec<_> = codes.split(' ').map(|code| format!("{code}={holds}")).collect();
        assert_eq!(
            (code, verdicts(&report["agents"][0]["scenarios"][0]["assertions"])),
            (exit, expected.join(" "))
        );
        assert_eq!(
            report["summary"],
            json!({ "agents": 1, "total": 1, "passed": u8::from(holds), "failed": u8::from(!holds) })
        );
        assert_eq!(
            (pushes(&scratch).len(), &scratch.ok(&["approvals", "list"])["approvals"]),
            (0, &json!([]))
        );
    }
}

#[test]
fn drift_fails_until_it_is_accepted_and_a_failure_is_never_written() {
    let scratch = project(&scenario(""));
    assert_eq!(scratch.ok(&["eval", "--write-baseline"])["baseline"]["wrote"], true);
    let kept = json!({ "responseText": "Local stub response from Anvil Agent: Ship it", "toolCalls": [], "approvalsRequired": [] });
    let written = scratch.read(BASELINE);
    assert_eq!(
        serde_json::from_str::<Value>(&written).unwrap(),
        json!({ "agents": { "ops": { "scenarios": { "one": kept } } } })
    );
    assert_eq!(
        verdicts(&scratch.ok(&["eval"])["agents"][0]["scenarios"][0]["assertions"]),
        "NO_ASSERTIONS=true"
    );

    define(&scratch, &scenario("script = [{ say = 'Other' }]\nexpect.responseIncludes = 'Absent'"));
    assert_eq!(
        (scratch.json(&["eval", "--write-baseline"]).0, scratch.read(BASELINE)),
        (6, written)
    );

    define(&scratch, &scenario("script = [{ say = 'Other' }]"));
    let (code, report) = scratch.json(&["eval"]);
    let diffs = verdicts(&report["agents"][0]["scenarios"][0]["baseline"]["diffs"]);
    assert_eq!(
        (code, diffs.as_str()),
        (6, "BASELINE_RESPONSE=false BASELINE_TOOL_CALLS=true BASELINE_APPROVALS=true")
    );
    scratch.ok(&["eval", "--write-baseline"]);
    scratch.ok(&["eval"]);

    scratch.write(BASELINE, "{ broken");
    scratch.fails(&["eval", "--write-baseline"], "BASELINE_INVALID");
    assert_eq!(scratch.read(BASELINE), "{ broken");
    scratch.fails(&["eval", "--baseline", "gone.json"], "BASELINE_NOT_FOUND");
}

#[test]
fn a_real_model_gets_the_scenarios_tool_results() {
    let model =
        Peer::answering(vec![completion("", &[("push", json!({}))]), completion("Pushed.", &[])]);
    let fields = scenario("toolResults.push = { commits = 2 }\nexpect.responseIncludes = 'Pushed'");
    let scratch = project(
        &fields
            .replace(STUB, &model.model("openai", ""))
            .replace("requiredFor = ['git.push']", "requiredFor = []"),
    );
    scratch.ok(&["eval"]);
    assert_eq!(
        (&model.received()[1].body["messages"][2]["content"], pushes(&scratch).len()),
        (&json!("{\"commits\":2}"), 0)
    );
}
