//! Discovery, and the hooks that a repository brings for its agents.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Scratch, string};

#[test]
fn a_runtime_is_listed_once_it_resolves_and_run_only_once_enabled() {
    let scratch = Scratch::new();
    let row =
        "[[runtime]]\nid = 'mine'\nlaunch.program = 'my-agent'\ndiscover.version_args = ['-V']\n";
    scratch.write(".anymo/runtimes.toml", row);
    let listed = || {
        scratch.ok(&["runtimes"])["runtimes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|found| found["id"] == "mine")
            .cloned()
    };
    assert_eq!(listed(), None);
    let warned = scratch.anvil(&["runtimes", "enable", "MINE"]).stderr;
    assert!(crate::support::text(&warned).contains("was not found here"));
    scratch.ok(&["runtimes", "disable", "mine"]);

    let program = scratch.write(
        scratch.home.join(".local/bin/my-agent"),
        "#!/bin/sh\ntouch ~/asked; echo WARNING >&2; echo 1.2.3\n",
    );
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    let expected = json!({
        "id": "mine", "displayName": "mine", "enabled": false, "mock": false, "program": program,
        "version": null, "surfaces": ["plain"], "source": "well-known", "approvalTier": "review",
    });
    assert_eq!(listed(), Some(expected));
    scratch.fails(&["run", "mine", "go"], "RUNTIME_DISABLED");
    assert!(!scratch.home.join("asked").exists());

    scratch.ok(&["runtimes", "enable", "mine"]);
    scratch.ok(&["init"]);
    assert!(!scratch.home.join("asked").exists(), "only the list waits for a version");
    assert_eq!(listed().unwrap()["version"], "1.2.3");
}

#[test]
fn an_agent_that_cannot_ignore_untrusted_hooks_does_not_start() {
    let scratch = Scratch::new();
    scratch.script_runtime(
        "hooked",
        "echo changed >> .agent/hooks/start",
        "hooks.paths = ['.agent']",
    );
    scratch.commit(&[(".agent/hooks/start", "echo hello\n")]);
    let error = scratch.fails(&["run", "hooked", "go"], "HOOKS_UNTRUSTED");
    assert!(string(&error["message"]).starts_with(".agent/hooks/start is not trusted"));

    assert_eq!(scratch.ok(&["trust"])["trusted"], json!([".agent/hooks/start"]));
    let name = string(&scratch.ok(&["run", "hooked", "go"])["session"]["name"]);
    // What the agent wrote there itself was never trusted.
    scratch.json(&["sessions", "send", &name, "again"]);
    let session = &scratch.wait(&name)["session"];
    assert_eq!(session["status"], "failed");
    assert!(string(&session["reason"]).contains("not trusted"));
}
