//! Text that scrolls and can be searched, inside a frame.

use std::hash::Hash;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::Query;
use super::layout::scrollbar;
use crate::tui::framework::view::Input;
use crate::tui::keys::Nav;
use crate::tui::look::rows::{contains, draw, emphasise};
use crate::tui::look::syntax::fingerprint;
use crate::tui::look::{Doc, Ink, Role};

#[derive(Default)]
pub struct Pager {
    rows: Vec<Line<'static>>,
    subject: u64,
    /// What the rows were laid out for, if they may be kept.
    layout: Option<u64>,
    top: usize,
    /// The row of the last match.
    found: usize,
    query: Query,
    area: Rect,
}

impl Pager {
    /// Draws what `build` adds, in the room that a frame returned. A new `subject` starts at the top.
    pub fn render(
        &mut self,
        area: Rect,
        buf: &mut Buffer,
        ink: &Ink,
        subject: impl Hash,
        build: impl FnOnce(&mut Doc),
    ) {
        self.layout = None;
        self.lay_out(area.width.into(), ink, subject, (), build);
        self.show(area, buf, ink);
    }

    /// Builds a long text only when its subject, `version`, the width or the colours have changed.
    /// Returns how many rows it has. [`Pager::show`] draws them.
    pub fn lay_out(
        &mut self,
        width: usize,
        ink: &Ink,
        subject: impl Hash,
        version: impl Hash,
        build: impl FnOnce(&mut Doc),
    ) -> usize {
        let subject = fingerprint(subject);
        let is_new = std::mem::replace(&mut self.subject, subject) != subject;
        let layout = fingerprint((subject, version, width, ink.epoch()));
        if self.layout.replace(layout) != Some(layout) {
            let mut doc = Doc::new(ink, width);
            build(&mut doc);
            self.rows = doc.rows;
            if is_new {
                (self.top, self.found) = (doc.start, doc.start);
            }
        }
        self.rows.len()
    }

    pub fn show(&mut self, area: Rect, buf: &mut Buffer, ink: &Ink) {
        self.area = self.query.render(area, buf, ink);
        self.scroll(0);
        let query = self.query.text();
        let rows = self.rows.iter().skip(self.top);
        draw(rows.map(|row| emphasise(row, &query, ink.style(Role::Match))), self.area, buf);
        scrollbar(self.area, buf, ink, self.top, self.rows.len());
    }

    /// Returns how many rows lie above the lower edge of the view.
    pub fn reach(&self) -> usize {
        if self.area.is_empty() { 0 } else { self.top + usize::from(self.area.height) }
    }

    pub fn rows_below(&self) -> usize {
        self.rows.len().saturating_sub(self.reach())
    }

    pub fn is_typing(&self) -> bool {
        self.query.is_typing()
    }

    fn scroll(&mut self, rows: isize) {
        let last = self.rows.len().saturating_sub(self.area.height.into());
        self.top = self.top.saturating_add_signed(rows).min(last);
    }

    /// Goes to the first match in `order`, which counts rows and may run past the end.
    fn find(&mut self, order: impl Iterator<Item = usize>) {
        let (query, count) = (self.query.text(), self.rows.len());
        if let Some(row) =
            order.map(|row| row % count).find(|row| contains(&self.rows[*row], &query))
        {
            self.found = row;
            if !(self.top..self.reach()).contains(&row) {
                self.top = row.saturating_sub(usize::from(self.area.height) / 3);
            }
        }
    }

    pub fn navigate(&mut self, nav: Nav) -> bool {
        let (from, count) = (self.found, self.rows.len());
        match nav.in_detail().unwrap_or(nav).rows(self.area.height.into()) {
            Some(rows) => self.scroll(rows),
            None if nav == Nav::Next && self.query.is_active() => {
                self.find(from + 1..from + 1 + count)
            }
            None if nav == Nav::Previous && self.query.is_active() => {
                self.find((from..from + count).rev())
            }
            None => return self.query.navigate(nav),
        }
        true
    }

    /// Takes only the keys that scroll a detail, and leaves the rest to the list beside it.
    pub fn navigate_beside(&mut self, nav: Nav) -> bool {
        nav.in_detail().is_some_and(|nav| self.navigate(nav))
    }

    /// Takes a search's typing, and the wheel.
    pub fn input(&mut self, input: &Input) -> bool {
        match input {
            Input::Wheel(at, rows) if self.area.contains(*at) => self.scroll(*rows),
            _ if self.query.input(input) => self.find(self.top..self.top + self.rows.len()),
            _ => return false,
        }
        true
    }
}
