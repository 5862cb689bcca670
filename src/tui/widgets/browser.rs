//! A list with the selected row's detail beside it, which is what most panes are.

use std::hash::Hash;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::layout::{Focus, panel};
use super::{List, Pager, Row};
use crate::tui::framework::view::Input;
use crate::tui::keys::Nav;
use crate::tui::look::{Doc, Ink};

pub struct Browser<T: Row> {
    pub list: List<T>,
    pub detail: Pager,
}

impl<T: Row> Default for Browser<T> {
    fn default() -> Self {
        Self { list: List::default(), detail: Pager::default() }
    }
}

impl<T: Row> Browser<T> {
    pub fn input(&mut self, input: &Input) -> bool {
        self.list.input(input) || self.detail.input(input)
    }

    pub fn navigate(&mut self, nav: Nav) -> bool {
        self.list.navigate(nav) || self.detail.navigate_beside(nav)
    }

    /// Draws the selected row's detail in a frame. It is laid out again when `version` changes.
    pub fn render_detail<H: Hash>(
        &mut self,
        area: Rect,
        buf: &mut Buffer,
        ink: &Ink,
        version: impl Fn(&T) -> H,
        title: impl Fn(&T) -> String,
        describe: impl Fn(&mut Doc, &T),
    ) {
        let inner = panel(
            area,
            buf,
            ink,
            &self.list.selected().map(title).unwrap_or_default(),
            Focus::Elsewhere,
        );
        if let Some(item) = self.list.selected() {
            self.detail
                .lay_out(inner.width.into(), ink, version(item), (), |doc| describe(doc, item));
            self.detail.show(inner, buf, ink);
        }
    }
}
