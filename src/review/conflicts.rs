//! Predicts conflicts by really merging: each worktree with its target, and with each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::git::{GitPath, Merge, Renames, Repository};
use crate::model::Result;
use crate::model::review::Trees;

/// What one worktree has changed since its base.
pub struct Work {
    pub target: String,
    pub trees: Trees,
}

/// Positions in the list of work. Without a second one, the conflict is with the target.
#[derive(Debug, PartialEq, Eq)]
pub struct Clash {
    pub first: usize,
    pub second: Option<usize>,
    pub paths: Vec<String>,
}

/// Work that is ready to be merged.
struct Side<'a> {
    position: usize,
    work: &'a Work,
    commit: String,
    /// The same work as a commit on the target's tip, unless it conflicts with it.
    on_tip: Option<String>,
    files: BTreeSet<GitPath>,
    /// The files, and every folder above them.
    reach: BTreeSet<GitPath>,
}

/// Returns the conflicts among `works`: all of them, or those of the work at `focus`.
pub fn predict(
    repository: &Repository,
    works: &[Work],
    focus: Option<usize>,
) -> Result<Vec<Clash>> {
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for (position, work) in works.iter().enumerate() {
        by_target.entry(&work.target).or_default().push((position, work));
    }
    let mut clashes = Vec::new();
    for (target, works) in by_target {
        if let Some(tip) = repository.tip(target)? {
            clashes.extend(on_one_target(repository, &tip, &works, focus)?);
        }
    }
    Ok(clashes)
}

fn on_one_target(
    repository: &Repository,
    tip: &str,
    works: &[(usize, &Work)],
    focus: Option<usize>,
) -> Result<Vec<Clash>> {
    let wanted = |position| focus.is_none_or(|focus| focus == position);
    if !works.iter().any(|(position, _)| wanted(*position))
        || matches!(works, [(_, only)] if only.trees.old == tip)
    {
        return Ok(Vec::new());
    }
    let mut sides = Vec::new();
    for &(position, work) in works {
        let changes = repository.changes(&work.trees.old, &work.trees.new, Renames::Ignore)?;
        let files: BTreeSet<_> = changes.into_iter().map(|change| change.path).collect();
        if !files.is_empty() {
            let commit = repository.side(&work.trees.old, &work.trees.new)?;
            let reach = files.iter().flat_map(GitPath::ancestors).collect();
            let on_tip = (work.trees.old == tip).then(|| commit.clone());
            sides.push(Side { position, work, commit, on_tip, files, reach });
        }
    }

    let mut clashes = Vec::new();
    let behind: Vec<_> = sides.iter_mut().filter(|side| side.on_tip.is_none()).collect();
    let pairs = behind
        .iter()
        .map(|side| Ok((repository.side(&side.work.trees.old, tip)?, side.commit.clone())));
    let merges = repository.merge_commits(&pairs.collect::<Result<Vec<_>>>()?)?;
    for (side, merge) in behind.into_iter().zip(merges) {
        if merge.clean {
            side.on_tip = Some(repository.side(tip, &merge.tree)?);
        } else if wanted(side.position) {
            clashes.push(Clash { first: side.position, second: None, paths: merge.paths() });
        }
    }

    let (mut couples, mut pairs) = (Vec::new(), Vec::new());
    for (at, first) in sides.iter().enumerate() {
        for second in
            sides[at + 1..].iter().filter(|it| wanted(first.position) || wanted(it.position))
        {
            if may_collide(first, second) {
                pairs.push(commits_to_merge(repository, first, second)?);
                couples.push((first, second));
            }
        }
    }
    for ((first, second), merge) in couples.into_iter().zip(repository.merge_commits(&pairs)?) {
        let paths = own_conflicts(first, second, merge);
        if !paths.is_empty() {
            clashes.push(Clash { first: first.position, second: Some(second.position), paths });
        }
    }
    Ok(clashes)
}

/// Whether they share a file, or a folder that one of them might have renamed or replaced.
fn may_collide(first: &Side<'_>, second: &Side<'_>) -> bool {
    // Across bases, one file may go by two names.
    first.work.trees.old != second.work.trees.old || !first.reach.is_disjoint(&second.reach)
}

fn commits_to_merge(
    repository: &Repository,
    first: &Side<'_>,
    second: &Side<'_>,
) -> Result<(String, String)> {
    Ok(match (&first.on_tip, &second.on_tip) {
        (Some(first), Some(second)) => (first.clone(), second.clone()),
        _ if first.work.trees.old == second.work.trees.old => {
            (first.commit.clone(), second.commit.clone())
        }
        _ => {
            (repository.side(&second.work.trees.old, &first.work.trees.new)?, second.commit.clone())
        }
    })
}

/// Across bases a merge also meets the target's own changes, which are not the other's doing.
fn own_conflicts(first: &Side<'_>, second: &Side<'_>, mut merge: Merge) -> Vec<String> {
    let share_a_base = first.work.trees.old == second.work.trees.old
        || (first.on_tip.is_some() && second.on_tip.is_some());
    merge
        .conflicts
        .retain(|path| share_a_base || (first.files.contains(path) && second.files.contains(path)));
    merge.paths()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::fixture::{Fixture, numbered};

    #[test]
    fn only_edits_to_the_same_lines_clash() {
        let fixture = Fixture::new(&[("a", &numbered(30, &[]))]);
        let work = |edits: &[(usize, &str)]| {
            let old = fixture.git(&["rev-parse", "HEAD"]);
            let new = fixture.commit(&[("a", &numbered(30, edits))]);
            fixture.git(&["reset", "--hard", &old]);
            Work { target: "main".into(), trees: Trees { old, new } }
        };
        let clash = |first, second| Clash { first, second, paths: vec!["a".into()] };
        let mut works = vec![work(&[(1, "x")]), work(&[(1, "y")]), work(&[(30, "z")])];
        assert_eq!(predict(&fixture.repository, &works, None).unwrap(), [clash(0, Some(1))]);
        assert_eq!(predict(&fixture.repository, &works, Some(2)).unwrap(), []);

        fixture.commit(&[("a", &numbered(30, &[(30, "user")]))]);
        works.push(work(&[(1, "x"), (30, "user")]));
        assert_eq!(
            predict(&fixture.repository, &works, None).unwrap(),
            [clash(2, None), clash(0, Some(1)), clash(1, Some(3))]
        );
    }
}
