//! The changed files as a tree beside the diff. It follows the cursor.

use ratatui::layout::Position;

use super::draw::checkbox;
use super::file::File;
use crate::tui::prelude::*;
use crate::tui::tabs::worktrees::facts;

#[derive(Default)]
pub struct Tree {
    nodes: Vec<Node>,
    top: usize,
    area: Rect,
}

struct Node {
    depth: usize,
    name: String,
    /// The file, or the first one in the folder.
    file: usize,
    is_folder: bool,
}

impl Tree {
    /// Takes paths in order.
    pub fn new(paths: &[&str]) -> Self {
        let mut tree = Self::default();
        tree.add(paths, 0, 0, 0);
        tree
    }

    /// Adds paths whose first `known` bytes name a folder that is already there.
    fn add(&mut self, paths: &[&str], mut file: usize, known: usize, depth: usize) {
        let folder = |path: &'_ str, from: usize| path[from..].find('/').map(|at| from + at + 1);
        let shared = |group: &[&str], from: usize| {
            folder(group[0], from)
                .filter(|end| group[group.len() - 1].starts_with(&group[0][..*end]))
        };
        for group in paths.chunk_by(|path, next| shared(&[path, next], known).is_some()) {
            // Folders that hold only one folder share a row.
            let end = std::iter::successors(shared(group, known), |end| shared(group, *end)).last();
            let name = group[0][known..end.unwrap_or(group[0].len())].to_owned();
            self.nodes.push(Node { depth, name, file, is_folder: end.is_some() });
            if let Some(end) = end {
                self.add(group, file, end, depth + 1);
            }
            file += group.len();
        }
    }

    pub fn is_shown(&self) -> bool {
        !self.area.is_empty()
    }

    pub fn hide(&mut self) {
        self.area = Rect::ZERO;
    }

    pub fn contains(&self, at: Position) -> bool {
        self.area.contains(at)
    }

    pub fn file_at(&self, at: Position) -> Option<usize> {
        Some(self.nodes.get(self.top + usize::from(at.y.checked_sub(self.area.y)?))?.file)
    }

    pub fn render(
        &mut self,
        inner: Rect,
        buf: &mut Buffer,
        ink: &Ink,
        files: &[File],
        current: usize,
        choosing: bool,
    ) {
        self.area = Rect { x: inner.x.saturating_sub(1), width: inner.width + 2, ..inner };
        let (height, width) = (usize::from(inner.height).max(1), usize::from(inner.width));
        let row = self.nodes.partition_point(|node| node.file <= current).saturating_sub(1);
        let margin = ((height - 1) / 2).min(3);
        self.top =
            self.top.clamp((row + margin + 1).saturating_sub(height), row.saturating_sub(margin));
        self.top = self.top.min(self.nodes.len().saturating_sub(height));
        let rows =
            self.nodes.iter().enumerate().skip(self.top).take(height).map(|(index, node)| {
                let file = &files[node.file];
                let mut left = vec![Span::raw("  ".repeat(node.depth.min(width / 8)))];
                if node.is_folder {
                    left.extend(facts::path(
                        &node.name,
                        width.saturating_sub(left[0].width()),
                        Role::Muted,
                        ink,
                    ));
                    return marked(left.into(), false, ink);
                }
                let (letter, role) = if file.reviewed {
                    ("✓", Role::Success)
                } else {
                    facts::change(file.change.status)
                };
                left.extend(choosing.then(|| checkbox(file, ink)));
                left.push(ink.span(role, format!("{letter} ")));
                left.push(ink.span(
                    if file.reviewed || file.change.generated { Role::Muted } else { Role::Text },
                    &node.name,
                ));
                let mut right =
                    Vec::from_iter((!file.flags.is_empty()).then(|| ink.span(Role::Warning, "⚑ ")));
                right
                    .extend((!file.comments.is_empty()).then(|| ink.span(Role::DiffComment, "✎ ")));
                let counts = facts::file_counts(&file.change, ink);
                // Where both do not fit, the name matters more; the file's header has the counts too.
                if left.iter().chain(&right).chain(&counts).map(Span::width).sum::<usize>() < width
                    || node.name.len() > width / 2
                {
                    right.extend(counts);
                }
                marked(spread(left, right, width), index == row, ink)
            });
        draw(rows, self.area, buf);
        scrollbar(inner, buf, ink, self.top, self.nodes.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_that_hold_one_folder_share_a_row() {
        let tree = Tree::new(&[
            "a.txt",
            "src/app/ui/x.rs",
            "src/app/ui/y.rs",
            "src/app/z.rs",
            "tests/é/t.rs",
        ]);
        let rows: Vec<_> =
            tree.nodes.iter().map(|node| (node.depth, node.name.as_str(), node.file)).collect();
        let expected = [
            (0, "a.txt", 0),
            (0, "src/app/", 1),
            (1, "ui/", 1),
            (2, "x.rs", 1),
            (2, "y.rs", 2),
            (1, "z.rs", 3),
            (0, "tests/é/", 4),
            (1, "t.rs", 4),
        ];
        assert_eq!(rows, expected);
    }
}
