//! Holds `docs/keys.md` to the bindings. `UPDATE_DOCS=1 cargo test keys` rewrites its tables.

use std::fmt::Write;

use super::Keymap;
use crate::tui::app::scopes;
use crate::tui::tabs::panes;

const MARKER: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test keys -->\n";

fn tables() -> String {
    let mut text = String::new();
    for scope in scopes(&panes()) {
        let (title, name) = (scope.title, scope.name);
        writeln!(text, "\n## {title}\n\n| Keys | Action in `[{name}]` | Does |\n|---|---|---|")
            .unwrap();
        for command in &scope.commands {
            let keys = Keymap::default().keys(command);
            let keys: Vec<_> =
                keys.iter().map(|key| format!("`{key}`").replace('|', "\\|")).collect();
            let mark = if command.changes { " †" } else { "" };
            let (name, help) = (command.name, command.help);
            writeln!(text, "| {} | `{name}` | {help}{mark} |", keys.join(" ")).unwrap();
        }
    }
    text
}

#[test]
fn the_manual_lists_the_keys_as_they_are() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/keys.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let (prose, listed) = manual.split_once(MARKER).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, format!("{prose}{MARKER}{}", tables())).unwrap();
    }
    assert!(listed == tables(), "docs/keys.md is stale: run `UPDATE_DOCS=1 cargo test keys`");
}

#[test]
fn no_key_that_moves_or_copies_changes_anything() {
    let harmless = "j k g G up down ctrl-d ctrl-u pageup pagedown y";
    let keymap = Keymap::default();
    for command in scopes(&panes()).iter().flat_map(|scope| &scope.commands) {
        let bound = harmless.split(' ').any(|key| keymap.binds(command, key.parse().unwrap()));
        assert!(!(bound && command.changes), "{command:?}");
    }
}
