//! A session's worktree, and the review that a harvest records of it.

mod adoption;
mod comment;
mod landing;
mod pull_request;
mod requests;
mod upkeep;

use std::path::PathBuf;

use serde::Deserialize;
use serde::Serialize;

pub use self::adoption::*;
pub use self::comment::*;
pub use self::landing::*;
pub use self::pull_request::*;
pub use self::requests::*;
pub use self::upkeep::*;
use crate::base::event::payloads;
use crate::base::{Problem, SessionId, Timestamp, words};
pub use crate::git::ObjectId;
pub use crate::git::difference::*;
use crate::sessions::api::{Session, SessionStatus, Usage};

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

impl TestStatus {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::TimedOut => "timed out",
            Self::NotConfigured => "not set up",
            Self::Running | Self::Passed | Self::Failed | Self::Skipped => self.as_str(),
        }
    }
}

impl WorktreeStatus {
    /// Returns whether it may hold work that has not landed.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Active | Self::Ready)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub session_id: SessionId,
    /// The session's name.
    pub name: String,
    /// The name that the session started with, which its folder and its refs keep.
    pub first_name: String,
    #[serde(with = "crate::base::path")]
    pub path: PathBuf,
    pub branch: String,
    pub status: WorktreeStatus,
    /// The branch that its work lands on. It has none if it started on a detached head.
    pub target: Option<String>,
    /// The commit that its changes count from.
    pub base: ObjectId,
    /// Whether someone removed its folder by hand.
    pub missing: bool,
    /// Whether someone else made it. Anvil then leaves its folder, its branch and its index in place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// The commit of its last integration that still stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<ObjectId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    /// As last predicted. This session is always `a`.
    pub conflicts: Vec<Conflict>,
    /// Measured only on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_bytes: Option<u64>,
}

impl Worktree {
    /// Returns its pull request, if there is more to hear of that.
    pub fn followed(&self) -> Option<&PullRequest> {
        self.pull_request
            .as_ref()
            .filter(|it| it.is_followed() && self.status != WorktreeStatus::Discarded)
    }

    /// Returns its pull request, if the merge of that is its last integration.
    pub fn merged_on_forge(&self) -> Option<&PullRequest> {
        self.pull_request
            .as_ref()
            .filter(|it| self.landed.is_some() && it.merge_commit == self.landed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// Counts from 1 in each session.
    pub number: u32,
    /// The turn after which it was recorded.
    pub turn: u32,
    pub base: ObjectId,
    pub tree: ObjectId,
    /// Whether the worktree had moved on from `tree` when Anvil last looked.
    pub stale: bool,
    pub flags: Vec<ReviewFlag>,
    pub files: Vec<FileChange>,
    pub tests: Tests,
    pub recorded_at: Timestamp,
}

impl Review {
    pub fn is_verified(&self) -> bool {
        self.tests.is_verified()
    }

    /// Returns whether its tests have failed, unless its agent changed nothing.
    pub fn needs_fix(&self) -> bool {
        self.tests.have_failed() && !self.files.is_empty()
    }

    pub fn size(&self) -> DiffSize {
        DiffSize::of(&self.files)
    }

    pub fn trees(&self) -> Trees {
        Trees { old: self.base.clone(), new: self.tree.clone() }
    }

    pub fn summary(&self) -> ReviewSummary {
        ReviewSummary {
            number: self.number,
            turn: self.turn,
            base: self.base.clone(),
            tree: self.tree.clone(),
            stale: self.stale,
            size: self.size(),
            flags: self.flags.len(),
            tests: self.tests.status,
            recorded_at: self.recorded_at,
        }
    }
}

/// As much of a review as a list shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewSummary {
    pub number: u32,
    pub turn: u32,
    pub base: ObjectId,
    pub tree: ObjectId,
    pub stale: bool,
    #[serde(flatten)]
    pub size: DiffSize,
    pub flags: usize,
    pub tests: TestStatus,
    pub recorded_at: Timestamp,
}

impl ReviewSummary {
    pub fn trees(&self) -> Trees {
        Trees { old: self.base.clone(), new: self.tree.clone() }
    }
}

/// One row of the list of worktrees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorktreeRow {
    pub worktree: Worktree,
    pub session: Session,
    pub review: Option<ReviewSummary>,
}

/// A run of the tests on one tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tests {
    pub status: TestStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// The first files that the run itself wrote, which are no part of the patch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wrote: Vec<String>,
    /// How they go on the review's base, once they have failed on its tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<TestStatus>,
}

impl Tests {
    /// Returns tests that have no result.
    pub fn without_result(status: TestStatus, command: Option<String>) -> Self {
        Self {
            status,
            command,
            exit_code: None,
            duration_ms: None,
            output: String::new(),
            wrote: Vec::new(),
            baseline: None,
        }
    }

    /// Returns tests that are due, and that `problem` keeps from running.
    pub fn prevented(command: Option<String>, problem: &Problem) -> Self {
        let output = problem.with_hint().replacen('\n', ". ", 1);
        Self { output, ..Self::without_result(TestStatus::Skipped, command) }
    }

    /// Returns why they could not run, if that is why they have no result.
    pub fn obstacle(&self) -> Option<&str> {
        let never_started = self.status == TestStatus::Skipped && self.duration_ms.is_none();
        Some(self.output.as_str()).filter(|cause| never_started && !cause.is_empty())
    }

    pub fn is_verified(&self) -> bool {
        matches!(self.status, TestStatus::Passed | TestStatus::NotConfigured)
    }

    pub fn have_failed(&self) -> bool {
        matches!(self.status, TestStatus::Failed | TestStatus::TimedOut)
    }

    /// Returns whether the command seems to have ended before it reached a test.
    pub fn could_not_start(&self) -> bool {
        /// What shells, interpreters and test runners say then.
        const SIGNS: [&str; 11] = [
            ": No module named ",
            "Cannot find module ",
            "sh: 0: ",
            "Missing script: ",
            "No rule to make target",
            "] Error 127",
            "Failed to spawn: ",
            "Command not found: ",
            "error: unrecognized arguments",
            "could not find `Cargo.toml`",
            "no tests ran in ",
        ];
        let has_sign = matches!(self.exit_code, None | Some(126 | 127))
            || SIGNS.iter().any(|sign| self.output.contains(sign));
        // Before Python 3.12, unittest calls that a pass.
        (self.status == TestStatus::Failed && has_sign) || self.output.contains("\nRan 0 tests in ")
    }

    /// Says whether the change is why they failed, reading on from "they".
    pub fn on_the_base(&self) -> Option<&'static str> {
        Some(match self.baseline? {
            TestStatus::Passed => "pass on the base, so this change broke them",
            TestStatus::Failed => "fail on the base too, without this change",
            TestStatus::TimedOut => "time out on the base, without this change",
            TestStatus::Running => "failed, and are now running on the base",
            TestStatus::Skipped | TestStatus::NotConfigured => "have no result on the base",
        })
    }
}

words! {
    /// The gravest come first.
    FlagCode {
        Secret = "secret",
        InvisibleCharacters = "invisibleCharacters",
        ConflictMarkers = "conflictMarkers",
        TestsDeleted = "testsDeleted",
        TestsSkipped = "testsSkipped",
        AnvilConfig = "anvilConfig",
        Hooks = "hooks",
        Ci = "ci",
        GitAttributes = "gitAttributes",
        SymlinkOutside = "symlinkOutside",
        NestedRepository = "nestedRepository",
        LeftOut = "leftOut",
        ContextDamaged = "contextDamaged",
        Dependencies = "dependencies",
        LargeFile = "largeFile",
        BinaryFile = "binaryFile",
        WrittenByTests = "writtenByTests",
    }
}

/// Something in a patch that deserves a second look.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ReviewFlag {
    pub code: FlagCode,
    pub path: String,
    /// The first line that it concerns, in the new version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// Reads on from the path: "adds what looks like a secret".
    pub message: String,
}

/// Files that would conflict between a session, and another session or its target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conflict {
    /// A session's id.
    pub a: String,
    /// A session's id, or the target branch.
    pub b: String,
    pub a_name: String,
    pub b_name: String,
    pub paths: Vec<String>,
}

impl Conflict {
    pub fn is_with_target(&self) -> bool {
        self.b == self.b_name
    }
}

/// A worktree as it is now, also while its agent works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveChanges {
    pub trees: Trees,
    pub files: Vec<FileChange>,
    /// Whether it differs from the latest review.
    pub stale: bool,
}

/// One column of a comparison of attempts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub session_id: SessionId,
    pub name: String,
    pub agent: String,
    pub status: SessionStatus,
    pub worktree_status: WorktreeStatus,
    /// Like `tests`, absent until its first harvest.
    pub tree: Option<ObjectId>,
    pub tests: Option<TestStatus>,
    #[serde(flatten)]
    pub size: DiffSize,
    pub flags: Vec<ReviewFlag>,
    pub working_ms: u64,
    pub usage: Usage,
}

/// Returns the start of a git id.
pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

/// Returns a size such as `640 KiB` or `1.5 GiB`.
pub fn disk_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1024)),
        0x10_0000..0x4000_0000 => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}

payloads! {
    "runtime.harvest.recorded" => HarvestRecorded {
        review: u32,
        base: ObjectId,
        tree: ObjectId,
        files: usize,
        added: u64,
        removed: u64,
        flags: usize,
        tests: TestStatus,
        /// One line for the timeline.
        #[serde(default)]
        summary: String,
    }

    /// One for each file of a harvest.
    "artifact.created" => ArtifactCreated {
        path: String,
        status: ChangeStatus,
        added: u32,
        removed: u32,
        tree: ObjectId,
    }

    /// `summary` is one line for the timeline.
    "worktree.changed" => WorktreeChanged {
        change: WorktreeChange,
        summary: String,
        commit: Option<ObjectId>,
    }
}

words! {
    WorktreeChange {
        Integrated = "integrated",
        Branched = "branched",
        Published = "published",
        Abandoned = "abandoned",
        Undone = "undone",
        Updated = "updated",
        Discarded = "discarded",
        Restored = "restored",
        Adopted = "adopted",
        Rewound = "rewound",
        Dropped = "dropped",
        Pruned = "pruned",
    }
}

/// A session with its worktree and latest review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionReport {
    pub session: Session,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
}
