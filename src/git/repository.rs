//! Finds the user's checkout, and answers questions about it.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Git;
use crate::base::{Cannot, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    /// The top of the working tree that Anvil was started in.
    pub checkout: PathBuf,
    /// The git directory that all worktrees share.
    pub common_dir: PathBuf,
    /// The checkout's git directory, if only the user's `GIT_DIR` leads there.
    pub named_git_dir: Option<PathBuf>,
    /// Folders of objects that the user's git does not see. If there are any, the first gets new ones.
    pub(super) aside: Vec<PathBuf>,
}

impl Repository {
    /// Returns the repository that has this one as a submodule.
    pub fn superproject(&self) -> Result<Option<Self>> {
        // A submodule keeps its history under the other's `.git/modules`.
        if self.common_dir.ends_with(".git") {
            return Ok(None);
        }
        let top = self.git().args(["rev-parse", "--show-superproject-working-tree"]).bytes()?;
        match top.strip_suffix(b"\n") {
            Some(top) => Self::discover(Path::new(OsStr::from_bytes(top))),
            None => Ok(None),
        }
    }

    /// Returns the same repository, with another of its working trees as the checkout.
    pub fn seen_from(&self, checkout: &Path) -> Self {
        let named_git_dir = self.named_git_dir.clone().filter(|_| checkout == self.checkout);
        Self { checkout: checkout.to_owned(), named_git_dir, ..self.clone() }
    }

    pub fn git(&self) -> Git {
        let git = self.with_objects(Git::at(&self.checkout), None);
        match &self.named_git_dir {
            Some(named) => git.env("GIT_DIR", named).env("GIT_WORK_TREE", &self.checkout),
            None => git,
        }
    }

    /// Returns the checked-out branch, or `None` on a detached head.
    pub fn branch(&self) -> Option<String> {
        // Starting git would be a tenth of the cockpit's start. With reftable, the file names no branch.
        let head = std::fs::read_to_string(self.checkout.join(".git/HEAD")).unwrap_or_default();
        let named = head.strip_prefix("ref: ").map(|name| name.trim_end().to_owned());
        let is_plain = |name: &String| {
            let file = std::fs::read(self.common_dir.join(name)).unwrap_or_default();
            self.named_git_dir.is_none()
                && !name.ends_with("/.invalid")
                && !file.starts_with(b"ref:")
        };
        let asked = || self.git().args(["symbolic-ref", "--quiet", "HEAD"]).text().ok();
        let name = named.filter(is_plain).or_else(asked)?;
        name.strip_prefix("refs/heads/").map(str::to_owned)
    }

    pub fn user_name(&self) -> Option<String> {
        self.git().args(["config", "user.name"]).text().ok().filter(|name| !name.is_empty())
    }

    /// Returns the tracked paths at or below `paths`, in any letter case, submodules included.
    pub fn tracked(&self, paths: &[&str]) -> Result<Vec<String>> {
        let pathspecs = paths.iter().map(|path| format!(":(literal,icase){path}"));
        let listed = self.git().args(["ls-files", "-z", "--"]).args(pathspecs).text()?;
        Ok(listed.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Keeps `pattern` out of `git status` without touching a tracked file.
    pub fn exclude(&self, pattern: &str) -> Result<()> {
        let folder = self.common_dir.join("info");
        let path = folder.join("exclude");
        let present = std::fs::read(&path).unwrap_or_default();
        if String::from_utf8_lossy(&present).lines().any(|line| line == pattern) {
            return Ok(());
        }
        let separator = if present.last().is_none_or(|byte| *byte == b'\n') { "" } else { "\n" };
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::File::options().create(true).append(true).open(&path))
            .and_then(|mut file| file.write_all(format!("{separator}{pattern}\n").as_bytes()))
            .cannot(format_args!("write {}", path.display()))
    }
}
