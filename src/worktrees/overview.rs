//! Says what every worktree holds and how large it is, at little cost for those that are unchanged.
//!
//! Only the status of each file can show an edit that was made from outside Anvil. With few
//! worktrees every look reads all of them. With many, the quiet ones take turns.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::api::{ReviewSummary, TestStatus, Trees, Worktree, WorktreeStatus};
use super::harvest::base_under;
use super::lookup::{open_folder, require_worktree};
use super::review::{self, Sighting, Visitors, cache, fingerprint, on_every_core};
use crate::base::{Problem, Result, SessionId};
use crate::git::{ASIDE_FOR, Blobs, ObjectId, Repository};
use crate::protocol::Context;

const FEW_WORKTREES: usize = 20;
/// With more worktrees, a look reads the status of about this many files in the quiet ones.
const FILES_A_LOOK: usize = 1000;

/// Where the targets of some worktrees are.
pub(super) struct Tips(BTreeMap<String, Option<ObjectId>>);

impl Tips {
    pub fn of(repository: &Repository, worktrees: &[Worktree]) -> Result<Self> {
        let targets = BTreeSet::from_iter(worktrees.iter().filter_map(|it| it.target.as_ref()));
        let names = Vec::from_iter(targets.iter().map(|target| format!("refs/heads/{target}")));
        Ok(Self(targets.into_iter().cloned().zip(repository.resolve_all(&names)?).collect()))
    }

    pub fn of_target(&self, worktree: &Worktree) -> Option<&ObjectId> {
        self.0.get(worktree.target.as_ref()?)?.as_ref()
    }
}

/// Returns, for each worktree in which nothing runs now, words that change once something has run.
/// It is empty with few worktrees, since none of those is taken on trust.
fn quiet_worktrees(cx: &Context) -> Result<HashMap<SessionId, String>> {
    let activities = cx.store.read(|tx| tx.worktree_activities())?;
    if activities.len() <= FEW_WORKTREES {
        return Ok(HashMap::new());
    }
    let mut quiet =
        HashMap::from_iter(activities.into_iter().filter_map(|(id, it)| Some((id, it?))));
    for (visited, _) in Visitors::noted(cx.project.repository()?) {
        quiet.remove(&visited);
    }
    Ok(quiet)
}

/// One worktree, with what is known of it before the look.
struct Subject<'a> {
    worktree: &'a Worktree,
    review: Option<&'a ReviewSummary>,
    tip: Option<&'a ObjectId>,
    activity: Option<&'a String>,
    sighting: Option<Sighting>,
    is_due: bool,
}

/// Returns each one's present trees, and records which reviews are stale. One that cannot be read
/// has those of its review, if that still counts.
pub(super) fn look_at_all(
    cx: &Context,
    worktrees: &[Worktree],
    tips: &Tips,
) -> Result<Vec<Option<Trees>>> {
    let repository = cx.project.repository()?;
    let (settings, records) = review::in_parallel(
        || repository.settings_digest(),
        || {
            let latest = |tx: &crate::store::Tx| -> Result<Vec<_>> {
                worktrees.iter().map(|it| tx.latest_review_summary(&it.session_id)).collect()
            };
            Ok::<_, Problem>((cx.store.read(latest)?, quiet_worktrees(cx)?))
        },
    );
    let (settings, (reviews, quiet)) = (settings?, records?);
    let mut subjects =
        on_every_core(worktrees.iter().zip(&reviews).collect(), |(worktree, review)| Subject {
            worktree,
            review: review.as_ref(),
            tip: tips.of_target(worktree),
            activity: quiet.get(&worktree.session_id),
            sighting: Sighting::recall(repository, &worktree.first_name, settings),
            is_due: false,
        });
    forget_moved_heads(repository, &mut subjects)?;
    choose_due(repository, &mut subjects);

    let (mut all, mut turned) = (Vec::new(), Vec::new());
    let looks = on_every_core(subjects, |subject| look_at(cx, subject).ok());
    for ((worktree, review), look) in worktrees.iter().zip(&reviews).zip(looks) {
        if let Some((review, (_, stale))) = review.as_ref().zip(look.as_ref())
            && review.tests != TestStatus::Running
            && review.stale != *stale
        {
            turned.push((&worktree.session_id, review));
        }
        let standing = review.as_ref().filter(|review| review.base == worktree.base);
        all.push(look.map(|(trees, _)| trees).or_else(|| standing.map(ReviewSummary::trees)));
    }
    if !turned.is_empty() {
        cx.store
            .write(|tx| turned.iter().try_for_each(|(id, review)| tx.turn_stale(id, review)))?;
    }
    Ok(all)
}

fn forget_moved_heads(repository: &Repository, subjects: &mut [Subject<'_>]) -> Result<()> {
    let names = subjects.iter().filter_map(|it| it.sighting.as_ref().map(Sighting::head_ref));
    let names = Vec::from_iter(names);
    let (some, others) = names.split_at(names.len() / 2);
    let (some, others) =
        review::in_parallel(|| repository.resolve_all(some), || repository.resolve_all(others));
    let heads = some?.into_iter().chain(others?);
    for (subject, head) in subjects.iter_mut().filter(|it| it.sighting.is_some()).zip(heads) {
        subject.sighting.take_if(|sighting| sighting.head != head);
    }
    Ok(())
}

/// Marks those in which something runs or has run, and the quiet ones whose turn it is.
fn choose_due(repository: &Repository, subjects: &mut [Subject<'_>]) {
    let mut quiet = Vec::new();
    for (position, Subject { sighting, activity, is_due, .. }) in subjects.iter_mut().enumerate() {
        let same =
            sighting.as_ref().filter(|it| activity.is_some() && it.activity.as_ref() == *activity);
        match same.and_then(Sighting::entries) {
            Some(entries) => quiet.push((position, entries, is_due)),
            None => *is_due = true,
        }
    }
    let file = repository.looked().join("turn");
    let next = cache::read(&file).unwrap_or(0);
    let start = quiet.partition_point(|(position, ..)| *position < next);
    quiet.rotate_left(start);
    let mut read = 0;
    for (position, entries, is_due) in quiet {
        if read >= FILES_A_LOOK {
            return cache::write(&file, &position);
        }
        (read, *is_due) = (read + entries, true);
    }
}

/// Returns its trees, and whether its review is stale.
fn look_at(cx: &Context, subject: Subject<'_>) -> Result<(Trees, bool)> {
    let Subject { worktree, review, tip, activity, sighting: last, is_due } = subject;
    // What running tests write cannot be told from work until they end.
    if let Some(review) = review.filter(|review| review.tests == TestStatus::Running) {
        return Ok((review.trees(), false));
    }
    let (repository, top) = (cx.project.repository()?, &worktree.path);
    let reviewed = review.filter(|review| review.base == worktree.base).map(|review| &review.tree);
    // No ref keeps what only a look has made.
    let lasts = |sighting: &Sighting, object: &ObjectId| {
        sighting.at.elapsed().is_ok_and(|age| age < ASIDE_FOR / 2)
            && Blobs::of(repository).size(object).is_ok()
    };
    let mut sighting = last.clone();
    sighting.take_if(|it| {
        !(it.holds_at_a_glance(top)
            && (Some(&it.tree) == reviewed || lasts(it, &it.tree))
            && (!is_due || it.holds_throughout(top, || open_folder(cx, worktree))))
    });
    let (head, tree) = match &sighting {
        Some(sighting) => (sighting.head.clone(), sighting.tree.clone()),
        None => open_folder(cx, worktree)?.snapshot().map(|it| (it.head, it.tree))?,
    };

    let from = [worktree.base.clone(), tip.cloned().unwrap_or_default()];
    let known = sighting.as_ref().and_then(|sighting| {
        let [recorded, tip, base] = sighting.base.as_ref()?;
        ([recorded, tip] == from.each_ref() && (base == recorded || lasts(sighting, base)))
            .then(|| base.clone())
    });
    let base = known.map_or_else(|| base_under(cx, worktree, head.as_ref()), Ok)?;
    if let Some(mut sighting) = sighting {
        let [recorded, tip] = from;
        let has_commits = head.is_some_and(|head| head != recorded);
        sighting.base = has_commits.then(|| [recorded, tip, base.clone()]);
        sighting.activity = activity.cloned();
        if Some(&sighting) != last.as_ref() {
            sighting.save(repository, &worktree.first_name);
        }
    }
    let stale = match reviewed {
        Some(reviewed) => tree != *reviewed,
        None => review.is_some() && tree != repository.tree_of(&worktree.base)?,
    };
    Ok((Trees { old: base, new: tree }, stale))
}

/// Returns how much of the disk each worktree takes. A quiet one among many is measured again once
/// something has run in it, or a look has found it changed.
pub fn measure(cx: &Context, sessions: Vec<SessionId>) -> Result<Vec<(SessionId, u64)>> {
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let (repository, quiet) = (cx.project.repository()?, quiet_worktrees(cx)?);
    let file = repository.looked().join("sizes");
    let mut sizes: HashMap<SessionId, (String, u64)> = cache::read(&file).unwrap_or_default();
    let places = cx.store.read(|tx| tx.worktree_places())?;
    let state_of = |id| {
        let (activity, (first_name, path)) = quiet.get(id).zip(places.get(id))?;
        let top = fingerprint(&path.symlink_metadata().ok()?);
        Some(format!("{activity} {top} {}", Sighting::edition(repository, first_name).unwrap_or(0)))
    };
    let measured = on_every_core(sessions.iter().collect(), |id| {
        let state = state_of(id);
        match sizes.get(id).filter(|(then, _)| Some(then) == state.as_ref()) {
            Some((_, bytes)) => Ok((*bytes, None)),
            None => Ok((disk_bytes(&require_worktree(cx, id)?), state)),
        }
    });
    let measured = measured.into_iter().collect::<Result<Vec<_>>>()?;
    if measured.iter().any(|(_, state)| state.is_some()) {
        let new = sessions.iter().zip(&measured);
        sizes.extend(
            new.filter_map(|(id, (bytes, state))| Some((id.clone(), (state.clone()?, *bytes)))),
        );
        sizes.retain(|id, _| quiet.contains_key(id));
        cache::write(&file, &sizes);
    }
    Ok(sessions.into_iter().zip(measured.into_iter().map(|(bytes, _)| bytes)).collect())
}

pub(super) fn disk_bytes(worktree: &Worktree) -> u64 {
    if worktree.status == WorktreeStatus::Discarded {
        0
    } else {
        review::disk_bytes(&worktree.path)
    }
}
