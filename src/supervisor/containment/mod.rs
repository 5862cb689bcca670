//! Puts a session's processes at its level of containment.

use std::path::PathBuf;
use std::time::Duration;

use super::{Config, Supervisor, Workplace};
use crate::model::agent::Manifest;
use crate::model::containment::{Level, LevelReport};
use crate::model::runtime::RuntimeRow;
use crate::model::session::Session;
use crate::model::{Problem, Result};
use crate::process::Job;

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// The agent itself, which needs the session socket and the context file.
    Agent(&'a Workplace<'a>),
    /// Set-up, tests, a hook or a tool.
    Command(&'a Access<'a>),
}

/// How one command differs from the session's agent.
#[derive(Clone, Debug, Default)]
pub(super) struct Access<'a> {
    /// Files and folders that a sandbox shows too, at their own paths.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Keeps a sandbox from writing the command's folder.
    pub read_only: bool,
    /// The defined agent whose network and credentials are the limit. Without one, a defined
    /// agent's session has no network.
    pub manifest: Option<&'a Manifest>,
    /// Replaces `limits.command_seconds`.
    pub timeout: Option<Duration>,
}

/// What must live for as long as a confined job does.
pub(super) struct Confinement;

impl Confinement {
    pub(super) async fn release(self) {}
}

impl Supervisor {
    /// Refuses a level that this machine cannot give. There is never a silent fall back.
    pub(super) fn check_level(
        &self,
        _config: &Config,
        _row: &RuntimeRow,
        level: Level,
    ) -> Result<()> {
        available(level)
    }

    /// Like [`Self::check_level`], for a defined agent and its subagents.
    pub(super) fn check_defined_level(
        &self,
        _config: &Config,
        _manifest: &Manifest,
        level: Level,
    ) -> Result<()> {
        available(level)
    }

    /// Says which levels this machine offers.
    pub fn levels(&self) -> Vec<LevelReport> {
        Level::ALL
            .iter()
            .map(|&level| LevelReport { level, problem: available(level).err() })
            .collect()
    }

    /// Returns the command that reaches the session socket from where the agent runs.
    pub(super) fn socket_command(&self, _session: &Session, workplace: &Workplace) -> Vec<String> {
        workplace.socket_command.clone()
    }

    /// Deletes the private home of a session that will not be resumed.
    pub(super) fn remove_private_home(&self, _id: &crate::model::SessionId) -> Result<()> {
        Ok(())
    }

    /// Returns the job that runs `job` at the session's level.
    pub(super) async fn confine(
        &self,
        _config: &Config,
        session: &Session,
        job: Job,
        _purpose: Purpose<'_>,
    ) -> Result<(Job, Confinement)> {
        available(session.level)?;
        Ok((job, Confinement))
    }
}

fn available(level: Level) -> Result<()> {
    match level {
        Level::Worktree => Ok(()),
        Level::Bubblewrap | Level::Docker => Err(Problem::refused(
            "SANDBOX_UNAVAILABLE",
            format!("This build cannot contain an agent with {level}"),
        )
        .hint("Leave out --sandbox to run it in a worktree alone.")),
    }
}
