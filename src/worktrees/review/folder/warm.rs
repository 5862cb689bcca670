//! The build folders that a worktree starts with, which are nobody's work.

use std::path::Path;

use super::{Folder, changed_at};
use crate::base::Result;
use crate::git::{GitPath, Index};
use crate::worktrees::review::loan::warm::{self, Warming};

impl Folder {
    /// Copies in the user's folders of these names. Returns a notice for each that it cannot.
    pub(super) fn warm_up(
        &mut self,
        index: &Index,
        names: &[String],
        ahead: Option<&Path>,
        mut warming: Warming,
    ) -> Result<Vec<String>> {
        let mut notices = Vec::new();
        for name in names {
            let delivered = warm::check(&self.repository, index, &self.path, name)
                .and_then(|()| warming.deliver(&self.repository, ahead, &self.path, name));
            match delivered {
                Ok(()) => self.memory.warm.push(name.clone()),
                Err(problem) => notices.push(format!(
                    "It starts without your {name}, which `warm` names: {}.",
                    problem.message
                )),
            }
        }
        if !self.memory.warm.is_empty() {
            self.memory.warmed_at = Some(self.last_tick()?);
        }
        Ok(notices)
    }

    pub fn warm_folders(&self) -> &[String] {
        &self.memory.warm
    }

    /// Returns whether it is as it came from the user, which counts once git no longer ignores it.
    pub(super) fn came_warm(&self, path: &GitPath) -> bool {
        let is_old = |file| Some(changed_at(&file)) <= self.memory.warmed_at;
        self.memory.warm.iter().any(|folder| path.as_path().starts_with(folder))
            && self.file(path).symlink_metadata().is_ok_and(is_old)
    }
}
