//! Keeps one spare worktree where that pays: when to make it, who may take it, and when it goes.
//!
//! Whoever makes, takes or removes it holds one lock, for which no start ever waits.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::api::CollectedSpare;
use super::review::{Folder, Spare, disk_bytes};
use crate::base::{Cannot, Result};
use crate::config::Config;
use crate::process::{SESSION_VARIABLE, detach, own_program, platform};
use crate::protocol::Context;
use crate::store::SessionLock;

/// The hidden command that makes a spare like a given worktree, or given none only removes it.
pub const SPARE_COMMAND: &str = "__spare";
/// With fewer, a checkout takes no longer than the rest of a start.
const MANY_FILES: u32 = 2000;
/// How long the session that has just begun has the machine to itself.
const HEAD_START: Duration = Duration::from_secs(1);

fn lock(cx: &Context) -> Option<SessionLock> {
    cx.store.lock_named("spare", Duration::ZERO).ok()?
}

/// Returns the lock, if there may be a spare to take and nobody else is at it.
pub(super) fn claim(cx: &Context, config: &Config) -> Option<SessionLock> {
    let is_noted = cx.project.repository.as_ref().is_some_and(Spare::is_noted);
    (is_noted && config.worktree.spare != Some(false)).then(|| lock(cx))?
}

/// Has a spare made like the new `folder`, or removed if none is wanted.
pub(super) fn replenish(
    cx: &Context,
    config: &Config,
    claimed: Option<SessionLock>,
    folder: &Folder,
) -> Result<()> {
    let repository = cx.project.repository()?;
    let (worktree, warm) = (folder.path(), folder.warm_folders());
    let pays = || !warm.is_empty() || count_files(&folder.baseline()) >= Some(MANY_FILES);
    let is_wanted = config.worktree.spare.unwrap_or_else(pays);
    if !is_wanted && !Spare::is_noted(repository) {
        return Ok(());
    }
    let Some(lock) = claimed.or_else(|| lock(cx)) else { return Ok(()) };
    if is_wanted && Spare::is_ready(repository, worktree.parent().unwrap_or(worktree)) {
        return Ok(());
    }
    let mut command = Command::new(own_program()?);
    command.arg(SPARE_COMMAND).arg(cx.root());
    if is_wanted {
        command.arg(worktree).args(warm);
    }
    command.current_dir(cx.root()).env_remove(SESSION_VARIABLE);
    command.stdin(lock.share()?).stdout(Stdio::null()).stderr(Stdio::null());
    detach(command)
}

/// Reads the header of git's index.
fn count_files(index: &Path) -> Option<u32> {
    let mut header = [0; 12];
    std::fs::File::open(index).ok()?.read_exact(&mut header).ok()?;
    header.last_chunk().copied().map(u32::from_be_bytes)
}

/// Waits, and then lets everything else go first. The hidden command starts with it.
pub fn stand_back() {
    platform::give_way();
    std::thread::sleep(HEAD_START);
}

/// Removes what is left of the last spare, and makes one like the worktree `model`.
pub fn renew_spare(
    cx: &Context,
    _lock: &SessionLock,
    model: Option<&Path>,
    warm: &[String],
) -> Result<()> {
    let repository = cx.project.repository()?;
    Spare::remove(repository, &cx.config()?.worktree.parent(repository))?;
    let Some((model, parent)) = model.zip(model.and_then(Path::parent)) else { return Ok(()) };
    let disk = rustix::fs::statvfs(parent).map_err(std::io::Error::from).cannot("find the disk")?;
    // The sessions need the room more.
    if disk.f_bavail.saturating_mul(disk.f_frsize) / 3 < disk_bytes(model) {
        return Ok(());
    }
    Spare::make(repository, parent, warm).or_else(|problem| {
        tracing::warn!(%problem, "no spare was made");
        Spare::remove(repository, parent)
    })
}

/// Removes the spare, unless somebody is at it.
pub(super) fn collect(cx: &Context, dry_run: bool) -> Result<Option<CollectedSpare>> {
    let Some(repository) = cx.project.repository.as_ref().filter(|it| Spare::is_noted(it)) else {
        return Ok(None);
    };
    let parent = cx.config().map(|it| it.worktree).unwrap_or_default().parent(repository);
    let (lock, places) = (lock(cx), Spare::places(repository, &parent));
    let found = places.last().map(|path| CollectedSpare {
        path: path.display().to_string(),
        disk_bytes: places.iter().map(|it| disk_bytes(it)).sum(),
        removed: lock.is_some(),
        reason: match lock {
            Some(_) => "it holds no work, and only makes the next start faster".into(),
            None => "it is being made or taken".into(),
        },
    });
    if lock.is_some() && !dry_run {
        Spare::remove(repository, &parent)?;
    }
    Ok(found)
}
