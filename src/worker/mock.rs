//! The `mock` and `mock-gated` runtimes: a real child process that plays an agent, with no model.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};

use serde_json::{Value, json};

const NOTES: &str = "anvil-mock.md";
const COMMAND: &str = "echo 'A person approved this line.' >> anvil-mock.md";

/// Takes `unasked` or `gated`, then `--` and the goal.
pub fn main(args: &[String]) -> ExitCode {
    let played = match args {
        [mode, _, goal] if mode == "unasked" => write_unasked(goal),
        [mode, _, goal] if mode == "gated" => ask_then_run(goal),
        _ => Err(io::Error::other("expected `unasked` or `gated`, then `--` and a goal")),
    };
    match played {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "The mock runtime failed: {error}");
            ExitCode::FAILURE
        }
    }
}

fn write_unasked(goal: &str) -> io::Result<()> {
    introduce(goal)?;
    let note = format!("The mock runtime was asked to: {goal}\n");
    call("write", json!({ "path": NOTES, "content": note }))?;
    OpenOptions::new().create(true).append(true).open(NOTES)?.write_all(note.as_bytes())?;
    result(&format!("Wrote {} bytes", note.len()), false)?;
    say(&format!("Done. I noted the goal in `{NOTES}`, so there is a change to review."))
}

fn ask_then_run(goal: &str) -> io::Result<()> {
    introduce(goal)?;
    let input = json!({ "command": COMMAND });
    call("shell", input.clone())?;
    let reason = "To show how an action waits for a person";
    emit(
        &json!({ "type": "approval.request", "id": "1", "action": "shell", "reason": reason, "input": input }),
    )?;

    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let response: Value = serde_json::from_str(&line).unwrap_or_default();
    if response["approved"] != true {
        result("Not approved", true)?;
        return match response["reason"].as_str().filter(|reason| !reason.is_empty()) {
            Some(reason) => say(&format!("I changed nothing. The reason given: {reason}")),
            None => say("I changed nothing."),
        };
    }
    let ran = Command::new("/bin/sh").args(["-c", COMMAND]).stdin(Stdio::null()).output()?;
    result(&String::from_utf8_lossy(&ran.stderr), !ran.status.success())?;
    say(&format!("Done. The command ran once, and `{NOTES}` is ready to review."))
}

fn introduce(goal: &str) -> io::Result<()> {
    say(&format!("I am a **mock**, with no model behind me. My goal: {goal}"))
}

fn say(text: &str) -> io::Result<()> {
    emit(&json!({ "type": "message", "text": text }))
}

fn call(name: &str, input: Value) -> io::Result<()> {
    emit(&json!({ "type": "tool_use", "id": "mock-1", "name": name, "input": input }))
}

fn result(content: &str, failed: bool) -> io::Result<()> {
    emit(&json!({ "type": "tool_result", "id": "mock-1", "content": content, "is_error": failed }))
}

fn emit(event: &Value) -> io::Result<()> {
    writeln!(io::stdout(), "{event}")
}
