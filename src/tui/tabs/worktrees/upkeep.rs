//! The changes to a worktree other than landing it. One that removes something asks first.

use std::collections::BTreeMap;

use super::{facts, pruning, signing};
use crate::base::text::{count, first_few};
use crate::base::{Code, Result};
use crate::tui::framework::context::{Effect, Then};
use crate::tui::framework::jobs::{Job, Lane};
use crate::tui::framework::mounted::mount;
use crate::tui::framework::work::Work;
use crate::tui::prelude::*;
use crate::worktrees::api::{
    AskToFix, CollectWorktrees, Collected, Collection, DiscardWorktree, Harvest, Leftovers,
    ListLeftovers, PlanCollection, Restore, Review, Undo, UndoIntegration, UndoMethod, Update,
    UpdateWorktree, Worktree, short_id,
};

fn target(worktree: &Worktree) -> &str {
    worktree.target.as_deref().unwrap_or("your branch")
}

/// Says that something went well: for a moment, or in a dialog if there is more to know.
pub fn outcome(done: String, warnings: Vec<String>) -> Effect {
    if warnings.is_empty() {
        return Effect::Notice(Role::Success, done);
    }
    Effect::Open(mount(Confirm::with_body(done, "close", move |doc| warn(doc, &warnings))))
}

pub fn warn(doc: &mut Doc, warnings: &[String]) {
    for warning in warnings {
        doc.hanging(doc.ink.span(Role::Warning, "! "), |doc| doc.text(Role::Text, warning));
    }
}

pub fn discard<V: View>(worktree: &Worktree, cx: &mut Cx<V>) {
    let (id, name) = (worktree.session_id.clone(), worktree.name.clone());
    let looked_at = id.clone();
    let follows = if worktree.adopted {
        "It was adopted, so its folder and branch stay as they are. Anvil only stops reviewing it."
    } else {
        "Its folder and branch are removed. Its work is saved first, with uncommitted and new files, and can be restored."
    };
    cx.run(
        format!("Looking through {name}"),
        ListLeftovers { session: looked_at.clone() },
        move |_, leftovers: Leftovers, cx| {
            let confirm = Confirm::with_body(format!("Discard {name}?"), "discard", move |doc| {
                doc.text(Role::Text, follows);
                doc.gap();
                warn(doc, &leftovers.warnings());
            });
            cx.confirm(confirm.dangerous(), move |_, cx| {
                cx.run(
                    format!("Discarding {name}"),
                    DiscardWorktree { session: id.clone() },
                    move |_, _, cx| {
                        cx.notice(format!(
                            "Discarded {name}; {} restores it",
                            cx.ink().key::<super::Worktrees>("restore")
                        ));
                    },
                );
            });
        },
    );
}

pub fn restore<V: View>(worktree: &Worktree, cx: &mut Cx<V>) {
    let id = worktree.session_id.clone();
    cx.run(
        format!("Restoring {}", worktree.name),
        Restore { session: id },
        |_, (worktree, warnings), cx| {
            cx.emit(outcome(format!("Restored {}", worktree.name), warnings));
        },
    );
}

fn undone(undo: &Undo) -> String {
    let (branch, commit) = (&undo.branch, short_id(&undo.commit));
    match undo.method {
        UndoMethod::Reset => format!("Moved {branch} back to {commit}"),
        UndoMethod::Revert => format!("Reverted it on {branch} with {commit}"),
        UndoMethod::Reopen => format!("{branch} no longer had it; it is a change again"),
    }
}

pub fn undo<V: View>(worktree: &Worktree, cx: &mut Cx<V>) {
    let (id, name) = (worktree.session_id.clone(), worktree.name.clone());
    let commit = short_id(worktree.landed.as_deref().unwrap_or_default());
    let text = format!(
        "Takes {commit} back from {}. If it is the last commit and unpublished, the branch moves back; otherwise a new commit reverses it. The work returns to the worktree.",
        target(worktree)
    );
    cx.confirm(
        Confirm::new(format!("Undo the integration of {name}?"), "undo", text).dangerous(),
        move |_, cx| {
            let label = format!("Undoing {name}");
            let request = UndoIntegration { session: id, by: None, may_prompt: false };
            let again = UndoIntegration { may_prompt: true, ..request.clone() };
            cx.try_run(label.clone(), request, move |_, outcome: Result<Undo>, cx| match outcome {
                Ok(undo) => cx.notice(undone(&undo)),
                Err(problem) if problem.code == Code::SigningFailed => {
                    let text = format!("{problem}\nIf the key is locked, it can ask there.");
                    let question = Confirm::new("Sign on the terminal?", "sign", text).strict();
                    cx.confirm(question, move |_, cx| {
                        let work = signing::on_terminal(label.clone(), again);
                        cx.hand_over(label, work, |_, undo: Undo, cx| cx.notice(undone(&undo)));
                    });
                }
                Err(problem) => cx.fail(problem),
            });
        },
    );
}

pub fn fix<V: View>(worktree: &Worktree, cx: &mut Cx<V>) {
    let (id, name) = (worktree.session_id.clone(), worktree.name.clone());
    let said = format!("Asked the agent of {name} to fix its tests");
    announce(format!("Sending the failure to {name}"), AskToFix { session: id }, |()| said, cx);
}

/// Starts work whose outcome belongs to no view, since the dialog that asked may have closed.
fn announce<V: View, W: Work>(
    label: String,
    work: W,
    say: impl FnOnce(W::Answer) -> String + 'static,
    cx: &mut Cx<V>,
) {
    let reply = Reply::new(|done: Result<W::Answer>| {
        done.map_or_else(Effect::Fail, |answer| Effect::Notice(Role::Success, say(answer)))
    });
    cx.emit(Effect::Start(Job::new(label, Lane::Change, work, reply)));
}

pub fn update<V: View>(worktree: &Worktree, onto: Option<String>, cx: &mut Cx<V>) {
    let (id, name) = (worktree.session_id.clone(), worktree.name.clone());
    let label = format!("Updating {name}");
    let say = move |update: Update| match (update.moved, update.conflicts.len()) {
        (false, _) => format!("{name} is already up to date with {}", update.target),
        (true, 0) => format!("Updated {name} to {}", update.target),
        (true, files) => {
            format!("Updated {name}; its agent is resolving {}", count(files, "file"))
        }
    };
    announce(label, UpdateWorktree { session: id, onto, asks_agent: true }, say, cx);
}

/// Returns words for what it removes and for the room that this frees, unless it removes nothing.
fn removal(it: &Collection) -> Option<(String, String)> {
    let spare = it.spare.as_ref().filter(|spare| spare.removed);
    let worktrees = (!it.removed.is_empty()).then(|| count(it.removed.len(), "worktree"));
    let parts = Vec::from_iter(worktrees.into_iter().chain(spare.map(|_| "the spare".into())));
    let sizes = it.removed.iter().map(|it| it.disk_bytes).chain(spare.map(|it| it.disk_bytes));
    (!parts.is_empty()).then(|| (parts.join(" and "), facts::bytes(sizes.sum())))
}

fn list_removed(doc: &mut Doc, worktrees: &[Collected]) {
    if !worktrees.is_empty() {
        doc.heading("To remove");
    }
    for it in worktrees {
        doc.line(facts::spaced([
            doc.ink.span(Role::Strong, &it.name),
            doc.ink.span(Role::Muted, &it.reason),
        ]));
        warn(doc, &it.warnings);
    }
}

/// One row a reason, so that a fleet does not push the question off the screen.
fn list_kept(doc: &mut Doc, worktrees: &[Collected]) {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    worktrees.iter().for_each(|it| by_reason.entry(&it.reason).or_default().push(it.name.clone()));
    if !worktrees.is_empty() {
        doc.heading("Kept");
    }
    for (reason, names) in by_reason {
        doc.text(Role::Muted, format!("{}: {reason}", first_few(&names)));
    }
}

pub fn collect<V: View>(cx: &mut Cx<V>) {
    cx.run("Finding work that has landed", PlanCollection, move |_, plan, cx| {
        let title = removal(&plan).map(|(what, freed)| match pruning::opening(&plan.refs) {
            Some(prune) => format!("{prune}, and remove {what}?"),
            None => format!("Remove {what} and free {freed}?"),
        });
        let Some(title) = title.or_else(|| pruning::question(&plan.refs)) else {
            let reasons = plan.kept.iter().map(|it| format!("{}: {}", it.name, it.reason));
            let spare = plan.spare.iter().map(|it| format!("The spare: {}", it.reason));
            return cx.emit(outcome("Nothing to remove".into(), reasons.chain(spare).collect()));
        };
        let confirm = Confirm::with_body(title, "remove", move |doc| {
            doc.field("Project", Role::Strong, doc.ink.project().unwrap_or_default());
            // What cannot be taken back comes first, and what stays last.
            pruning::describe(doc, "Saved work, to prune for good", &plan.refs.pruned);
            list_removed(doc, &plan.removed);
            if let Some(spare) = &plan.spare {
                doc.heading(if spare.removed { "Spare, to remove" } else { "Spare, kept" });
                doc.text(
                    Role::Muted,
                    format!("{}: {}", facts::bytes(spare.disk_bytes), spare.reason),
                );
            }
            pruning::describe(doc, "Saved work, to prune later", &plan.refs.expiring);
            list_kept(doc, &plan.kept);
            pruning::describe(doc, "Saved work, kept", &plan.refs.retained);
        });
        cx.confirm(confirm.dangerous(), move |_, cx| {
            cx.run("Removing worktrees", CollectWorktrees, move |_, done, cx| {
                cx.notice(match removal(&done) {
                    Some((what, freed)) => format!("Removed {what} and freed {freed}"),
                    None => pruning::outcome(&done.refs),
                });
            });
        });
    });
}

pub fn harvest<V: View>(worktree: &Worktree, cx: &mut Cx<V>, then: impl Then<V, Option<Review>>) {
    let (id, name) = (worktree.session_id.clone(), worktree.name.clone());
    cx.run(
        format!("Reviewing and testing {name}"),
        Harvest { session: id },
        move |view, report, cx| {
            cx.notice(format!("Reviewed {name} as it is now"));
            then(view, report.review, cx);
        },
    );
}
