//! Merges trees without touching a working tree.

use std::fmt::Display;

use super::{GitPath, ObjectId, Repository};
use crate::base::{Code, Problem, Result};

/// Git's defaults, whatever the user has chosen.
const SETTINGS: [&str; 6] = [
    "merge.renames=true",
    "merge.renameLimit=7000",
    "merge.directoryRenames=conflict",
    "merge.renormalize=false",
    "merge.conflictStyle=merge",
    "merge.default=text",
];

pub(super) const SIDE: &str = "One side of a merge";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merge {
    /// Holds conflict markers unless the merge is clean.
    pub tree: ObjectId,
    pub clean: bool,
    pub conflicts: Vec<GitPath>,
}

impl Merge {
    pub fn paths(&self) -> Vec<String> {
        self.conflicts.iter().map(ToString::to_string).collect()
    }
}

impl Repository {
    /// Merges what two trees or commits each changed since the commit `base`.
    pub fn merge(&self, base: &str, ours: &str, theirs: &str) -> Result<Merge> {
        let sides = (self.side(base, ours)?, self.side(base, theirs)?);
        Ok(self.merge_commits(&[sides])?.remove(0))
    }

    /// Returns a commit of `tree` on `base`, so that git takes `base` as the common ancestor.
    pub fn side(&self, base: &str, tree: &str) -> Result<ObjectId> {
        self.keep(&format!("{tree}^{{tree}}"), &[base], SIDE)
    }

    /// Merges each pair of commits, all in one process.
    pub fn merge_commits(&self, pairs: &[(impl Display, impl Display)]) -> Result<Vec<Merge>> {
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let input: String =
            pairs.iter().map(|(ours, theirs)| format!("{ours} {theirs}\n")).collect();
        // In the checkout, so that the user's merge drivers count and no agent's do.
        let git = self.inert().with(&SETTINGS).args(["merge-tree", "--stdin", "-z"]);
        let git = git.args(["--name-only", "--no-messages", "--allow-unrelated-histories"]);
        let output = git.input(input).output()?;
        if output.status.code() == Some(129) {
            return Err(Problem::new(Code::GitTooOld, "This git cannot merge outside a checkout")
                .hint("Install git 2.39 or later."));
        }
        let mut fields = output.stdout.split(|byte| *byte == 0);
        let merges = std::iter::from_fn(|| {
            let clean = fields.next()? == b"1";
            let tree = String::from_utf8_lossy(fields.next()?).into_owned();
            let paths = fields.by_ref().take_while(|path| !path.is_empty());
            Some(Merge {
                tree: ObjectId::new(tree),
                clean,
                conflicts: paths.map(GitPath::new).collect(),
            })
        });
        let merges: Vec<_> = merges.collect();
        if !output.status.success() || merges.len() != pairs.len() {
            return Err(super::command::failure(&output.stderr));
        }
        Ok(merges)
    }
}
