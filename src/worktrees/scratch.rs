//! Tries a candidate in a scratch worktree: the user's commit hooks, then the tests.
//!
//! The worktree is made only if something has to run. Hooks come from the user's checkout.

use std::fs;
use std::io::Write;

use super::Testing;
use super::api::{Step, TestStatus, Tests};
use super::checks::{explain, remember_tests, run_on_tree, run_tests, set_up};
use super::harvest::harvest;
use super::hooks::{Hooks, after_checkout};
use super::integrate::Plan;
use super::lookup::open_folder;
use super::review::landing::Intent;
use super::review::{Folder, Placement};
use super::series::Draft;
use super::update::move_worktree;
use crate::base::{Cannot, Code, Problem, Result};
use crate::git::Renames;
use crate::process::CommandEnd;
use crate::protocol::Context;

const BEFORE_COMMIT: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];
/// How a shell exits when a program is missing.
const NOT_FOUND: i32 = 127;

pub(super) struct Trial<'a> {
    cx: &'a Context,
    plan: &'a Plan<'a>,
    hooks: Hooks<'a>,
    folder: Option<Folder>,
    has_placeholder: bool,
}

impl<'a> Trial<'a> {
    pub fn new(cx: &'a Context, plan: &'a Plan<'a>) -> Result<Self> {
        Ok(Self {
            cx,
            plan,
            hooks: Hooks::of(cx.project.repository()?, plan.held.session.level)?,
            folder: None,
            has_placeholder: false,
        })
    }

    /// Lets the hooks edit each message. If they change the tree, that is a new review.
    pub async fn run_commit_hooks(&mut self, drafts: &mut [Draft]) -> Result<()> {
        let due = BEFORE_COMMIT.map(|event| self.hooks.at(event));
        if due.iter().all(|hooks| hooks.as_ref().is_ok_and(Vec::is_empty)) {
            return Ok(());
        }
        self.prepare().await?;
        (self.plan.progress)(Step::Hooks);
        let Plan { intent, candidate, .. } = self.plan;
        if let Some(branch) = &intent.placeholder {
            self.cx.project.repository()?.create_branch(branch, &candidate.tip)?;
            self.has_placeholder = true;
        }
        self.folder().attach(self.branch())?;
        let ran = self.hooks_on(drafts).await;
        self.folder().detach(&candidate.tip)?;
        let hooked = self.folder().tree_after_hooks(&self.plan.candidate.tree)?;
        if hooked != self.plan.candidate.tree {
            return Err(self.review_again(&hooked).await?);
        }
        ran
    }

    /// Returns whether the new branch of `--branch` exists already, at the commit's parent.
    pub fn has_placeholder(&self) -> bool {
        self.has_placeholder
    }

    /// Returns the branch that gets the commit, which hooks see as checked out.
    fn branch(&self) -> &str {
        self.plan.request.branch.as_ref().unwrap_or(&self.plan.intent.branch)
    }

    async fn hooks_on(&self, drafts: &mut [Draft]) -> Result<()> {
        self.run_hook("pre-commit", &[]).await?;
        for draft in drafts {
            draft.message = self.hooked_message(&draft.message).await?;
        }
        Ok(())
    }

    async fn hooked_message(&self, message: &str) -> Result<String> {
        // In the worktree, which is all that a sandbox can see.
        let file =
            tempfile::NamedTempFile::with_prefix_in(".commit-message-", self.folder().path());
        let file =
            file.and_then(|mut file| writeln!(file, "{}", message.trim_end()).map(|()| file));
        let file = file.cannot("write the commit message")?;
        let path = file.path().to_string_lossy();
        self.run_hook("prepare-commit-msg", &[&path, "message"]).await?;
        self.run_hook("commit-msg", &[&path]).await?;
        let is_plain = file.path().symlink_metadata().is_ok_and(|file| file.is_file());
        let edited = is_plain.then(|| fs::read_to_string(file.path()).ok()).flatten();
        let edited = edited.map(|it| self.cx.project.repository()?.cleaned(it)).transpose()?;
        edited.filter(|edited| !edited.trim().is_empty()).ok_or_else(|| {
            Problem::new(Code::HookFailed, "Your hooks left no commit message")
                .hint("Nothing was changed. Check your commit-msg hook.")
        })
    }

    /// Returns the candidate's test result, and runs the tests unless that very tree has passed.
    pub async fn test(&mut self) -> Result<Tests> {
        let (cx, Plan { config, held, candidate, request, review, .. }) = (self.cx, self.plan);
        let line = match (config.due_tests(&held.session.agent), &review.tests.command) {
            (Ok(Some(line)), _) => line,
            (Ok(None), None) => return Ok(Tests::without_result(TestStatus::NotConfigured, None)),
            (Ok(None), Some(command)) => {
                let name = &held.session.name;
                let gone = format!("The review's test command, `{command}`, is no longer set");
                let gone = Problem::new(Code::TestsNotRun, gone).hint(format!(
                    "Set it again, or run `anvil worktrees harvest {name}` for a review without it."
                ));
                return Ok(Tests::prevented(Some(command.clone()), &gone));
            }
            (Err(problem), _) => return Ok(Tests::prevented(None, &problem)),
        };
        if let Some(passed) =
            cx.store.read(|tx| tx.passed(&candidate.tree, &config.located(line)))?
        {
            return Ok(passed);
        }
        match self.prepare().await {
            Err(problem)
                if problem.code == Code::SetupFailed && request.override_reason.is_some() =>
            {
                return Ok(Tests {
                    output: problem.message,
                    ..Tests::without_result(TestStatus::Failed, None)
                });
            }
            prepared => prepared?,
        }
        (self.plan.progress)(Step::Testing);
        let tests =
            run_tests(cx, config, &held.session, (self.folder(), &candidate.tree), line).await;
        remember_tests(cx, &candidate.tree, &config.located(line), &tests)?;
        Ok(tests)
    }

    /// Runs the hook only if the change left the user's hooks as they were.
    pub async fn run_post_commit(&mut self, commit: &str) -> Result<()> {
        if self.hooks.at("post-commit")?.is_empty() {
            return Ok(());
        }
        let (repository, hooks) = (self.cx.project.repository()?, self.hooks.home());
        let changes = repository.changes(&self.plan.candidate.tip, commit, Renames::Ignore)?;
        if changes
            .iter()
            .any(|change| repository.checkout.join(change.path.as_path()).starts_with(hooks))
        {
            return Err(Problem::new(
                Code::HookFailed,
                "The change edits your hooks, so post-commit was not run",
            ));
        }
        self.prepare().await?;
        self.folder().stage(commit)?;
        self.folder().attach(self.branch())?;
        let ran = self.run_hook("post-commit", &[]).await;
        self.folder().detach(commit).and(ran)
    }

    /// Makes the scratch worktree, with the target's tip as its head and the candidate staged.
    async fn prepare(&mut self) -> Result<()> {
        let Plan { config, held, candidate, intent, .. } = self.plan;
        if self.folder.is_none() {
            (self.plan.progress)(Step::SettingUp);
            let repository = self.cx.project.repository()?;
            let (name, path) = intent.scratch().expect("an integration names its scratch worktree");
            let placement = Placement { name, path, branch: None, commit: &candidate.tip };
            let mut folder = Folder::create(repository, &placement, &config.worktree.copy)?;
            after_checkout(self.cx, config, &held.session, &mut folder).await?;
            // A second step, so that a sparse checkout gets the changed files too.
            let commit = repository.side(&candidate.tip, &candidate.tree)?;
            folder.switch(folder.snapshot()?, &commit, &candidate.tree)?;
            folder.stage(&candidate.tree)?;
            self.folder = Some(folder);
        }
        let folder = self.folder.as_mut().expect("it was just made");
        set_up(self.cx, config, &held.session, folder).await
    }

    fn folder(&self) -> &Folder {
        self.folder.as_ref().expect("the scratch worktree is prepared first")
    }

    async fn run_hook(&self, event: &str, arguments: &[&str]) -> Result<()> {
        let (cx, Plan { config, held, candidate, .. }) = (self.cx, self.plan);
        for hook in self.hooks.at(event)? {
            let mut job = self.hooks.job(&hook, self.folder().path(), arguments);
            job.env.extend(cx.project.repository()?.hook_variables()?);
            let reach = self.hooks.reach();
            let run = run_on_tree(
                cx,
                config,
                &held.session,
                job,
                (self.folder(), &candidate.tree),
                reach,
            )
            .await?;
            if !run.succeeded() {
                let hint = if run.end == CommandEnd::Exited(NOT_FOUND) {
                    "Nothing was changed. Install what the hook runs, in your checkout or with `setup` under [worktree]."
                } else {
                    "Nothing was changed. Ask the agent for a fix, or give another message with --message. \
                     If the hook needs an untracked file of yours, add that to `copy` under [worktree]."
                };
                return Err(
                    Problem::new(Code::HookFailed, explain(cx, &hook.label, &run)).hint(hint)
                );
            }
        }
        Ok(())
    }

    /// Takes what the hooks changed into the session's worktree, and harvests that.
    async fn review_again(&self, hooked: &str) -> Result<Problem> {
        let (cx, Plan { held, candidate, .. }) = (self.cx, self.plan);
        let (repository, name) = (cx.project.repository()?, &held.session.name);
        let changes = repository.changes(&candidate.tree, hooked, Renames::Ignore)?;
        let paths = Vec::from_iter(changes.iter().map(|change| change.path.to_string())).join(", ");
        let problem = Problem::new(
            Code::HookChangedTree,
            format!("Your hooks changed {paths}, so nothing was integrated"),
        );
        let mut folder = open_folder(cx, &held.worktree)?;
        let snapshot = folder.snapshot()?;
        let merge = repository.merge(
            &repository.side(&candidate.tip, &candidate.tree)?,
            &snapshot.tree,
            hooked,
        )?;
        if !merge.clean {
            return Ok(
                problem.hint(format!("Run `anvil worktrees update {name}`, then integrate again."))
            );
        }
        move_worktree(cx, &held.worktree, &mut folder, snapshot, &held.worktree.base, &merge.tree)?;
        harvest(cx, held, Testing::Run).await?;
        Ok(problem.hint(format!("Their changes are in a new review. Read it with `anvil worktrees diff {name}`, then integrate again.")))
    }
}

pub(super) fn remove_scratch(cx: &Context, intent: &Intent) -> Result<()> {
    let Some((name, path)) = intent.scratch() else { return Ok(()) };
    let repository = cx.project.repository()?;
    Folder::remove_scratch(repository, name, path)?;
    match &intent.placeholder {
        Some(branch) if repository.tip(branch)?.as_ref() == Some(&intent.old) => {
            repository.delete_branch(&repository.lock_entries()?, branch)?
        }
        _ => Ok(()),
    }
}
