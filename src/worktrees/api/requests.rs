//! What can be asked of worktrees and reviews.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Deserialize;
use serde::Serialize;

use super::comment::{Comment, Place};
use super::landing::{
    Choice, CommitProposal, DropRequest, IntegrateRequest, Integration, QueueStep, Queued, Undo,
    Update,
};
use super::upkeep::{Checkpoint, Collection, Discard, Kept, Leftovers, Rewound, Uncommitted};
use super::{
    Attempt, Conflict, LiveChanges, Review, ReviewSummary, SessionReport, Step, Worktree,
    WorktreeRow,
};
use crate::base::SessionId;
use crate::git::difference::{DiffOptions, FileChange, FileDiff, Hunk, Trees};
use crate::protocol::requests;
use crate::sessions::api::Session;

requests! {
    "worktrees.list" ListWorktrees -> Vec<WorktreeRow>;
    /// Looks at the folder too, to say whether the review is stale.
    "worktrees.report" ReportSession { session: SessionId } -> SessionReport;
    /// Fails unless its folder is there.
    "worktrees.locate" LocateWorktree { session: SessionId } -> Worktree;
    "worktrees.standing" ReadStanding { session: SessionId } -> Standing;
    /// Answers with the bytes that each takes on disk.
    "worktrees.measure" MeasureWorktrees { sessions: Vec<SessionId> } -> Vec<(SessionId, u64)>;
    "worktrees.conflicts" PredictConflicts -> Vec<Conflict>;
    "worktrees.live" ReadLive { session: SessionId } -> LiveChanges;
    /// One session stands for every attempt at its goal.
    "worktrees.compare" CompareAttempts { sessions: Vec<SessionId> } -> Vec<Attempt>;

    "reviews.latest" ReadReview { session: SessionId } -> Option<Review>;
    /// Like [`ReadReview`], and records whether it is stale.
    "reviews.check" CheckReview { session: SessionId } -> Option<Review>;
    /// The latest review, if it is of this tree and base.
    "reviews.bind" BindReview { session: SessionId, tree: Option<String>, base: Option<String> } -> Review;
    "reviews.lastTurn" ReadLastTurn { session: SessionId } -> Option<(Vec<FileChange>, Trees)>;
    "reviews.between" ReadBetween { from: SessionId, to: SessionId } -> Vec<FileChange>;
    "reviews.file" ReadFileDiff { file: FileChange, options: DiffOptions } -> FileDiff;
    /// For a reader who may see no secret. It has no hunks where the whole file is one.
    "reviews.maskedFile" ReadMaskedDiff { session: SessionId, file: FileChange } -> Option<(Vec<Hunk>, Vec<String>)>;
    "reviews.patch" ReadPatch { session: SessionId, ends: Ends, only: Vec<Choice>, lists_files: bool }
        -> Patch;
    /// `file` must be new, and counts from the checkout.
    "reviews.savePatch" SavePatch {
        trees: Trees, only: Vec<Choice>, #[serde(with = "crate::base::path")] file: PathBuf,
    } -> ();
    /// The reader's marks, and their comments where they fall in `on`, or else in the latest review.
    "reviews.notes" ReadNotes { session: SessionId, on: Option<Trees> } -> (HashSet<String>, Vec<Comment>);
    "reviews.mark" MarkReviewed { session: SessionId, file: FileChange, reviewed: bool } -> ();
    "reviews.comment" AddComment { session: SessionId, on: Option<Trees>, place: Place, text: String }
        -> Comment;
    "reviews.editComment" EditComment { session: SessionId, comment: i64, text: String } -> ();
    "reviews.deleteComment" DeleteComment { session: SessionId, comment: i64 } -> ();
    "reviews.send" SendReview { session: SessionId } -> Vec<Comment>;
    "reviews.fix" AskToFix { session: SessionId } -> ();
    "reviews.proposeCommit" ProposeCommit { session: SessionId, request: IntegrateRequest } -> CommitProposal;
    /// Gives the agent a turn, and answers with the commit message that it wrote.
    "reviews.askForMessage" AskForMessage { session: SessionId, request: IntegrateRequest } -> String;

    "worktrees.harvest" Harvest { session: SessionId } -> SessionReport, reporting Step;
    "worktrees.integrate" Integrate { session: SessionId, request: IntegrateRequest }
        -> Integration, reporting Step;
    "worktrees.integrateAll" IntegrateAll { queue: Vec<(SessionId, IntegrateRequest)> }
        -> Vec<Queued>, reporting QueueStep;
    "worktrees.update" UpdateWorktree { session: SessionId, onto: Option<String>, asks_agent: bool }
        -> Update, reporting Step;
    "worktrees.rewind" Rewind { session: SessionId, to: Checkpoint } -> Rewound, reporting Step;
    "worktrees.drop" DropChanges { session: SessionId, request: DropRequest } -> Rewound, reporting Step;
    /// Answers with warnings too.
    "worktrees.restore" Restore { session: SessionId } -> (Worktree, Vec<String>), reporting Step;

    "worktrees.uncommitted" ListUncommitted -> Uncommitted;
    "worktrees.files" ListFiles { session: Option<SessionId> } -> Vec<String>;
    /// The review that each turn ended with, newest first.
    "worktrees.checkpoints" ListCheckpoints { session: SessionId } -> Vec<ReviewSummary>;
    "worktrees.undo" UndoIntegration { session: SessionId, by: Option<String>, may_prompt: bool } -> Undo;
    "worktrees.leftovers" ListLeftovers { session: SessionId } -> Leftovers;
    "worktrees.discard" DiscardWorktree { session: SessionId } -> Discard;
    "worktrees.rivalLeftovers" ListRivalLeftovers { session: SessionId } -> Leftovers;
    /// Discards the other attempts.
    "worktrees.keep" KeepAttempt { session: SessionId } -> Kept;
    /// Says what [`CollectWorktrees`] would do.
    "worktrees.planCollection" PlanCollection -> Collection;
    /// Removes those whose work has landed.
    "worktrees.collect" CollectWorktrees -> Collection;
}

/// What the store says of a session's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub worktree: Worktree,
    pub session: Session,
    pub review: Option<Review>,
}

/// Which two trees a patch is between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ends {
    /// Those of the latest review, or the live ones until there is one.
    Latest,
    Live,
    LastTurn,
    Review(u32),
    /// From another session's work to this one's.
    Against(SessionId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub trees: Trees,
    pub stale: bool,
    pub files: Vec<FileChange>,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}
