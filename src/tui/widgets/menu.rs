//! A text field above rows to choose from, for dialogs in which typing decides the rows.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::layout::{Focus, placeholder, scrollbar};
use super::{Field, marked};
use crate::tui::framework::view::Input;
use crate::tui::keys::Nav;
use crate::tui::look::Ink;
use crate::tui::look::rows::draw;

pub struct Menu<T> {
    pub field: Field,
    rows: Vec<T>,
    cursor: usize,
    top: usize,
    area: Rect,
}

/// What an input did to a menu.
#[derive(PartialEq, Eq)]
pub enum Response {
    Ignored,
    Moved,
    Typed,
    Clicked,
}

impl<T> Menu<T> {
    pub fn new(placeholder: &str) -> Self {
        Self {
            field: Field::default().placeholder(placeholder),
            rows: Vec::new(),
            cursor: 0,
            top: 0,
            area: Rect::ZERO,
        }
    }

    pub fn set(&mut self, rows: Vec<T>) {
        (self.rows, self.cursor) = (rows, 0);
    }

    pub fn selected(&self) -> Option<&T> {
        self.rows.get(self.cursor)
    }

    pub fn step(&mut self, rows: isize) {
        self.cursor =
            self.cursor.saturating_add_signed(rows).min(self.rows.len().saturating_sub(1));
    }

    pub fn navigate(&mut self, nav: Nav) -> bool {
        nav.rows(self.area.height.into()).map(|rows| self.step(rows)).is_some()
    }

    pub fn input(&mut self, input: &Input) -> Response {
        match input {
            Input::Wheel(_, rows) => {
                self.step(*rows);
                Response::Moved
            }
            Input::Click(at)
                if self.area.contains(*at)
                    && self.top + usize::from(at.y - self.area.y) < self.rows.len() =>
            {
                self.cursor = self.top + usize::from(at.y - self.area.y);
                Response::Clicked
            }
            _ if self.field.input(input) => Response::Typed,
            _ => Response::Ignored,
        }
    }

    pub fn render(
        &mut self,
        area: Rect,
        buf: &mut Buffer,
        ink: &Ink,
        empty: &str,
        row: impl Fn(&T, usize) -> Line<'static>,
    ) {
        let [field, list] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).spacing(1).areas(area);
        self.field.render(field, buf, ink, Focus::Here);
        self.area = Rect { x: list.x.saturating_sub(1), width: list.width + 2, ..list };
        if self.rows.is_empty() {
            return placeholder(list, buf, ink, empty);
        }
        let height = usize::from(list.height).max(1);
        self.top = self.top.clamp((self.cursor + 1).saturating_sub(height), self.cursor);
        let rows = self.rows.iter().enumerate().skip(self.top);
        draw(
            rows.map(|(index, item)| {
                marked(row(item, list.width.into()), index == self.cursor, ink)
            }),
            self.area,
            buf,
        );
        scrollbar(list, buf, ink, self.top, self.rows.len());
    }
}
