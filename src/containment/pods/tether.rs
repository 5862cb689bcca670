//! The host's hold on a session's pod: fills it, exchanges files with it, and fetches the last of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZeroU32;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::task::{JoinSet, block_in_place};

use super::launch::{Launch, Link};
use super::manifest::{ACCOUNT_FILES, Role, mount_for};
use super::mirror::{Guard, Mirror, Root};
use super::orders::{Order, Setup, Talk, Target};
use super::seal::require_sealed;
use super::stand_in::JOB_SOCKET;
use crate::base::event::{Observation, ObservationKind};
use crate::base::locked;
use crate::base::tasks::blocking;
use crate::base::{Result, SessionId};
use crate::containment::Purpose;
use crate::containment::confine::{HOMES, bind_in};
use crate::containment::enclosure::{Layout, View, relay_arguments};
use crate::containment::terms::Terms;
use crate::process::Job;
use crate::protocol::Context;
use crate::sandboxes::api::Sandbox;
use crate::sessions::{self, stopped_early};

const FILES_MB: u32 = 4096;
/// Between two exchanges lies twenty times what the last one took, within these bounds.
const PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

/// The pods of this process's agents, which the gate asks.
static AGENTS: Mutex<BTreeMap<SessionId, Weak<Shared>>> = Mutex::new(BTreeMap::new());

/// All that goes into a pod.
pub struct Cargo {
    /// As the host has them, and as the pod does.
    roots: Vec<(Root, Root)>,
    /// Those of the host, in the order of [`Setup::sockets`].
    sockets: Vec<PathBuf>,
    folders: BTreeSet<PathBuf>,
    setup: Setup,
    /// Whether stopping the session calls it off.
    is_sessions: bool,
    is_agent: bool,
}

pub struct Tether {
    cx: Context,
    session: SessionId,
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
}

struct Shared {
    link: Link,
    /// Its links are the host's own after an exchange, which spares a question for each path.
    worktree: Option<PathBuf>,
    /// After one failure, the two sides no longer agree on who speaks next.
    state: Mutex<Result<(Talk, Mirror)>>,
    /// What the exchanges have to tell a person.
    remarks: Mutex<Vec<String>>,
}

impl Cargo {
    pub fn of(job: &Job, layout: Layout, purpose: Purpose) -> Result<Self> {
        let mut views = layout.finish()?;
        views.retain(|(inside, _)| !ACCOUNT_FILES.iter().any(|file| inside == Path::new(file)));
        if let Purpose::Agent(workplace, ..) = purpose {
            let socket =
                workplace.socket_command.last().and_then(|it| Path::new(it).canonicalize().ok());
            views.extend(socket.map(|socket| (socket.clone(), View::Read(socket))));
        }
        let (mut roots, mut sockets, mut folders) = (Vec::new(), Vec::new(), BTreeSet::new());
        let mut setup = Setup {
            links: Vec::new(),
            sockets: Vec::new(),
            args: relay_arguments(job, 0, 0),
            cwd: job.cwd.clone().into(),
            env: job.env.clone().into_iter().collect(),
        };
        for (inside, view) in &views {
            let (source, is_shared) = match view {
                View::Read(source) => (source, false),
                View::Write(source) => (source, true),
                View::Link(target) => {
                    folders.insert(mount_for(inside, false)?);
                    setup.links.push((inside.into(), target.into()));
                    continue;
                }
                View::Cover | View::Layered { .. } => continue,
            };
            folders.insert(mount_for(inside, source.is_dir())?);
            if source.metadata().is_ok_and(|it| it.file_type().is_socket()) {
                setup.sockets.push(inside.into());
                sockets.push(source.clone());
                continue;
            }
            let nested = views.iter().filter(|(other, _)| other != inside);
            let skipped =
                nested.filter_map(|(other, _)| Some(other.strip_prefix(inside).ok()?.into()));
            let here = Root { path: source.clone(), is_shared, skipped: skipped.collect() };
            roots.push((here.clone(), Root { path: inside.clone(), ..here }));
        }
        let is_sessions = !job.is_visit() && purpose.service().is_none();
        let is_agent = matches!(purpose, Purpose::Agent(..));
        Ok(Self { roots, sockets, folders, setup, is_sessions, is_agent })
    }
}

impl Tether {
    /// Returns once the pod has the files, and waits only for the job's stand-in.
    pub async fn open(
        (cx, session): (&Context, &SessionId),
        terms: &Terms,
        sandbox: &Sandbox,
        cargo: Cargo,
    ) -> Result<Self> {
        let is_sessions = cargo.is_sessions;
        tokio::select! {
            opened = Self::fill((cx, session), terms, sandbox, cargo) => opened,
            () = sessions::stop_requested(cx, session), if is_sessions => Err(stopped_early()),
        }
    }

    async fn fill(
        (cx, session): (&Context, &SessionId),
        terms: &Terms,
        sandbox: &Sandbox,
        Cargo { roots, sockets, folders, setup, is_agent, .. }: Cargo,
    ) -> Result<Self> {
        let is_worktree = |(here, there): &&(Root, Root)| here.is_shared && here.path == there.path;
        let worktree = roots.iter().find(is_worktree).map(|(here, _)| here.path.clone());
        let (here, there): (Vec<_>, Vec<_>) = roots.into_iter().unzip();
        let limit = u64::from(terms.kubernetes.files_mb.map_or(FILES_MB, NonZeroU32::get)) << 20;
        let displaced = cx.store.dir().join(HOMES).join(session.as_str()).join("displaced");
        let mirror = Mirror::new(here, Some(Guard { limit, displaced }));
        // Too much is refused before there is a pod.
        let (mirror, changes) = blocking(move || mirror.changes().map(|it| (mirror, it))).await?;

        let tell = |text| {
            let _only_for_show =
                cx.record(session, &Observation::new(ObservationKind::Notice, text));
        };
        let cluster = &require_sealed(cx, terms, sandbox, &tell).await?;
        let launch = Launch { cluster, sandbox, terms, role: Role::Job, folders, sockets };
        let (link, talk) = launch.run(&tell).await?;
        let shared = Arc::new(Shared {
            link,
            worktree,
            state: Ok((talk, mirror)).into(),
            remarks: Mutex::default(),
        });
        let mut tether = Self {
            cx: cx.clone(),
            session: session.clone(),
            shared: shared.clone(),
            tasks: JoinSet::new(),
        };
        let filled = shared.spawn(move |talk, mirror| {
            talk.say(&Order::Expect(there)).and(talk.say(&Order::Take))?;
            mirror.send(changes, talk)?;
            talk.say(&Order::Start(setup.into()))?;
            mirror.was_refused(talk.hear()?);
            talk.hear::<()>()
        });
        if let Err(problem) = filled.await {
            return Err(shared.link.explain(problem).await);
        }

        let scratch = sandbox.scratch.as_deref().expect("a contained job has a scratch folder");
        let (listener, line) = (bind_in(scratch, JOB_SOCKET)?, shared.link.line.clone());
        tether.tasks.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(line.call(0).await.join(Some(stream)));
            }
        });
        if is_agent {
            locked(&AGENTS).insert(session.clone(), Arc::downgrade(&shared));
        }
        tether.tasks.spawn(async move {
            let mut pause = PAUSE.0;
            loop {
                tokio::time::sleep(pause).await;
                let started = Instant::now();
                if shared.spawn(exchange).await.is_err() {
                    return;
                }
                pause = (started.elapsed() * 20).clamp(PAUSE.0, PAUSE.1);
            }
        });
        Ok(tether)
    }

    /// Ends what still runs, and fetches the last changes. Fails with the cause if any may be lost.
    pub async fn finish(mut self) -> Result<()> {
        self.tasks.abort_all();
        let fetched = self
            .shared
            .spawn(|talk, mirror| talk.say(&Order::Quiet).and_then(|()| fetch(talk, mirror)));
        let fetched = fetched.await;
        let remarks = std::mem::take(&mut *locked(&self.shared.remarks));
        for remark in remarks {
            self.cx.record(&self.session, &Observation::new(ObservationKind::Notice, remark))?;
        }
        let Err(problem) = fetched else { return Ok(()) };
        let mut problem = self.shared.link.explain(problem).await;
        let kept = "The worktree has what had come back by then, and every earlier checkpoint.";
        problem.hint = Some(problem.hint.map_or(kept.into(), |hint| format!("{hint} {kept}")));
        Err(problem)
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        self.shared.link.cut();
    }
}

impl Shared {
    /// A failure ends the job, since nothing more of its work could come back.
    fn with<T>(&self, work: impl FnOnce(&mut Talk, &mut Mirror) -> Result<T>) -> Result<T> {
        let mut state = locked(&self.state);
        let (talk, mirror) = state.as_mut().map_err(|problem| problem.clone())?;
        let done = work(talk, mirror);
        *locked(&self.remarks) = mirror.remarks();
        done.inspect_err(|problem| {
            self.link.cut();
            *state = Err(problem.clone());
        })
    }

    async fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Talk, &mut Mirror) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let shared = self.clone();
        blocking(move || shared.with(work)).await
    }
}

fn fetch(talk: &mut Talk, mirror: &mut Mirror) -> Result<()> {
    talk.say(&Order::Give).and_then(|()| mirror.receive(talk)).map(drop)
}

fn exchange(talk: &mut Talk, mirror: &mut Mirror) -> Result<()> {
    fetch(talk, mirror)?;
    let changes = mirror.changes()?;
    if changes.is_empty() {
        return Ok(());
    }
    talk.say(&Order::Take)?;
    mirror.send(changes, talk)?;
    talk.hear().map(|refused| mirror.was_refused(refused))
}

/// If the session's agent runs in a pod, brings the worktree up to date with it, and returns a
/// function that reads a link as the pod has it.
pub fn catch_up(session: &SessionId) -> Result<Option<impl Fn(&Path) -> Option<PathBuf> + use<>>> {
    let Some(shared) = locked(&AGENTS).get(session).and_then(Weak::upgrade) else {
        return Ok(None);
    };
    block_in_place(|| shared.with(exchange))?;
    let asked = RefCell::new(HashMap::new());
    Ok(Some(move |path: &Path| {
        let read = |talk: &mut Talk, mirror: &mut Mirror| {
            if shared.worktree.iter().any(|it| path.starts_with(it)) && mirror.shares(path) {
                return Ok(path.read_link().ok());
            }
            talk.ask(&Order::ReadLink(path.into())).map(|Target(target)| target)
        };
        // A pod that fails here is cut off, and so runs nothing whatever the gate says.
        let ask = || block_in_place(|| shared.with(read)).ok().flatten();
        asked.borrow_mut().entry(path.to_owned()).or_insert_with(ask).clone()
    }))
}
