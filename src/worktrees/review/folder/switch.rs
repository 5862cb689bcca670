//! Moves a worktree to another base, or gives it other files.

use std::fs;
use std::path::PathBuf;

use super::{Folder, Snapshot};
use crate::base::{Cannot, Result};
use crate::git::{Git, ObjectId, Renames, await_git_in};

impl Folder {
    /// Gives the folder the files of `tree`, as uncommitted changes on the commit `base`.
    /// Only the files that differ from the snapshot `from` are written.
    pub fn switch(&mut self, from: Snapshot, base: &str, tree: &str) -> Result<()> {
        let index = from.index.through(&self.entry());
        if from.tree != tree {
            let note = format!("{} {tree}\n", from.tree);
            fs::write(self.switch_note(), note).cannot("note the switch")?;
            // Sparse patterns would remove the agent's files that lie outside them.
            index.git().args(["read-tree", "--reset", "-u", "--no-sparse-checkout", tree]).run()?;
            fs::remove_file(self.switch_note()).cannot("remove a note")?;
        }
        index.git().args(["read-tree", "--reset", base]).run()?;
        if !self.memory.is_adopted {
            self.move_submodules(base)?;
        }
        let old = self.baseline();
        self.memory.baseline = ObjectId::new(base);
        let added = self.repository.changes(base, tree, Renames::Ignore)?.into_iter();
        self.memory.forced = added.filter(|it| it.old.is_none()).map(|it| it.path).collect();
        let new = self.baseline();
        index.save(&new)?;
        self.save()?;
        // These only take up room now.
        let _ = fs::remove_file(old.with_extension("settled"));
        if old != new {
            let _ = fs::remove_file(old);
        }
        Ok(())
    }

    fn switch_note(&self) -> PathBuf {
        self.private().join("switching")
    }

    /// Puts back the files of a switch that was cut short. The caller holds the session's lock.
    pub fn undo_abandoned_switch(&self) -> Result<()> {
        let Ok(note) = fs::read_to_string(self.switch_note()) else { return Ok(()) };
        if let Some((from, to)) = note.strip_suffix('\n').and_then(|it| it.split_once(' ')) {
            await_git_in(&self.path)?;
            let index = self.baseline_index()?.through(&self.entry());
            index.git().args(["read-tree", "--reset", from]).run()?;
            let began = self.switch_note().metadata().and_then(|note| note.modified());
            self.repository.mend_files(
                &self.path,
                &index,
                (from, to),
                began.cannot("read a note")?,
            )?;
        }
        fs::remove_file(self.switch_note()).cannot("remove a note")
    }

    /// Puts Anvil's `branch` at `commit`, and makes `git status` count from there. No file changes.
    pub fn set_head(&self, branch: &str, commit: &str) -> Result<()> {
        if self.memory.is_adopted {
            return Ok(());
        }
        self.repository.set_ref(&format!("refs/heads/{branch}"), commit)?;
        self.attach(branch)?;
        self.stage(commit)
    }

    /// Names `branch` as the one that is checked out. Neither a file nor a branch changes.
    pub fn attach(&self, branch: &str) -> Result<()> {
        self.own_git().args(["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")]).run()
    }

    pub fn detach(&self, commit: &str) -> Result<()> {
        self.own_git().args(["update-ref", "--no-deref", "HEAD", commit]).run()
    }

    fn own_git(&self) -> Git {
        self.repository.unlock_ref(&format!("worktrees/{}/HEAD", self.memory.entry));
        self.repository.inert().env("GIT_DIR", self.entry())
    }

    /// Makes the folder's own index hold `tree`.
    pub fn stage(&self, tree: &str) -> Result<()> {
        let index = self.baseline_index()?.through(&self.entry());
        index.git().args(["read-tree", "--reset", tree]).run()?;
        index.save(&self.entry().join("index"))
    }
}
