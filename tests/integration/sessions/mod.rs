//! A session's life: starting, talking, stopping, and what can go wrong on the way.

mod bad_input;
mod children;
mod fleet;
mod foreground;
mod gates;
mod inbox;
mod messages;
mod output;
mod presets;
mod setup;
mod steering;
mod usage;

use serde_json::{Value, json};

use crate::support::{ANVIL, Scratch, eventually, string, text};

fn types(events: &[Value]) -> Vec<String> {
    events.iter().map(|event| string(&event["type"])).collect()
}

fn await_output(shop: &Scratch, session: &str, line: &str) {
    eventually(line, || shop.observations(session).iter().any(|seen| seen == line).then_some(()));
}

#[test]
fn the_mock_runs_with_no_set_up_and_leaves_the_checkout_alone() {
    let shop = Scratch::new();
    shop.write("README.md", "edited\n");
    shop.write("notes.txt", "untracked\n");
    let before =
        (shop.git(&["status", "--porcelain", "--ignored"]), shop.git(&["rev-parse", "HEAD"]));

    let mut run = shop.command(ANVIL);
    run.current_dir(&shop.home).args([
        "runtime",
        "run",
        "mock",
        "--goal",
        "demo the bridge",
        "--json",
        "--project",
    ]);
    let output = run.arg(&shop.repo).output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();

    assert!(output.status.success(), "{answer:#}");
    assert_eq!(
        (&answer["session"]["name"], &answer["session"]["status"]),
        (&json!("demo-bridge"), &json!("idle"))
    );
    assert_eq!(
        (&answer["worktree"]["branch"], &answer["worktree"]["status"]),
        (&json!("anvil/demo-bridge"), &json!("ready"))
    );
    assert_eq!(answer["review"]["files"][0]["path"], "anvil-mock.md");
    assert_eq!(answer["review"]["tests"]["status"], "notConfigured");
    assert_eq!(
        (shop.git(&["status", "--porcelain", "--ignored"]), shop.git(&["rev-parse", "HEAD"])),
        before
    );
    assert_eq!(shop.read("README.md"), "edited\n");

    let events = shop.events("demo-bridge");
    assert!(events.iter().zip(1..).all(|(event, id)| event["id"] == id));
    let mut seen = types(&events);
    seen.dedup();
    assert_eq!(
        seen,
        [
            "runtime.connected",
            "runtime.task.started",
            "runtime.observation",
            "tool.requested",
            "tool.completed",
            "runtime.observation",
            "runtime.task.completed",
            "artifact.created",
            "runtime.harvest.recorded"
        ]
    );
}

#[test]
fn a_failed_turn_says_why_and_is_harvested() {
    let shop = Scratch::new();
    shop.script_runtime("broken", "echo half > half.txt; echo 'no such model' >&2; exit 3", "");
    let (code, answer) = shop.json(&["run", "broken", "try"]);
    assert_eq!(
        (code, &answer["ok"], &answer["session"]["status"]),
        (1, &json!(false), &json!("failed"))
    );
    assert_eq!(answer["errors"][0]["message"], "The runtime exited with code 3: no such model");
    assert_eq!(answer["review"]["files"][0]["path"], "half.txt");
    assert!(types(&shop.events("try")).contains(&"runtime.task.failed".into()));
}

#[test]
fn failing_tests_fail_the_run() {
    let shop = Scratch::new();
    shop.write(".anvil/config.toml", "[commands]\ntest = 'exit 4'");
    let (code, answer) = shop.json(&["run", "mock", "try"]);
    assert_eq!((code, &answer["errors"][0]["code"]), (1, &json!("TESTS_FAILED")));
    assert!(answer["errors"][0]["hint"].as_str().unwrap().contains("anvil worktrees fix"));
    assert_eq!(
        (&answer["session"]["status"], &answer["review"]["tests"]["exitCode"]),
        (&json!("idle"), &json!(4))
    );
}

#[test]
fn a_stopped_turn_keeps_its_work_and_skips_the_tests() {
    let shop = Scratch::new();
    shop.script_runtime("slow", "echo work > work.txt; echo ready; sleep 600", "");
    shop.write(".anvil/config.toml", "[commands]\ntest = 'true'");
    let (name, _) = shop.start("slow", "take your time");
    await_output(&shop, &name, "ready");
    let answer = shop.ok(&["sessions", "stop", &name]);
    assert_eq!(
        (&answer["session"]["status"], &answer["session"]["reason"]),
        (&json!("stopped"), &json!("Stopped by Tester"))
    );
    assert_eq!(
        (&answer["review"]["files"][0]["path"], &answer["review"]["tests"]["status"]),
        (&json!("work.txt"), &json!("skipped"))
    );
}

#[test]
fn ctrl_c_stops_a_foreground_run() {
    let shop = Scratch::new();
    shop.script_runtime("slow", "echo ready; sleep 600", "");
    let mut run = shop
        .command(ANVIL)
        .args(["run", "slow", "wait"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(run.stdout.take().unwrap()));
    lines.find(|line| line.as_ref().unwrap().trim() == "ready").unwrap().unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&run),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(1));
    assert_eq!(shop.ok(&["sessions", "show", "wait"])["session"]["status"], "stopped");
}

#[test]
fn follow_ups_run_in_order_in_the_same_worktree() {
    let shop = Scratch::new();
    let go = shop.top.join("go");
    let script = format!(
        "echo \"$1\" | tail -n 1 >> log; echo ready; until [ -e {} ]; do sleep 0.05; done",
        go.display()
    );
    shop.script_runtime("logger", &script, "");
    let (name, worktree) = shop.start("logger", "first");
    await_output(&shop, &name, "ready");
    assert_eq!(shop.ok(&["sessions", "send", &name, "second"])["session"]["queuedMessages"], 1);
    shop.write(&go, "");
    assert_eq!(shop.ok(&["sessions", "wait", &name])["session"]["turns"], 2);
    assert_eq!(shop.ok(&["sessions", "send", &name, "--wait", "third"])["session"]["turns"], 3);
    assert_eq!(shop.read(worktree.join("log")), "first\nNow: second\nNow: third\n");
}

#[test]
fn twenty_launches_at_once_give_twenty_sessions() {
    let shop = Scratch::new();
    let answers: Vec<Value> = std::thread::scope(|scope| {
        let runs: Vec<_> =
            (0..20).map(|_| scope.spawn(|| shop.ok(&["run", "mock", "the same goal"]))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    let paths: std::collections::HashSet<_> =
        answers.iter().map(|answer| string(&answer["worktree"]["path"])).collect();
    assert_eq!(paths.len(), 20);
    assert!(paths.iter().all(|path| std::path::Path::new(path).join("anvil-mock.md").exists()));
    assert_eq!(shop.ok(&["sessions", "list"])["sessions"].as_array().unwrap().len(), 20);
}

#[test]
fn attempts_answer_with_one_whole_answer_each() {
    let shop = Scratch::new();
    let answer = shop.ok(&["run", "mock", "try", "--attempts", "2"]);
    let attempts = answer["attempts"].as_array().unwrap();
    assert_eq!(
        attempts.iter().map(|one| string(&one["session"]["name"])).collect::<Vec<_>>(),
        ["try", "try-2"]
    );
    assert!(attempts.iter().all(|one| one["ok"] == true && one["review"]["tree"].is_string()));
    assert_eq!(attempts[0]["session"]["attemptGroup"], attempts[1]["session"]["attemptGroup"]);
}

#[test]
fn a_session_goes_by_its_name_its_id_or_a_prefix() {
    let shop = Scratch::new();
    let id = string(&shop.ok(&["run", "mock", "say hello"])["session"]["sessionId"]);
    for reference in ["say-hello", &id, &id[..14], &id[8..14]] {
        assert_eq!(shop.ok(&["sessions", "show", reference])["session"]["sessionId"], id);
    }
    for reference in ["say", "", "%", "session_"] {
        shop.fails(&["sessions", "show", reference], "SESSION_NOT_FOUND");
    }
    let later = text(
        &shop.anvil(&["sessions", "events", &id, "--after", "2", "--follow", "--json"]).stdout,
    );
    assert!(later.starts_with(r#"{"id":3,"sessionId":"session_"#), "{later}");
}
