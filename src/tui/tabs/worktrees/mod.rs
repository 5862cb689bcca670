//! The Worktrees pane.

use crate::tui::prelude::*;

#[derive(Default)]
pub struct Worktrees {}

impl View for Worktrees {
    type Action = ();

    const NAME: &'static str = "worktrees";
    const TITLE: &'static str = "Worktrees";
    const BINDINGS: &'static [Binding<()>] = &[];

    fn act(&mut self, (): (), _: &mut Cx<Self>) {}

    fn render(&mut self, area: Rect, buf: &mut Buffer, ink: &Ink) {
        panel(area, buf, ink, Self::TITLE, Focus::Here);
    }
}
