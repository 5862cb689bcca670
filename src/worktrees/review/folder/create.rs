//! Makes a worktree, or leaves nothing behind.

use std::fs;
use std::path::{Component, Path};
use std::time::{Duration, SystemTime};

use super::{Folder, Memory, birth, remove_all};
use crate::base::{Cannot, Code, Problem, Result};
use crate::git::{GitPath, Index, ObjectId, Repository, records};
use crate::worktrees::review::Spare;
use crate::worktrees::review::loan::warm::{self, Warming};

pub(super) const BRANCH_NOTE: &str = "branch";

/// Where a new worktree goes, and what it starts from.
pub struct Placement<'a> {
    pub name: &'a str,
    pub path: &'a Path,
    /// A new branch. A scratch worktree has none.
    pub branch: Option<&'a str>,
    pub commit: &'a str,
}

/// What a new worktree gets beside its commit, and may be made from.
#[derive(Default)]
pub struct Provisions<'a> {
    /// Globs of the user's untracked files, and of their build folders.
    pub copy: &'a [String],
    pub warm: &'a [String],
    pub spare: Option<Spare>,
}

impl Folder {
    /// Checks out `placement`, then copies in the user's untracked files that match `copy`.
    pub fn create(
        repository: &Repository,
        placement: &Placement<'_>,
        copy: &[String],
    ) -> Result<Self> {
        let provisions = Provisions { copy, ..Provisions::default() };
        Self::create_with(repository, placement, provisions).map(|(folder, _)| folder)
    }

    /// Like [`Self::create`]. Also returns a notice for each warm folder that it lacks.
    pub fn create_with(
        repository: &Repository,
        placement: &Placement<'_>,
        Provisions { copy, warm, spare }: Provisions<'_>,
    ) -> Result<(Self, Vec<String>)> {
        require_inside("warm", warm)?;
        let (copies, warm) = (matching(repository, copy)?, warm::folders(repository, warm));
        let Placement { name, path, branch, commit } = *placement;
        branch.into_iter().try_for_each(|branch| repository.require_new_branch(branch))?;
        let parent = path.parent().unwrap_or(path);
        let had_parent = parent.exists();
        let made = fs::create_dir_all(parent)
            .and_then(|()| {
                // An empty one is what a start that was killed at once leaves.
                let _not_empty_or_not_there = fs::remove_dir(path);
                fs::create_dir(path)
            })
            .and_then(|()| path.canonicalize());
        let path = &made.cannot(format_args!("make the worktree {}", path.display())).map_err(
            |problem| {
                problem.hint(
                "Move what is in the way, or set `folder` under [worktree] in .anvil/config.toml.",
            )
            },
        )?;
        let memory =
            Memory { baseline: ObjectId::new(commit), born: birth(path), ..Memory::default() };
        let mut folder = Self {
            repository: repository.clone(),
            name: name.to_owned(),
            path: path.to_owned(),
            memory,
        };
        match folder.fill(branch, &copies, &warm, spare) {
            Ok(notices) => Ok((folder, notices)),
            Err(problem) => {
                // The first problem is the one to report.
                let has_branch = folder.private().join(BRANCH_NOTE).exists();
                let _ = folder.remove(branch.filter(|_| has_branch));
                let _ = (!had_parent).then(|| fs::remove_dir(parent));
                Err(problem)
            }
        }
    }

    fn fill(
        &mut self,
        branch: Option<&str>,
        copies: &[GitPath],
        warm: &[String],
        mut spare: Option<Spare>,
    ) -> Result<Vec<String>> {
        for around in [&self.repository].into_iter().chain(&self.repository.superproject()?) {
            if let Ok(inside) = self.path.strip_prefix(&around.checkout) {
                let folder = inside.parent().filter(|it| *it != Path::new("")).unwrap_or(inside);
                let literal = ["\\", "[", "*", "?"]
                    .iter()
                    .fold(folder.to_string_lossy().into_owned(), |name, special| {
                        name.replace(special, &format!("\\{special}"))
                    });
                around.exclude(&format!("/{literal}/"))?;
                break;
            }
        }
        fs::create_dir_all(self.private()).cannot("make the worktree's private folder")?;
        // From here on, a later process knows the folder for Anvil's.
        self.save()?;
        self.register(branch)?;
        self.share_keys()?;
        self.memory.filters = self.repository.filters()?;
        let warming = Warming::before(&self.path)?;
        let index = self.check_out(spare.as_mut())?;
        index.save(&self.entry().join("index"))?;
        index.save(&self.baseline())?;
        self.fill_submodules()?;
        let (ahead, begun) = spare.map(Spare::into_warm).unzip();
        let notices = self.warm_up(&index, warm, ahead.as_deref(), begun.unwrap_or(warming))?;
        self.copy_in(copies)?;
        self.mark_prepared().map(|()| notices)
    }

    fn check_out(&mut self, spare: Option<&mut Spare>) -> Result<Index> {
        let mut index = self.index()?.through(&self.entry());
        let Some(spare) = spare else {
            return index.check_out(&self.memory.baseline).map(|()| index);
        };
        let taken = spare.take(&self.path, &mut index, &self.memory.baseline);
        self.memory.born = birth(&self.path);
        let Err(problem) = taken else { return Ok(index) };
        tracing::info!(%problem, "the spare was not used");
        let left = fs::read_dir(&self.path).cannot("read the new worktree")?.flatten();
        left.filter(|it| it.file_name() != ".git").try_for_each(|it| remove_all(&it.path()))?;
        self.check_out(None)
    }

    fn register(&mut self, branch: Option<&str>) -> Result<()> {
        let lock = self.repository.lock_entries()?;
        let (git, commit) = (|| self.repository.inert().holding(&lock), &self.memory.baseline);
        if let Some(branch) = branch {
            let note = self.private().join(BRANCH_NOTE);
            fs::write(&note, branch).cannot("note the branch")?;
            let made = git()?.args(["branch", "--no-track", "--", branch, commit]).run();
            // Then the name is somebody else's, and so is any lock on it.
            if made.as_ref().is_err_and(|problem| problem.code == Code::GitFailed) {
                remove_all(&note)?;
            }
            made?;
        }
        let add = git()?.args(["worktree", "add", "--quiet", "--no-checkout"]);
        let add = add.args(branch.is_none().then_some("--detach"));
        add.arg("--").arg(&self.path).arg(branch.unwrap_or(commit)).run()?;
        self.memory.entry = self
            .linked_entry()
            .ok_or_else(|| Problem::new(Code::GitFailed, "git did not link the new worktree"))?;
        self.save()
    }

    /// git-crypt looks for its keys in each worktree's own git directory. A link ends with
    /// `git-crypt lock`, where a copy would not.
    fn share_keys(&self) -> Result<()> {
        const KEYS: &str = "git-crypt";
        let own = self.repository.git_dir()?.join(KEYS);
        let Ok(keys) = own.canonicalize() else { return Ok(()) };
        // Relative where it can be, so that it survives a move of the repository.
        let inside = keys.strip_prefix(&self.repository.common_dir);
        let target = inside.map_or_else(|_| keys.clone(), |inside| Path::new("../..").join(inside));
        std::os::unix::fs::symlink(target, self.entry().join(KEYS)).cannot("link git-crypt's keys")
    }

    /// Gives the worktree back its entry in git and its branch, if someone removed them.
    pub fn mend(&self, branch: &str) -> Result<()> {
        let entry = self.entry();
        if self.memory.is_adopted {
            return Ok(());
        } else if !entry.is_dir() {
            let _lock = self.repository.lock_entries()?;
            let rebuild = || {
                let uses_tables = self.repository.common_dir.join("reftable").exists();
                fs::create_dir_all(entry.join(if uses_tables { "reftable" } else { "refs" }))?;
                fs::write(entry.join("commondir"), "../..\n")?;
                fs::write(entry.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
                self.write_links()
            };
            rebuild().cannot(format_args!("register {} with git again", self.path.display()))?;
            self.share_keys()?;
        } else if self.head()?.is_some() {
            return Ok(());
        }
        let tip = self.repository.tip(branch)?;
        self.set_head(branch, tip.as_ref().unwrap_or(&self.memory.baseline))
    }

    pub fn is_set_up(&self) -> bool {
        self.memory.set_up
    }

    pub fn owes_hook(&self) -> bool {
        self.memory.owes_hook
    }

    pub fn set_owes_hook(&mut self, owes: bool) -> Result<()> {
        self.memory.owes_hook = owes;
        self.save()
    }

    pub fn mark_set_up(&mut self) -> Result<()> {
        self.memory.set_up = true;
        self.save()
    }

    /// Notes that what changes from now on is the work of set-up.
    pub fn mark_preparing(&mut self) -> Result<()> {
        self.memory.prepared_before.extend(self.memory.preparation());
        self.memory.preparing_since = Some(self.last_tick()?);
        self.save()
    }

    /// Notes that whatever changes from now on is the agent's work.
    pub fn mark_prepared(&mut self) -> Result<()> {
        self.memory.prepared_at = Some(self.last_tick()?);
        self.save()
    }

    /// Returns a time that no file so far is later than, and every file from now on is.
    pub(super) fn last_tick(&self) -> Result<SystemTime> {
        // Files are stamped by a coarser clock than the system's. Wait for its next tick.
        let clock = self.private().join("clock");
        let tick = || fs::write(&clock, "tick").and_then(|()| clock.metadata()?.modified());
        let now = tick().cannot("write to the worktree's private folder")?;
        for _ in 0..20 {
            if tick().is_ok_and(|later| later > now) {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(now)
    }
}

fn require_inside(key: &str, globs: &[String]) -> Result<()> {
    let stays_inside = |glob: &str| {
        let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        !glob.is_empty() && Path::new(glob).components().all(inside)
    };
    if let Some(glob) = globs.iter().find(|glob| !stays_inside(glob)) {
        let message = format!("`{glob}` in [worktree] {key} is not a path inside the checkout");
        return Err(Problem::new(Code::InvalidCopyGlob, message)
            .hint("Write it from the top of the repository, such as `.env` or `config/*.local`."));
    }
    Ok(())
}

/// Returns the untracked files of the checkout that match `globs`, ignored or not.
pub fn matching(repository: &Repository, globs: &[String]) -> Result<Vec<GitPath>> {
    require_inside("copy", globs)?;
    if globs.is_empty() {
        return Ok(Vec::new());
    }
    let git = repository.inert().args(["ls-files", "-z", "--others", "--"]);
    let listed = git.args(globs.iter().map(|glob| format!(":(glob){glob}"))).bytes()?;
    Ok(records(&listed).map(GitPath::new).filter(|path| path.as_folder().is_none()).collect())
}
