//! Says what the screen lacks, as work for another thread, and takes what comes of it.

use std::sync::{Arc, Mutex};

use super::colour::{self, Paint, Pass};
use super::sheet::Sheet;
use super::{Diff, File};
use crate::base::{Result, locked};
use crate::tui::look::syntax::Highlighter;
use crate::worktrees::api::{DiffOptions, FileChange, FileDiff};

/// Files this far from the screen are dropped, so memory does not grow with the diff.
const KEPT_FILES: usize = 8;

/// Files to read, the most urgent first.
pub struct Load {
    edition: u64,
    options: DiffOptions,
    /// How many rows would fill the screen.
    rows: usize,
    files: Vec<(usize, FileChange, String)>,
    ahead: ReadAhead,
}

/// The first files of a diff, read and coloured before it was opened. Each is taken once.
#[derive(Clone, Default)]
pub struct ReadAhead(Arc<Mutex<Vec<ReadFile>>>);

type ReadFile = (FileChange, Arc<Sheet>, Painted);

impl ReadAhead {
    /// Waits for a reading that is under way, which is sooner done than a second one.
    fn take(&self, change: &FileChange) -> Option<(Arc<Sheet>, Painted)> {
        let mut held = locked(&self.0);
        let place = held.iter().position(|(known, ..)| known == change)?;
        let (_, sheet, painted) = held.swap_remove(place);
        Some((sheet, painted))
    }
}

/// Lines of a sheet, by number, with their colours.
type Painted = Vec<(usize, Paint)>;

pub struct Loaded {
    edition: u64,
    files: Vec<(usize, Result<Arc<Sheet>>, Painted)>,
}

impl Load {
    /// Reads files until they fill a screen. Their first lines arrive already coloured.
    pub fn run(self, read: impl Fn(&FileChange, DiffOptions) -> Result<FileDiff>) -> Loaded {
        let (mut files, mut rows) = (Vec::new(), self.rows);
        for (index, change, language) in self.files {
            let known = self.ahead.take(&change).filter(|_| self.options == DiffOptions::default());
            let (sheet, painted) =
                known.map(|(sheet, painted)| (Ok(sheet), painted)).unwrap_or_else(|| {
                    let sheet = read(&change, self.options).map(|diff| Arc::new(Sheet::from(diff)));
                    let painted = sheet.clone().map_or(Vec::new(), |sheet| {
                        colour::paint(
                            &sheet,
                            &language,
                            &sheet.in_hunks().take(rows).collect::<Vec<_>>(),
                        )
                    });
                    (sheet, painted)
                });
            rows = rows.saturating_sub(painted.len() + 2);
            files.push((index, sheet, painted));
            if rows == 0 {
                break;
            }
        }
        Loaded { edition: self.edition, files }
    }

    /// Like [`Self::run`], and keeps the files for a later load.
    pub fn run_ahead(
        self,
        into: &ReadAhead,
        read: impl Fn(&FileChange, DiffOptions) -> Result<FileDiff>,
    ) {
        let mut held = locked(&into.0);
        let changes = Vec::from_iter(self.files.iter().map(|(_, change, _)| change.clone()));
        let language = self.files.first().map(|(.., language)| language.clone());
        let loaded = std::thread::scope(|scope| {
            // The grammar compiles meanwhile, on its first line.
            scope.spawn(|| language.map(|language| Highlighter::new(&language).line("a b")));
            self.run(read)
        });
        let files = changes.into_iter().zip(loaded.files);
        held.extend(
            files.filter_map(|(change, (_, sheet, painted))| Some((change, sheet.ok()?, painted))),
        );
    }
}

/// Lines to colour, by file.
pub struct Colouring(Pass, Vec<(Arc<Sheet>, String, Vec<usize>)>);

pub struct Coloured(Pass, Vec<(Arc<Sheet>, Painted)>);

impl Colouring {
    pub fn run(self) -> Coloured {
        let files = self.1.into_iter().map(|(sheet, language, lines)| {
            let painted = colour::paint(&sheet, &language, &lines);
            (sheet, painted)
        });
        Coloured(self.0, files.collect())
    }
}

impl Diff {
    fn load(&self, files: impl Iterator<Item = usize>, rows: usize) -> Option<Load> {
        let wanting = files.filter_map(|index| {
            Some((index, self.files.get(index).filter(|file| file.is_wanting())?))
        });
        let files: Vec<_> = wanting
            .map(|(index, file)| (index, file.change.clone(), file.language().to_owned()))
            .collect();
        (!files.is_empty()).then_some(Load {
            edition: self.edition,
            options: self.options,
            rows,
            files,
            ahead: self.ahead.clone(),
        })
    }

    /// Returns the first screen of a diff that is not open yet.
    pub fn first_load(changes: &[FileChange]) -> Option<Load> {
        let is_quick = |it: &&FileChange| {
            !it.generated && it.old.iter().chain(&it.new).all(|version| version.bytes < 1 << 20)
        };
        let first = changes.iter().filter(is_quick).take(KEPT_FILES).cloned();
        let diff = Self { files: first.map(File::new).collect(), ..Self::default() };
        diff.load(0..KEPT_FILES, 45)
    }

    /// Returns the files to read next: those on screen, and then their neighbours.
    pub fn wanted_files(&self) -> Option<Load> {
        let shown = self.in_view(0);
        let (first, last, here) = (shown.first()?.file, shown.last()?.file, self.cursor.file);
        self.load((here..=last).chain((first..here).rev()), self.height())
            .or_else(|| self.load([last + 1, first.wrapping_sub(1)].into_iter(), self.height()))
    }

    pub fn take_files(&mut self, loaded: Loaded) {
        if loaded.edition != self.edition {
            return;
        }
        for (index, sheet, painted) in loaded.files {
            self.files[index].content = Some(sheet);
            self.files[index].colours.add(Pass::Draft, painted);
            self.lay_out(index..index + 1);
        }
        let shown = self.in_view(0);
        let (Some(first), Some(last)) = (shown.first(), shown.last()) else { return };
        let near = first.file.saturating_sub(KEPT_FILES)..=last.file + KEPT_FILES;
        for index in (0..self.files.len()).filter(|index| !near.contains(index)) {
            if self.files[index].content.is_some() {
                self.files[index].unload();
                self.lay_out(index..index + 1);
            }
        }
    }

    /// Returns the lines on screen, or half a screen from it, that a pass has not coloured.
    pub fn wanted_colours(&self, pass: Pass) -> Option<Colouring> {
        let shown = self.in_view(self.height() / 2);
        let wanted = shown.chunk_by(|row, next| row.file == next.file).filter_map(|rows| {
            let file = &self.files[rows[0].file];
            let mut lines: Vec<_> = rows
                .iter()
                .flat_map(|at| file.rows[at.row].pieces())
                .map(|piece| piece.line)
                .collect();
            lines.sort_unstable();
            lines.dedup();
            let sheet = file.sheet()?;
            let missing = file.colours.missing(pass, sheet, &lines);
            (!missing.is_empty()).then(|| (Arc::clone(sheet), file.language().to_owned(), missing))
        });
        let files: Vec<_> = wanted.collect();
        (!files.is_empty()).then_some(Colouring(pass, files))
    }

    pub fn take_colours(&mut self, Coloured(pass, files): Coloured) {
        for (sheet, painted) in files {
            let holds = |file: &&mut File| file.sheet().is_some_and(|own| Arc::ptr_eq(own, &sheet));
            if let Some(file) = self.files.iter_mut().find(holds) {
                file.colours.add(pass, painted);
            }
        }
    }
}
