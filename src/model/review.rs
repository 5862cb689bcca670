//! A session's worktree, and the review that a harvest records of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{SessionId, words};

/// The `[worktree]` table of `config.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSettings {
    /// Globs of untracked files to copy from the checkout.
    pub copy: Vec<String>,
    /// A shell line that runs once in a new worktree.
    pub setup: Option<String>,
    /// Where worktrees go, from the checkout.
    pub folder: Option<PathBuf>,
}

words! {
    WorktreeStatus {
        Active = "active",
        Ready = "ready",
        Integrated = "integrated",
        Discarded = "discarded",
    }
}

words! {
    TestStatus {
        Running = "running",
        Passed = "passed",
        Failed = "failed",
        TimedOut = "timedOut",
        Skipped = "skipped",
        NotConfigured = "notConfigured",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub session_id: SessionId,
    pub path: PathBuf,
    pub branch: String,
    pub status: WorktreeStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub base: String,
    pub tree: String,
    pub tests: Tests,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tests {
    pub status: TestStatus,
}

impl Review {
    pub fn is_verified(&self) -> bool {
        matches!(self.tests.status, TestStatus::Passed | TestStatus::NotConfigured)
    }
}
