//! What a throwaway run answers.

use serde_json::json;

use super::{Project, parse};
use crate::support::{Scratch, string, text};

#[test]
#[ignore = "needs Docker and .ci/images"]
fn each_language_runs_even_outside_a_repository() {
    let project = Project::around(Scratch::without_git());
    let printed = |args: &[&str]| text(&project.anvil(&[&["sandbox"], args].concat()).stdout);
    assert_eq!(printed(&["run", "python", "print(2**10)"]), "1024\n");
    assert_eq!(printed(&["run", "node", "console.log(6*7)"]), "42\n");
    assert_eq!(printed(&["run", "bash", "echo $0 in $PWD"]), "main.sh in /work\n");
    assert_eq!(printed(&["sh", "--", "echo", "a  $b"]), "a  $b\n");
    assert_eq!(
        text(&project.piped(&["sandbox", "run", "python", "-"], b"print(\"hi\")\n").stdout),
        "hi\n"
    );
    assert!(project.anvil(&["sandbox", "sh", "apk info 2>/dev/null | head"]).status.success());
    assert_eq!(project.list().len(), 6);
    assert_eq!(project.repo.read_dir().unwrap().count(), 0);

    let check = project.ok(&["sandbox", "check"]);
    assert_eq!(check["presets"], json!(["bash", "sh", "node", "javascript", "python"]));
    assert_eq!(check["docker"], super::docker(&["version", "--format", "{{.Server.Version}}"]));
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn json_has_the_contracts_shape_and_text_passes_the_exit_code_on() {
    let project = Project::new();
    let command = "echo out; echo err >&2; exit 7";
    let (exit, mut result) = project.json(&["sandbox", "sh", command]);
    assert!(result["duration_ms"].take().is_u64());
    let expected = json!({
        "ok": false, "exit_code": 7, "timed_out": false, "duration_ms": null,
        "image": "alpine:3.20", "stdout": "out\n", "stderr": "err\n",
    });
    assert_eq!((exit, result), (1, expected));
    let plain = project.anvil(&["sandbox", "sh", command]);
    assert_eq!(
        (plain.status.code(), &*plain.stdout, &*plain.stderr),
        (Some(7), &b"out\n"[..], &b"err\n"[..])
    );

    let signalled = project.sh("kill -SEGV $$", &[]);
    assert_eq!((&signalled["exit_code"], &signalled["signal"]), (&json!(139), &json!("SIGSEGV")));
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn files_and_standard_input_reach_the_command() {
    let project = Project::new();
    project.write("tool.sh", "#!/bin/sh\ncat data/in.txt -\n");
    let options = ["--file", "tool.sh", "--file", "data/in.txt=README.md", "--stdin", "typed"];
    assert_eq!(project.sh("./tool.sh", &options)["stdout"], "# Shop\ntyped");
    assert_eq!(project.sh("ls -A; cat", &[])["stdout"], "");
    let binary = [0, 1, 2, 0xff, 0xc3];
    assert_eq!(project.piped(&["sandbox", "sh", "cat"], &binary).stdout, binary);
    assert_eq!(
        text(&project.piped(&["sandbox", "sh", "wc -c"], &vec![0; 3_000_000]).stdout),
        "3000000\n"
    );
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_bad_timeout_does_not_kill_at_once() {
    let project = Project::new();
    for timeout in ["0", "soon", "-1"] {
        assert_eq!(
            project.sh("sleep 1.2; echo done", &["--timeout-ms", timeout])["stdout"],
            "done\n"
        );
    }
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn long_output_is_cut_between_characters_and_a_split_one_survives() {
    let project = Project::new();
    let result = project
        .sh(r"yes € | head -c 50000000; printf '\342\202' >&2; sleep 0.3; printf '\254' >&2", &[]);
    assert!(result["stdout"] == "€\n".repeat(100_000) + "\n…[truncated]");
    assert_eq!(result["stderr"], "€");
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_run_is_recorded_without_its_secrets() {
    let mut project = Project::new();
    project.set_env("SHOP_TOKEN", "correct-horse-battery");
    // A weak secret that is also part of the engine's address must not lose the container.
    project.set_env("DB_PASSWORD", "docker");
    assert_eq!(project.sh("echo correct-horse-battery", &[])["stdout"], "correct-horse-battery\n");
    let report = project.ok(&["sandbox", "inspect", &string(&project.list()[0]["id"])]);
    let run = &report["runs"][0];
    assert_eq!([&run["source"], &run["output"]], ["echo [redacted]", "[redacted]\n"]);
    assert_eq!(
        (&run["result"]["exit_code"], &report["sandbox"]["owner"]),
        (&json!(0), &json!("cli"))
    );
    let stored = project
        .command("grep")
        .args(["-rl", "correct-horse"])
        .arg(project.store_dir())
        .output()
        .unwrap();
    assert_eq!(text(&stored.stdout), "");
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_store_that_cannot_be_written_warns_once_and_the_run_succeeds() {
    let project = Project::new();
    let garbage = "not a database ".repeat(100);
    project.write(".git/anvil/anvil.db", &garbage);
    let output = project.anvil(&["sandbox", "sh", "echo a; sleep 1; echo b", "--json"]);
    assert_eq!((output.status.code(), &parse(&output)["stdout"]), (Some(0), &json!("a\nb\n")));
    let warnings = text(&output.stderr);
    assert!(
        warnings.starts_with("warning: This run is not recorded. The store is corrupt"),
        "{warnings}"
    );
    assert_eq!((warnings.lines().count(), project.read(".git/anvil/anvil.db")), (1, garbage));
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn presets_and_limits_can_be_configured() {
    let project = Project::new();
    project.write(
        ".anvil/config.toml",
        "[sandbox]\nmemory_mb = 64\nimages.bash = 'python:3.12-alpine'\n",
    );
    let result = project.sh("python -c 'b\"a\" * (100 << 20)'", &[]);
    assert_eq!(result["image"], "python:3.12-alpine");
    assert!(string(&result["hint"]).contains("out of memory at the limit of 64 MB"), "{result}");
}

#[test]
fn bad_input_is_named_before_an_engine_is_needed() {
    let mut scratch = Scratch::new();
    scratch.set_env("DOCKER_HOST", &format!("unix://{}/none.sock", scratch.top.display()));
    let (exit, answer) = scratch.json(&["sandbox", "run", "cobol", "x"]);
    assert_eq!((exit, &answer["ok"]), (1, &json!(false)));
    assert!(string(&answer["error"]).starts_with("Unknown language `cobol`"));
    for name in ["../x", "/x", "a/../../x", "../work-evil/x"] {
        scratch.fails(
            &["sandbox", "sh", "true", "--file", &format!("{name}=README.md")],
            "SANDBOX_UNSAFE_PATH",
        );
    }
    scratch
        .fails(&["sandbox", "sh", "true", "--file", "zeros=/dev/zero"], "SANDBOX_FILES_TOO_LARGE");
    scratch.fails(&["sandbox", "sh", "true", "--mount", "absent"], "SANDBOX_MOUNT_INVALID");
    scratch.fails(&["sandbox", "sh", "true", "--mount", ".git/anvil"], "SANDBOX_MOUNT_REFUSED");
    scratch.fails(&["sandbox", "sh", "true", "--image", ""], "SANDBOX_IMAGE_INVALID");
    scratch.fails(&["sandbox", "start", "--image", "two words"], "SANDBOX_IMAGE_INVALID");
    let clash = ["sandbox", "sh", "true", "--file", "a=README.md", "--file", "a/b=README.md"];
    scratch.fails(&clash, "SANDBOX_FILES_CLASH");
    scratch.fails(&["sandbox", "sh", " "], "SANDBOX_COMMAND_INVALID");
    scratch.fails(&["sandbox", "exec", "nothing", "true"], "SANDBOX_NOT_FOUND");
    assert_eq!(scratch.ok(&["sandbox", "list"])["sandboxes"], json!([]));
}
