//! Runs one command for a session, at the session's level.

use std::ffi::OsStr;

use super::confine::confine;
use super::{Confinement, Purpose, Reach};
use crate::base::Result;
use crate::base::tasks::on_heap;
use crate::config::Config;
use crate::process::{Child, CommandOutput, Job, SESSION_VARIABLE, VISIT_VARIABLE, capture};
use crate::protocol::Context;
use crate::sessions::api::Session;
use crate::sessions::{self, stopped_early};

/// Kept of each command's output: half from its start, and half from its end.
const KEPT_BYTES: usize = 256 << 10;

/// Runs set-up, tests, a hook or a tool. `job.env` goes on top of the cleared environment, and
/// in a sandbox `job.cwd` is the folder that can be written.
pub async fn run_command(
    cx: &Context,
    config: &Config,
    session: &Session,
    job: Job,
    stdin: Option<&[u8]>,
) -> Result<CommandOutput> {
    run_command_with(cx, config, session, job, stdin, &Reach::default()).await
}

/// Like [`run_command`], for a command that needs more or less than the session's agent.
pub async fn run_command_with(
    cx: &Context,
    config: &Config,
    session: &Session,
    job: Job,
    stdin: Option<&[u8]>,
    reach: &Reach,
) -> Result<CommandOutput> {
    let job = Job { wants_stdin: stdin.is_some(), ..job };
    let (child, confinement) = spawn_for(cx, config, session, job, Purpose::Command(reach)).await?;
    let timeout = config.limits.command;
    let output =
        capture(child, stdin, timeout, KEPT_BYTES, sessions::stop_requested(cx, &session.id)).await;
    confinement.release().await?;
    output.inspect(|ran| tracing::info!(session = %session.id, end = ?ran.end, "command ended"))
}

/// The one place where anything starts on a session's behalf.
pub async fn spawn_for(
    cx: &Context,
    config: &Config,
    session: &Session,
    job: Job,
    purpose: Purpose<'_>,
) -> Result<(Child, Confinement)> {
    tracing::info!(session = %session.id, level = %session.level, "starting {}", super::confine::command_line(&job));
    let visit = job.env.get(OsStr::new(VISIT_VARIABLE)).cloned();
    let (mut job, confinement) = on_heap(|| confine(cx, config, session, job, purpose)).await?;
    // Set-up or a sandbox may have taken minutes, and an agent gets its message as it starts.
    if matches!(purpose, Purpose::Agent(..))
        && cx.store.read(|tx| tx.session_state(&session.id))?.stop_reason.is_some()
    {
        confinement.release().await?;
        return Err(stopped_early());
    }
    job.env.insert(SESSION_VARIABLE.into(), session.id.as_str().into());
    job.env.extend(visit.map(|name| (VISIT_VARIABLE.into(), name)));
    Ok((job.spawn()?, confinement))
}
