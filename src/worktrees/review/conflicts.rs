//! Predicts conflicts by really merging: each worktree with its target, and with each other.
//!
//! It runs git a few times however many worktrees there are, and keeps none of the objects.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::footprint::{Footprint, Reach};
use super::on_every_core;
use crate::base::Result;
use crate::git::{Merge, ObjectId, Repository};
use crate::worktrees::api::Trees;

/// Fewer merges than this are not worth another process.
const MERGES_A_PROCESS: usize = 100;

/// What one worktree has changed since its base.
pub struct Work {
    pub target: String,
    pub tip: ObjectId,
    pub trees: Trees,
    /// [`predict`] fills them in if they are not known.
    pub footprints: Option<Footprints>,
    /// Whether its conflicts are asked for.
    pub is_wanted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Footprints {
    pub own: Footprint,
    pub on_tip: OnTip,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OnTip {
    Same,
    /// The target has renamed one of its files, say, or has a part of it already.
    Other(Footprint),
    Conflicts(Vec<String>),
}

/// Positions in the list of work. Without a second one, the conflict is with the target.
#[derive(Debug, PartialEq, Eq)]
pub struct Clash {
    pub first: usize,
    pub second: Option<usize>,
    pub paths: Vec<String>,
}

/// A piece of work as a commit on its base, and on the target's tip unless it conflicts with that.
struct Commits {
    own: ObjectId,
    on_tip: std::result::Result<ObjectId, Vec<String>>,
}

/// What two pieces of work are merged on.
#[derive(Clone, Copy, PartialEq)]
enum Ground {
    Tip,
    Base,
    TwoBases,
}

/// Returns the conflicts that a wanted piece of work has a part in.
pub fn predict(repository: &Repository, works: &mut [Work]) -> Result<Vec<Clash>> {
    if !works.iter().any(|work| work.is_wanted) {
        return Ok(Vec::new());
    }
    let (repository, _objects) = &repository.throwaway()?;
    let unknown = (0..works.len()).filter(|at| works[*at].footprints.is_none());
    let mut commits = commit(repository, works, unknown.collect())?;
    trace(repository, works, &commits)?;

    let couples = couples(works);
    let others = couples.iter().flat_map(|(first, second, _)| [*first, *second]);
    let others = others.filter(|at| !commits.contains_key(at)).collect();
    commits.extend(commit(repository, works, others)?);

    let with_target = works.iter().enumerate().filter_map(|(first, work)| {
        let OnTip::Conflicts(paths) = &work.footprints.as_ref()?.on_tip else { return None };
        work.is_wanted.then(|| Clash { first, second: None, paths: paths.clone() })
    });
    Ok(with_target.chain(among(repository, works, &commits, &couples)?).collect())
}

fn merge_all(repository: &Repository, pairs: &[(&ObjectId, &ObjectId)]) -> Result<Vec<Merge>> {
    let shares = pairs.chunks(pairs.len().div_ceil(8).max(MERGES_A_PROCESS));
    let merges = on_every_core(shares.collect(), |share| repository.merge_commits(share));
    Ok(merges.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// Makes the commits of the work at each of the positions `chosen`.
fn commit(
    repository: &Repository,
    works: &[Work],
    chosen: BTreeSet<usize>,
) -> Result<BTreeMap<usize, Commits>> {
    let behind = chosen.iter().copied().filter(|at| works[*at].trees.old != works[*at].tip);
    let behind = Vec::from_iter(behind.map(|at| (at, &works[at])));
    let mut tip_trees = BTreeMap::new();
    for tip in BTreeSet::from_iter(behind.iter().map(|(_, work)| &work.tip)) {
        tip_trees.insert(tip, repository.tree_of(tip)?);
    }
    let own = chosen.iter().map(|at| (&works[*at].trees.old, &works[*at].trees.new));
    let targets = behind.iter().map(|(_, work)| (&work.trees.old, &tip_trees[&work.tip]));
    let sides = repository.sides(&Vec::from_iter(own.chain(targets)))?;
    let (own, targets) = sides.split_at(chosen.len());
    let level = |own: &ObjectId| Commits { own: own.clone(), on_tip: Ok(own.clone()) };
    let mut commits = BTreeMap::from_iter(chosen.into_iter().zip(own.iter().map(level)));

    let pairs = targets.iter().zip(behind.iter().map(|(at, _)| &commits[at].own));
    let merges = merge_all(repository, &Vec::from_iter(pairs))?;
    let merged = behind.iter().zip(&merges).map(|((_, work), merge)| (&work.tip, &merge.tree));
    let merged = repository.sides(&Vec::from_iter(merged))?;
    for (((at, _), merge), merged) in behind.iter().zip(&merges).zip(merged) {
        let on_tip = if merge.clean { Ok(merged) } else { Err(merge.paths()) };
        commits.entry(*at).and_modify(|commits| commits.on_tip = on_tip);
    }
    Ok(commits)
}

/// Gives each piece of work that has `commits` its footprints.
fn trace(
    repository: &Repository,
    works: &mut [Work],
    commits: &BTreeMap<usize, Commits>,
) -> Result<()> {
    let all = commits.values().flat_map(|it| it.on_tip.iter().chain([&it.own]));
    let changes = repository.changes_of(&Vec::from_iter(all))?;
    let of = |commit| Footprint::of_changes(changes.get(commit).map_or(&[], Vec::as_slice));
    for (at, commits) in commits {
        let own = of(&commits.own);
        let on_tip = match commits.on_tip.as_ref().map(of) {
            Ok(same) if same == own => OnTip::Same,
            Ok(other) => OnTip::Other(other),
            Err(paths) => OnTip::Conflicts(paths.clone()),
        };
        works[*at].footprints = Some(Footprints { own, on_tip });
    }
    Ok(())
}

/// Returns the pairs that are wanted, and that their paths do not rule out.
fn couples(works: &[Work]) -> Vec<(usize, usize, Ground)> {
    fn reaches(Footprints { own, on_tip }: &Footprints) -> (Reach<'_>, Option<Reach<'_>>) {
        match on_tip {
            OnTip::Same => (own.reach(), Some(own.reach())),
            OnTip::Other(other) => (own.reach(), Some(other.reach())),
            OnTip::Conflicts(_) => (own.reach(), None),
        }
    }
    let reaches = Vec::from_iter(works.iter().map(|work| work.footprints.as_ref().map(reaches)));
    let ground = |first: usize, second: usize| {
        let (one, other) = (&works[first], &works[second]);
        if !(one.is_wanted || other.is_wanted) || one.target != other.target {
            return None;
        }
        match (reaches[first].as_ref()?, reaches[second].as_ref()?) {
            ((_, Some(ours)), (_, Some(theirs))) => ours.may_clash(theirs).then_some(Ground::Tip),
            ((ours, _), (theirs, _)) if one.trees.old == other.trees.old => {
                ours.may_clash(theirs).then_some(Ground::Base)
            }
            ((ours, _), (theirs, _)) => ours.shares_a_file(theirs).then_some(Ground::TwoBases),
        }
    };
    let pairs = (0..works.len()).flat_map(|at| (at + 1..works.len()).map(move |next| (at, next)));
    pairs.filter_map(|(first, second)| Some((first, second, ground(first, second)?))).collect()
}

fn among(
    repository: &Repository,
    works: &[Work],
    commits: &BTreeMap<usize, Commits>,
    couples: &[(usize, usize, Ground)],
) -> Result<Vec<Clash>> {
    let apart = couples.iter().filter(|(.., ground)| *ground == Ground::TwoBases);
    let moved =
        apart.map(|(first, second, _)| (&works[*second].trees.old, &works[*first].trees.new));
    let moved = repository.sides(&Vec::from_iter(moved))?;
    let mut moved = moved.iter();
    let pairs = couples.iter().map(|(first, second, ground)| {
        let (first, second) = (&commits[first], &commits[second]);
        match (ground, &first.on_tip, &second.on_tip) {
            (Ground::Tip, Ok(ours), Ok(theirs)) => (ours, theirs),
            (Ground::TwoBases, ..) => (moved.next().expect("one for each"), &second.own),
            _ => (&first.own, &second.own),
        }
    });
    let merges = merge_all(repository, &Vec::from_iter(pairs))?;
    let failed = couples.iter().zip(merges).filter(|(_, merge)| !merge.clean);
    let clashes = on_every_core(failed.collect(), |(&(first, second, ground), merge)| {
        let mut paths = merge.paths();
        // Across bases a merge also meets the target's own changes, which are not the other's doing.
        if ground == Ground::TwoBases {
            let both = [&works[first], &works[second]];
            paths = own_changes_merged(repository, both)?.map_or(paths, |merge| merge.paths());
            let footprints = both.map(|work| work.footprints.as_ref());
            paths.retain(|path| footprints.iter().flatten().all(|it| it.own.has(path)));
        }
        Ok((!paths.is_empty()).then_some(Clash { first, second: Some(second), paths }))
    });
    clashes.into_iter().filter_map(Result::transpose).collect()
}

/// Merges only what each has changed itself, if either's change also applies to the other's base.
fn own_changes_merged(
    repository: &Repository,
    [first, second]: [&Work; 2],
) -> Result<Option<Merge>> {
    for (moved, stays) in [(&first.trees, &second.trees), (&second.trees, &first.trees)] {
        let rebased = repository.merge(&moved.old, &stays.old, &moved.new)?;
        if rebased.clean {
            return repository.merge(&stays.old, &rebased.tree, &stays.new).map(Some);
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::fixture::{Fixture, numbered};

    /// Returns the trees of a change to `main`, which stays where it is.
    fn change(fixture: &Fixture, steps: &[&[&str]], written: &[(&str, &str)]) -> Trees {
        let old = fixture.git(&["rev-parse", "HEAD"]);
        steps.iter().for_each(|step| drop(fixture.git(step)));
        let new = fixture.repository.tree_of(&fixture.commit(written)).unwrap();
        fixture.git(&["reset", "--hard", &old]);
        Trees { old: ObjectId::new(old), new }
    }

    fn works(fixture: &Fixture, changes: &[Trees]) -> Vec<Work> {
        let work = |trees: &Trees| Work {
            target: "main".into(),
            tip: fixture.repository.tip("main").unwrap().unwrap(),
            trees: trees.clone(),
            footprints: None,
            is_wanted: true,
        };
        changes.iter().map(work).collect()
    }

    #[test]
    fn only_edits_to_the_same_lines_clash() {
        let fixture = Fixture::new(&[("a", &numbered(30, &[]))]);
        let edit = |edits: &[(usize, &str)]| change(&fixture, &[], &[("a", &numbered(30, edits))]);
        let clash = |first, second| Clash { first, second, paths: vec!["a".into()] };
        let mut changes = vec![edit(&[(1, "x")]), edit(&[(1, "y")]), edit(&[(30, "z")])];
        let mut all = works(&fixture, &changes);
        assert_eq!(predict(&fixture.repository, &mut all).unwrap(), [clash(0, Some(1))]);
        (all[0].is_wanted, all[1].is_wanted) = (false, false);
        assert_eq!(predict(&fixture.repository, &mut all).unwrap(), []);

        fixture.commit(&[("a", &numbered(30, &[(30, "user")]))]);
        changes.push(edit(&[(1, "x"), (30, "user")]));
        assert_eq!(
            predict(&fixture.repository, &mut works(&fixture, &changes)).unwrap(),
            [clash(2, None), clash(0, Some(1)), clash(1, Some(3))]
        );
    }

    #[test]
    fn no_pair_that_git_would_refuse_is_skipped() {
        let (one, two) = (numbered(30, &[]), "another\nfile\n");
        let fixture = Fixture::new(&[("d/e/one", &one), ("d/two", two), ("f", "f\n")]);
        let edited = numbered(30, &[(1, "x")]);
        let changes = [
            change(&fixture, &[&["mv", "d", "moved"]], &[]),
            change(&fixture, &[&["mv", "d/e", "d/g"]], &[]),
            change(&fixture, &[&["mv", "f", "d/e/f"]], &[]),
            change(&fixture, &[&["mv", "d/two", "new"]], &[]),
            change(&fixture, &[&["rm", "-r", "d"]], &[("d", "a file\n")]),
            change(&fixture, &[&["rm", "f"]], &[("f/below", "1\n")]),
            change(&fixture, &[], &[("d/e/one", &edited)]),
            change(&fixture, &[], &[("d/e/added", "1\n")]),
            change(&fixture, &[], &[("d/added", "1\n")]),
            change(&fixture, &[], &[("moved/two", "1\n")]),
            change(&fixture, &[], &[("new/below", "1\n")]),
            change(&fixture, &[], &[("f", "g\n")]),
        ];
        let mut refused = Vec::new();
        for (first, ours) in changes.iter().enumerate() {
            for (second, theirs) in changes.iter().enumerate().skip(first + 1) {
                let paths =
                    fixture.repository.merge(&ours.old, &ours.new, &theirs.new).unwrap().paths();
                refused.extend((!paths.is_empty()).then_some(Clash {
                    first,
                    second: Some(second),
                    paths,
                }));
            }
        }
        let mut all = works(&fixture, &changes);
        assert_eq!(predict(&fixture.repository, &mut all).unwrap(), refused);
        assert!(refused.len() > 10 && couples(&all).len() < 33, "{refused:?}");
    }

    #[test]
    fn a_file_that_the_target_renamed_is_one_file() {
        let fixture = Fixture::new(&[("old", &numbered(30, &[]))]);
        let before = change(&fixture, &[], &[("old", &numbered(30, &[(1, "x")]))]);
        fixture.git(&["mv", "old", "new"]);
        fixture.commit(&[]);
        let after = change(&fixture, &[], &[("new", &numbered(30, &[(1, "y")]))]);
        assert_eq!(
            predict(&fixture.repository, &mut works(&fixture, &[before, after])).unwrap(),
            [Clash { first: 0, second: Some(1), paths: vec!["new".into()] }]
        );
    }
}
