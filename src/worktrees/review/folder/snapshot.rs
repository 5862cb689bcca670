//! Turns a worktree's files into a tree, without running anything that an agent configured.
//!
//! Every snapshot starts from a copy of an index that was made before the agent started. So it
//! depends only on the files as they are now, and any number can run at once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use super::{Folder, Stamp};
use crate::base::{Cannot, Result};
use crate::git::{Blobs, Entry, GitPath, Index, ObjectId, Renames, parse_changes, records};
use crate::worktrees::api::{FileChange, FileKind};
use crate::worktrees::review::{context, in_parallel};

pub struct Snapshot {
    pub tree: ObjectId,
    /// The commit that is checked out, with whatever the agent committed.
    pub head: Option<ObjectId>,
    /// Nested repositories and submodules that hold work, which a tree cannot.
    pub nested: Vec<GitPath>,
    /// Files that git would not or could not take.
    pub refused: Vec<GitPath>,
    has_byproducts: bool,
    pub(super) index: Index,
    pub(super) stamps: BTreeMap<GitPath, Option<Stamp>>,
}

/// The paths that may differ from the baseline.
#[derive(Default)]
struct Scan {
    present: BTreeSet<GitPath>,
    absent: BTreeSet<GitPath>,
    nested: Vec<GitPath>,
}

#[derive(Clone, Copy, PartialEq)]
enum Byproducts {
    LeaveOut,
    Take,
}

impl Folder {
    pub(super) fn snapshot_of_work(&self) -> Result<Snapshot> {
        self.take_snapshot(Byproducts::LeaveOut)
    }

    /// Returns the tree with what the tests wrote too, since an edit made while they ran looks
    /// the same.
    pub fn whole_tree(&self, snapshot: &Snapshot) -> Result<ObjectId> {
        if !snapshot.has_byproducts {
            return Ok(snapshot.tree.clone());
        }
        Ok(self.take_snapshot(Byproducts::Take)?.tree)
    }

    /// Returns what commit hooks made of the staged tree `before`: what they staged, or else how
    /// they changed its files. What a hook stages in a sandbox shows only in the files.
    pub fn tree_after_hooks(&self, before: &str) -> Result<ObjectId> {
        let index = self.index()?;
        index.load(&self.entry().join("index"))?;
        let staged = index.write_tree()?;
        if staged != before {
            return Ok(staged);
        }
        let changes = self.repository.changes(before, &self.snapshot()?.tree, Renames::Ignore)?;
        let edits = changes.into_iter().filter(|it| it.old.is_some()).map(|it| (it.path, it.new));
        index.set(&Vec::from_iter(edits), before.len())?;
        index.write_tree()
    }

    /// Returns the files of the tree that set-up or the tests changed on disk.
    pub fn overwritten(&self) -> Vec<GitPath> {
        let blobs = Blobs::of(&self.repository);
        let differs = |path: &GitPath, before: &Entry| {
            let is_small =
                |file: fs::Metadata| file.is_file() && file.len() <= FileChange::LARGEST_TEXT;
            let file = self.file(path);
            !file.symlink_metadata().is_ok_and(is_small)
                || fs::read(file).ok() != blobs.read(&before.id).ok()
        };
        let standing = self
            .memory
            .byproducts
            .iter()
            .filter(|(path, it)| Stamp::of(&self.file(path)) == it.stamp);
        standing
            .filter(|(path, it)| it.before.as_ref().is_some_and(|before| differs(path, before)))
            .map(|(path, _)| path.clone())
            .collect()
    }

    /// Returns the paths that may differ from the baseline.
    pub(super) fn changed_paths(&self) -> Result<BTreeSet<GitPath>> {
        let scan = self.scan(&self.baseline_index()?)?;
        Ok(&scan.present | &scan.absent)
    }

    fn take_snapshot(&self, byproducts: Byproducts) -> Result<Snapshot> {
        let index = self.baseline_index()?;
        self.require_filters(&index)?;
        let (scan, head) = in_parallel(|| self.scan(&index), || self.head());
        let (mut scan, head) = (scan?, head?);
        scan.present.extend(self.ignored_but_wanted(head.as_deref(), &scan.nested)?);
        let stamps: BTreeMap<_, _> = (scan.present.iter().chain(&scan.absent))
            .map(|path| (path.clone(), Stamp::of(&self.file(path))))
            .collect();

        let mut fixed: BTreeMap<_, _> = scan.absent.into_iter().map(|path| (path, None)).collect();
        let mut has_byproducts = false;
        for (path, byproduct) in &self.memory.byproducts {
            if byproducts == Byproducts::LeaveOut && Stamp::of(&self.file(path)) == byproduct.stamp
            {
                fixed.insert(path.clone(), byproduct.before.clone());
                has_byproducts = true;
            }
        }
        fixed.extend(self.without_context(&index, &scan.present)?);
        scan.present.retain(|path| !fixed.contains_key(path));

        index.set(&Vec::from_iter(fixed), self.memory.baseline.len())?;
        let refused = index.add(&Vec::from_iter(scan.present))?;
        let tree = index.write_tree()?;
        let mut nested = scan.nested;
        nested.extend(self.submodules(&index)?);
        nested.retain(|path| self.holds_work(path));
        Ok(Snapshot { tree, head, nested, refused, has_byproducts, index, stamps })
    }

    pub(super) fn baseline_index(&self) -> Result<Index> {
        let (index, baseline) = (self.index()?, self.baseline());
        index.load(&baseline)?;
        // Git reads every file again that is as young as its index, which after a checkout is most
        // of them. Writing the index once more, a second later, spares all later snapshots that.
        let settled = baseline.with_extension("settled");
        let age = baseline
            .metadata()
            .and_then(|file| file.modified())
            .ok()
            .and_then(|at| at.elapsed().ok());
        if !settled.exists() && age.is_some_and(|age| age > Duration::from_secs(1)) {
            let refresh =
                ["update-index", "-q", "--ignore-submodules", "--refresh", "--force-write-index"];
            index.git().args(refresh).run()?;
            index.save(&baseline)?;
            fs::write(&settled, "").cannot(format_args!("write {}", settled.display()))?;
        }
        Ok(index)
    }

    fn scan(&self, index: &Index) -> Result<Scan> {
        // `dirty` compares only a submodule's commit, so git runs nothing inside it.
        let tracked = [
            "diff-files",
            "-z",
            "--raw",
            "--no-abbrev",
            "--no-renames",
            "--ignore-submodules=dirty",
        ];
        let (tracked, untracked) = in_parallel(
            || index.git().with(&["core.sparseCheckout=true"]).args(tracked).bytes(),
            || index.git().args(["ls-files", "-z", "--others", "--exclude-standard"]).bytes(),
        );
        let (mut scan, is_stored_form) = (Scan::default(), self.stored_forms()?);
        for change in parse_changes(&tracked?).into_iter().filter(|it| !is_stored_form(it)) {
            let was_submodule = change.old.as_ref().is_some_and(Entry::is_submodule);
            match change.new {
                Some(new) if new.is_submodule() && was_submodule => {}
                Some(new) if new.is_submodule() => {
                    scan.nested.push(change.path.clone());
                    scan.absent.insert(change.path);
                }
                Some(_) => drop(scan.present.insert(change.path)),
                None => drop(scan.absent.insert(change.path)),
            }
        }
        for path in records(&untracked?).map(GitPath::new) {
            match path.as_folder() {
                Some(nested) => scan.nested.push(nested),
                None if self.memory.copied.contains_key(&path) || self.came_warm(&path) => {}
                None => drop(scan.present.insert(path)),
            }
        }
        Ok(scan)
    }

    /// Returns the files that count even if git ignores them, such as those the agent committed.
    fn ignored_but_wanted(&self, head: Option<&str>, nested: &[GitPath]) -> Result<Vec<GitPath>> {
        let baseline = &self.memory.baseline;
        let committed =
            self.repository.changes(baseline, head.unwrap_or(baseline), Renames::Ignore)?;
        let added =
            committed.into_iter().filter(|change| change.old.is_none()).map(|change| change.path);
        let wanted = added.chain(self.memory.forced.iter().cloned()).filter(|path| {
            self.file(path).symlink_metadata().is_ok_and(|file| !file.is_dir())
                && !self.memory.copied.contains_key(path)
                && !path.is_behind_link(&self.path)
                && !path.ancestors().any(|folder| nested.contains(&folder))
        });
        Ok(wanted.collect())
    }

    /// Returns the context file as it would be without its block, while a turn has it there.
    fn without_context(
        &self,
        index: &Index,
        changed: &BTreeSet<GitPath>,
    ) -> Result<Option<(GitPath, Option<Entry>)>> {
        let Some(injection) = self.memory.context.as_ref().filter(|it| changed.contains(&it.path))
        else {
            return Ok(None);
        };
        let Some(stripped) = context::stripped(&self.path, injection) else { return Ok(None) };
        if injection.leaves_nothing(&stripped) {
            return Ok(Some((injection.path.clone(), None)));
        }
        let git = index.git().args(["hash-object", "-w", "--stdin", "--path"]);
        let id = git.arg(injection.path.as_path()).input(stripped).text()?;
        let executable =
            Stamp::of(&self.file(&injection.path)).is_some_and(|stamp| stamp.1 & 0o100 != 0);
        let kind = if executable { FileKind::Executable } else { FileKind::File };
        Ok(Some((injection.path.clone(), Some(Entry { kind, id: ObjectId::new(id) }))))
    }

    fn submodules(&self, index: &Index) -> Result<Vec<GitPath>> {
        if !self.path.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let listed = index.git().args(["ls-files", "-z", "--stage"]).bytes()?;
        let links = records(&listed).filter(|record| record.starts_with(b"160000 "));
        Ok(links
            .filter_map(|record| record.splitn(2, |byte| *byte == b'\t').nth(1))
            .map(GitPath::new)
            .collect())
    }
}
