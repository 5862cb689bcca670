//! Objects that are not in the repository itself: those of alternates, and of a partial clone's remote.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Git, Repository};
use crate::base::Result;

impl Repository {
    /// Returns a git that also reads the objects in `folder`.
    pub fn borrowing(&self, folder: &Path) -> Git {
        self.with_objects(self.plumbing(), Some(folder))
    }

    /// Copies from `folder` what `head` has and `known` lacks. Git checks each object on its way in.
    pub fn import(&self, folder: &Path, head: &str, known: &str) -> Result<()> {
        let git = self.borrowing(folder).args(["pack-objects", "--revs", "--stdout", "-q"]);
        let pack = git.input(format!("{head}\n^{known}\n")).bytes()?;
        self.plumbing().args(["unpack-objects", "-q", "--strict"]).input(pack).run()
    }

    /// Returns every folder that its objects are in, as git names it, each after those that it
    /// borrows from. In that order, git's limit on nesting is never met.
    pub fn object_folders(&self) -> Vec<PathBuf> {
        fn visit(folder: &Path, seen: &mut BTreeSet<PathBuf>, found: &mut Vec<PathBuf>) {
            let Ok(real) = folder.canonicalize() else { return };
            if seen.insert(real.clone()) {
                let listed = fs::read(real.join("info/alternates")).unwrap_or_default();
                let lines = listed.split(|byte| *byte == b'\n');
                for line in lines.filter(|line| line.first().is_some_and(|first| *first != b'#')) {
                    visit(&real.join(OsStr::from_bytes(line)), seen, found);
                }
            }
            found.push(folder.to_owned());
        }
        let mut found = Vec::new();
        visit(&self.common_dir.join("objects"), &mut BTreeSet::new(), &mut found);
        found
    }

    /// Returns the remote from which a partial clone gets what it lacks.
    pub fn promisor(&self) -> Option<String> {
        const KEYS: &str = r"^(remote\..*\.promisor|extensions\.partialclone)$";
        let listed = self.git().args(["config", "--get-regexp", KEYS]).text().ok()?;
        listed.lines().find_map(|line| {
            let remote = || line.strip_prefix("remote.")?.strip_suffix(".promisor true");
            line.strip_prefix("extensions.partialclone ").or_else(remote).map(str::to_owned)
        })
    }

    /// Fetches the versions of files that the last `count` commits up to `tip` changed, in one go.
    pub fn fetch_history(&self, remote: &str, tip: &str, count: usize) -> Result<()> {
        let git = || self.plumbing().env("GIT_TERMINAL_PROMPT", "0");
        let count = format!("--max-count={count}");
        let commits = git().args(["rev-list", &count, tip]).bytes()?;
        let diff = ["diff-tree", "--stdin", "-r", "--root", "--raw", "--no-abbrev", "--no-renames"];
        let changes = git().args(diff).input(commits).text()?;
        let changed: BTreeSet<_> =
            changes.lines().flat_map(|line| line.split(' ').skip(2).take(2)).collect();
        let parents = git().args(["rev-list", "--parents", &count, tip]).text()?.replace(' ', "\n");
        let list = ["rev-list", "--objects", "--missing=print", "--no-walk", "--stdin"];
        let listed = git().args(list).input(parents).text()?;
        let missing = listed.lines().filter_map(|line| line.strip_prefix('?'));
        let wanted = Vec::from_iter(missing.filter(|id| changed.contains(id)));
        if wanted.is_empty() {
            return Ok(());
        }
        // As git asks when it meets a missing object.
        let fetch = self.inert().env("GIT_TERMINAL_PROMPT", "0");
        let fetch = fetch.with(&["fetch.negotiationAlgorithm=noop"]).args(["fetch", "--no-tags"]);
        fetch
            .args(["--no-write-fetch-head", "--recurse-submodules=no", "--no-auto-gc"])
            .args(["--filter=blob:none", "--stdin", "--", remote])
            .input(wanted.join("\n") + "\n")
            .run()
    }
}
