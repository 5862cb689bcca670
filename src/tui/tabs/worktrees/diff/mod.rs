//! A diff of any size as one long page. Only the files near the screen are loaded, and every
//! position counts from the cursor, so nothing moves under the reader when a file arrives.

mod cells;
mod colour;
mod cursor;
mod draw;
mod excerpt;
mod file;
mod loading;
mod notes;
mod render;
mod rows;
mod search;
mod selection;
mod sheet;
mod tree;

use std::collections::HashMap;

pub use self::colour::Pass;
use self::cursor::At;
pub use self::cursor::{Spot, Towards};
pub use self::excerpt::{edits, first_of_edits};
pub use self::file::{Chosen, File};
pub use self::loading::ReadAhead;
use self::rows::{Row, Shape};
use self::tree::Tree;
use crate::tui::prelude::{Query, Rect};
use crate::worktrees::api::{Choice, DiffOptions, DiffSize, FileChange};

/// How many more lines each request for context shows.
const MORE_CONTEXT: usize = 10;

#[derive(Default)]
pub struct Diff {
    files: Vec<File>,
    pub size: DiffSize,
    cursor: At,
    /// How many rows of the screen lie above the cursor.
    above: usize,
    /// Where the cursor belongs once its file has loaded.
    aim: Option<Spot>,
    /// The row of the cursor's file at which a selection began.
    anchor: Option<usize>,
    /// Counts changes to the list of files, so that a late answer is dropped.
    edition: u64,
    options: DiffOptions,
    pub ahead: ReadAhead,
    shape: Shape,
    /// Without a wish, these two follow the width.
    split: Option<bool>,
    show_tree: Option<bool>,
    unwrapped: bool,
    scrolled: usize,
    tree: Tree,
    /// Whether the movement keys go from file to file.
    pub in_tree: bool,
    pub query: Query,
    area: Rect,
}

impl Diff {
    /// Shows these files. One that has not changed stays as the reader left it.
    pub fn show(&mut self, changes: &[FileChange]) {
        let here = self.file().map(|file| (file.change.path.clone(), self.spot()));
        let mut known: HashMap<_, _> =
            self.files.drain(..).map(|file| (file.change.clone(), file)).collect();
        let mut kept = |it| if known.is_empty() { None } else { known.remove(it) };
        self.files =
            changes.iter().map(|it| kept(it).unwrap_or_else(|| File::new(it.clone()))).collect();
        self.files.sort_by(|one, other| one.change.path.cmp(&other.change.path));
        self.tree =
            Tree::new(&self.files.iter().map(|file| file.change.path.as_str()).collect::<Vec<_>>());
        self.size = DiffSize::of(changes);
        self.edition += 1;
        (self.cursor, self.aim, self.anchor) = (At::default(), None, None);
        self.lay_out(0..self.files.len());
        let Some((path, spot)) = here else { return };
        match self.position(&path) {
            Some(file) => self.place(file, spot),
            // Its file has landed or gone, and reading goes on with the next.
            None => {
                let next = self.files.partition_point(|file| file.change.path < path);
                self.jump(next.min(self.files.len().saturating_sub(1)), Spot::Header);
            }
        }
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn position(&self, path: &str) -> Option<usize> {
        self.files.iter().position(|file| file.change.path == path)
    }

    /// Returns the file that the cursor is in.
    pub fn file(&self) -> Option<&File> {
        self.files.get(self.cursor.file)
    }

    fn row(&self) -> Option<&Row> {
        self.file()?.rows.get(self.cursor.row)
    }

    /// Changes every file for which `change` returns true.
    pub fn update(&mut self, mut change: impl FnMut(&mut File) -> bool) {
        for index in 0..self.files.len() {
            if change(&mut self.files[index]) {
                self.lay_out(index..index + 1);
            }
        }
    }

    /// Changes the file that the cursor is in.
    pub fn update_file(&mut self, change: impl FnOnce(&mut File)) {
        let index = self.cursor.file;
        if let Some(file) = self.files.get_mut(index) {
            change(file);
            self.lay_out(index..index + 1);
        }
    }

    /// Makes rows anew, and keeps the cursor on its line.
    fn lay_out(&mut self, files: std::ops::Range<usize>) {
        let spot = files.contains(&self.cursor.file).then(|| self.spot());
        for file in &mut self.files[files] {
            file.rows = rows::lay_out(file, self.shape);
        }
        if let Some(spot) = spot {
            self.place(self.cursor.file, spot);
        }
    }

    pub fn toggle_split(&mut self) {
        self.split = Some(!self.shape.split);
    }

    pub fn toggle_tree(&mut self) {
        self.show_tree = Some(!self.tree.is_shown());
        self.in_tree = false;
    }

    pub fn toggle_wrap(&mut self) {
        (self.unwrapped, self.scrolled) = (!self.unwrapped, 0);
    }

    pub fn ignores_whitespace(&self) -> bool {
        self.options.ignore_whitespace
    }

    pub fn toggle_whitespace(&mut self) {
        self.options.ignore_whitespace ^= true;
        self.edition += 1;
        self.aim = Some(self.spot());
        self.update(|file| {
            file.unload();
            file.revealed.clear();
            true
        });
    }

    pub fn toggle_fold(&mut self) {
        self.update_file(|file| file.folded ^= true);
    }

    /// Unfolds a file, or shows more of the lines that are left out at or around the cursor.
    pub fn expand(&mut self) {
        let Some(file) = self.file() else { return };
        if file.folded {
            return self.toggle_fold();
        }
        let gap = |row: &Row| if let Row::Gap(lines) = row { Some(lines.clone()) } else { None };
        let last = file.sheet().map_or(0, |sheet| sheet.lines.len());
        let on_gap = self.row().and_then(gap).is_some();
        let before = file.rows[..=self.cursor.row]
            .iter()
            .rev()
            .find_map(gap)
            .filter(|it| !on_gap || it.end < last);
        let after =
            file.rows[self.cursor.row..].iter().find_map(gap).filter(|it| !on_gap || it.start > 0);
        let before =
            before.map(|lines| lines.end.saturating_sub(MORE_CONTEXT).max(lines.start)..lines.end);
        let after = after.map(|lines| lines.start..lines.end.min(lines.start + MORE_CONTEXT));
        // The cursor follows what remains of its gap, so that the key can be pressed again.
        let rest =
            after.as_ref().filter(|_| on_gap).map(|lines| (lines.end.min(last - 1), lines.len()));
        self.update_file(|file| file.revealed.extend(before.into_iter().chain(after)));
        if let Some((line, moved)) = rest {
            self.above += moved;
            self.cursor.row = self.files[self.cursor.file]
                .rows
                .iter()
                .position(|row| row.holds(line))
                .unwrap_or(0);
        }
    }

    pub fn show_whole_file(&mut self) {
        self.update_file(|file| {
            (file.folded, file.revealed) = (false, Vec::from_iter(std::iter::once(0..usize::MAX)))
        });
    }

    pub fn show_only_hunks(&mut self) {
        self.update_file(|file| file.revealed.clear());
    }

    pub fn is_on_header(&self) -> bool {
        matches!(self.row(), Some(Row::Header))
    }

    pub fn choices(&self) -> Vec<Choice> {
        self.files.iter().flat_map(File::choices).collect()
    }

    pub fn is_choosing(&self) -> bool {
        self.files.iter().any(|file| file.chosen() != Chosen::Nothing)
    }

    pub fn choose_all(&mut self, wanted: bool) {
        self.files.iter_mut().for_each(|file| file.choose(file.every_hunk(), wanted));
    }
}
