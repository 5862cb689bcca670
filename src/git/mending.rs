//! Puts back the files of a checkout that was cut short, and none that somebody has edited since.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{Blobs, Change, Entry, GitPath, Index, Renames, Repository, records};
use crate::base::{Cannot, Result};

/// A kill or a full disk ends a write at a multiple of this.
const BLOCK: usize = 512;
/// Git begins a file within this time of its start, or of the last one.
const NEXT_FILE: Duration = Duration::from_secs(2);

/// What is at a path that the checkout was to change, and when it was written.
enum Found {
    Nothing,
    AVersion(SystemTime),
    /// Whole blocks from the start of a version, or none.
    AStart(SystemTime),
    AnEdit,
}

impl Repository {
    /// Gives each file in `folder` that differs between the trees `old` and `new` what `index`
    /// holds, unless git cannot have left it as it is. The checkout was under way at `began`.
    pub fn mend_files(
        &self,
        folder: &Path,
        index: &Index,
        (old, new): (&str, &str),
        began: SystemTime,
    ) -> Result<()> {
        let listed = index.git().args(["ls-files", "-z", "-t"]).bytes()?;
        let is_checked_out: BTreeMap<_, _> =
            records(&listed).map(|it| (GitPath::new(&it[2..]), it[0] == b'H')).collect();
        let (blobs, mut changes) = (Blobs::of(self), self.changes(old, new, Renames::Ignore)?);
        changes.retain(|it| !it.old.iter().chain(&it.new).any(Entry::is_submodule));
        let found = changes.iter().map(|change| look(folder, index, &blobs, change));
        let found = found.collect::<Result<Vec<_>>>()?;
        let last_seen_at_work = found.iter().fold(began, |last, found| match found {
            Found::AVersion(written) => last.max(*written),
            Found::Nothing | Found::AStart(_) | Found::AnEdit => last,
        });
        let mut wanted = Vec::new();
        for (Change { path, .. }, found) in changes.into_iter().zip(found) {
            match found {
                Found::AnEdit => continue,
                Found::AStart(written) if written > last_seen_at_work + NEXT_FILE => continue,
                Found::AVersion(_) | Found::AStart(_) => remove(folder, &path)?,
                Found::Nothing => {}
            }
            wanted.extend((is_checked_out.get(&path) == Some(&true)).then_some(path));
        }
        let is_free = |path: &&GitPath| {
            let found = folder.join(path.as_path()).symlink_metadata();
            found.is_err_and(|it| it.kind() == ErrorKind::NotFound) && !path.is_behind_link(folder)
        };
        let input = wanted.iter().filter(is_free).flat_map(|it| [it.as_bytes(), b"\0"].concat());
        index.git().args(["checkout-index", "-z", "--stdin"]).input(Vec::from_iter(input)).run()
    }
}

fn look(folder: &Path, index: &Index, blobs: &Blobs, change: &Change) -> Result<Found> {
    let Some((content, written)) = content_of(folder, &change.path) else {
        return Ok(Found::Nothing);
    };
    let mut found = Found::AnEdit;
    for Entry { id, .. } in change.new.iter().chain(&change.old) {
        let stored = blobs.read(id)?;
        if stored == content {
            return Ok(Found::AVersion(written));
        }
        let git = index.git().args(["cat-file", "--filters"]).arg(super::blobs::at(&change.path));
        let filtered = git.arg(id.as_str()).bytes()?;
        if filtered == content {
            return Ok(Found::AVersion(written));
        } else if content.len().is_multiple_of(BLOCK) && filtered.starts_with(&content) {
            found = Found::AStart(written);
        }
    }
    Ok(found)
}

/// Returns what a file holds, or where a link leads, and when it was written.
fn content_of(folder: &Path, path: &GitPath) -> Option<(Vec<u8>, SystemTime)> {
    let file = folder.join(path.as_path());
    let status = file.symlink_metadata().ok().filter(|_| !path.is_behind_link(folder))?;
    let content = match status.is_symlink() {
        true => fs::read_link(file).ok()?.into_os_string().into_vec(),
        false => status.is_file().then(|| fs::read(file).ok())??,
    };
    Some((content, status.modified().ok()?))
}

/// Also removes the folders that it leaves empty.
fn remove(folder: &Path, path: &GitPath) -> Result<()> {
    let file = folder.join(path.as_path());
    fs::remove_file(&file).cannot(format_args!("remove {}", file.display()))?;
    let mut above = path.ancestors().skip(1).map(|it| folder.join(it.as_path()));
    let _the_first_that_is_in_use = above.find(|it| fs::remove_dir(it).is_err());
    Ok(())
}
