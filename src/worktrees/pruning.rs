//! Deletes the refs that Anvil kept of a discarded worktree, some days after `gc` has said so.
//!
//! The days count from that notice and not from the discard, so nothing goes unannounced, however
//! old the store is. Refs of a name that the store does not know are never touched.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::api::{Pruning, SavedRefs, Trees, Worktree, WorktreeChange, WorktreeStatus};
use super::discard::recovery_ref;
use super::harvest::review_ref;
use super::integrate::target_of;
use super::lookup::{require_worktree, worktree_event};
use super::review::landing::replace_file;
use super::review::{Folder, Shelf, cache, candidate};
use crate::base::text::count;
use crate::base::{Code, Problem, Result, SessionId, Timestamp};
use crate::config::digest;
use crate::git::ObjectId;
use crate::protocol::Context;
use crate::sessions;

const USUAL_DAYS: u32 = 30;
const NOTES: &str = "pruning";

type Refs = Vec<(String, ObjectId)>;

/// What tasks may still start from.
#[derive(Default)]
pub struct Needed {
    pub sessions: HashSet<SessionId>,
    pub commits: HashSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// When `gc` first said that the refs would go, and a digest of how things stood then.
    notice: Option<(Timestamp, String)>,
    /// The last review that was pruned.
    pruned: Option<u32>,
}

impl Note {
    fn file(cx: &Context, name: &str) -> PathBuf {
        cx.store.dir().join(NOTES).join(name)
    }

    fn of(cx: &Context, name: &str) -> Self {
        cache::read(&Self::file(cx, name)).unwrap_or_default()
    }

    fn save(&self, cx: &Context, name: &str) -> Result<()> {
        cx.store.folder(NOTES)?;
        replace_file(
            &Self::file(cx, name),
            &serde_json::to_vec(self).expect("plain data serializes"),
        )
    }
}

enum Verdict {
    Stays(String),
    /// After so many days, and why.
    Goes(u32, &'static str),
}

/// Refs that go or stay together.
struct Group<'a> {
    saved: SavedRefs,
    refs: &'a Refs,
    /// Names its note.
    key: &'a str,
    /// Changes whenever it is used, which starts the days anew.
    state: String,
    last_review: Option<u32>,
}

/// Prunes what is due, and gives notice of what will be. The worktrees in `just_removed` only get notice.
pub(super) fn prune(
    cx: &Context,
    needed: &Needed,
    just_removed: &HashSet<&SessionId>,
    dry_run: bool,
) -> Result<Pruning> {
    let mut pruning = Pruning::default();
    let Some(repository) = cx.project.repository.as_ref().filter(|_| cx.store.exists()) else {
        return Ok(pruning);
    };
    let usual_days = cx.config().map(|config| config.worktree.keep_days.unwrap_or(USUAL_DAYS));
    let (mut by_name, mut bases) = (BTreeMap::<_, Refs>::new(), Vec::new());
    for (name, id) in repository.refs_below("refs/anvil")? {
        match Vec::from_iter(name.split('/'))[2..] {
            ["reviews" | "forge", owner, _, ..] | ["discarded", owner] => {
                by_name.entry(owner.to_owned()).or_default().push((name, id));
            }
            ["bases", _] => bases.push(vec![(name, id)]),
            _ => {}
        }
    }
    for (id, first_name) in cx.store.read(|tx| tx.discarded_worktrees())? {
        let Some(refs) = by_name.get(&first_name) else { continue };
        // A restore that comes between the list and the lock adds a ref, or ends the discard.
        let Some(_lock) = cx.store.lock_session(&id, Duration::from_millis(200))? else { continue };
        let worktree = require_worktree(cx, &id)?;
        if worktree.status != WorktreeStatus::Discarded {
            continue;
        }
        let verdict = usual_days.clone().and_then(|days| judge(cx, &worktree, refs, needed, days));
        let (last_event, review) =
            cx.store.read(|tx| Ok((tx.last_event_of(&id)?, tx.latest_review_summary(&id)?)))?;
        let group = Group {
            saved: SavedRefs::new(Some(id.clone()), worktree.name, refs),
            refs,
            key: &first_name,
            state: last_event.to_string(),
            last_review: Some(review.map_or(0, |review| review.number)),
        };
        let may_go = !just_removed.contains(&id);
        if settle(cx, group, verdict, (may_go, dry_run), &mut pruning)? {
            Shelf::of(repository, &first_name).forget_modes();
            let summary = format!("Pruned what was saved of it: {}", count(refs.len(), "ref"));
            let event = worktree_event(cx, WorktreeChange::Pruned, summary, None);
            cx.store.write(|tx| tx.append(&id, &event))?;
        }
    }
    for refs in &bases {
        let commit = &refs[0].1;
        let verdict =
            usual_days.clone().map(|days| match needed.commits.contains(commit.as_str()) {
                true => Verdict::Stays("a task may still start from it".into()),
                false => Verdict::Goes(days, "the tasks that started from it are done"),
            });
        let saved = SavedRefs::new(None, format!("base {}", super::api::short_id(commit)), refs);
        let group = Group { saved, refs, key: commit, state: String::new(), last_review: None };
        settle(cx, group, verdict, (true, dry_run), &mut pruning)?;
    }
    Ok(pruning)
}

/// Lists the group in `pruning`, and returns whether it has deleted its refs.
fn settle(
    cx: &Context,
    Group { mut saved, refs, key, state, last_review }: Group<'_>,
    verdict: Result<Verdict>,
    (may_go, dry_run): (bool, bool),
    pruning: &mut Pruning,
) -> Result<bool> {
    let mut note = Note::of(cx, key);
    let (days, reason) = match verdict.unwrap_or_else(|problem| Verdict::Stays(problem.message)) {
        Verdict::Goes(days, reason) => (days, reason),
        Verdict::Stays(reason) => {
            if note.notice.take().is_some() && !dry_run {
                note.save(cx, key)?;
            }
            pruning.retained.push(SavedRefs { reason, ..saved });
            return Ok(false);
        }
    };
    let (now, state) = (Timestamp::now(), digest(format!("{state} {reason} {refs:?}")));
    let told = note.notice.take().filter(|(_, then)| *then == state).map(|(at, _)| at);
    let due = told.unwrap_or(now).after(Duration::from_hours(24) * days);
    reason.clone_into(&mut saved.reason);
    if due > now || !may_go {
        if told.is_none() && !dry_run {
            Note { notice: Some((now, state)), ..note }.save(cx, key)?;
        }
        pruning.expiring.push(SavedRefs { expires_at: Some(due), ..saved });
        return Ok(false);
    }
    if !dry_run {
        // First, so that no review is ever gone without a reason to give.
        Note { notice: told.map(|at| (at, state)), pruned: last_review }.save(cx, key)?;
        cx.project.repository()?.delete_refs(refs)?;
        if last_review.is_none() {
            let _a_base_needs_no_explaining = std::fs::remove_file(Note::file(cx, key));
        }
    }
    pruning.pruned.push(saved);
    Ok(!dry_run)
}

fn judge(
    cx: &Context,
    worktree: &Worktree,
    refs: &Refs,
    needed: &Needed,
    days: u32,
) -> Result<Verdict> {
    let (repository, id, name) =
        (cx.project.repository()?, &worktree.session_id, &worktree.first_name);
    let in_use = if needed.sessions.contains(id) {
        Some("a task may still start from its result")
    } else if worktree.pull_request.as_ref().is_some_and(|pull| pull.is_followed()) {
        Some("its pull request was open when it was discarded")
    } else if Folder::has_remains(repository, name) {
        Some("its folder is not fully removed")
    } else if Shelf::of(repository, name).holds_files() {
        Some("files of it are set aside for `restore`")
    } else if undo_needs_refs(cx, worktree)? {
        Some("`undo` needs its base, which no branch has")
    } else {
        sessions::reason_to_stay(cx, &sessions::get(cx, id)?)?
    };
    if let Some(reason) = in_use {
        return Ok(Verdict::Stays(reason.into()));
    }
    Ok(match (has_all_landed(cx, worktree, refs), cx.config()?.worktree.keep_unlanded_days) {
        (Ok(true), _) => Verdict::Goes(days, "it is discarded, and its work has landed"),
        (_, Some(days)) => Verdict::Goes(days, "it never landed, and keep_unlanded_days is set"),
        (Ok(false), None) => Verdict::Stays("it holds work that has not landed".into()),
        (Err(problem), None) => Verdict::Stays(problem.message),
    })
}

/// An undo works from the base and what the worktree holds beyond it.
fn undo_needs_refs(cx: &Context, worktree: &Worktree) -> Result<bool> {
    let landed = cx.store.read(|tx| tx.last_integration(&worktree.session_id))?;
    let Some(landed) = landed.filter(|_| worktree.merged_on_forge().is_none()) else {
        return Ok(false);
    };
    let branch = format!("refs/heads/{}", landed.branch);
    let review = cx.store.read(|tx| tx.latest_review_summary(&worktree.session_id))?;
    Ok(review.is_some_and(|review| review.base == worktree.base && review.size.files > 0)
        || !cx.project.repository()?.is_ancestor(&worktree.base, &branch)?)
}

/// Goes by what the discard saved, which may be more than any review holds.
fn has_all_landed(cx: &Context, worktree: &Worktree, refs: &Refs) -> Result<bool> {
    let (repository, name) = (cx.project.repository()?, &worktree.first_name);
    // Commits on a branch that the agent had left, and files of a removal that was cut short.
    let besides = ["branch", "remains-"].map(|label| review_ref(name, label));
    let saved = refs.iter().find(|(it, _)| *it == recovery_ref(name));
    let is_all = !refs.iter().any(|(it, _)| besides.iter().any(|other| it.starts_with(other)));
    let Some((_, saved)) = saved.filter(|_| is_all) else { return Ok(false) };
    // An undo after the discard makes the work a change again, in a review of its own.
    let review = cx.store.read(|tx| tx.latest_review_summary(&worktree.session_id))?;
    let review = review.filter(|review| review.base == worktree.base).map(|review| review.trees());
    let work = Trees { old: repository.parent_of(saved)?, new: repository.tree_of(saved)? };
    let merged = worktree.merged_on_forge().and(worktree.landed.clone());
    let tip = || candidate::tip(repository, &target_of(cx, worktree, None)?);
    let tip = merged.map_or_else(tip, Ok)?;
    let moved_on = review.filter(|review| review.old != work.old);
    for work in moved_on.iter().chain([&work]) {
        if !candidate::has_landed(repository, work, &tip)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns whether `gc` has pruned this review.
pub(super) fn is_pruned(cx: &Context, worktree: &Worktree, number: u32) -> Result<bool> {
    let name = &worktree.first_name;
    Ok(Note::of(cx, name).pruned.is_some_and(|last| number <= last)
        && cx.project.repository()?.resolve(&review_ref(name, number))?.is_none())
}

pub(super) fn was_ever_pruned(cx: &Context, worktree: &Worktree) -> bool {
    Note::of(cx, &worktree.first_name).pruned.is_some()
}

/// Refuses a review whose files `gc` has pruned, also while git still happens to have them.
pub(super) fn require_kept(cx: &Context, id: &SessionId, number: u32) -> Result<()> {
    let worktree = require_worktree(cx, id)?;
    match is_pruned(cx, &worktree, number)? {
        true => Err(pruned(&worktree, Code::ReviewNotFound, &format!("review {number}"))),
        false => Ok(()),
    }
}

/// Returns the ref from which to restore a worktree. After pruning, only an undo makes one.
pub(super) fn ref_to_restore(cx: &Context, worktree: &Worktree) -> Result<String> {
    let (name, saved) = (&worktree.first_name, recovery_ref(&worktree.first_name));
    if !was_ever_pruned(cx, worktree) || cx.project.repository()?.resolve(&saved)?.is_some() {
        return Ok(saved);
    }
    match cx.store.read(|tx| tx.latest_review_summary(&worktree.session_id))? {
        Some(review) if !is_pruned(cx, worktree, review.number)? => {
            Ok(review_ref(name, review.number))
        }
        _ => Err(pruned(worktree, Code::NothingToRestore, "what was saved")),
    }
}

fn pruned(Worktree { name, landed, .. }: &Worktree, code: Code, what: &str) -> Problem {
    let problem = Problem::new(code, format!("`anvil worktrees gc` has pruned {what} of {name}"));
    problem.hint(match landed {
        Some(commit) => format!(
            "It landed as {commit}. `anvil worktrees undo {name}` makes that a change again."
        ),
        None => format!("`anvil sessions events {name}` still shows what it did."),
    })
}
