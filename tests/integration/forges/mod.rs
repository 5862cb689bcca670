//! Pull requests, against a real Gitea and against stand-ins for GitHub and GitLab.

mod dialects;
mod gitea;
mod logins;
mod merges;
mod pushes;
pub mod stand_in;

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use self::stand_in::{Kind, StandIn, TOKEN};
use crate::support::{Scratch, eventually, string, text};

/// Keeps each prompt and its environment, and runs what follows the last `RUN ` as a shell line.
const AGENT: &str = r#"printf '%s\n' "$1" >> "$HOME/prompts"; env >> "$HOME/seen"
eval "$(printf '%s\n' "$1" | sed -n 's/.*RUN //p' | tail -n 1)""#;

fn with_agent(shop: &Scratch, kind: &str) {
    shop.script_runtime("sh", AGENT, "");
    let tests = "env >> ~/seen; test ! -e broken";
    shop.write(".anvil/config.toml", format!("forge.kind = '{kind}'\ncommands.test = '{tests}'\n"));
}

/// Returns a project whose `origin` is a stand-in, with no login for it.
fn stranger(kind: Kind) -> (Scratch, StandIn) {
    let shop = Scratch::new();
    shop.commit(&[("list", &String::from_iter((1..=20).map(|line| format!("{line}\n"))))]);
    let forge = StandIn::start(&shop, kind);
    with_agent(&shop, if kind == Kind::Github { "github" } else { "gitlab" });
    (shop, forge)
}

fn project(kind: Kind) -> (Scratch, StandIn) {
    let (mut shop, forge) = stranger(kind);
    shop.set_env(if kind == Kind::Github { "GH_TOKEN" } else { "GITLAB_TOKEN" }, TOKEN);
    (shop, forge)
}

/// Returns the name of a session that has run `line`.
fn work(shop: &Scratch, line: &str) -> String {
    string(&shop.json(&["run", "sh", &format!("Mend the till\nRUN {line}")]).1["session"]["name"])
}

fn more_work(shop: &Scratch, name: &str, line: &str) {
    shop.json(&["sessions", "send", name, &format!("RUN {line}"), "--wait"]);
}

#[track_caller]
fn publish(shop: &Scratch, name: &str) -> Value {
    shop.ok(&["worktrees", "publish", name])
}

fn changed_files(shop: &Scratch, name: &str) -> Vec<String> {
    let shown = shop.ok(&["sessions", "show", name]);
    shown["review"]["files"].as_array().unwrap().iter().map(|file| string(&file["path"])).collect()
}

/// Sends all that is new, and returns the prompts that the agent then got.
fn send_all(shop: &Scratch, name: &str, feedback: &Value) -> String {
    let ids =
        Vec::from_iter(feedback.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()));
    let prompts = shop.write(shop.home.join("prompts"), "");
    let send = [&["worktrees", "pull-request", name, "--send"], &ids[..]].concat();
    shop.ok(&send);
    shop.wait(name);
    shop.fails(&send, "NO_COMMENTS");
    shop.read(prompts)
}

fn executable(shop: &Scratch, path: impl AsRef<std::path::Path>, script: &str) {
    let path = shop.write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// Covers the store, the log, git's files, and all that an agent, a test or a hook was given.
#[track_caller]
fn assert_nowhere(shop: &Scratch, token: &str) {
    assert!(shop.read(shop.home.join("seen")).contains("PATH="));
    let found = shop.command("grep").args(["-rlF", token]).arg(&shop.top).output().unwrap();
    assert_eq!(text(&found.stdout), "");
}
