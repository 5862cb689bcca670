//! The `/` line that filters a list or searches a text.

use crossterm::event::KeyCode;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::Field;
use super::layout::Focus;
use crate::tui::framework::view::Input;
use crate::tui::keys::Nav;
use crate::tui::look::rows::draw;
use crate::tui::look::{Ink, Role};

#[derive(Default)]
pub struct Query {
    field: Field,
    typing: bool,
}

impl Query {
    pub fn text(&self) -> String {
        self.field.text()
    }

    pub fn is_typing(&self) -> bool {
        self.typing
    }

    pub fn is_active(&self) -> bool {
        self.typing || !self.text().is_empty()
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Opens on `Filter`, and clears on `Back`.
    pub fn navigate(&mut self, nav: Nav) -> bool {
        match nav {
            Nav::Filter => *self = Self { typing: true, ..Self::default() },
            Nav::Back if self.is_active() => self.clear(),
            _ => return false,
        }
        true
    }

    /// Takes what is typed, until Enter keeps it or Esc drops it.
    pub fn input(&mut self, input: &Input) -> bool {
        match input {
            _ if !self.typing => return false,
            Input::Key(key) if key.code == KeyCode::Enter => self.typing = false,
            Input::Key(key) if key.code == KeyCode::Esc => self.clear(),
            _ => return self.field.input(input),
        }
        true
    }

    /// Takes the last row of `area` while active, and returns the rest.
    pub fn render(&mut self, area: Rect, buf: &mut Buffer, ink: &Ink) -> Rect {
        if !self.is_active() {
            return area;
        }
        let [rest, row] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(area);
        let [slash, text] =
            Layout::horizontal([Constraint::Length(1), Constraint::Fill(1)]).areas(row);
        draw([ink.line(Role::Key, "/")], slash, buf);
        self.field.render(text, buf, ink, if self.typing { Focus::Here } else { Focus::Elsewhere });
        rest
    }
}
