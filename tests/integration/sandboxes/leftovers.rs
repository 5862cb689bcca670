//! However a run ends, its container and its folder go, and nobody else's do.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use super::{Project, docker, parse};
use crate::support::{ANVIL, eventually, string};

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_timeout_ends_even_a_command_that_ignores_signals() {
    let project = Project::new();
    let result = project.sh("trap '' TERM INT; yes", &["--timeout-ms", "1000"]);
    assert_eq!(
        [&result["ok"], &result["timed_out"], &result["exit_code"]],
        [&json!(false), &json!(true), &json!(null)]
    );
    assert_eq!(
        project.anvil(&["sandbox", "sh", "sleep 99", "--timeout-ms", "1"]).status.code(),
        Some(124)
    );
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_signal_or_a_reader_that_left_ends_the_run() {
    let project = Project::new();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut run = project.sleeper(&["sh"]);
        assert_eq!(project.containers().len(), 1);
        assert_eq!(run.end_with(signal), Some(130));
        project.assert_nothing_is_left();
    }
    let pipeline = format!("{ANVIL} sandbox sh yes --timeout-ms 290000 | head -n 1");
    assert_eq!(project.command("sh").args(["-c", &pipeline]).output().unwrap().stdout, b"y\n");
    assert_eq!(project.list()[0]["lastRun"]["result"]["timed_out"], false);
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn fifty_runs_at_once_are_all_recorded_and_all_removed() {
    let project = Project::new();
    let start = |number| {
        let mut command = project.command(ANVIL);
        command.args([
            "sandbox",
            "sh",
            &format!("echo {number}"),
            "--timeout-ms",
            "290000",
            "--json",
        ]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let runs: Vec<_> = (0..50).map(start).collect();
    for (number, run) in runs.into_iter().enumerate() {
        let output = run.wait_with_output().unwrap();
        assert_eq!(
            (&parse(&output)["stdout"], &*output.stderr),
            (&json!(format!("{number}\n")), &b""[..]),
            "{output:?}"
        );
    }
    project.assert_nothing_is_left();
    let listed = project.list();
    assert_eq!(listed.iter().filter(|row| row["lastRun"]["result"]["ok"] == true).count(), 50);
    assert_eq!(project.ok(&["sandbox", "list", "--limit", "7"])["sandboxes"], json!(listed[..7]));
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn the_next_start_removes_an_orphan_and_spares_the_living() {
    let project = Project::new();
    let (_living, kept) = (project.sleeper(&["sh"]), project.start_sandbox(&[]));
    let before = project.containers();
    project.sleeper(&["sh"]).end_with(Signal::KILL);
    assert_eq!(project.containers().len(), 3);

    project.ok(&["sessions", "list"]);
    assert_eq!(project.containers().len(), 2);
    assert!(
        before
            .iter()
            .all(|name| docker(&["inspect", "--format", "{{.State.Running}}", name]) == "true")
    );
    assert_eq!(project.top.join("tmp").read_dir().unwrap().count(), 1);
    assert_eq!(project.list()[2]["status"], "interrupted");
    project.ok(&["sandbox", "exec", &kept, "true"]);
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_container_that_only_has_the_name_is_not_touched() {
    let project = Project::new();
    let id = project.start_sandbox(&[]);
    let name = format!("anvil-{id}");
    docker(&["rm", "-f", &name]);
    docker(&["create", "--name", &name, "alpine:3.20"]);
    assert_eq!(project.ok(&["sandbox", "terminate", &id])["sandbox"]["status"], "terminated");
    assert_eq!(project.containers(), [name]);
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_live_run_shows_its_output_and_usage_and_can_be_terminated() {
    let project = Project::new();
    let mut run = project.sleeper(&["sh"]);
    let id = string(&project.list()[0]["id"]);
    let report = eventually("a reading and the output", || {
        Some(project.ok(&["sandbox", "inspect", &id])).filter(|report| {
            report["samples"][0].is_object() && report["runs"][0]["output"].is_string()
        })
    });
    assert_eq!([&report["sandbox"]["status"], &report["runs"][0]["output"]], ["active", "ready\n"]);
    assert!(report["samples"][0]["memoryBytes"].as_u64() > Some(0));
    project.fails(&["sandbox", "suspend", &id], "SANDBOX_NOT_KEPT");
    project.ok(&["sandbox", "terminate", &id]);
    assert!(!run.child.wait().unwrap().success());
    project.assert_nothing_is_left();
}
