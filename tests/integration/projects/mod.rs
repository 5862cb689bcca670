//! Several projects at once, and projects on another machine.

mod cockpit;
mod links;
mod list;
mod over_ssh;
pub mod sshd;

use crate::support::{Scratch, string};

/// Puts `project` on the list of `user`.
fn add(user: &Scratch, project: &Scratch, name: &str) {
    user.ok(&["projects", "add", project.repo.to_str().unwrap(), "--name", name]);
}

/// Starts a session that asks to run `command`, and notes the answer. Returns the request's id.
fn asking(project: &Scratch, command: &str) -> String {
    project.gated_runtime("asker", r#"ask "$1" && a=yes || a=no; echo $a > answer"#);
    project.start("asker", command);
    string(&project.pending(1)[0]["id"])
}

/// Returns what the only session was told, once it has ended.
fn answer(project: &Scratch) -> String {
    let name = string(&project.ok(&["sessions", "list"])["sessions"][0]["name"]);
    let worktree = string(&project.wait(&name)["worktree"]["path"]);
    project.read(format!("{worktree}/answer")).trim().to_owned()
}
