//! The shell and the Sandboxes tab, on a real pseudo-terminal.

use super::Project;
use crate::cockpit::pty::Terminal;
use crate::support::ANVIL;

#[test]
#[ignore = "needs Docker and .ci/images"]
fn a_shell_follows_the_window_and_takes_its_sandbox_with_it() {
    let project = Project::new();
    let mut terminal = Terminal::run(&project, ANVIL, &["sandbox", "shell"]);
    terminal.sees("`exit` deletes it").sees("/workspace").resize(90, 20);
    terminal
        .send("until [ \"$(stty size)\" = '20 90' ]; do sleep 0.1; done; echo fits-$((6*7))\r")
        .sees("fits-42");
    assert_eq!(terminal.send("exit 5\r").exit_code(), 5);
    assert!(terminal.is_restored());
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs Docker and .ci/images"]
fn the_tab_runs_repeats_opens_a_shell_suspends_and_terminates() {
    let project = Project::new();
    let mut terminal = Terminal::cockpit(&project, &[]);
    terminal
        .send("4")
        .sees("Presets")
        .send("r")
        .sees("Run a snippet")
        .send("python\r")
        .sees("Run python");
    terminal.send("print(2**10)\r").sees("1024").sees("✓ exit 0 in").send("R");
    terminal.until("a second run", |terminal| {
        terminal.screen().contents().matches("exit 0 · cockpit").count() == 2
    });

    terminal.send("+").sees("Start a sandbox").send("\r").sees("▶ active").sees("Memory");
    terminal
        .send("s")
        .sees("/workspace")
        .send("echo made-$((6*7)) >note; exit\r")
        .sees("Worktrees");
    terminal.send("p").sees("‖ suspended").send("p").sees("▶ active");
    terminal.send("!").sees("A shell command").send("cat note\r").sees("made-42");
    terminal.send("D").sees("Terminate").send("y").sees("■ terminated");
    assert_eq!(terminal.send("q").exit_code(), 0);
    project.assert_nothing_is_left();
}
