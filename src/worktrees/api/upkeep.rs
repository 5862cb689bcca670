//! What removing or rewinding a worktree keeps, and what it would lose.

use serde::Deserialize;
use serde::Serialize;

use crate::base::text::count;
use crate::base::{SessionId, Timestamp};
use crate::git::ObjectId;

/// What the user's checkout holds that a new worktree does not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uncommitted {
    /// Staged, unstaged and untracked, which a session can start from.
    pub files: Vec<String>,
    /// Submodules, nested repositories, and ignored instructions below the top.
    pub out_of_reach: Vec<String>,
}

/// What a worktree holds outside its patch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leftovers {
    /// Edited ignored files and nested repositories. A discard sets them aside for `restore`.
    pub kept: Vec<String>,
    /// Build output that is too large to keep, and on a full disk any large ignored file.
    pub lost: Vec<String>,
}

impl Leftovers {
    pub fn warnings(&self) -> Vec<String> {
        let kept = self.kept.iter().map(|path| {
            format!("{path} was edited, but git ignores it or cannot hold it: it is set aside for `restore`")
        });
        let lost =
            self.lost.iter().map(|path| format!("{path} is ignored, and its edits are not saved"));
        kept.chain(lost).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Discard {
    pub recovery_ref: String,
    pub warnings: Vec<String>,
}

/// The attempts that `keep` discarded, or would.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    pub discarded: Vec<String>,
    pub warnings: Vec<String>,
}

/// What `gc` did, or would do, with one worktree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Collected {
    pub session_id: SessionId,
    pub name: String,
    pub reason: String,
    pub disk_bytes: u64,
    /// What a removal sets aside or loses.
    pub warnings: Vec<String>,
}

/// What `gc` did, or would do, with the worktree that is kept ready for the next session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CollectedSpare {
    pub path: String,
    pub removed: bool,
    pub reason: String,
    pub disk_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Collection {
    pub dry_run: bool,
    #[serde(default)]
    pub refs: Pruning,
    pub removed: Vec<Collected>,
    pub kept: Vec<Collected>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spare: Option<CollectedSpare>,
}

impl Collection {
    /// Returns each removal's warnings, under its worktree's name.
    pub fn warnings(&self) -> Vec<String> {
        let named = |it: &Collected| -> Vec<_> {
            it.warnings.iter().map(|warning| format!("{}: {warning}", it.name)).collect()
        };
        self.removed.iter().flat_map(named).collect()
    }
}

/// What `gc` did, or would do, with the refs that Anvil keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pruning {
    pub pruned: Vec<SavedRefs>,
    /// A later `gc` prunes these.
    pub expiring: Vec<SavedRefs>,
    pub retained: Vec<SavedRefs>,
}

/// The refs of one discarded worktree, or the one of a commit from which tasks start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedRefs {
    pub session_id: Option<SessionId>,
    pub name: String,
    pub refs: Vec<String>,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

impl SavedRefs {
    pub fn new(session_id: Option<SessionId>, name: String, refs: &[(String, ObjectId)]) -> Self {
        let refs = refs.iter().map(|(name, _)| name.clone()).collect();
        Self { session_id, name, refs, reason: String::new(), expires_at: None }
    }

    /// Returns such as `3 refs until 2031-01-30`.
    pub fn extent(&self) -> String {
        let until = self.expires_at.map(|at| format!(" until {}", at.instant().strftime("%F")));
        count(self.refs.len(), "ref") + &until.unwrap_or_default()
    }
}

/// A state to which a worktree can go back. Turn 0 is its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Checkpoint {
    Turn(u32),
    Review(u32),
}

impl std::fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Turn(0) => f.write_str("the start of the session"),
            Self::Turn(turn) => write!(f, "the end of turn {turn}"),
            Self::Review(number) => write!(f, "review {number}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rewound {
    pub tree: ObjectId,
    pub replaced_review: u32,
}
