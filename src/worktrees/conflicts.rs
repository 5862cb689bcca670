//! Keeps the prediction of conflicts up to date, and merges again only what has changed.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::api::{Conflict, Trees, Worktree};
use super::lookup::{locate, recorded_review};
use super::overview::{Tips, look_at_all};
use super::review::cache;
use super::review::conflicts::{self, Clash, Footprints, OnTip, Work};
use super::review::footprint::Footprint;
use crate::base::{Result, SessionId};
use crate::git::{ObjectId, Repository};
use crate::protocol::Context;

/// The last prediction for all worktrees, with all that it follows from.
#[derive(Default, Serialize, Deserialize)]
struct Remembered {
    settings: u64,
    works: HashMap<SessionId, Known>,
    clashes: Vec<(SessionId, Option<SessionId>, Vec<String>)>,
}

#[derive(Serialize, Deserialize)]
struct Known {
    target: String,
    tip: ObjectId,
    trees: Trees,
    footprints: Option<Footprints>,
}

/// Looks at the files of every open worktree, and returns each conflict once. It also brings
/// `conflicts` and `stale` in the list up to date, and writes only if they changed.
pub fn predict_conflicts(cx: &Context) -> Result<Vec<Conflict>> {
    let worktrees = open_worktrees(cx)?;
    if worktrees.is_empty() {
        return Ok(Vec::new());
    }
    let repository = cx.project.repository()?;
    repository.sweep_aside();
    let tips = Tips::of(repository, &worktrees)?;
    let changes = worktrees.iter().zip(look_at_all(cx, &worktrees, &tips)?);
    let works = changes.filter_map(|(worktree, trees)| work(worktree, trees?, &tips));
    let (ids, works): (Vec<_>, Vec<_>) = works.unzip();
    let found = describe(&ids, predict_all(repository, &ids, works)?);
    record(cx, &worktrees.iter().collect::<Vec<_>>(), None, &found)?;
    Ok(found)
}

/// Predicts from the latest reviews, for one session or for all.
pub(super) fn predict_from_records(cx: &Context, focus: Option<&SessionId>) -> Result<()> {
    let (repository, worktrees) = (cx.project.repository()?, open_worktrees(cx)?);
    let tips = Tips::of(repository, &worktrees)?;
    let (mut seen, mut works) = (Vec::new(), Vec::new());
    for worktree in &worktrees {
        let review = recorded_review(cx, &worktree.session_id, None)?;
        let Some(review) = review.filter(|review| review.base == worktree.base) else {
            continue;
        };
        seen.push(worktree);
        let work = work(worktree, review.trees(), &tips);
        works.extend(
            work.map(|(worktree, work)| (worktree, work, Footprint::of_review(review.files))),
        );
    }
    let found = match focus {
        Some(focus) => predict_one(repository, focus, &works)?,
        None => {
            let (ids, works): (Vec<_>, _) =
                works.into_iter().map(|(id, work, _)| (id, work)).unzip();
            describe(&ids, predict_all(repository, &ids, works)?)
        }
    };
    record(cx, &seen, focus, &found)
}

/// Returns those that have a target, oldest first.
fn open_worktrees(cx: &Context) -> Result<Vec<Worktree>> {
    let worktrees = cx.store.read(|tx| tx.worktrees_to_land())?;
    worktrees.into_iter().map(|worktree| locate(cx, worktree)).collect()
}

/// Nothing conflicts with a target that is gone.
fn work<'a>(worktree: &'a Worktree, trees: Trees, tips: &Tips) -> Option<(&'a Worktree, Work)> {
    let (target, tip) = (worktree.target.clone()?, tips.of_target(worktree)?.clone());
    Some((worktree, Work { target, tip, trees, footprints: None, is_wanted: true }))
}

fn predict_all(
    repository: &Repository,
    worktrees: &[&Worktree],
    mut works: Vec<Work>,
) -> Result<Vec<Clash>> {
    let (file, settings) = (repository.looked().join("conflicts"), repository.settings_digest()?);
    let last = cache::read(&file).filter(|last: &Remembered| last.settings == settings);
    let mut last = last.unwrap_or_default();
    let mut unchanged = HashMap::new();
    for (position, (worktree, work)) in worktrees.iter().zip(&mut works).enumerate() {
        if let Some(known) = last.works.remove(&worktree.session_id)
            && (&known.target, &known.tip, &known.trees) == (&work.target, &work.tip, &work.trees)
        {
            (work.footprints, work.is_wanted) = (known.footprints, false);
            unchanged.insert(&worktree.session_id, position);
        }
    }
    let mut clashes = conflicts::predict(repository, &mut works)?;
    clashes.extend(last.clashes.into_iter().filter_map(|(first, second, paths)| {
        let second = match second {
            Some(second) => Some(*unchanged.get(&second)?),
            None => None,
        };
        Some(Clash { first: *unchanged.get(&first)?, second, paths })
    }));
    clashes.sort_by_key(|it| (&works[it.first].target, it.second.is_some(), it.first, it.second));

    if unchanged.len() < works.len() {
        let id = |position: usize| worktrees[position].session_id.clone();
        let known = works.into_iter().enumerate().map(|(position, work)| {
            let Work { target, tip, trees, footprints, .. } = work;
            (id(position), Known { target, tip, trees, footprints })
        });
        let named = clashes.iter().map(|it| (id(it.first), it.second.map(id), it.paths.clone()));
        cache::write(
            &file,
            &Remembered { settings, works: known.collect(), clashes: named.collect() },
        );
    }
    Ok(clashes)
}

/// A harvest waits for this, so it leaves out whatever the reviews' own paths rule out.
fn predict_one(
    repository: &Repository,
    focus: &SessionId,
    all: &[(&Worktree, Work, Footprint)],
) -> Result<Vec<Conflict>> {
    let Some((_, own, footprint)) = all.iter().find(|it| it.0.session_id == *focus) else {
        return Ok(Vec::new());
    };
    let (reach, mut worktrees, mut works) = (footprint.reach(), Vec::new(), Vec::new());
    for (worktree, Work { target, tip, trees, .. }, footprint) in all {
        // Across bases, one file may go by two names.
        let is_near = match trees.old == own.trees.old {
            true => reach.may_clash(&footprint.reach()),
            false => reach.shares_a_folder(&footprint.reach()),
        };
        if is_near && *target == own.target {
            let level = || Footprints { own: footprint.clone(), on_tip: OnTip::Same };
            worktrees.push(*worktree);
            works.push(Work {
                target: target.clone(),
                tip: tip.clone(),
                trees: trees.clone(),
                footprints: (trees.old == *tip).then(level),
                is_wanted: worktree.session_id == *focus,
            });
        }
    }
    Ok(describe(&worktrees, conflicts::predict(repository, &mut works)?))
}

fn describe(worktrees: &[&Worktree], clashes: Vec<Clash>) -> Vec<Conflict> {
    let described = clashes.into_iter().map(|Clash { first, second, paths }| {
        let first = worktrees[first];
        let target = || first.target.clone().unwrap_or_default();
        let (b, b_name) = match second.map(|second| worktrees[second]) {
            Some(second) => (second.session_id.to_string(), second.name.clone()),
            None => (target(), target()),
        };
        Conflict { a: first.session_id.to_string(), a_name: first.name.clone(), b, b_name, paths }
    });
    described.collect()
}

/// Another harvest may be predicting too, so this replaces only the pairs among `seen`.
fn record(
    cx: &Context,
    seen: &[&Worktree],
    focus: Option<&SessionId>,
    found: &[Conflict],
) -> Result<()> {
    let seen: HashSet<_> = seen.iter().map(|worktree| &worktree.session_id).collect();
    let mut stored = BTreeMap::new();
    for (first, second, paths) in cx.store.read(|tx| tx.conflicts())? {
        let pair = || [&first].into_iter().chain(&second);
        if pair().all(|it| seen.contains(it))
            && focus.is_none_or(|focus| pair().any(|it| it == focus))
        {
            stored.insert((first, second), paths);
        }
    }
    let mut changed = Vec::new();
    for conflict in found {
        let second = (!conflict.is_with_target()).then(|| SessionId::from(conflict.b.clone()));
        let pair = (SessionId::from(conflict.a.clone()), second);
        let known = stored.remove(&pair);
        // Masking loads the settings, which would be a good part of a look that finds nothing new.
        if known != serde_json::to_string(&conflict.paths).ok() {
            let paths = cx.redactor().json(&conflict.paths);
            changed.extend((known.as_deref() != Some(paths.as_str())).then_some((pair, paths)));
        }
    }
    if stored.is_empty() && changed.is_empty() {
        return Ok(());
    }
    cx.store.write(|tx| {
        stored.keys().try_for_each(|(first, second)| tx.remove_conflict(first, second.as_ref()))?;
        (changed.iter())
            .try_for_each(|((first, second), paths)| tx.set_conflict(first, second.as_ref(), paths))
    })
}
