//! Aligned columns for lists.

use unicode_width::UnicodeWidthStr;

use crate::base::text::visible_line;

/// Returns the rows under their headings, or `empty` if there are none.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    empty: &str,
) -> String {
    align(&headings, &Vec::from_iter(rows.into_iter().map(Vec::from)), empty)
}

/// Like [`table`]. A row may be short, and its last cell then runs across the other columns.
pub fn align(headings: &[&str], rows: &[Vec<String>], empty: &str) -> String {
    if rows.is_empty() {
        return empty.to_owned();
    }
    let headings = Vec::from_iter(headings.iter().map(|heading| heading.to_uppercase()));
    let lines = || [&headings].into_iter().chain(rows);
    let mut widths = vec![0; headings.len()];
    for followed in lines().filter_map(|line| Some(line.split_last()?.1)) {
        for (width, cell) in widths.iter_mut().zip(followed) {
            *width = visible_line(cell).width().max(*width);
        }
    }
    let mut text = String::new();
    for line in lines() {
        let start = text.len();
        for (cell, width) in line.iter().map(|cell| visible_line(cell)).zip(&widths) {
            text.push_str(&cell);
            text.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + 2));
        }
        text.truncate(start + text[start..].trim_end().len());
        text.push('\n');
    }
    text.pop();
    text
}
