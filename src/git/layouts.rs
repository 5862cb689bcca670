//! Finds the checkout that a person means, however their repository is laid out.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Git, Repository};
use crate::base::text::first_few;
use crate::base::{Code, Problem, Result};

const ASK_FOR_PATHS: [&str; 2] = ["rev-parse", "--path-format=absolute"];

fn paths(output: &[u8]) -> impl Iterator<Item = PathBuf> {
    output.split(|byte| *byte == b'\n').map(|line| OsStr::from_bytes(line).into())
}

impl Repository {
    /// Returns the repository around `folder`, or `None` outside git.
    pub fn discover(folder: &Path) -> Result<Option<Self>> {
        let found = Self::around(folder);
        let Some(named) = Self::named().filter(|named| folder.starts_with(&named.checkout)) else {
            return found;
        };
        // A hook gets `GIT_DIR` alone, which says nothing of where the checkout begins.
        let is_meant = |found: &Self| {
            std::env::var_os("GIT_WORK_TREE").is_none()
                || found.common_dir == named.common_dir
                || !named.checkout.starts_with(&found.checkout)
        };
        Ok(found.ok().flatten().filter(is_meant).or(Some(named)))
    }

    fn around(folder: &Path) -> Result<Option<Self>> {
        let git = Git::at(folder).args(ASK_FOR_PATHS);
        let output = git.args(["--show-toplevel", "--git-common-dir"]).output()?;
        let (said, mut paths) = (String::from_utf8_lossy(&output.stderr), paths(&output.stdout));
        match (paths.next(), paths.next()) {
            (Some(checkout), Some(common_dir)) if output.status.success() => {
                Ok(Some(Self { checkout, common_dir, named_git_dir: None, aside: Vec::new() }))
            }
            _ if said.contains("not a git repository (or any") => Ok(None),
            _ if said.contains("must be run in a work tree") => Self::of_bare(folder).map(Some),
            _ => Err(Problem::new(
                Code::RepositoryUnusable,
                format!("Git cannot work in {}: {}", folder.display(), said.trim()),
            )
            .hint("Start Anvil in a checkout, or name one with --project.")),
        }
    }

    /// Returns the one that `GIT_DIR` and `GIT_WORK_TREE` name.
    fn named() -> Option<Self> {
        std::env::var_os("GIT_DIR")?;
        let git = Git::at(Path::new(".")).where_named().args(ASK_FOR_PATHS);
        let said = git.args(["--show-toplevel", "--git-common-dir", "--git-dir"]).bytes().ok()?;
        let mut paths = paths(&said);
        let (checkout, common_dir) = (paths.next()?, paths.next()?);
        Some(Self { checkout, common_dir, named_git_dir: paths.next(), aside: Vec::new() })
    }

    /// From a folder that is in no checkout, takes that of the default branch, or the only one.
    fn of_bare(folder: &Path) -> Result<Self> {
        let said = Git::at(folder).args(ASK_FOR_PATHS).arg("--git-common-dir").bytes()?;
        let common_dir = paths(&said).next().unwrap_or_default();
        let bare = Self {
            checkout: folder.to_owned(),
            common_dir,
            named_git_dir: None,
            aside: Vec::new(),
        };
        let (default, sessions) = (bare.branch(), bare.session_branches());
        let mut checkouts = bare.checkouts()?;
        // Settings never come from a folder that an agent can write.
        checkouts.retain(|(path, branch)| {
            let name = path.file_name().unwrap_or_default();
            branch.as_ref().is_some_and(|branch| !sessions.has(branch))
                && !bare.common_dir.join("anvil/worktrees").join(name).exists()
        });
        let only = checkouts.first().filter(|_| checkouts.len() == 1);
        if let Some((path, _)) = checkouts.iter().find(|(_, branch)| *branch == default).or(only) {
            return Ok(bare.seen_from(path));
        }
        let names = Vec::from_iter(checkouts.iter().map(|(path, _)| path.display().to_string()));
        let default = default.as_deref().unwrap_or("main");
        let hint = if names.is_empty() {
            format!("Make one with `git worktree add FOLDER {default}`, then try again.")
        } else {
            format!("Start Anvil in one of {}, or name it with --project.", first_few(&names))
        };
        let message = format!("{} has no checkout of {default}", folder.display());
        Err(Problem::new(Code::RepositoryUnusable, message).hint(hint))
    }
}
