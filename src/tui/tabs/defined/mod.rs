//! The Defined agents pane.

use crate::tui::prelude::*;

#[derive(Default)]
pub struct DefinedAgents {}

impl View for DefinedAgents {
    type Action = ();

    const NAME: &'static str = "defined-agents";
    const TITLE: &'static str = "Defined agents";
    const BINDINGS: &'static [Binding<()>] = &[];

    fn act(&mut self, (): (), _: &mut Cx<Self>) {}

    fn render(&mut self, area: Rect, buf: &mut Buffer, ink: &Ink) {
        panel(area, buf, ink, Self::TITLE, Focus::Here);
    }
}
