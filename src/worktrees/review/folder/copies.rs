//! Copies the user's untracked files into a new worktree, so that they work from there.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::{Folder, Stamp};
use crate::base::{Cannot, Result};
use crate::git::GitPath;
use crate::worktrees::review::loan;

impl Folder {
    pub(super) fn copy_in(&mut self, paths: &[GitPath]) -> Result<()> {
        // Links come last, since what they lead to may be copied too.
        let is_link = |path: &&GitPath| self.repository.checkout.join(path.as_path()).is_symlink();
        let (links, files): (Vec<_>, Vec<_>) = paths.iter().partition(is_link);
        for path in files.into_iter().chain(links) {
            self.copy_one(path).cannot(format_args!("copy {path} into the worktree"))?;
        }
        self.turn_environments(paths)
    }

    /// A virtual environment names its own place, and that of the packages under development.
    fn turn_environments(&mut self, paths: &[GitPath]) -> Result<()> {
        let marks = paths.iter().map(GitPath::as_path).filter(|it| it.ends_with("pyvenv.cfg"));
        for environment in marks.filter_map(Path::parent) {
            let turn = loan::turning(&self.repository, &self.path)?;
            let names_paths = |path: &&GitPath| {
                let Ok(inside) = path.as_path().strip_prefix(environment) else { return false };
                let name = inside.file_name().unwrap_or_default().to_string_lossy();
                let is_editable = name.contains("editable") && name.ends_with(".py");
                inside.starts_with("bin")
                    || is_editable
                    || [".pth", ".egg-link"].iter().any(|it| name.ends_with(it))
            };
            for path in paths.iter().filter(names_paths) {
                let file = self.file(path);
                let is_copy = self.memory.copied.contains_key(path) && !file.is_symlink();
                let Some(text) = is_copy.then(|| fs::read_to_string(&file).ok()).flatten() else {
                    continue;
                };
                fs::write(&file, turn(&text)).cannot(format_args!("write {}", file.display()))?;
                self.memory.copied.extend(Stamp::of(&file).map(|stamp| (path.clone(), stamp)));
            }
        }
        Ok(())
    }

    fn copy_one(&mut self, path: &GitPath) -> io::Result<()> {
        let (from, to) = (self.repository.checkout.join(path.as_path()), self.file(path));
        if to.symlink_metadata().is_ok() || path.is_behind_link(&self.path) {
            return Ok(());
        }
        fs::create_dir_all(to.parent().unwrap_or(&self.path))?;
        match fs::read_link(&from).ok().and_then(|target| self.link_for(&from, &to, target)) {
            Some(target) => symlink(target, &to)?,
            None => drop(fs::copy(&from, &to)?),
        }
        self.memory.copied.extend(Stamp::of(&to).map(|stamp| (path.clone(), stamp)));
        Ok(())
    }

    /// Returns where the copy of the link `from` should lead, or `None` if it should be the file
    /// itself, which a sandbox can read and no agent can write through.
    fn link_for(&self, from: &Path, to: &Path, target: PathBuf) -> Option<PathBuf> {
        let Ok(real) = from.canonicalize() else { return Some(target) };
        let own = real.strip_prefix(&self.repository.checkout).map(|it| self.path.join(it));
        if let Some(own) = own.ok().filter(|own| own.exists()) {
            let leads_there = to.with_file_name(&target).canonicalize().is_ok_and(|it| it == own);
            return Some(if leads_there { target } else { own });
        }
        // A program, such as a virtual environment's Python, finds its files by its real path.
        let is_program = rustix::fs::access(&real, rustix::fs::Access::EXEC_OK).is_ok();
        (is_program || !real.is_file()).then_some(real)
    }
}
