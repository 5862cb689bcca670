//! Reads the files through which a repository can make an agent run commands.

use std::collections::BTreeMap;
use std::path::Path;

const LARGEST_FILE: u64 = 1 << 20;
/// Nobody reads more before trusting them. It also ends a loop of links.
const MOST_ENTRIES: usize = 500;

/// Returns each file at or below `paths`, with its text, or `None` where that cannot be read.
pub fn hook_files<'a>(
    top: &Path,
    paths: impl IntoIterator<Item = &'a String>,
) -> BTreeMap<String, Option<String>> {
    let mut pending: Vec<String> = paths.into_iter().cloned().collect();
    let (mut files, mut seen) = (BTreeMap::new(), 0);
    while let Some(path) = pending.pop() {
        let place = top.join(&path);
        seen += 1;
        if seen > MOST_ENTRIES {
            files.insert(path, None);
            break;
        }
        let Ok(found) = place.metadata() else { continue };
        if let Some(entries) = found.is_dir().then(|| place.read_dir().ok()).flatten() {
            // Packages run only when a file that is listed here loads them.
            for name in entries
                .flatten()
                .map(|entry| entry.file_name())
                .filter(|name| name != "node_modules")
            {
                let below = format!("{path}/{}", name.display());
                match name.to_str() {
                    Some(_) => pending.push(below),
                    None => drop(files.insert(below, None)),
                }
            }
            continue;
        }
        let bytes =
            (found.is_file() && found.len() <= LARGEST_FILE).then(|| std::fs::read(&place).ok());
        files.insert(
            path,
            bytes.flatten().map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
        );
    }
    files
}
