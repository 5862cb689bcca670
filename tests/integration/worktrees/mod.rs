//! A worktree's life, through the command line: harvest, review, integrate, discard.

mod adopting;
mod baselines;
mod branches;
mod discarding;
mod dropping;
mod encryption;
mod environments;
mod faults;
mod harvesting;
mod hooks;
mod integrating;
mod kills;
mod layouts;
mod looking;
mod messages;
mod monorepos;
mod operations;
mod programs;
mod pruning;
mod queue;
mod races;
mod remains;
mod repositories;
mod reviewing;
mod rewinding;
mod series;
mod shapes;
mod spares;
mod uncommitted;
mod unsaved;
mod verdicts;
mod warm;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Scratch, string};

/// Runs the goal as a shell line. A follow-up comes after the first goal and `Now: `.
const SHELL: &str = r#"set -e; eval "${1##*Now: }""#;

/// A finished session.
struct Work {
    name: String,
    id: String,
    path: PathBuf,
    answer: Value,
}

/// Returns a project with these files, and a runtime `sh` that runs its goal as a shell line.
fn project(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    if !files.is_empty() {
        scratch.commit(files);
    }
    add_shell(&scratch);
    scratch
}

fn add_shell(scratch: &Scratch) {
    scratch.script_runtime("sh", SHELL, "");
}

fn configure(scratch: &Scratch, toml: &str) {
    scratch.write(".anvil/config.toml", toml);
}

/// Sets the test command. Each run adds a line to the returned file.
fn test_with(scratch: &Scratch, line: &str) -> PathBuf {
    let runs = scratch.write(scratch.top.join("runs"), "");
    configure(scratch, &format!("[commands]\ntest = '''pwd >> \"{}\"; {line}'''", runs.display()));
    runs
}

fn work(scratch: &Scratch, line: &str) -> Work {
    work_of(scratch.json(&["run", "sh", line]).1)
}

fn work_of(answer: Value) -> Work {
    assert!(answer["review"].is_object(), "{answer:#}");
    let (name, id) = (string(&answer["session"]["name"]), string(&answer["session"]["sessionId"]));
    Work { name, id, path: string(&answer["worktree"]["path"]).into(), answer }
}

/// Returns lines such as `modified a.txt`.
fn files(answer: &Value) -> Vec<String> {
    let files = answer["review"]["files"].as_array().unwrap().iter();
    files.map(|file| format!("{} {}", string(&file["status"]), string(&file["path"]))).collect()
}

fn flags(answer: &Value) -> Vec<String> {
    let flags = answer["review"]["flags"].as_array().unwrap().iter();
    flags.map(|flag| format!("{} {}", string(&flag["code"]), string(&flag["path"]))).collect()
}

fn head(scratch: &Scratch) -> String {
    scratch.git(&["rev-parse", "HEAD"])
}

fn git_in(scratch: &Scratch, folder: &Path, args: &[&str]) -> String {
    scratch.git(&[&["-C", folder.to_str().unwrap()], args].concat())
}

fn executable(scratch: &Scratch, path: impl AsRef<Path>, script: &str) {
    let path = scratch.write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// Puts a `git` first on the path that runs `script`, and then the real one, which is `$GIT` there.
fn before_each_git(scratch: &mut Scratch, script: &str) {
    let git = which::which("git").unwrap();
    let shim = scratch.top.join("shim");
    executable(
        scratch,
        shim.join("git"),
        &format!("GIT='{}'\n{script}\nexec \"$GIT\" \"$@\"", git.display()),
    );
    scratch.put_on_path(&shim);
}

/// Returns the lines `1` to `30`, with some replaced.
fn lines(edits: &[(usize, &str)]) -> String {
    let edit = |number| {
        edits.iter().find(|(edited, _)| *edited == number).map(|(_, text)| text.to_string())
    };
    (1..=30).map(|number| edit(number).unwrap_or(number.to_string()) + "\n").collect()
}

/// Returns a shell line that replaces the line `from` of `file` with `to`.
fn replace(file: &str, from: &str, to: &str) -> String {
    format!("sed 's/^{from}$/{to}/' {file} > edited; cat edited > {file}; rm edited")
}

/// Asserts that no scratch worktree and no note of an integration is left.
#[track_caller]
fn assert_tidy(scratch: &Scratch) {
    assert!(!scratch.git(&["worktree", "list"]).contains("candidate"));
    let folders = scratch.top.join("shop.anvil-worktrees").read_dir().into_iter().flatten();
    assert!(
        !folders
            .map(|folder| folder.unwrap().file_name())
            .any(|name| name.to_string_lossy().contains("candidate"))
    );
    assert!(!scratch.store_dir().join("landing.json").exists());
}

/// Returns shell words for the pids of this project's operations, which leave the command's group.
fn operations_of(scratch: &Scratch) -> String {
    let top = scratch.top.display();
    format!("$(grep -las '[_]_operation.{top}/' /proc/[0-9]*/cmdline | cut -d/ -f3)")
}
