//! Encloses one job, and keeps its sandbox and proxy until it ends.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::net::UnixListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::enclosure::{AUTHORITIES, HELPER, Layout, PROXY_SOCKET, View};
use super::entrance::{Door, Entrance};
use super::environment;
use super::levels::{self, Walls};
use super::login;
use super::network::Watch;
use super::pods::{Cargo, Tether};
use super::proxy::Proxy;
use super::sight::choose_sight;
use super::terminal;
use super::terms::{Grants, Terms};
use crate::base::event::{Observation, ObservationKind};
use crate::base::tasks::on_heap;
use crate::base::{Cannot, Result, SessionId};
use crate::config::Config;
use crate::process::{Job, SERVICE_VARIABLE, own_program, platform};
use crate::protocol::Context;
use crate::sandboxes::api::{Network, ProviderId, Sandbox, SandboxStatus, VISIT_JOB};
use crate::sandboxes::providers::remove_scratch;
use crate::sandboxes::{self, HeldSandbox};
use crate::services;
use crate::sessions::Workplace;
use crate::sessions::api::{AgentKind, Session};

/// In the store's folder: what lasts for a session, and what lasts for one sandbox.
pub(super) const HOMES: &str = "homes";
pub(super) const SCRATCH: &str = "contained";

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// The agent itself, which needs the session socket and the context file.
    /// With the worktree, which holds the job's own folder, and what is lent to that.
    Agent(&'a Workplace<'a>, &'a Path, &'a [PathBuf]),
    /// Set-up, tests, a hook or a tool.
    Command(&'a Reach),
}

/// How one command differs from the session's agent.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// Files and folders that a sandbox shows too, at their own paths.
    pub read: Vec<PathBuf>,
    /// Keeps a sandbox from writing the command's folder.
    pub read_only: bool,
    /// The defined agent whose network and credentials are the limit. Without one, a defined
    /// agent's session has no network.
    pub grants: Option<Grants>,
    /// The service that the command is.
    pub service: Option<Entrance>,
}

impl<'a> Purpose<'a> {
    pub(super) fn service(self) -> Option<&'a Entrance> {
        if let Self::Command(reach) = self { reach.service.as_ref() } else { None }
    }
}

/// What must live for as long as a confined job does. Dropping it ends the sandbox too.
pub struct Confinement(Option<(oneshot::Sender<()>, JoinHandle<Result<()>>)>);

impl Confinement {
    /// Returns once the sandbox is gone. Fails if it was lost, with some of what the job wrote.
    pub async fn release(self) -> Result<()> {
        let Some((hold, keeper)) = self.0 else { return Ok(()) };
        drop(hold);
        keeper.await.unwrap_or(Ok(()))
    }
}

/// Returns the job that runs `job` at the session's level, with the caller's passed variables.
pub(super) async fn confine(
    cx: &Context,
    config: &Config,
    session: &Session,
    mut job: Job,
    purpose: Purpose<'_>,
) -> Result<(Job, Confinement)> {
    let service = purpose.service().map(|service| service.name.as_str());
    if session.kind == AgentKind::Runtime
        && let Some(ports) = services::ports_of(cx, config, &session.id)?
    {
        job.env = ports.variables(service).into_iter().chain(job.env).collect();
    }
    let mark =
        service.map(|name| (SERVICE_VARIABLE.into(), services::mark(&session.id, name).into()));
    job.env.extend(mark.clone());
    let Some(walls) = levels::walls(session.level) else {
        if job.is_visit() {
            terminal::seat(&mut job, own_program()?);
        }
        job.env = config.child_environment().into_iter().chain(job.env).collect();
        return Ok((job, Confinement(None)));
    };
    let terms = match (session.kind, purpose) {
        (AgentKind::Runtime, _) => {
            Terms::of_runtime(config, config.runtime(&session.agent), cx.root())
        }
        (AgentKind::Defined, Purpose::Command(reach)) => {
            Terms::of_grants(config, reach.grants.as_ref(), cx.root())
        }
        (AgentKind::Defined, Purpose::Agent(..)) => Terms::of_grants(config, None, cx.root()),
    };
    let held = sandboxes::hold_sandbox(
        cx,
        sandbox_for(cx, (session, &terms, walls), (&job, purpose)).await?,
    )?;
    let watch = Watch::new(cx, session, &job.cwd);
    match enclose(cx, config, (session, &terms, walls), (job, purpose), &held.sandbox, &watch) {
        Ok((mut job, proxy, (listener, door), cargo)) => {
            let open =
                |cargo| on_heap(|| Tether::open((cx, &session.id), &terms, &held.sandbox, cargo));
            let tether = match OptionFuture::from(cargo.map(open)).await.transpose() {
                Ok(tether) => tether,
                Err(problem) => {
                    return on_heap(|| held.end(Some(&problem))).await.and(Err(problem));
                }
            };
            // What stands for the sandbox on the host is the service's too.
            job.env.extend(mark);
            let (hold, released) = oneshot::channel();
            let keeper = tokio::spawn(on_heap(|| {
                keep((held, tether), proxy, (listener, door), watch, released)
            }));
            Ok((job, Confinement(Some((hold, keeper)))))
        }
        Err(problem) => on_heap(|| held.end(Some(&problem))).await.and(Err(problem)),
    }
}

/// Returns the command that reaches the session socket from where the agent runs.
pub fn socket_command(session: &Session, workplace: &Workplace) -> Vec<String> {
    let mut command = workplace.socket_command.clone();
    if let Some(program) = command.first_mut().filter(|_| session.level.has_namespaces()) {
        *program = HELPER.into();
    }
    command
}

/// Gives the agent a git directory without its own commits, from its next turn on.
pub fn set_private_git_aside(cx: &Context, id: &SessionId) -> Result<()> {
    let folders = cx.store.dir().join(HOMES).join(id.as_str()).read_dir().into_iter().flatten();
    for folder in
        folders.flatten().filter(|it| it.file_name().as_encoded_bytes().starts_with(b"git-"))
    {
        let aside = folder.path().with_file_name(format!("old-git-{}", uuid::Uuid::new_v4()));
        fs::rename(folder.path(), aside).cannot("set the sandbox's git directory aside")?;
    }
    Ok(())
}

/// Returns the objects of the agent's own git directory for the commit `head`, and its last commit.
///
/// The agent writes all of it, so only plain files are read, and only an id is taken from them.
pub fn private_commits(cx: &Context, id: &SessionId, head: &str) -> Option<(PathBuf, String)> {
    let folder = cx.store.dir().join(HOMES).join(id.as_str()).join(format!("git-{head}"));
    let folder = folder.canonicalize().ok()?;
    let inside = |name: &str| {
        Some(folder.join(name)).filter(|it| it.canonicalize().is_ok_and(|real| real == *it))
    };
    let read = |name: &str| {
        let is_plain = |it: &PathBuf| it.metadata().is_ok_and(|it| it.is_file() && it.len() < 1024);
        Some(fs::read_to_string(inside(name).filter(is_plain)?).ok()?.trim().to_owned())
    };
    let named = read("HEAD")?;
    let commit = named.strip_prefix("ref: ").map_or(Some(named.clone()), read)?;
    let is_id = commit.len() == head.len() && commit.bytes().all(|it| it.is_ascii_hexdigit());
    inside("objects").zip(is_id.then_some(commit))
}

/// Deletes the private home of a session that will not be resumed.
pub fn remove_private_home(cx: &Context, id: &SessionId) -> Result<()> {
    remove_scratch(&cx.store.dir().join(HOMES).join(id.as_str()))
}

async fn sandbox_for(
    cx: &Context,
    (session, terms, walls): (&Session, &Terms, &dyn Walls),
    (job, purpose): (&Job, Purpose<'_>),
) -> Result<Sandbox> {
    let mut sandbox = walls.sandbox(terms).await?;
    sandbox.scratch = Some(cx.store.folder(SCRATCH)?.join(sandbox.id.as_str()));
    Ok(Sandbox {
        owner: session.name.clone(),
        session_id: Some(session.id.clone()),
        job: Some(match purpose {
            Purpose::Agent(..) => session.agent.clone(),
            Purpose::Command(_) if job.is_visit() => format!("{VISIT_JOB}{}", command_line(job)),
            Purpose::Command(_) => command_line(job),
        }),
        network: Network::Proxy,
        workspace: Some(job.cwd.clone()),
        ..sandbox
    })
}

/// The job as the host starts it, its proxy, its sockets, and what a pod is to get.
type Enclosed = (Job, Arc<Proxy>, (UnixListener, Option<Door>), Option<Cargo>);

fn enclose(
    cx: &Context,
    config: &Config,
    (session, terms, walls): (&Session, &Terms, &dyn Walls),
    (mut job, purpose): (Job, Purpose),
    sandbox: &Sandbox,
    watch: &Watch,
) -> Result<Enclosed> {
    let scratch = cx.store.folder(&format!("{SCRATCH}/{}", sandbox.id))?;
    let (mut credentials, trust) = (terms.credentials()?, terms.trust()?);
    let mut env = environment::inherited(config, walls);
    let mut layout =
        choose_sight(cx, config, (session, terms, walls), (&mut job, purpose), &env, &scratch)?;
    if credentials.is_empty() && matches!(purpose, Purpose::Agent(..)) {
        credentials.extend(login::lend((cx, &session.id), (terms, &job), &scratch, &mut layout)?);
    }
    if !credentials.is_empty() || trust.has_extra() || environment::names_authorities(&env) {
        let file = scratch.join("authorities.pem");
        fs::write(&file, trust.bundle()).cannot("write the sandbox's authorities")?;
        layout.put(AUTHORITIES, View::Read(file));
        environment::trust_authorities(&mut env);
    }
    if job.is_visit() {
        terminal::seat(&mut job, HELPER.into());
    }
    job.env = env.into_iter().chain(job.env).collect();
    environment::settle(&mut job, &session.id, &terms.rules, &credentials);
    if let Some(notice) = terms.unset_credentials(&credentials).or_else(|| terms.exposed_gateway())
        && matches!(purpose, Purpose::Agent(..))
        && session.turns == 1
    {
        cx.record(&session.id, &Observation::new(ObservationKind::Notice, notice))?;
    }
    let listener = listen(&scratch, &mut layout)?;
    let door = Door::fit((cx, &session.id), purpose.service(), &scratch, &mut layout)?;
    if let Some(Entrance { name, .. }) = purpose.service() {
        cx.store.write(|tx| tx.set_service_sandbox(&session.id, name, &sandbox.id))?;
    }
    let cargo =
        sandbox.pod.as_ref().map(|_| Cargo::of(&job, layout.clone(), purpose)).transpose()?;
    let job = walls.wrap(&job, layout, terms, sandbox)?;
    let proxy = Proxy::new(terms.rules.clone(), credentials, trust, Box::new(watch.clone()));
    Ok((job, proxy, (listener, door), cargo))
}

/// Returns a job as a person would have typed it.
pub(super) fn command_line(job: &Job) -> String {
    let words = [job.program.as_os_str()].into_iter().chain(job.args.iter().map(AsRef::as_ref));
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    match &words[..] {
        [shell, flag, line] if shell == "/bin/sh" && flag == "-c" => line.to_string(),
        // A hook's line only sets a variable for the program that follows it.
        [shell, flag, _, program @ ..] if shell == "/bin/sh" && flag == "-c" => program.join(" "),
        _ => words.join(" "),
    }
}

/// Opens the proxy's socket in `folder`, and shows it inside.
pub(super) fn listen(folder: &Path, layout: &mut Layout) -> Result<UnixListener> {
    const NAME: &str = "proxy.sock";
    layout.put(PROXY_SOCKET, View::Read(folder.join(NAME)));
    bind_in(folder, NAME)
}

pub(super) fn bind_in(folder: &Path, name: &str) -> Result<UnixListener> {
    platform::at_short_path(&folder.join(name), UnixListener::bind)
        .cannot(format_args!("open a socket in {}", folder.display()))
}

/// Serves a sandbox until it is released, and then clears it away.
async fn keep(
    (mut held, tether): (HeldSandbox, Option<Tether>),
    proxy: Arc<Proxy>,
    (listener, door): (UnixListener, Option<Door>),
    watch: Watch,
    released: oneshot::Receiver<()>,
) -> Result<()> {
    let serve = async {
        // The relay calls first, and ends the sandbox when this line drops.
        let lifeline = listener.accept().await;
        if held.sandbox.provider == ProviderId::Bubblewrap {
            let relay = lifeline.as_ref().ok().and_then(|(line, _)| line.peer_cred().ok()?.pid());
            held.sandbox.pid = relay.map(i32::cast_unsigned);
        }
        held.sandbox.status = SandboxStatus::Active;
        let _shown_as_starting = held.save();
        proxy.serve(listener).await;
    };
    tokio::select! {
        () = serve => {}
        Some(()) = OptionFuture::from(door.map(Door::serve)) => {}
        _ = released => {}
    }
    watch.withdraw().await;
    let fetched = OptionFuture::from(tether.map(Tether::finish)).await.unwrap_or(Ok(()));
    let _left_to_recovery = held.end(fetched.as_ref().err()).await;
    fetched
}
