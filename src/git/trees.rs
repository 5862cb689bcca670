//! Compares two trees, in the same way whatever the user's configuration.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::difference::FileKind;
use super::{Git, GitPath, ObjectId, Repository, records};
use crate::base::Result;

/// What a tree holds at one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: FileKind,
    pub id: ObjectId,
}

impl Entry {
    fn parse(mode: &str, id: &str) -> Option<Self> {
        let kind = match mode {
            "000000" => return None,
            "100755" => FileKind::Executable,
            "120000" => FileKind::Symlink,
            "160000" => FileKind::Submodule,
            _ => FileKind::File,
        };
        Some(Self { kind, id: ObjectId::new(id) })
    }

    pub fn is_submodule(&self) -> bool {
        self.kind == FileKind::Submodule
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: GitPath,
    pub renamed_from: Option<GitPath>,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Change {
    pub(super) fn parse<'a>(records: &mut impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let header = std::str::from_utf8(records.next()?).ok()?.strip_prefix(':')?;
        let fields: Vec<_> = header.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, status] = fields[..] else { return None };
        let renamed_from = if status.starts_with('R') { records.next() } else { None };
        Some(Self {
            renamed_from: renamed_from.map(GitPath::new),
            path: GitPath::new(records.next()?),
            old: Entry::parse(old_mode, old_id),
            new: Entry::parse(new_mode, new_id),
        })
    }

    /// Returns its path, and for a rename the old one too.
    pub fn paths(&self) -> impl Iterator<Item = &GitPath> {
        std::iter::once(&self.path).chain(&self.renamed_from)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renames {
    Find,
    Ignore,
}

/// Reads git's `--raw -z` format.
pub fn parse_changes(output: &[u8]) -> Vec<Change> {
    let mut records = records(output);
    std::iter::from_fn(|| Change::parse(&mut records)).collect()
}

impl Repository {
    /// Returns git on the objects and refs alone, where no checkout's attributes or index count.
    pub fn plumbing(&self) -> Git {
        let git = self.inert_at(&self.common_dir).with(&["core.attributesFile=/dev/null"]);
        git.env("GIT_DIR", &self.common_dir)
            .env("GIT_WORK_TREE", &self.common_dir)
            .env("GIT_INDEX_FILE", self.common_dir.join("anvil-no-index"))
            .env("GIT_ATTR_NOSYSTEM", "1")
    }

    pub(super) fn diff_tree(&self, renames: Renames) -> Git {
        let git = self.plumbing().with(&["core.quotePath=true", "diff.suppressBlankEmpty=false"]);
        let git = git.args(["diff-tree", "-r", "--ignore-submodules=none"]);
        match renames {
            Renames::Find => git.args(["-M50%", "-l2000"]),
            Renames::Ignore => git.arg("--no-renames"),
        }
    }

    /// Returns what differs between two trees or commits.
    pub fn changes(&self, old: &str, new: &str, renames: Renames) -> Result<Vec<Change>> {
        if old == new {
            return Ok(Vec::new());
        }
        let git = self.diff_tree(renames).args(["-z", "--raw", "--no-abbrev"]);
        Ok(parse_changes(&git.args(["--end-of-options", old, new, "--"]).bytes()?))
    }

    /// Returns a patch that `git apply` takes, with the hunks that [`super::hunks`] finds.
    pub fn patch(&self, old: &str, new: &str) -> Result<Vec<u8>> {
        self.diff_tree(Renames::Find)
            .args(["--patch", "--binary", "--no-ext-diff", "--no-textconv", "--no-color"])
            .args(["--unified=3", "--diff-algorithm=myers", "--indent-heuristic", "--abbrev=10"])
            .args(["--end-of-options", old, new, "--"])
            .bytes()
    }

    /// Returns every file of a tree or commit.
    pub fn entries(&self, tree: &str) -> Result<HashMap<GitPath, Entry>> {
        let listed = self.plumbing().args(["ls-tree", "-r", "-z", "--full-tree", tree]).bytes()?;
        let entries = records(&listed).filter_map(|record| {
            let (header, path) = record.split_at(memchr::memchr(b'\t', record)?);
            let mut fields = std::str::from_utf8(header).ok()?.split(' ');
            Some((GitPath::new(&path[1..]), Entry::parse(fields.next()?, fields.nth(1)?)?))
        });
        Ok(entries.collect())
    }
}
