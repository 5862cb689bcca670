//! Worktrees that someone else made: which can be adopted, and what their changes count from.
//!
//! Anvil never moves or removes such a folder, and never writes its branch, its head or its index.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::api::{Adoptable, Worktree, WorktreeChange, WorktreeStatus, short_id};
use super::lookup::{list, worktree_event};
use super::prepare::{branch_prefix, check_base};
use super::review::Folder;
use crate::base::{Code, Problem, Result};
use crate::git::{ObjectId, Repository};
use crate::protocol::Context;
use crate::sessions::api::Session;
use crate::store::Tx;

/// Stands for the branch of a worktree that has none.
const DETACHED: &str = "detached-head";

/// Names the ref at the last commit whose message has landed. Its branch keeps such commits.
pub(super) const LANDED_HEAD: &str = "landed-head";

/// A linked worktree of this repository that no session has.
pub struct Foreign {
    pub path: PathBuf,
    pub branch: Option<String>,
    /// When git made it.
    pub made: SystemTime,
    entry: String,
    head: ObjectId,
}

fn refusal(message: String, hint: impl Into<String>) -> Problem {
    Problem::new(Code::NotAdoptable, message).hint(hint)
}

fn main_checkout(path: &Path) -> Problem {
    refusal(
        format!("{} is your own checkout, where work lands", path.display()),
        "Name a folder of `git worktree add`. To hand an agent your work here, use `anvil run --uncommitted`.",
    )
}

/// Refuses any folder but the top of a linked worktree that is free, and is not the project's root.
pub fn find_foreign(cx: &Context, folder: &Path) -> Result<Foreign> {
    const LISTS: &str = "`git worktree list` shows this repository's worktrees.";
    let repository = cx.project.repository()?;
    let Some(path) = cx.root().join(folder).canonicalize().ok().filter(|it| it.is_dir()) else {
        let message = format!("There is no folder {}", folder.display());
        return Err(Problem::new(Code::WorktreeMissing, message).hint(LISTS));
    };
    let shown = path.display();
    let found = Repository::discover(&path).map_err(|problem| {
        problem.hint("If it or its repository was moved, run `git worktree repair` there.")
    })?;
    let Some(found) = found else {
        return Err(refusal(format!("{shown} is in no git repository"), LISTS));
    };
    let (top, own) = (found.checkout.display(), found.git_dir()?);
    if found.common_dir.canonicalize().ok() != repository.common_dir.canonicalize().ok() {
        let message =
            format!("{shown} belongs to another repository, {}", found.common_dir.display());
        return Err(refusal(message, "Run Anvil in that repository, or name it with --project."));
    }
    if own == found.common_dir || found.checkout == cx.root() {
        return Err(main_checkout(&found.checkout));
    }
    let mut taken = list(cx)?.into_iter().map(|row| row.worktree);
    if let Some(Worktree { name, .. }) =
        taken.find(|it| it.path == found.checkout && it.status != WorktreeStatus::Discarded)
    {
        return Err(Problem::new(
            Code::AlreadyAdopted,
            format!("{top} is the worktree of {name} already"),
        )
        .hint(format!("`anvil worktrees harvest {name}` reviews it as it is now.")));
    }
    if found.checkout != path {
        let message = format!("{shown} is only a part of the worktree {top}");
        return Err(refusal(message, format!("Adopt all of it: {top}")));
    }
    let entry = own.file_name().and_then(|it| it.to_str()).unwrap_or_default().to_owned();
    let listed = repository.checkouts()?.into_iter();
    if entry.is_empty() || !listed.filter_map(|(it, _)| it.canonicalize().ok()).any(|it| it == path)
    {
        let message = format!("Git does not list {shown}, so it was moved or copied by hand");
        return Err(refusal(message, "If it was moved, run `git worktree repair` there."));
    }
    if is_scratch(repository, &path) {
        let message = format!("{shown} is a scratch worktree of Anvil's own");
        return Err(refusal(message, "It goes away when its tests end."));
    }
    let Some(head) = found.commit_of("HEAD")? else {
        return Err(Problem::new(Code::NoCommits, format!("The branch in {shown} has no commits"))
            .hint("Adopt a worktree that started from a branch of yours."));
    };
    let made = own.join("commondir").metadata().and_then(|it| it.modified());
    let (made, branch) = (made.unwrap_or(SystemTime::UNIX_EPOCH), found.branch());
    Ok(Foreign { path, branch, made, entry, head })
}

/// Anvil keeps notes of each worktree that it makes, under the folder's name.
fn is_scratch(repository: &Repository, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Folder::open(repository, &name, path).is_ok()
}

pub fn list_adoptable(cx: &Context) -> Result<Vec<Adoptable>> {
    let (repository, rows) = (cx.project.repository()?, list(cx)?);
    let is_free = |path: &PathBuf| {
        let mut taken = rows.iter().filter(|it| it.worktree.status != WorktreeStatus::Discarded);
        path != cx.root()
            && taken.all(|it| it.worktree.path != *path)
            && !is_scratch(repository, path)
    };
    let linked = repository.checkouts()?.into_iter().filter(|(it, _)| it.join(".git").is_file());
    Ok(linked
        .filter(|(path, _)| is_free(path))
        .map(|(path, branch)| Adoptable { path, branch })
        .collect())
}

impl Foreign {
    /// Returns the branch that its work lands on, and the commit at which it left that.
    ///
    /// Unless one is `named`, that is the checked-out branch, or the default one if it left that later.
    pub fn origin(&self, cx: &Context, named: Option<&str>) -> Result<(Option<String>, ObjectId)> {
        let repository = cx.project.repository()?;
        let given = check_base(cx, named)?;
        let mut candidates = vec![(given.target().map(str::to_owned), given.commit().to_owned())];
        if named.is_none() {
            let remote = ["symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"];
            let remote = repository.git().args(remote).answer()?.unwrap_or_default();
            for name in remote.strip_prefix("origin/").into_iter().chain(["main", "master"]) {
                candidates
                    .extend(repository.tip(name)?.map(|tip| (Some(name.into()), tip.to_string())));
            }
        }
        let is_own = |target: &Option<String>| target.is_some() && *target == self.branch;
        let mut best: Option<(Option<String>, ObjectId)> = None;
        for (target, tip) in candidates.into_iter().filter(|(target, _)| !is_own(target)) {
            // Tools start a worktree from what was fetched, which the branch itself may lag behind.
            let upstream = target.iter().filter(|_| named.is_none() || named == target.as_deref());
            let upstream = upstream.map(|name| format!("{name}@{{upstream}}"));
            let forks = [tip].into_iter().chain(upstream);
            for fork in forks.filter_map(|tip| repository.merge_base(&self.head, &tip).transpose())
            {
                let fork = fork?;
                let is_later = match &best {
                    Some((_, known)) => *known != fork && repository.is_ancestor(known, &fork)?,
                    None => true,
                };
                if is_later {
                    best = Some((target.clone(), fork));
                }
            }
        }
        best.ok_or_else(|| {
            let other = named.unwrap_or("your checkout");
            let message =
                format!("The work in {} did not branch off from {other}", self.path.display());
            Problem::new(Code::BaseNotFound, message)
                .hint("Name the branch that it should land on with --base.")
        })
    }

    /// Returns the subject of its first commit after `base`.
    pub fn first_subject(&self, cx: &Context, base: &str) -> Result<Option<String>> {
        let git =
            cx.project.repository()?.plumbing().args(["rev-list", "--reverse", "--no-merges"]);
        let git = git.args(["--no-commit-header", "--encoding=UTF-8", "--format=%s"]);
        let subjects = git.args([&format!("{base}..{}", self.head), "--"]).text()?;
        Ok(subjects.lines().next().map(str::to_owned))
    }

    /// Records it as the worktree of a new session.
    pub fn record(
        &self,
        (cx, tx): (&Context, &Tx),
        session: &Session,
        (target, base): (Option<String>, ObjectId),
    ) -> Result<()> {
        let lands = target.as_ref().map(|it| format!(", and land on {it}")).unwrap_or_default();
        let summary = format!(
            "Adopted {}. Its changes count from {}{lands}",
            self.path.display(),
            short_id(&base)
        );
        tx.append(&session.id, &worktree_event(cx, WorktreeChange::Adopted, summary, Some(&base)))?;
        let worktree = Worktree {
            session_id: session.id.clone(),
            name: session.name.clone(),
            first_name: session.name.clone(),
            path: self.path.clone(),
            branch: self.branch.as_deref().unwrap_or(DETACHED).into(),
            status: WorktreeStatus::Ready,
            target,
            base,
            missing: false,
            adopted: true,
            landed: None,
            conflicts: Vec::new(),
            pull_request: None,
            disk_bytes: None,
        };
        tx.create_worktree(&worktree, cx.root())
    }

    /// Makes Anvil's notes of its files, under the first name of its session.
    pub fn take_up(&self, cx: &Context, name: &str) -> Result<()> {
        let (repository, branch) =
            (cx.project.repository()?, self.branch.as_deref().unwrap_or(DETACHED));
        Folder::adopt(repository, name, (&self.path, &self.entry), (branch, &self.head))
            .or_else(|problem| Folder::let_go(repository, name).and(Err(problem)))
    }
}

/// Adopts the folder of a discarded worktree again, and returns whether it is still there for that.
/// If it is not, the worktree becomes one of Anvil's own, with a new place and a new branch.
pub(super) fn adopt_again(cx: &Context, worktree: &mut Worktree) -> Result<bool> {
    let (config, id, name) = (cx.config()?, &worktree.session_id, &worktree.first_name);
    if worktree.path.join(".git").exists() {
        find_foreign(cx, &worktree.path)?.take_up(cx, name)?;
        let event = worktree_event(
            cx,
            WorktreeChange::Restored,
            "Adopted again, as it is now".into(),
            None,
        );
        let status = WorktreeStatus::Ready;
        cx.store
            .write(|tx| tx.set_worktree_status(id, status).and_then(|()| tx.append(id, &event)))?;
        return Ok(true);
    }
    let repository = cx.project.repository()?;
    let branch = format!("{}{name}", branch_prefix(cx, &config)?);
    let path = config.worktree.parent(repository).join(name);
    // From the next step on, a branch of that name would be Anvil's to delete.
    repository.require_new_branch(&branch)?;
    Folder::let_go(repository, name)?;
    cx.store.write(|tx| tx.end_adoption(id, &path, &branch))?;
    (worktree.path, worktree.branch, worktree.adopted) = (path, branch, false);
    Ok(false)
}

/// Returns whether it is on another branch now, or forks from `target` before its base does.
/// Counted from that base, what it never had would look deleted.
pub(super) fn has_left_base(
    repository: &Repository,
    worktree: &Worktree,
    target: &str,
    fork: &str,
) -> Result<bool> {
    let is_elsewhere = |(path, branch): &(PathBuf, Option<String>)| {
        *path == worktree.path && branch.as_deref().unwrap_or(DETACHED) != worktree.branch
    };
    let own = repository.merge_base(&worktree.base, &format!("refs/heads/{target}"))?;
    Ok(own.is_some_and(|own| own != fork) || repository.checkouts()?.iter().any(is_elsewhere))
}

/// Says what its owner does in place of an update.
pub(super) fn how_to_update(Worktree { name, path, .. }: &Worktree, target: &str) -> String {
    let path = path.display();
    format!(
        "Merge {target} or rebase onto it in {path}, then run `anvil worktrees harvest {name}`."
    )
}

pub(super) fn refuse_update(worktree: &Worktree, target: &str) -> Problem {
    let name = &worktree.name;
    let message =
        format!("{name} is adopted, and an update would move a branch that is not Anvil's");
    Problem::new(Code::WorktreeForeign, message).hint(how_to_update(worktree, target))
}
