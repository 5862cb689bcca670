//! Creates a session's worktree, and gets it ready for each turn.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::api::{Uncommitted, Worktree, WorktreeStatus};
use super::checks::set_up;
use super::hooks::after_checkout;
use super::lookup::{open_folder, recorded_review, recorded_trees, require_worktree};
use super::review::uncommitted::{self, Changes};
use super::review::{self, Folder, Placement, Provisions, Spare, instructions};
use super::spares;
use super::tables::Unfinished;
use super::unfinished::finish_work;
use crate::base::event::{Observation, ObservationKind};
use crate::base::text::first_few;
use crate::base::{Cannot, Code, Problem, Result, SessionId};
use crate::config::Config;
use crate::git::ObjectId;
use crate::protocol::Context;
use crate::sessions::api::Session;
use crate::store::SessionLock;

/// Where new worktrees start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    commit: ObjectId,
    target: Option<String>,
    /// The files in which `commit` holds the user's uncommitted work.
    uncommitted: Vec<String>,
    /// Whether it stands for the target's tip, wherever that is.
    is_tip: bool,
    /// The session whose result `commit` holds.
    result_of: Option<String>,
}

impl Base {
    fn at(commit: ObjectId, target: Option<String>) -> Self {
        Self { commit, target, uncommitted: Vec::new(), is_tip: false, result_of: None }
    }

    /// Returns a session's latest review as a base. What of it has not landed is carried along.
    pub fn result_of(cx: &Context, id: &SessionId) -> Result<Self> {
        let (repository, worktree) = (cx.project.repository()?, require_worktree(cx, id)?);
        let review = cx.store.read(|tx| tx.latest_review_summary(id))?;
        if let Some(review) = review.filter(|it| it.base == worktree.base && it.size.files > 0) {
            super::pruning::require_kept(cx, id, review.number)?;
        }
        let work = recorded_trees(cx, &worktree)?;
        let commit =
            uncommitted::keep(repository, &work.new, &work.old, Some(&worktree.first_name))?;
        if commit != work.old {
            return Ok(Self {
                result_of: Some(worktree.name),
                ..Self::at(commit, worktree.target)
            });
        }
        let tip = worktree.target.as_ref().map(|target| repository.tip(target)).transpose()?;
        let commit = match worktree.landed.zip(tip.flatten()) {
            // What was merged on a forge may not have been pulled yet.
            Some((landed, tip)) if repository.is_ancestor(&landed, &tip)? => {
                uncommitted::next_base(repository, &commit, &tip)?
            }
            _ => commit,
        };
        Ok(Self::at(commit, worktree.target))
    }

    /// Keeps its commit from `git gc`, for a session that starts later.
    pub fn keep_for_later(&self, cx: &Context) -> Result<()> {
        if self.is_tip && self.target.is_some() {
            return Ok(());
        }
        cx.project.repository()?.set_ref(&format!("refs/anvil/bases/{}", self.commit), &self.commit)
    }

    /// Returns it for a session that starts later, when its branch may have moved.
    pub fn as_of_now(&self, cx: &Context) -> Result<Self> {
        match self.target.as_deref().filter(|_| self.is_tip) {
            Some(branch) => check_base(cx, Some(branch)).map_err(|problem| {
                problem.hint("`anvil tasks retry` starts it from the branch that is checked out.")
            }),
            None => Ok(self.clone()),
        }
    }

    pub(super) fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    pub fn commit(&self) -> &str {
        &self.commit
    }

    /// Adds the user's staged, unstaged and untracked files. Their checkout stays as it is.
    pub fn with_uncommitted(self, cx: &Context, config: &Config) -> Result<Self> {
        let repository = cx.project.repository()?;
        if repository.commit_of("HEAD")?.as_ref() != Some(&self.commit) {
            return Err(Problem::usage(
                "Your uncommitted work is on another commit than that base",
            )
            .hint("Leave out one of the two, or check the base out first."));
        }
        let changes = Changes::of_checkout(repository, &config.worktree.copy)?;
        let uncommitted = changes.listed().files;
        Ok(Self {
            commit: changes.commit_on(repository, &self.commit)?,
            uncommitted,
            is_tip: false,
            ..self
        })
    }
}

pub fn list_uncommitted(cx: &Context) -> Result<Uncommitted> {
    Ok(Changes::of_checkout(cx.project.repository()?, &cx.config()?.worktree.copy)?.listed())
}

/// Refuses a project without a repository or a commit, and a base that names no commit.
pub fn check_base(cx: &Context, base: Option<&str>) -> Result<Base> {
    let repository = cx.project.repository()?;
    if let Some(branch) = base
        && let Some(commit) = repository.tip(branch)?
        && repository.is_branch_name(branch)?
    {
        return Ok(Base { is_tip: true, ..Base::at(commit, Some(branch.to_owned())) });
    }
    match (repository.commit_of(base.unwrap_or("HEAD"))?, base) {
        (Some(commit), _) => {
            Ok(Base { is_tip: base.is_none(), ..Base::at(commit, repository.branch()) })
        }
        (None, Some(base)) => {
            Err(Problem::new(Code::BaseNotFound, format!("`{base}` names no commit"))
                .hint("Give --base a branch, a tag or a commit of this repository."))
        }
        (None, None) => Err(Problem::new(
            Code::NoCommits,
            "The repository has no commits for a worktree to start from",
        )
        .hint("Make one with `git add -A && git commit`, then try again.")),
    }
}

/// Refuses to start in a part of a monorepo that a worktree made from `base` would lack.
pub fn check_area(cx: &Context, base: &Base) -> Result<()> {
    let Some(area) = &cx.project.area else { return Ok(()) };
    if cx.project.repository()?.resolve(&format!("{}:{area}", base.commit))?.is_some() {
        return Ok(());
    }
    let message = format!("{area} is not in the commit that the session would start from");
    Err(Problem::new(Code::BaseNotFound, message)
        .hint("Commit it, add --uncommitted, or start from the top of the repository."))
}

/// Refuses a context path that would leave a worktree made from `base`.
pub fn check_context_path(cx: &Context, base: &Base, path: &str) -> Result<()> {
    review::check_context_path(cx.project.repository()?, &base.commit, path)
}

/// What a new worktree needs, and can have before it has a name.
pub struct Groundwork {
    prefix: String,
    claimed: Option<SessionLock>,
    spare: Option<Spare>,
}

impl Groundwork {
    /// It runs git, so ask before a session is stored: a kill in between would lose that session.
    /// The spare catches up with `base` meanwhile.
    pub fn lay(cx: &Context, config: &Config, base: &Base) -> Result<Self> {
        let (repository, claimed) = (cx.project.repository()?, spares::claim(cx, config));
        let parent = config.worktree.parent(repository);
        let spare = claimed.as_ref().and_then(|_| Spare::open(repository, &parent, &base.commit));
        Ok(Self { prefix: branch_prefix(cx, config)?, claimed, spare })
    }

    /// Like [`worktree_names_in_use`].
    pub fn names_in_use(&self, cx: &Context, config: &Config) -> Result<HashSet<String>> {
        names_under(cx, config, &self.prefix)
    }
}

pub(super) fn branch_prefix(cx: &Context, config: &Config) -> Result<String> {
    cx.project.repository()?.branch_prefix(config.worktree.branch_prefix.as_deref())
}

/// Returns the names that a branch, a folder or a saved review already has.
pub fn worktree_names_in_use(cx: &Context, config: &Config) -> Result<HashSet<String>> {
    names_under(cx, config, &branch_prefix(cx, config)?)
}

fn names_under(cx: &Context, config: &Config, prefix: &str) -> Result<HashSet<String>> {
    let repository = cx.project.repository()?;
    let (prefix, refs) =
        (format!("refs/heads/{prefix}"), repository.refs(&["refs/heads", "refs/anvil"])?);
    let of_refs = refs.iter().filter_map(|name| match name.strip_prefix("refs/anvil/") {
        Some(saved) => saved.split('/').nth(1),
        None => name.strip_prefix(&prefix)?.split('/').next(),
    });
    let of_refs = of_refs.map(str::to_owned);
    let folders = std::fs::read_dir(config.worktree.parent(repository)).into_iter().flatten();
    Ok(of_refs
        .chain(folders.filter_map(|folder| folder.ok()?.file_name().into_string().ok()))
        .collect())
}

/// Makes and records the worktree, or leaves nothing behind. The caller holds the lock.
pub fn create_worktree(
    cx: &Context,
    config: &Config,
    session: &Session,
    base: &Base,
    Groundwork { prefix, claimed, spare }: Groundwork,
) -> Result<Worktree> {
    let repository = cx.project.repository()?;
    let worktree = Worktree {
        session_id: session.id.clone(),
        name: session.name.clone(),
        first_name: session.name.clone(),
        path: config.worktree.parent(repository).join(&session.name),
        branch: format!("{prefix}{}", session.name),
        status: WorktreeStatus::Active,
        target: base.target.clone(),
        base: base.commit.clone(),
        missing: false,
        adopted: false,
        landed: None,
        conflicts: Vec::new(),
        pull_request: None,
        disk_bytes: None,
    };
    // Recorded first, so that a checkout that is cut short can be cleared away and made again.
    cx.store.write(|tx| tx.create_worktree(&worktree, cx.root()))?;
    let create = || create_folder(cx, config, &worktree, spare);
    let folder = match noting_creation(cx, &session.id, create) {
        Ok(folder) => folder,
        Err(problem) => {
            return cx.store.write(|tx| tx.delete_worktree(&session.id)).and(Err(problem));
        }
    };
    if let Err(problem) = spares::replenish(cx, config, claimed, &folder) {
        tracing::warn!(%problem, "no spare is being made");
    }
    let path = folder.path().to_owned();
    if path != worktree.path {
        cx.store.write(|tx| tx.set_worktree_place(&session.id, &path, cx.root()))?;
    }
    if !base.uncommitted.is_empty() {
        let notice = format!(
            "It starts from your uncommitted work in {}, which will not land with its own.",
            first_few(&base.uncommitted)
        );
        cx.record(&session.id, &Observation::new(ObservationKind::Notice, notice))?;
    }
    if let Some(name) = &base.result_of {
        let notice =
            format!("It starts from the result of {name}, which will not land with its own.");
        cx.record(&session.id, &Observation::new(ObservationKind::Notice, notice))?;
    }
    Ok(Worktree { path, ..worktree })
}

pub(super) fn create_folder(
    cx: &Context,
    config: &Config,
    worktree: &Worktree,
    spare: Option<Spare>,
) -> Result<Folder> {
    let Worktree { first_name: name, path, branch, base, .. } = worktree;
    let placement = Placement { name, path, branch: Some(branch), commit: base };
    let repository = cx.project.repository()?;
    let copy = &instructions::added_to(repository, &config.worktree.copy)?;
    let provisions = Provisions { copy, warm: &config.worktree.warm, spare };
    let (folder, notices) = Folder::create_with(repository, &placement, provisions)?;
    for notice in notices {
        let notice = Observation::new(ObservationKind::Notice, notice);
        let _the_worktree_matters_more = cx.record(&worktree.session_id, &notice);
    }
    Ok(folder)
}

/// Runs the first checkout under a note, by which the next command clears up after a kill.
fn noting_creation(
    cx: &Context,
    id: &SessionId,
    create: impl FnOnce() -> Result<Folder>,
) -> Result<Folder> {
    cx.store.begin(id, &Unfinished::Creation)?;
    let created = create();
    cx.store.finish(id);
    created
}

/// Returns whether its first checkout was cut short, so that nothing has ever been in it.
fn is_unmade(cx: &Context, worktree: &Worktree) -> Result<bool> {
    Ok(worktree.missing
        && !worktree.adopted
        && !Folder::has_remains(cx.project.repository()?, &worktree.first_name)
        && recorded_review(cx, &worktree.session_id, None)?.is_none())
}

/// Refuses a follow-up whose worktree is discarded or gone.
pub fn check_follow_up(cx: &Context, session: &Session) -> Result<()> {
    let worktree = require_worktree(cx, &session.id)?;
    if is_unmade(cx, &worktree)? { Ok(()) } else { open_folder(cx, &worktree).map(drop) }
}

/// Makes the worktree active for a turn, and runs its set-up if that has not succeeded yet.
pub async fn prepare_worktree(
    cx: &Context,
    config: &Config,
    session: &Session,
    _lock: &SessionLock,
) -> Result<Worktree> {
    finish_work(cx, &session.id)?;
    let mut worktree = require_worktree(cx, &session.id)?;
    let was_unmade = is_unmade(cx, &worktree)?;
    if was_unmade {
        let folder =
            noting_creation(cx, &session.id, || create_folder(cx, config, &worktree, None))?;
        cx.store.write(|tx| tx.set_worktree_place(&session.id, folder.path(), cx.root()))?;
        worktree = require_worktree(cx, &session.id)?;
    }
    let mut folder = open_folder(cx, &worktree)?;
    if worktree.status != WorktreeStatus::Active {
        folder.mend(&worktree.branch)?;
        cx.store.write(|tx| tx.set_worktree_status(&session.id, WorktreeStatus::Active))?;
    }
    let is_new = (session.turns <= 1 || was_unmade) && !folder.is_set_up();
    let is_untouched = |folder: &Folder| {
        Ok::<_, Problem>(
            folder.snapshot()?.tree == cx.project.repository()?.tree_of(folder.base())?,
        )
    };
    if is_new || (folder.owes_hook() && is_untouched(&folder)?) {
        after_checkout(cx, config, session, &mut folder).await?;
    }
    if let Some(line) = config.worktree.setup.as_ref().filter(|_| !folder.is_set_up()) {
        cx.record(
            &session.id,
            &Observation::new(ObservationKind::Notice, format!("Setting up the worktree: {line}")),
        )?;
    }
    set_up(cx, config, session, &mut folder).await?;
    let empty = if session.turns <= 1 { folder.empty_submodules()? } else { Vec::new() };
    if !empty.is_empty() {
        let notice = format!(
            "These submodules are empty, since your checkout lacks them or their commits: {}. \
             For the next session, run `git submodule update --init --recursive` there.",
            first_few(&empty)
        );
        cx.record(&session.id, &Observation::new(ObservationKind::Notice, notice))?;
    }
    Ok(Worktree { status: WorktreeStatus::Active, ..worktree })
}

/// Makes sure of the folder in which an agent starts, which an earlier turn may have removed or replaced.
pub fn make_area(worktree: &Path, area: &str) -> Result<()> {
    if Path::new(area)
        .ancestors()
        .any(|step| step.file_name().is_some() && worktree.join(step).is_symlink())
    {
        let message = format!("The agent starts in {area}, which now lies behind a link");
        return Err(Problem::new(Code::PathRefused, message)
            .hint(format!("Remove the link in {}, then try again.", worktree.display())));
    }
    std::fs::create_dir_all(worktree.join(area)).cannot(format_args!("make {area}"))
}

/// Writes the marked block into `path` of the worktree, and returns the file's full path.
pub fn inject_context(
    cx: &Context,
    session: &Session,
    path: &str,
    context: &str,
) -> Result<PathBuf> {
    open_folder(cx, &require_worktree(cx, &session.id)?)?.inject_context(path, context)
}
