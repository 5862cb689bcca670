//! Works out an agent's commits anew, on the way from a branch's tip to a candidate.
//!
//! A person read the end of that way, and not its steps. So a step keeps only the files that the
//! candidate changes, and none may have a grave flag that the candidate lacks.

use std::collections::BTreeSet;

use super::candidate::Candidate;
use super::context::MARKER;
use super::flags::inspect;
use crate::base::{Code, Problem, Result};
use crate::git::{Index, ObjectId, Renames, Repository};
use crate::worktrees::api::{FlagCode, Trees, short_id};

/// What does harm by being in the history at all.
const GRAVE: [FlagCode; 2] = [FlagCode::Secret, FlagCode::LargeFile];

/// Returns each commit that still changes something, with the tree that it leaves.
pub fn trees(
    repository: &Repository,
    commits: &[ObjectId],
    candidate: &Candidate,
    finds_secret: &(dyn Fn(&str) -> bool + Sync),
) -> Result<Vec<(ObjectId, ObjectId)>> {
    let tip = &candidate.tip;
    let changes = |tree: &str| repository.changes(tip, tree, Renames::Ignore);
    let grave_flags = |old: &ObjectId, new: &ObjectId| {
        let trees = Trees { old: old.clone(), new: new.clone() };
        let mut flags = inspect(repository, &trees, finds_secret)?.1;
        flags.retain(|flag| GRAVE.contains(&flag.code));
        Ok::<_, Problem>(flags)
    };
    let read = BTreeSet::from_iter(changes(&candidate.tree)?.into_iter().map(|it| it.path));
    let seen = grave_flags(tip, &candidate.tree)?;
    let with_context = |tree: &str| {
        let git = repository.plumbing().args(["diff-tree", "-r", "--name-only", "-S", MARKER]);
        git.args([tip, tree]).text()
    };
    let read_with_context = with_context(&candidate.tree)?;
    let start = repository.tree_of(tip)?;
    let (mut whole, mut steps) = (start.clone(), Vec::<(ObjectId, ObjectId)>::new());
    for commit in commits {
        let merge = repository.merge(&repository.parent_of(commit)?, &whole, commit)?;
        if merge.conflicts.iter().any(|path| read.contains(path)) {
            let paths = merge.paths().join(", ");
            return Err(refusal(commit, &format!("conflicts with the target in {paths}")));
        }
        whole = merge.tree;
        let kept = changes(&whole)?.into_iter().filter(|change| read.contains(&change.path));
        let index = Index::of_tree(repository, tip)?;
        index.set(&Vec::from_iter(kept.map(|change| (change.path, change.new))), tip.len())?;
        let (before, tree) = (steps.last().map_or(&start, |step| &step.1), index.write_tree()?);
        let mut flags = grave_flags(before, &tree)?.into_iter();
        if let Some(flag) =
            flags.find(|it| !seen.iter().any(|own| (own.code, &own.path) == (it.code, &it.path)))
        {
            let cause =
                format!("has what the review does not show: {} {}", flag.path, flag.message);
            return Err(refusal(commit, &cause));
        }
        if with_context(&tree)?.lines().any(|path| !read_with_context.lines().any(|it| it == path))
        {
            return Err(refusal(commit, "has the context that Anvil wrote into its instructions"));
        }
        if tree != *before {
            steps.push((commit.clone(), tree));
        }
    }
    Ok(steps)
}

pub fn refusal(commit: &str, cause: &str) -> Problem {
    Problem::new(Code::CommitsNotKept, format!("The agent's commit {} {cause}", short_id(commit)))
        .hint("Nothing was changed. Integrate it as one commit.")
}
