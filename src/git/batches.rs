//! Asks about hundreds of worktrees at once, where a run of git for each would take seconds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use super::aside::quoted;
use super::merge::SIDE;
use super::{Change, ObjectId, Renames, Repository, records};
use crate::base::{Cannot, Result};

impl Repository {
    /// Returns what each ref names. It takes full names, and `worktrees/<entry>/HEAD`.
    pub fn resolve_all(&self, names: &[String]) -> Result<Vec<Option<ObjectId>>> {
        let mut found = Vec::from_iter(names.iter().map(|name| self.loose_ref(name)));
        let others = names.iter().zip(&found).filter(|(_, id)| id.is_none());
        let input = String::from_iter(others.map(|(name, _)| format!("{name}\n")));
        if !input.is_empty() {
            let git = self.plumbing().with(&["core.warnAmbiguousRefs=false"]);
            let said = git.args(["cat-file", "--batch-check=%(objectname)"]).input(input).text()?;
            for (id, line) in found.iter_mut().filter(|id| id.is_none()).zip(said.lines()) {
                *id = as_id(line);
            }
        }
        Ok(found)
    }

    /// Reads a ref that has a file of its own. Any other is left to git.
    fn loose_ref(&self, name: &str) -> Option<ObjectId> {
        let read = |name: &str| {
            let (mut text, path) = ([0; 512], self.common_dir.join(name));
            let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
            let length = file.ok()?.read(&mut text).ok()?;
            Some(str::from_utf8(&text[..length]).ok()?.strip_suffix('\n')?.to_owned())
        };
        let text = read(name)?;
        match text.strip_prefix("ref: ") {
            Some(to) if to.starts_with("refs/heads/") && !to.contains("..") => as_id(&read(to)?),
            _ => as_id(&text),
        }
    }

    /// Returns each ref below `folder`, with what it names.
    pub fn refs_below(&self, folder: &str) -> Result<Vec<(String, ObjectId)>> {
        let git =
            self.plumbing().args(["for-each-ref", "--format=%(refname) %(objectname)", folder]);
        let said = git.text()?;
        let refs = said.lines().filter_map(|line| line.split_once(' '));
        Ok(refs.map(|(name, id)| (name.to_owned(), ObjectId::new(id))).collect())
    }

    /// Deletes refs of Anvil's own: all of them, or none if one names something else by now.
    pub fn delete_refs(&self, refs: &[(String, ObjectId)]) -> Result<()> {
        refs.iter().for_each(|(name, _)| self.unlock_ref(name));
        let orders =
            String::from_iter(refs.iter().map(|(name, id)| format!("delete {name} {id}\n")));
        let git = self.proper().plumbing().args(["update-ref", "--no-deref", "--stdin"]);
        self.delete(&self.lock_entries()?, git.input(orders))?
    }

    /// Like [`Self::side`] for each commit and tree, which must be given by their own ids.
    pub fn sides(&self, wanted: &[(&ObjectId, &ObjectId)]) -> Result<Vec<ObjectId>> {
        const STAMP: &str = "Anvil <anvil@localhost> 946684800 +0000";
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let folder = tempfile::TempDir::with_prefix("anvil-sides-").cannot("make a folder")?;
        let (distinct, mut input) = (BTreeSet::from_iter(wanted), String::new());
        for (number, (base, tree)) in distinct.iter().enumerate() {
            let file = folder.path().join(number.to_string());
            let commit = format!(
                "tree {tree}\nparent {base}\nauthor {STAMP}\ncommitter {STAMP}\n\n{SIDE}\n"
            );
            fs::write(&file, commit).cannot("write a temporary file")?;
            input += &(quoted(file) + "\n");
        }
        let git = self.plumbing().args(["hash-object", "-w", "-t", "commit", "--no-filters"]);
        let said = git.arg("--stdin-paths").input(input).text()?;
        let ids = BTreeMap::from_iter(distinct.into_iter().zip(said.lines()));
        let id = |side| ObjectId::new(ids.get(side).copied().unwrap_or_default());
        Ok(wanted.iter().map(id).collect())
    }

    /// Returns what each commit changes, with a rename as two changes.
    pub fn changes_of(&self, commits: &[&ObjectId]) -> Result<HashMap<ObjectId, Vec<Change>>> {
        let mut found = HashMap::<_, Vec<_>>::new();
        if commits.is_empty() {
            return Ok(found);
        }
        let input = BTreeSet::from_iter(commits).into_iter().map(|commit| format!("{commit}\n"));
        let git = self.diff_tree(Renames::Ignore).args(["-z", "--raw", "--no-abbrev", "--stdin"]);
        let said = git.input(String::from_iter(input)).bytes()?;
        let mut records = records(&said).peekable();
        while let Some(commit) = records.next() {
            let changes = found.entry(ObjectId::new(String::from_utf8_lossy(commit))).or_default();
            while records.peek().is_some_and(|record| record.starts_with(b":")) {
                changes.extend(Change::parse(&mut records));
            }
        }
        Ok(found)
    }
}

fn as_id(text: &str) -> Option<ObjectId> {
    let is_id = [40, 64].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
    is_id.then(|| ObjectId::new(text))
}
