//! Sandboxes that keep their workspace.

use rustix::process::Signal;
use serde_json::json;

use super::{Project, docker};
use crate::support::{eventually, string};

fn exec(project: &Project, id: &str, command: &str) -> String {
    string(&project.ok(&["sandbox", "exec", id, command])["stdout"])
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn the_workspace_survives_suspension_and_goes_with_the_sandbox() {
    let project = Project::new();
    let id = project.start_sandbox(&[]);
    let running = || docker(&["inspect", "--format", "{{.State.Running}}", &format!("anvil-{id}")]);
    let change = |verb| project.ok(&["sandbox", verb, &id[8..16]])["sandbox"]["status"].clone();
    let probe = "echo kept >note; pwd; grep -c eth0 /proc/net/dev; grep CapBnd /proc/self/status";
    assert_eq!(exec(&project, &id, probe), "/workspace\n0\nCapBnd:\t0000000000000000\n");
    assert_eq!((change("suspend"), running()), (json!("suspended"), "false".into()));
    assert_eq!((change("resume"), running()), (json!("active"), "true".into()));
    assert_eq!(exec(&project, &id, "cat note"), "kept\n");
    change("suspend");
    let piped = project.piped(&["sandbox", "exec", &id, "cat note -; exit 3"], b"piped");
    assert_eq!((piped.status.code(), &*piped.stdout), (Some(3), &b"kept\npiped"[..]));

    assert_eq!([change("terminate"), change("terminate")], ["terminated"; 2]);
    project.assert_nothing_is_left();
    assert_eq!(project.store_dir().join("sandboxes").read_dir().unwrap().count(), 0);
    project.fails(&["sandbox", "exec", &id, "true"], "SANDBOX_NOT_ACTIVE");
    assert_eq!(project.ok(&["sandbox", "inspect", &id])["runs"].as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_timeout_or_a_signal_ends_the_command_and_not_the_sandbox() {
    let project = Project::new();
    let id = project.start_sandbox(&[]);
    let sleepers = || exec(&project, &id, "ps -o args | grep -x 'sleep 2..' || true");
    let time_out =
        |command| project.json(&["sandbox", "exec", &id, command, "--timeout-ms", "1000"]).1;
    exec(&project, &id, "echo kept >note; sleep 250 >/dev/null 2>&1 &");

    assert_eq!(time_out("setsid sleep 201 & sleep 202")["timed_out"], true);
    assert_eq!(project.sleeper(&["exec", &id]).end_with(Signal::INT), Some(130));
    assert_eq!(sleepers(), "sleep 250\n");

    assert_eq!(time_out("exec env -i /bin/sleep 203")["timed_out"], true);
    assert_eq!(exec(&project, &id, "cat note; ps -o args | grep 'sleep 2[0]3' || true"), "kept\n");
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_sandbox_expires() {
    let project = Project::new();
    let id = project.start_sandbox(&["--lifetime", "2"]);
    eventually("the expiry", || (project.list()[0]["status"] == "expired").then_some(()));
    project.assert_nothing_is_left();
    project.fails(&["sandbox", "resume", &id], "SANDBOX_NOT_ACTIVE");
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_sessions_sandbox_works_in_a_host_folder_and_leaves_events() {
    let project = Project::new();
    let (name, worktree) = project.start("mock", "try a sandbox");
    project.wait(&name);
    project.start_sandbox(&["--session", &name, "--dir", worktree.to_str().unwrap()]);
    exec(&project, &name, "echo made >made.txt");
    assert_eq!(project.ok(&["sandbox", "terminate", &name])["sandbox"]["owner"], name);
    assert_eq!(project.read(worktree.join("made.txt")), "made\n");
    let events = project.events(&name).into_iter().map(|event| string(&event["type"]));
    let kinds: Vec<_> = events.filter(|kind| kind.starts_with("sandbox.")).collect();
    assert_eq!(kinds, ["sandbox.changed", "sandbox.ran", "sandbox.changed"]);
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_container_that_was_removed_by_hand_is_reported() {
    let project = Project::new();
    let id = project.start_sandbox(&[]);
    docker(&["rm", "-f", &format!("anvil-{id}")]);
    let error = project.fails(&["sandbox", "exec", &id, "true"], "SANDBOX_NOT_ACTIVE");
    assert!(string(&error["message"]).ends_with("removed outside Anvil"), "{error}");
    assert_eq!(project.list()[0]["status"], "failed");
}
