//! Each refusal names its cause and the next step, and leaves nothing half made.

use serde_json::json;

use crate::support::{Scratch, string, text};

#[track_caller]
fn refused(shop: &Scratch, args: &[&str], code: &str, words: &str) {
    let error = shop.fails(args, code);
    let said = format!("{} {}", string(&error["message"]), string(&error["hint"]));
    assert!(said.contains(words), "{said}");
    assert!(!shop.top.join("shop.anvil-worktrees").exists());
    assert!(!shop.repo.join(".git/refs/heads/anvil").exists());
    assert_eq!(shop.ok(&["sessions", "list"])["sessions"], json!([]));
}

#[test]
fn a_project_needs_a_repository_with_a_commit() {
    let shop = Scratch::without_git();
    refused(&shop, &["run", "mock", "x"], "NOT_A_REPOSITORY", "git init");
    refused(&shop, &["run", "mock", "x", "--project", "nowhere"], "PROJECT_NOT_FOUND", "nowhere");
    shop.git(&["init", "-q"]);
    refused(&shop, &["run", "mock", "x"], "NO_COMMITS", "ommit");
}

#[test]
fn a_runtime_must_be_known_enabled_and_installed() {
    let shop = Scratch::new();
    shop.write(
        ".anvil/runtimes.toml",
        "[[runtime]]\nid = 'gone'\nenabled = true\nlaunch.program = 'no-such-agent'",
    );
    refused(&shop, &["run", "nobody", "x"], "RUNTIME_NOT_FOUND", "mock-gated");
    refused(&shop, &["run", "claude", "x"], "RUNTIME_DISABLED", "anvil runtimes enable claude");
    refused(&shop, &["run", "mock,gone", "x"], "RUNTIME_PROGRAM_MISSING", "no-such-agent");
}

#[test]
fn input_past_a_limit_is_a_usage_error() {
    let shop = Scratch::new();
    refused(&shop, &["run", "mock", " "], "INVALID_USAGE", "empty");
    refused(&shop, &["run", "mock", &"x".repeat(100_001)], "INVALID_USAGE", "100,000");
    refused(&shop, &["run", "mock", "x", "--attempts", "4000000000"], "INVALID_USAGE", "32");
    refused(&shop, &["run", "mock"], "INVALID_USAGE", "<GOAL>");
    assert_eq!(shop.anvil(&["run", "mock", ""]).status.code(), Some(2));
}

#[test]
fn a_mistake_in_a_file_is_pointed_at() {
    let shop = Scratch::new();
    shop.write(".anvil/config.toml", "[limits]\r\n\r\nturn_seconds = 'long'\r\n");
    refused(
        &shop,
        &["run", "mock", "x"],
        "CONFIG_INVALID",
        ".anvil/config.toml:3: limits.turn_seconds: invalid type",
    );
    shop.write(".anvil/config.toml", "commands.test =\u{a0}'true'");
    refused(&shop, &["run", "mock", "x"], "CONFIG_INVALID", "U+00A0");
    shop.write(".anvil/config.toml", b"\xff\xfe[\0l\0");
    refused(&shop, &["run", "mock", "x"], "CONFIG_INVALID", "not UTF-8");
    shop.write(".anvil/config.toml", "#".repeat(2 << 20));
    refused(&shop, &["run", "mock", "x"], "CONFIG_INVALID", "1 MiB");
}

#[test]
fn a_context_path_stays_inside_the_worktree() {
    let shop = Scratch::new();
    std::os::unix::fs::symlink(&shop.home, shop.repo.join("out")).unwrap();
    shop.git(&["add", "out"]);
    shop.git(&["commit", "-qm", "Link"]);
    let outside = shop.home.join("AGENTS.md");
    for (index, path) in
        ["../AGENTS.md", outside.to_str().unwrap(), "out/AGENTS.md", ".git"].into_iter().enumerate()
    {
        let id = format!("r{index}");
        shop.script_runtime(
            &id,
            "true",
            &format!("context = {{ mode = 'project-file', path = '{path}' }}"),
        );
        refused(&shop, &["run", &id, "x"], "INVALID_CONTEXT_PATH", path);
    }
    assert!(!outside.exists());
}

#[test]
fn errors_are_text_on_standard_error_without_json() {
    let output = Scratch::new().anvil(&["sessions", "show", "\x1b[2J"]);
    assert_eq!(
        (output.status.code(), text(&output.stdout), text(&output.stderr)),
        (
            Some(1),
            String::new(),
            "error: No session is called `␛[2J`\nhint: `anvil sessions list` shows them all.\n"
                .into()
        )
    );
}
