//! The registries and the caches that a project's builds use, by the rows of `ecosystems.toml`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::base::host::HostPattern;

pub(super) const CARGO_HOME: &str = "CARGO_HOME";

#[derive(Deserialize)]
struct Table {
    ecosystem: Vec<Ecosystem>,
}

#[derive(Deserialize)]
pub(super) struct Ecosystem {
    marks: Vec<String>,
    pub hosts: Vec<HostPattern>,
    #[serde(default)]
    pub caches: Vec<Cache>,
}

#[derive(Deserialize)]
pub(super) struct Cache {
    /// From the home folder, which is where a sandbox has it.
    pub usual: PathBuf,
    moved: (String, PathBuf),
}

pub(super) fn ecosystems_of(checkout: &Path) -> Vec<&'static Ecosystem> {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        toml::from_str(include_str!("ecosystems.toml")).expect("the table parses")
    });
    let entries = checkout.read_dir().into_iter().flatten().flatten();
    let below = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    let folders =
        Vec::from_iter([checkout.to_owned()].into_iter().chain(below.map(|it| it.path())));
    let is_marked = |mark: &String| folders.iter().any(|folder| folder.join(mark).exists());
    TABLE.ecosystem.iter().filter(|it| it.marks.iter().any(is_marked)).collect()
}

fn set(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from)
}

/// Returns the user's, unless a link leads there: nothing can be mounted behind one.
pub(super) fn cargo_home() -> Option<PathBuf> {
    let home = set(CARGO_HOME).or_else(|| Some(std::env::home_dir()?.join(".cargo")))?;
    home.canonicalize().ok().filter(|real| *real == home)
}

impl Cache {
    /// Returns its place in Cargo's home, if it is one of Cargo's.
    pub fn of_cargo(&self) -> Option<&Path> {
        (self.moved.0 == CARGO_HOME).then_some(&self.moved.1)
    }

    /// Returns the user's own, if there is one.
    pub fn find(&self) -> Option<PathBuf> {
        let in_caches =
            || Some(set("XDG_CACHE_HOME")?.join(self.usual.strip_prefix(".cache").ok()?));
        let moved = set(&self.moved.0).map(|folder| folder.join(&self.moved.1)).or_else(in_caches);
        let folder = moved.or_else(|| Some(std::env::home_dir()?.join(&self.usual)))?;
        folder.canonicalize().ok().filter(|folder| folder.is_dir())
    }
}
