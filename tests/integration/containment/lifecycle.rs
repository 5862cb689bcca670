//! A sandbox ends with its turn, however that ends.

use serde_json::Value;

use super::server::Server;
use super::{IMAGE, add_boxed, run, under_both};
use crate::support::{Scratch, eventually, kill, string, text};

under_both!(a_killed_worker_takes_its_sandbox_along, a_stopped_agent_has_time_to_save);

fn containers(scratch: &Scratch, session: &Value) -> String {
    let label = format!("label=dev.anvil.session={}", string(session));
    let listed =
        scratch.command("docker").args(["ps", "-aq", "--filter", &label]).output().unwrap();
    assert!(listed.status.success(), "{}", text(&listed.stderr));
    text(&listed.stdout)
}

/// Counts the processes whose arguments name something of this test's.
fn processes(scratch: &Scratch) -> usize {
    let commands = std::fs::read_dir("/proc").unwrap().flatten();
    let commands =
        commands.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    commands.filter(|command| text(command).contains(scratch.top.to_str().unwrap())).count()
}

fn a_killed_worker_takes_its_sandbox_along(backend: &str) {
    let (scratch, server) = (Scratch::new(), Server::echo(None));
    let script = format!(
        "trap '' TERM; while :; do curl -s http://{}/ >/dev/null; sleep 0.2; done",
        server.place
    );
    add_boxed(&scratch, backend, &script, "network.allow = ['127.0.0.1']");
    let (name, _) = scratch.start("boxed", "poll");
    eventually("a request", || server.heads().pop());
    let id = scratch.ok(&["sessions", "show", &name])["session"]["sessionId"].clone();
    let sandbox = || scratch.ok(&["sandbox", "list"])["sandboxes"][0]["status"].clone();
    assert_eq!(sandbox(), "active");
    assert!(backend != "docker" || !containers(&scratch, &id).is_empty());

    // No Anvil runs meanwhile, so nothing is owed to a recovery.
    scratch.workers().into_iter().for_each(kill);
    eventually("the end of every process", || (processes(&scratch) == 0).then_some(()));
    if backend == "docker" {
        eventually("the container's removal", || {
            containers(&scratch, &id).is_empty().then_some(())
        });
    }
    assert_eq!(scratch.wait(&name)["session"]["status"], "interrupted");
    assert_eq!(sandbox(), "interrupted");
    assert_eq!(scratch.store_dir().join("contained").read_dir().unwrap().count(), 0);
}

fn a_stopped_agent_has_time_to_save(backend: &str) {
    let scratch = Scratch::new();
    add_boxed(
        &scratch,
        backend,
        "trap ': > saved; exit' TERM; : > started; while :; do sleep 9 & wait; done",
        "",
    );
    let (name, worktree) = scratch.start("boxed", "linger");
    eventually("the start", || worktree.join("started").exists().then_some(()));
    scratch.ok(&["sessions", "stop", &name]);
    let session = scratch.wait(&name)["session"].clone();
    assert_eq!(session["status"], "stopped");
    assert!(worktree.join("saved").exists());
    assert!(backend != "docker" || containers(&scratch, &session["sessionId"]).is_empty());
}

#[test]
#[ignore = "needs Docker and the images of .ci/images"]
fn the_helper_runs_in_an_image_without_a_c_library() {
    let scratch = Scratch::new();
    scratch.write(".anvil/config.toml", "containment.image = 'alpine:3.20'");
    let answer = scratch.ok(&["run", "mock", "greet", "--sandbox", "docker"]);
    assert_ne!(answer["review"]["files"].as_array().unwrap().len(), 0);
}

#[test]
#[ignore = "needs Docker and the images of .ci/images"]
fn a_container_has_the_configured_limits() {
    let scratch = Scratch::new();
    scratch.write(
        ".anvil/config.toml",
        format!("[containment]\nimage = '{IMAGE}'\nprocesses = 99\nmemory_mb = 1"),
    );
    let script = "cd /sys/fs/cgroup; cat pids.max pids/pids.max memory.max memory/memory.limit_in_bytes 2>/dev/null; true";
    let ran = run(&scratch, "docker", script, "sandbox.memory_mb = 256");
    assert_eq!(ran.said, ["99".to_owned(), (256 << 20).to_string()]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn under_bubblewrap_each_process_has_the_configured_limits() {
    let script = "awk '/Max (data size|processes)/ { print $(NF - 1) }' /proc/self/limits";
    let ran = run(
        &Scratch::new(),
        "bubblewrap",
        script,
        "sandbox.memory_mb = 256\nsandbox.processes = 999",
    );
    assert_eq!(ran.said, [(256 << 20).to_string(), "999".to_owned()]);
}
