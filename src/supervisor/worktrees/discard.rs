//! Removes worktrees without losing what they hold, and brings them back.

use std::time::Duration;

use super::harvest::review_ref;
use super::{Held, require_not_discarded};
use crate::model::review::{
    Collected, Collection, Discard, Leftovers, Trees, Worktree, WorktreeChange, WorktreeStatus,
    short_id,
};
use crate::model::{Problem, Result, SessionId};
use crate::review::{Folder, candidate};
use crate::supervisor::Supervisor;

fn recovery_ref(name: &str) -> String {
    format!("refs/anvil/discarded/{name}")
}

impl Supervisor {
    /// Returns what a discard would set aside or lose, so that a person can be warned first.
    pub fn leftovers(&self, id: &SessionId) -> Result<Leftovers> {
        let worktree = self.existing(id)?;
        require_not_discarded(&worktree)?;
        let Ok(folder) = self.folder(&worktree) else { return Ok(Leftovers::default()) };
        folder.leftovers(&folder.snapshot()?)
    }

    /// Saves everything in the worktree under a recovery ref, then removes its folder and branch.
    pub fn discard(&self, id: &SessionId) -> Result<Discard> {
        self.refuse_inside_session("discard a worktree")?;
        let held = self.hold(id)?;
        self.discard_held(&held.worktree)
    }

    /// The caller holds the lock.
    fn discard_held(&self, worktree: &Worktree) -> Result<Discard> {
        require_not_discarded(worktree)?;
        let Worktree { session_id: id, name, branch, path, .. } = worktree;
        let (repository, recovery_ref) = (self.project.repository()?, recovery_ref(name));
        let record = || {
            let event = self.worktree_event(
                WorktreeChange::Discarded,
                format!("Discarded, and saved as {recovery_ref}"),
                None,
            );
            self.store.write(|tx| {
                tx.set_worktree_status(id, WorktreeStatus::Discarded)
                    .and_then(|()| tx.append(id, &event))
            })
        };
        let warnings = match self.folder(worktree) {
            Ok(mut folder) => {
                folder.strip_context()?;
                let snapshot = folder.snapshot()?;
                let leftovers = folder.leftovers(&snapshot)?;
                self.pin_branch(worktree, snapshot.head.as_deref())?;
                let whole =
                    Trees { old: worktree.base.clone(), new: folder.whole_tree(&snapshot)? };
                if whole.new != snapshot.tree {
                    self.pin(&review_ref(name, "with-byproducts"), &whole, None)?;
                }
                self.pin(
                    &recovery_ref,
                    &Trees { new: snapshot.tree.clone(), ..whole },
                    snapshot.head.as_deref(),
                )?;
                folder.set_aside(&snapshot)?;
                // First, so that a folder that is half removed is never taken for the work.
                record()?;
                let removed = folder.remove(Some(branch)).err().map(|problem| problem.with_hint());
                leftovers.warnings().into_iter().chain(removed).collect()
            }
            Err(problem) if problem.code.starts_with("WORKTREE_") => {
                self.save_without_folder(worktree)?;
                record()?;
                Folder::forget(repository, name, path, Some(branch))?;
                vec![format!("{problem}, so only its last review and its commits are saved")]
            }
            Err(problem) => return Err(problem),
        };
        Ok(Discard { recovery_ref, warnings })
    }

    /// Keeps the commits of the worktree's branch, if the agent left it for another.
    fn pin_branch(&self, worktree: &Worktree, head: Option<&str>) -> Result<()> {
        let repository = self.project.repository()?;
        match repository.tip(&worktree.branch)? {
            Some(tip) if Some(tip.as_str()) != head => {
                repository.set_ref(&review_ref(&worktree.name, "branch"), &tip)
            }
            _ => Ok(()),
        }
    }

    fn save_without_folder(&self, worktree: &Worktree) -> Result<()> {
        let repository = self.project.repository()?;
        let (mut trees, tip) = (self.recorded_trees(worktree)?, repository.tip(&worktree.branch)?);
        if let Some(tip) = &tip
            && self.reviews(&worktree.session_id)?.is_empty()
        {
            trees.new = repository.tree_of(tip)?;
        }
        self.pin(&recovery_ref(&worktree.name), &trees, tip.as_deref())
    }

    /// Brings back a worktree that was discarded, or whose folder was removed by hand.
    /// Returns it with any warnings.
    pub async fn restore(&self, id: &SessionId) -> Result<(Worktree, Vec<String>)> {
        let (config, repository) = (self.config()?, self.project.repository()?);
        let Held { session, worktree, lock: _lock } = self.hold(id)?;
        let (name, saved) = (&worktree.name, recovery_ref(&worktree.name));
        if worktree.status != WorktreeStatus::Discarded {
            if self.folder(&worktree).is_ok() {
                return Err(Problem::conflict(
                    "NOTHING_TO_RESTORE",
                    format!("The worktree of {name} is still there"),
                )
                .hint(format!("It is in {}", worktree.path.display())));
            }
            self.discard_held(&worktree)?;
        }
        let Some(commit) = repository.commit_of(&saved)? else {
            return Err(Problem::not_found(
                "NOTHING_TO_RESTORE",
                format!("The recovery ref {saved} was deleted"),
            )
            .hint(format!(
                "Its reviews may remain: `anvil worktrees diff {name}` prints the last one."
            )));
        };
        // The next discard takes the recovery ref's name.
        repository
            .set_ref(&review_ref(name, format_args!("restored-{}", short_id(&commit))), &commit)?;
        self.clear_remains(&worktree)?;
        let worktree = Worktree {
            path: Folder::parent(repository, &config.worktree).join(name),
            ..worktree.clone()
        };
        let mut folder = self.create_folder(&config, &worktree)?;
        let tree = repository.tree_of(&saved)?;
        folder.switch(folder.snapshot()?, &worktree.base, &tree)?;
        if let Some(head) = repository.commit_of(&format!("{saved}^2"))?
            && repository.parent_of(&saved)? == worktree.base
            && repository.is_ancestor(&worktree.base, &head)?
        {
            folder.set_head(Some(&worktree.branch), &head)?;
        }
        let all_landed = worktree.landed.is_some() && tree == repository.tree_of(&worktree.base)?;
        let event =
            self.worktree_event(WorktreeChange::Restored, format!("Restored from {saved}"), None);
        self.store.write(|tx| {
            tx.set_worktree_place(id, folder.path(), self.root())?;
            tx.set_worktree_status(
                id,
                if all_landed { WorktreeStatus::Integrated } else { WorktreeStatus::Ready },
            )?;
            tx.append(id, &event)
        })?;
        // Set-up runs again before the next turn if it fails now.
        let failed = self.for_session(id).set_up(&config, &session, &mut folder).await.err();
        folder.bring_back()?;
        let _ = self.predict_from_records(Some(id));
        Ok((self.existing(id)?, Vec::from_iter(failed.map(|problem| problem.with_hint()))))
    }

    /// Removes what an interrupted discard or restore left, having pinned any files in it.
    fn clear_remains(&self, Worktree { name, path, branch, base, .. }: &Worktree) -> Result<()> {
        let repository = self.project.repository()?;
        match Folder::open(repository, name, path) {
            Ok(remains) => {
                let snapshot = remains.snapshot()?;
                let trees = Trees { old: base.clone(), new: snapshot.tree };
                self.pin(&review_ref(name, "remains"), &trees, snapshot.head.as_deref())?;
                remains.remove(Some(branch))
            }
            Err(problem) if problem.code == "WORKTREE_INCOMPLETE" => {
                Folder::forget(repository, name, path, Some(branch))
            }
            Err(_) => Ok(()),
        }
    }

    /// Discards each worktree whose work has landed: merging it would change nothing.
    pub fn collect_worktrees(&self, dry_run: bool) -> Result<Collection> {
        self.refuse_inside_session("remove worktrees")?;
        let mut collection = Collection { dry_run, ..Collection::default() };
        for row in self
            .worktrees()?
            .into_iter()
            .filter(|row| row.worktree.status != WorktreeStatus::Discarded)
        {
            let id = row.session.id;
            let lock = self.store.lock_session(&id, Duration::from_millis(200))?;
            let worktree = self.existing(&id)?;
            let disk_bytes = self.disk_bytes(&worktree);
            let verdict = match &lock {
                Some(_) => {
                    self.reason_to_keep(&worktree).unwrap_or_else(|problem| Some(problem.message))
                }
                None => Some("something is working on it".to_owned()),
            };
            let (list, reason) = match verdict {
                Some(reason) => (&mut collection.kept, reason),
                None => {
                    if !dry_run {
                        self.discard_held(&worktree)?;
                        self.remove_private_home(&id)?;
                    }
                    (&mut collection.removed, "merging it would change nothing".to_owned())
                }
            };
            list.push(Collected { session_id: id, name: worktree.name, reason, disk_bytes });
        }
        Ok(collection)
    }

    fn reason_to_keep(&self, worktree: &Worktree) -> Result<Option<String>> {
        let repository = self.project.repository()?;
        let target = self.target(worktree, None)?;
        let mut work = self.recorded_trees(worktree)?;
        let mut nested = Vec::new();
        if !worktree.missing {
            let snapshot = self.folder(worktree)?.snapshot()?;
            (nested, work.new) = (snapshot.left_out, snapshot.tree);
        }
        if !candidate::has_landed(repository, &work, &candidate::tip(repository, &target)?)? {
            return Ok(Some(format!("it holds work that {target} does not")));
        }
        Ok(nested.first().map(|path| format!("the nested repository {path} holds work")))
    }
}
