//! The terminal is given back on every way out, and taken again on the way back.

use rustix::process::Signal;

use super::pty::Terminal;
use crate::support::{ANVIL, Scratch, text};

#[test]
fn every_way_out_restores_the_terminal() {
    let scratch = Scratch::new();
    let ways: [fn(&mut Terminal) -> &mut Terminal; 5] = [
        |terminal| terminal.send("q"),
        |terminal| terminal.send("\x03"),
        |terminal| terminal.signal(Signal::TERM),
        |terminal| terminal.signal(Signal::INT),
        |terminal| terminal.signal(Signal::HUP),
    ];
    for leave in ways {
        let mut terminal = Terminal::cockpit(&scratch, &[]);
        assert!(!terminal.is_restored());
        assert_eq!(leave(&mut terminal).exit_code(), 0);
        assert!(terminal.is_restored());
    }
}

#[test]
fn without_a_terminal_it_says_what_to_do() {
    let output = Scratch::new().anvil(&[]);
    assert!(!output.status.success());
    assert!(text(&output.stderr).contains("needs a terminal"), "{}", text(&output.stderr));
}

#[test]
fn it_follows_the_size_of_its_window() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::cockpit(&scratch, &[]);
    terminal.resize(24, 6).sees("Too little room").resize(120, 40).sees("shop@main");
    terminal.until("the frame's corner", |terminal| {
        terminal.screen().cell(38, 119).unwrap().contents() == "╯"
    });
}

#[test]
fn ctrl_z_suspends_to_the_shell_and_resuming_redraws() {
    let scratch = Scratch::new();
    let script = r#"set -m; "$0"; echo stopped; read line; fg"#;
    let mut terminal = Terminal::run(&scratch, "sh", &["-c", script, ANVIL]);
    terminal.sees("Runtimes").send("\x1a").sees("stopped");
    assert!(terminal.is_restored());
    terminal.send("\r").sees("Runtimes").send("3").sees("Nothing waits for you").send("q");
    assert_eq!(terminal.exit_code(), 0);
    assert!(terminal.is_restored());
}

#[test]
fn the_editor_gets_the_terminal_and_every_key() {
    let mut scratch = Scratch::new();
    let editor = scratch.write(
        scratch.top.join("my editor"),
        r#"echo "editing $(cat "$1")"; read -r line; echo "$line" > "$1""#,
    );
    scratch.set_env("EDITOR", "false");
    scratch.set_env("VISUAL", &format!("sh '{}'", editor.display()));
    let mut terminal = Terminal::cockpit(&scratch, &[]);
    terminal.send("ndraft\x0f").sees("editing draft");
    assert!(terminal.is_restored());
    terminal.send("quite another goal\r").sees("New session").sees("quite another goal");
}

#[test]
fn the_mouse_works_unless_it_is_switched_off() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::cockpit(&scratch, &[]);
    let column = terminal.screen().contents().find("Approvals").unwrap() + 1;
    terminal.send(&format!("\x1b[<0;{column};1M")).sees("Nothing waits for you");
    assert_eq!(terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::PressRelease);
    terminal.send(":mouse\r").sees("The mouse is off");
    assert_eq!(terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    let terminal = Terminal::cockpit(&scratch, &["--no-mouse"]);
    assert_eq!(terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}

#[test]
fn keys_can_be_rebound_and_a_mistake_names_its_line() {
    let scratch = Scratch::new();
    let keys = scratch.home.join(".config/anvil/keys.toml");
    scratch.write(&keys, "\u{feff}[global]\r\nhelp = 'F1'\r\nquit = 'Q'\r\n");
    let mut terminal = Terminal::cockpit(&scratch, &[]);
    terminal.sees("f1 help").send("q3").sees("Nothing waits for you");
    assert_eq!(terminal.send("Q").exit_code(), 0);

    scratch.write(&keys, "[global]\n\nexit = 'Q'\n");
    let mut terminal = Terminal::run(&scratch, ANVIL, &[]);
    assert_eq!(terminal.exit_code(), 1);
    assert!(terminal.output().contains("keys.toml:3: there is no action `exit`"));
}
