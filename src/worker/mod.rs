//! The hidden commands by which Anvil starts itself: workers, operations, guards, relays and the mocks.

mod bridge;
mod mock;
mod relay;
mod visit;

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use crate::base::tasks::{block_on, on_heap};
use crate::base::{Cannot, Result, SessionId};
use crate::brain;
use crate::client::Handle;
use crate::client::local::EDIT_COMMAND;
use crate::process::{GUARD_COMMAND, guard, own_program};
use crate::protocol::{Caller, Context};
use crate::sessions::Workplace;
use crate::sessions::api::SessionStatus;
use crate::store::SessionLock;
use crate::supervisor::link::{self, ERRAND_COMMAND, LINK_COMMAND};
use crate::supervisor::{self, OPERATION_COMMAND, QUEUE_COMMAND, WORKER_COMMAND};
use crate::worktrees;

/// Runs a hidden command, or returns `None` if `args` name none. They bypass clap, since their
/// arguments are data.
pub fn dispatch(args: &[OsString]) -> Option<ExitCode> {
    let (command, args) = args.split_first()?;
    Some(match (command.to_str()?, args) {
        (WORKER_COMMAND, [root, session]) => {
            finish(work(Path::new(root), session.to_str()?.to_owned().into()))
        }
        (QUEUE_COMMAND, [root, origin]) => {
            let origin = origin.to_str()?;
            finish(
                SessionLock::inherit()
                    .and_then(|lock| supervisor::run_queue(Path::new(root), origin, lock)),
            )
        }
        (crate::notices::NOTIFIER_COMMAND, [root]) => finish(
            SessionLock::inherit().and_then(|lock| supervisor::run_notifier(Path::new(root), lock)),
        ),
        (worktrees::SPARE_COMMAND, [root, like @ ..]) => finish(renew_spare(Path::new(root), like)),
        (OPERATION_COMMAND, [root, session]) => {
            finish(operate(Path::new(root), &session.to_str()?.to_owned().into()))
        }
        (supervisor::KEEPER_COMMAND, [root, session, name]) => {
            let session = session.to_str()?.to_owned().into();
            finish(supervisor::keep_service(Path::new(root), &session, name.to_str()?))
        }
        (GUARD_COMMAND, [lifeline, program, args @ ..]) => {
            // SAFETY: only `Job::spawn` runs this command, and it passes a pipe for us to own.
            match unsafe { guard(lifeline.to_str()?.parse().ok()?, program, args) } {
                Ok(code) => code.into(),
                Err(error) => {
                    finish(Err(error).cannot(format_args!("run {}", program.display())));
                    127.into()
                }
            }
        }
        (supervisor::VISIT_COMMAND, args) => visit::main(args)?,
        // SAFETY: nothing has started a thread yet.
        (LINK_COMMAND, []) => finish(unsafe { link::answer_link() }),
        // SAFETY: as above.
        (ERRAND_COMMAND, [word]) => finish(unsafe { link::Errand::run(word.to_str()?) }),
        (EDIT_COMMAND, [file, line @ ..]) => {
            let line = line.first().and_then(|line| line.to_str()?.parse().ok());
            finish(crate::ui::editor::edit_file(Path::new(file), line))
        }
        (bridge::COMMAND, [socket]) => finish(bridge::run(Path::new(socket))),
        ("__mock", args) => mock::main(
            &args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect::<Vec<_>>(),
        ),
        (command, args) => return relay::dispatch(command, args),
    })
}

fn finish(result: Result<()>) -> ExitCode {
    result.map_or_else(|problem| crate::cli::report(&problem, false), |()| ExitCode::SUCCESS)
}

fn work(root: &Path, session: SessionId) -> Result<()> {
    // Long enough for a session's whole output; whoever searches next does the rest.
    const INDEXING: Duration = Duration::from_mins(10);
    let lock = SessionLock::inherit()?;
    let cx = &supervisor::open(root, Caller::Session(session.clone()))?;
    let _the_turn_matters_more = supervisor::start_log(cx);
    // Nobody reads a worker's standard error, so a failure goes on the session.
    host(cx, &session, &lock).or_else(|problem| {
        supervisor::abandon_turn(cx, &session, SessionStatus::Failed, &problem.with_hint())
    })?;
    drop(lock);
    supervisor::move_queue(cx);
    // Indexing waits until the turn is over, and gives way to everything else.
    let _stays_as_it_is = rustix::process::nice(19);
    // Workers that end together would all read the same events, for one of them to index.
    let _one_at_a_time = cx.store.wait_in_line("index.lock")?;
    brain::index_events(cx, INDEXING).map(drop)
}

/// `like` is a worktree, followed by its warm folders.
fn renew_spare(root: &Path, like: &[OsString]) -> Result<()> {
    let lock = SessionLock::inherit()?;
    worktrees::stand_back();
    let cx = &supervisor::open(root, Caller::Process)?;
    let _the_spare_matters_more = supervisor::start_log(cx);
    let warm = Vec::from_iter(like.iter().skip(1).map(|it| it.to_string_lossy().into_owned()));
    worktrees::renew_spare(cx, &lock, like.first().map(Path::new), &warm)
}

fn operate(root: &Path, session: &SessionId) -> Result<()> {
    let lock = SessionLock::inherit()?;
    crate::base::redact::warm_up();
    // Where it has a terminal, that is only for a passphrase.
    crate::process::outlast(&[libc::SIGHUP, libc::SIGINT, libc::SIGQUIT]);
    // No child gets this copy, so the line ends with this process.
    let take_line = || {
        let line = UnixStream::from(std::io::stdout().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdout(File::create("/dev/null")?)?;
        Ok(line)
    };
    let line = take_line().cannot("take over the operation's line")?;
    supervisor::operate(root, session, lock, &line);
    Ok(())
}

fn host(cx: &Context, session: &SessionId, lock: &SessionLock) -> Result<()> {
    let folder = private_folder()?;
    let socket = folder.path().join("s");
    let socket_command = [own_program()?.as_path(), Path::new(bridge::COMMAND), &socket]
        .map(|word| word.to_string_lossy().into_owned());
    let workplace = Workplace {
        session: session.clone(),
        lock,
        folder: folder.path().into(),
        socket_command: socket_command.into(),
    };
    block_on(async {
        let listener = tokio::net::UnixListener::bind(&socket).cannot("open the session socket")?;
        let server = tokio::spawn(crate::mcp::session::serve(listener, Handle::of(cx.clone())?));
        let worked = on_heap(|| supervisor::work(cx, &workplace)).await;
        server.abort();
        worked
    })
}

/// Makes a folder for the session socket, whose path may be only about 100 bytes long.
fn private_folder() -> Result<tempfile::TempDir> {
    const LONGEST_PARENT: usize = 70;
    let parents = std::env::var_os("XDG_RUNTIME_DIR")
        .map(Into::into)
        .into_iter()
        .chain([std::env::temp_dir()]);
    let mut usable = parents.filter(|parent: &std::path::PathBuf| {
        parent.as_os_str().len() <= LONGEST_PARENT && parent.is_dir()
    });
    tempfile::Builder::new()
        .prefix("anvil-")
        .permissions(std::fs::Permissions::from_mode(0o700))
        .tempdir_in(usable.next().unwrap_or_else(|| "/tmp".into()))
        .cannot("create a folder for the session socket")
}
