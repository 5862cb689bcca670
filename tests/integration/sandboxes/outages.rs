//! An engine that goes away in the middle of a run, played by a relay in front of the real one.

use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::copy_bidirectional;
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Runtime;

use super::{Project, engine_host, parse};
use crate::support::{ANVIL, Scratch, eventually, string};

fn socket(project: &Project) -> PathBuf {
    project.top.join("engine.sock")
}

/// The project's engine answers for as long as the runtime lives.
fn relay(project: &Project) -> Runtime {
    let (runtime, real) = (Runtime::new().unwrap(), engine_host().replace("unix://", ""));
    let _not_there_at_first = std::fs::remove_file(socket(project));
    let listener = runtime.block_on(async { UnixListener::bind(socket(project)) }).unwrap();
    runtime.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut engine = UnixStream::connect(&real).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut engine).await });
        }
    });
    runtime
}

fn behind_a_relay() -> (Project, Runtime) {
    let mut project = Project::new();
    let host = format!("unix://{}", socket(&project).display());
    project.set_env("DOCKER_HOST", &host);
    let engine = relay(&project);
    (project, engine)
}

/// Runs a command, and ends `engine` once the command has printed a line.
fn cut_off(project: &Project, engine: Runtime, args: &[&str]) -> Value {
    let mut command = project.command(ANVIL);
    command.arg("sandbox").args(args);
    command.args(["echo ready; sleep 280", "--timeout-ms", "290000", "--json"]);
    let run = command.stdout(Stdio::piped()).spawn().unwrap();
    eventually("the line", || {
        let id = string(&project.list().first()?["id"]);
        let report = project.ok(&["sandbox", "inspect", &id]);
        (report["runs"].as_array()?.last()?["output"] == "ready\n").then_some(())
    });
    drop(engine);
    let output = run.wait_with_output().unwrap();
    let result = parse(&output);
    assert_eq!(output.status.code(), Some(1));
    assert_eq!([&result["exit_code"], &result["stdout"]], [&json!(null), &json!("ready\n")]);
    assert!(string(&result["error"]).starts_with("The command was cut off."), "{result}");
    project.list().remove(0)
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_throwaway_run_keeps_its_output_and_is_removed_once_the_engine_is_back() {
    let (project, engine) = behind_a_relay();
    assert!(cut_off(&project, engine, &["sh"])["lastRun"]["result"]["error"].is_string());
    assert_eq!(project.containers().len(), 1);
    let _engine = relay(&project);
    project.list();
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_kept_sandbox_has_its_files_once_the_engine_is_back() {
    let (project, engine) = behind_a_relay();
    let id = project.start_sandbox(&[]);
    project.ok(&["sandbox", "exec", &id, "echo kept >note"]);
    assert_eq!(cut_off(&project, engine, &["exec", &id])["status"], "active");
    let _engine = relay(&project);
    assert_eq!(project.ok(&["sandbox", "exec", &id, "cat note"])["stdout"], "kept\n");
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_contained_session_fails_with_the_cause_and_keeps_its_work() {
    let (project, engine) = behind_a_relay();
    let keys = "sandbox = { backend = 'docker', image = 'alpine:3.20' }";
    project.script_runtime("boxed", "echo x > made; echo ready; sleep 280", keys);
    let (name, _) = project.start("boxed", "work");
    eventually("the line", || project.observations(&name).pop());
    drop(engine);
    let answer = project.wait(&name);
    assert_eq!(answer["session"]["status"], "failed");
    assert!(answer["session"].to_string().contains("The command was cut off."), "{answer}");
    assert_eq!(answer["review"]["files"][0]["path"], "made");
    let _engine = relay(&project);
    project.list();
    assert_eq!(project.containers(), [""; 0]);
}

#[test]
fn a_second_interrupt_leaves_an_engine_that_never_answers() {
    let mut scratch = Scratch::new();
    let socket = scratch.top.join("silent.sock");
    let silent = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    scratch.set_env("DOCKER_HOST", &format!("unix://{}", socket.display()));
    let mut command = scratch.command(ANVIL);
    command.args(["sandbox", "sh", "true", "--json"]).stdout(Stdio::piped());
    let mut run = command.spawn().unwrap();
    let _unanswered = silent.accept().unwrap();
    eventually("the exit", || {
        kill_process(Pid::from_child(&run), Signal::INT).unwrap();
        run.try_wait().unwrap()
    });
    assert_eq!(parse(&run.wait_with_output().unwrap())["errors"][0]["code"], "SANDBOX_STOPPED");
}
