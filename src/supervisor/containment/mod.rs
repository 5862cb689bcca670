//! Puts a session's processes at its level of containment.

use super::{Config, Supervisor, Workplace};
use crate::model::containment::Level;
use crate::model::runtime::RuntimeRow;
use crate::model::session::Session;
use crate::model::{Problem, Result};
use crate::process::Job;

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// The agent itself, which needs the session socket and the context file.
    Agent(&'a Workplace<'a>),
    /// Set-up, tests, a hook or a tool.
    Command,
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
