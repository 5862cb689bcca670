//! Frames, and how they share the screen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use crate::tui::look::rows::{clip, draw, wrap};
use crate::tui::look::{Ink, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    Here,
    Elsewhere,
}

/// Returns room for a list and its detail: side by side, or stacked in a narrow window.
pub fn split(area: Rect) -> [Rect; 2] {
    if area.width >= 76 {
        let list = (area.width / 5 * 2).min(56);
        Layout::horizontal([Constraint::Length(list), Constraint::Fill(1)]).areas(area)
    } else {
        Layout::vertical([Constraint::Fill(2), Constraint::Fill(3)]).areas(area)
    }
}

/// Draws a frame, and returns the room inside it, one cell clear of either side.
pub fn panel(area: Rect, buf: &mut Buffer, ink: &Ink, title: &str, focus: Focus) -> Rect {
    let border = if focus == Focus::Here { Role::BorderFocused } else { Role::Border };
    frame(area, buf, ink, title, border)
}

fn frame(area: Rect, buf: &mut Buffer, ink: &Ink, title: &str, border: Role) -> Rect {
    let mut block =
        Block::bordered().border_type(BorderType::Rounded).border_style(ink.style(border));
    if !title.is_empty() {
        block = block.title(padded(ink.line(Role::Title, title), area));
    }
    block.render(area, buf);
    area.inner(Margin::new(2, 1))
}

fn padded(label: Line<'static>, area: Rect) -> Line<'static> {
    let mut label = clip(label, usize::from(area.width.saturating_sub(4)));
    label.spans.insert(0, " ".into());
    label.push_span(" ");
    label
}

/// Writes on the right of a frame's lower edge.
pub fn footnote(area: Rect, buf: &mut Buffer, note: impl Into<Line<'static>>) {
    let note = padded(note.into(), area);
    let width = note.width() as u16;
    let x = area.right().saturating_sub(width + 1).max(area.x);
    draw([note], Rect::new(x, area.bottom().saturating_sub(1), width, 1).intersection(area), buf);
}

/// Wipes what the last frame on the lower edge of `area` has written there.
pub fn clear_footnote(area: Rect, buf: &mut Buffer, ink: &Ink) {
    let y = area.bottom().saturating_sub(1);
    let Some(corner) = (area.x..area.right()).rfind(|x| buf[(*x, y)].symbol() == "╰") else {
        return;
    };
    let (colour, blank) = (buf[(corner, y)].style(), ink.style(Role::Background));
    for x in corner + 1..area.right() {
        if buf[(x, y)].symbol() == "╯" {
            break;
        }
        buf[(x, y)].reset();
        buf[(x, y)].set_symbol("─").set_style(blank.patch(colour));
    }
}

/// Returns the room for text in a dialog of at most `width`.
pub fn dialog_width(area: Rect, width: u16) -> usize {
    usize::from(width.min(area.width).saturating_sub(4))
}

/// Draws a dialog's frame around `rows` rows, and returns the room inside it.
pub fn dialog(
    area: Rect,
    buf: &mut Buffer,
    ink: &Ink,
    title: &str,
    border: Role,
    (width, rows): (u16, usize),
) -> Rect {
    let height = u16::try_from(rows + 2).unwrap_or(u16::MAX).min(area.height);
    let width = width.min(area.width);
    let place = Rect::new(
        area.x + (area.width - width) / 2,
        area.y + (area.height - height) / 3,
        width,
        height,
    );
    Clear.render(place, buf);
    buf.set_style(place, ink.style(Role::Background));
    frame(place, buf, ink, title, border)
}

/// Says in the middle of an empty space why it is empty. The first line leads.
pub fn placeholder(area: Rect, buf: &mut Buffer, ink: &Ink, text: &str) {
    let lines = text.lines().enumerate();
    let lines = lines
        .map(|(index, line)| ink.line(if index == 0 { Role::Text } else { Role::Muted }, line));
    centre(lines.flat_map(|line| wrap(line, area.width.into())).collect(), area, buf);
}

pub fn loading(area: Rect, buf: &mut Buffer, ink: &Ink) {
    centre(vec![Line::from(vec![ink.spinner(), ink.span(Role::Muted, " Loading…")])], area, buf);
}

fn centre(rows: Vec<Line>, area: Rect, buf: &mut Buffer) {
    let above = usize::from(area.height).saturating_sub(rows.len()) / 3;
    for (row, place) in rows.into_iter().zip(area.rows().skip(above)) {
        row.centered().render(place, buf);
    }
}

/// Marks on the frame to the right of `inner` which part of `total` rows is in view.
pub fn scrollbar(inner: Rect, buf: &mut Buffer, ink: &Ink, top: usize, total: usize) {
    let height = usize::from(inner.height);
    if total <= height || inner.is_empty() {
        return;
    }
    let length = (height * height / total).max(1);
    let start = (top * (height - length)).div_ceil(total - height).min(height - length);
    for row in inner.rows().skip(start).take(length) {
        if let Some(cell) = buf.cell_mut((inner.right() + 1, row.y)) {
            cell.set_symbol("┃").set_style(ink.style(Role::Muted));
        }
    }
}
