//! Colour follows the terminal, the environment and the chosen theme.

use vt100::Color;

use super::pty::Terminal;
use crate::support::{ANVIL, Scratch};

/// Returns the colour of the `a` of `anvil` in the header.
fn brand(terminal: &Terminal) -> Color {
    terminal.screen().cell(0, 1).unwrap().fgcolor()
}

#[test]
fn it_uses_as_many_colours_as_it_may() {
    let mut scratch = Scratch::new();
    assert!(matches!(brand(&Terminal::cockpit(&scratch, &[])), Color::Idx(16..)));
    scratch.set_env("COLORTERM", "truecolor");
    assert!(matches!(brand(&Terminal::cockpit(&scratch, &[])), Color::Rgb(..)));

    scratch.set_env("NO_COLOR", "1");
    let mut terminal = Terminal::cockpit(&scratch, &[]);
    let output = terminal.sees("▌").output();
    assert!(!output.contains("38;") && !output.contains("48;"), "{output:?}");

    scratch.write(scratch.home.join(".config/anvil/config.toml"), "[cockpit]\ncolor = true\n");
    assert!(matches!(brand(&Terminal::cockpit(&scratch, &[])), Color::Rgb(..)));
}

#[test]
fn a_light_background_picks_the_light_theme() {
    let scratch = Scratch::new();
    let light = brand(&Terminal::cockpit(&scratch, &["--theme", "light"]));
    let mut terminal = Terminal::cockpit(&scratch, &[]);
    assert!(terminal.output().contains("\x1b]11;?"));
    assert_ne!(brand(&terminal), light);
    terminal
        .send("\x1b]11;rgb:fafa/fafa/f2f2\x1b\\")
        .until("the light theme", |terminal| brand(terminal) == light);
    assert!(terminal.screen().contents().contains("Runtimes"));
    assert_eq!(terminal.screen().cell(0, 0).unwrap().bgcolor(), Color::Default);
}

#[test]
fn a_chosen_theme_brings_its_own_background() {
    let scratch = Scratch::new();
    let terminal = Terminal::cockpit(&scratch, &["--theme", "light"]);
    assert!(matches!(terminal.screen().cell(0, 0).unwrap().bgcolor(), Color::Idx(231 | 255)));
}

#[test]
fn an_unknown_theme_lists_the_known_ones() {
    let scratch = Scratch::new();
    scratch.write(scratch.home.join(".config/anvil/themes/mine.toml"), "inherits = 'dark'");
    let mut terminal = Terminal::run(&scratch, ANVIL, &["--theme", "drak"]);
    assert_eq!(terminal.exit_code(), 1);
    assert!(terminal.output().contains("light, mine."), "{}", terminal.output());
}
