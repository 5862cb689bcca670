//! `anvil sandbox`, against a real engine. The `docker` program only judges the effects.

#[cfg(feature = "aws")]
mod aws;
mod engines;
mod kept;
mod leftovers;
mod limits;
mod mcp;
mod outages;
mod runs;
mod sessions;
mod terminal;

use std::io::{BufRead, BufReader, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

use crate::support::{ANVIL, Scratch, string, text};

/// A project with an engine. Whatever containers its store knows of are removed with it.
struct Project(Scratch);

impl Project {
    fn new() -> Self {
        Self::around(Scratch::new())
    }

    fn around(mut scratch: Scratch) -> Self {
        // Fails here, before a missing preset could be pulled from the internet.
        docker(&["image", "inspect", "alpine:3.20", "node:22-alpine", "python:3.12-alpine"]);
        scratch.set_env("DOCKER_HOST", &engine_host());
        Self(scratch)
    }

    fn sh(&self, command: &str, options: &[&str]) -> Value {
        self.json(&[&["sandbox", "sh", command], options].concat()).1
    }

    fn start_sandbox(&self, options: &[&str]) -> String {
        string(&self.ok(&[&["sandbox", "start"], options].concat())["sandbox"]["id"])
    }

    fn list(&self) -> Vec<Value> {
        self.ok(&["sandbox", "list"])["sandboxes"].as_array().unwrap().clone()
    }

    fn piped(&self, args: &[&str], input: &[u8]) -> Output {
        let mut command = self.command(ANVIL);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    /// Starts a run that prints a line and then sleeps, and returns once the line has come.
    fn sleeper(&self, args: &[&str]) -> Server {
        let line = ["echo ready; sleep 280", "--timeout-ms", "290000"];
        let mut sleeper = Server::start(self.command(ANVIL).arg("sandbox").args(args).args(line));
        assert_eq!(sleeper.line(), "ready");
        sleeper
    }

    /// Returns the names of this project's containers, without starting Anvil.
    fn containers(&self) -> Vec<String> {
        let known = || -> rusqlite::Result<Vec<String>> {
            let store = rusqlite::Connection::open(self.store_dir().join("anvil.db"))?;
            let mut names = store.prepare("SELECT 'anvil-' || id FROM sandboxes")?;
            names.query_map([], |row| row.get(0))?.collect()
        };
        let (mut known, all) =
            (known().unwrap_or_default(), docker(&["ps", "-a", "--format", "{{.Names}}"]));
        known.retain(|name| all.lines().any(|line| line == name));
        known
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        assert_eq!(self.containers(), [""; 0]);
        assert_eq!(self.top.join("tmp").read_dir().unwrap().count(), 0);
    }

    /// Returns a command that runs Anvil as a user who is not root, and that user's `uid:gid`.
    fn as_user(&self) -> (Command, String) {
        let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        if uid != 0 {
            return (self.command(ANVIL), format!("{uid}:{gid}"));
        }
        let socket = std::fs::metadata(engine_host().trim_start_matches("unix://")).unwrap();
        (unprivileged(self, socket.gid()), format!("{USER}:{}", socket.gid()))
    }
}

impl Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl DerefMut for Project {
    fn deref_mut(&mut self) -> &mut Scratch {
        &mut self.0
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        for name in self.containers() {
            let _ = Command::new("docker").args(["rm", "-fv", &name]).output();
        }
    }
}

/// A user id that owns nothing on the machine.
const USER: u32 = 54_321;

/// Gives the scratch folder to [`USER`], and returns a command that runs Anvil as that user.
fn unprivileged(scratch: &Scratch, gid: u32) -> Command {
    let program = scratch.top.join("anvil");
    if !program.exists() {
        // By another process: a file that this one had open for writing could be busy in a fork.
        assert!(Command::new("cp").arg(ANVIL).arg(&program).status().unwrap().success());
    }
    let owner = format!("{USER}:{gid}");
    assert!(
        Command::new("chown").args(["-R", &owner]).arg(&scratch.top).status().unwrap().success()
    );
    let mut command = scratch.command(program);
    command.uid(USER).gid(gid);
    command
}

fn engine_host() -> String {
    docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"])
}

#[track_caller]
fn docker(args: &[&str]) -> String {
    let output = Command::new("docker").args(args).output().expect("Docker is installed");
    assert!(output.status.success(), "docker {args:?}: {}", text(&output.stderr));
    text(&output.stdout).trim().to_owned()
}

fn parse(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no JSON: {output:?}"))
}

/// A child whose output is read by the line, and which is killed when dropped.
struct Server {
    child: Child,
    output: BufReader<std::process::ChildStdout>,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.output.read_line(&mut line).unwrap(), 0, "the output ended");
        line.trim_end().to_owned()
    }

    fn end_with(&mut self, signal: rustix::process::Signal) -> Option<i32> {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
        self.child.wait().unwrap().code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns a command for one of the Python programs in this folder.
fn python(scratch: &Scratch, name: &str) -> Command {
    let mut command = scratch.command(crate::support::tools().join("main/bin/python"));
    command.arg(format!("{}/tests/integration/sandboxes/{name}", env!("CARGO_MANIFEST_DIR")));
    command
}
