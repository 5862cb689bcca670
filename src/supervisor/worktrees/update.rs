//! Brings a worktree up to its target, and has its agent resolve what conflicts.

use super::harvest::review_ref;
use super::{Testing, short};
use crate::model::review::{Trees, Update, Worktree, WorktreeChange};
use crate::model::text::count;
use crate::model::{Result, SessionId};
use crate::review::{Folder, Snapshot, candidate};
use crate::supervisor::Supervisor;

impl Supervisor {
    /// Merges the target's tip into the worktree and harvests it. Conflicts are left as markers,
    /// for [`Self::ask_to_resolve`] or for a person.
    pub async fn update_worktree(&self, id: &SessionId) -> Result<Update> {
        let (config, repository, held) =
            (self.config()?, self.project.repository()?, self.hold(id)?);
        let worktree = &held.worktree;
        let mut folder = self.folder(worktree)?;
        let target = self.target(worktree, None)?;
        let tip = candidate::tip(repository, &target)?;
        if tip == worktree.base {
            return Ok(Update { target, base: tip, moved: false, conflicts: Vec::new() });
        }
        folder.strip_context()?;
        let snapshot = folder.snapshot()?;
        // The worktree's side comes first, so that it is what stays of a binary file.
        let merge =
            repository.merge(&self.true_base(worktree, &snapshot)?, &snapshot.tree, &tip)?;
        self.move_worktree(worktree, &mut folder, snapshot, &tip, &merge.tree)?;
        let conflicts = merge.paths();
        let outcome = if merge.clean {
            String::new()
        } else {
            format!(", with conflicts in {}", count(conflicts.len(), "file"))
        };
        let event = self.worktree_event(
            WorktreeChange::Updated,
            format!("Updated to {target} at {}{outcome}", short(&tip)),
            Some(&tip),
        );
        self.store
            .write(|tx| tx.set_worktree_base(id, &tip).and_then(|()| tx.append(id, &event)))?;
        let testing = if merge.clean { Testing::Run } else { Testing::Skip };
        self.record_harvest(&config, &held.session, &held.lock, testing).await?;
        Ok(Update { target, base: tip, moved: true, conflicts })
    }

    /// Starts a turn in which the agent resolves the conflicts of `update`, if it has any.
    pub fn ask_to_resolve(&self, id: &SessionId, update: &Update) -> Result<()> {
        if update.conflicts.is_empty() {
            return Ok(());
        }
        let Update { target, conflicts, .. } = update;
        let text = format!(
            "{target} has moved, and I merged it into your worktree. These files conflict:\n\n- {}\n\n\
             Between each pair of conflict markers, your version comes first and that of {target} second. A file \
             without markers is binary, or one side deleted or moved it. Resolve each so that both changes do what \
             they were meant to, remove the markers, and run the tests. There is no need to commit.",
            conflicts.join("\n- ")
        );
        self.send(id, &text).map(drop)
    }

    /// Gives the worktree the files of `tree` on the commit `base`, having pinned what it held.
    pub(super) fn move_worktree(
        &self,
        worktree: &Worktree,
        folder: &mut Folder,
        from: Snapshot,
        base: &str,
        tree: &str,
    ) -> Result<()> {
        let held = Trees { old: worktree.base.clone(), new: folder.whole_tree(&from)? };
        let name = review_ref(&worktree.name, format_args!("before-{}", short(&held.new)));
        self.pin(&name, &held, from.head.as_deref())?;
        folder.mend(&worktree.branch)?;
        folder.switch(from, base, tree)?;
        folder.set_head(Some(&worktree.branch), base)
    }
}
