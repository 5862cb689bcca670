//! The approval queue. Nothing is approved by default, by a timeout or by a crash.
//!
//! Each change to an approval writes its audit entry and its event in the same transaction.

mod answers;
pub mod api;
mod history;
mod import;
mod judging;
mod preview;
mod queue;
mod rules;
pub mod tables;
mod tier;
mod webhook;

pub use self::answers::{answer, forget_answers, take_words};
pub use self::history::{audit_entries, find, list, list_audited, verify_audit, with_audit};
pub use self::import::import;
pub use self::judging::{Policy, PolicyFile, with_links};
pub use self::queue::{
    Ask, ask, await_decision, cancel_actions, decide_each, expire_overdue, original_input, reveal,
    settle, withdraw,
};
pub use self::rules::{
    allow_command, always_offer, apply_rules, approve_always, check_rules, check_source, explain,
    judge, list_rules, load_policy, own_rules, rule_warnings, rules_in_force,
};
pub use self::tier::{confirm_gate, note_unasked};
pub use self::webhook::deliver_webhook;
