//! A session's worktree: create it, harvest it, read it, and integrate or discard it.
//!
//! Whatever changes a worktree holds its session's lock, and whatever moves a branch also holds
//! the repository's. Reading takes no lock, so it works while an agent does.

mod adopt;
pub mod api;
mod attempts;
mod baseline;
mod binding;
mod branch;
mod checks;
mod collect;
mod comments;
mod conflicts;
mod discard;
mod dropping;
mod findings;
mod harvest;
mod hooks;
mod incoming;
mod integrate;
mod lookup;
mod message;
mod outgoing;
mod overview;
mod prepare;
mod pruning;
mod read;
pub mod review;
mod rewind;
mod scratch;
mod series;
mod settle;
mod spares;
pub mod tables;
mod undo;
mod unfinished;
mod update;
mod visits;

pub use self::adopt::{Foreign, find_foreign, list_adoptable};
pub use self::attempts::{compare, keep_attempt, leftovers_of_rivals};
pub use self::baseline::Baseline;
pub use self::binding::bound_review;
pub use self::checks::{fix_request, lend_for_turn, lend_for_visit, require_set_up};
pub use self::collect::collect;
pub use self::comments::{
    add_comment, delete_comment, edit_comment, list_comments, mark_sent, review_request,
};
pub use self::conflicts::predict_conflicts;
pub use self::discard::{discard, list_leftovers, restore};
pub use self::dropping::drop_changes;
pub use self::findings::add_findings;
pub use self::harvest::{Testing, harvest, record_harvest};
pub use self::incoming::{settle_merge, take_in};
pub use self::integrate::{check_landing, integrate, propose_commit};
pub use self::lookup::{
    Held, checked_review, find_worktree, hold, list, recorded_report, recorded_review, report,
    require_worktree, standing, workplace_of,
};
pub use self::message::{message_request, take_message};
pub use self::outgoing::{
    Destination, Outgoing, commit_outgoing, proposed_message, review_to_publish,
};
pub use self::overview::measure;
pub use self::prepare::{
    Base, Groundwork, check_area, check_base, check_context_path, check_follow_up, create_worktree,
    inject_context, list_uncommitted, make_area, prepare_worktree, worktree_names_in_use,
};
pub use self::pruning::Needed;
pub use self::read::{
    between, changed_files, file_diff, last_turn, list_files, live_changes, masked_diff,
    read_patch, reviewed_marks, save_patch, set_reviewed,
};
pub use self::rewind::{checkpoints, rewind};
pub use self::settle::recover_worktrees;
pub use self::spares::{SPARE_COMMAND, renew_spare, stand_back};
pub use self::undo::undo;
pub use self::update::{resolve_request, update};
pub use self::visits::{enter, leave, present_worktree};
