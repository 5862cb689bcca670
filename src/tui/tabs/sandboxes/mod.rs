//! The Sandboxes pane.

use crate::tui::prelude::*;

#[derive(Default)]
pub struct Sandboxes {}

impl View for Sandboxes {
    type Action = ();

    const NAME: &'static str = "sandboxes";
    const TITLE: &'static str = "Sandboxes";
    const BINDINGS: &'static [Binding<()>] = &[];

    fn act(&mut self, (): (), _: &mut Cx<Self>) {}

    fn render(&mut self, area: Rect, buf: &mut Buffer, ink: &Ink) {
        panel(area, buf, ink, Self::TITLE, Focus::Here);
    }
}
