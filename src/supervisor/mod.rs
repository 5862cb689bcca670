//! The runtime core: commands in, events out. Every front end holds a [`Supervisor`].
//!
//! There is no daemon. Any number of processes host a supervisor on one store, and each turn runs
//! in a detached worker that hosts one too. Methods block, unless they wait on the outside world.

pub mod agents;
pub mod approvals;
pub mod brain;
mod command;
pub mod containment;
mod demo;
mod recovery;
pub mod runtimes;
pub mod sandboxes;
mod sessions;
mod setup;
mod start;
mod trust;
mod turn;
mod workers;
pub mod worktrees;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use command::{CommandEnd, CommandOutput};
pub use setup::{Checkup, Health};
pub use workers::{WORKER_COMMAND, Workplace};

pub use crate::config::{Config, ProjectFile};
pub use crate::process::{GUARD_COMMAND, guard, own_program};
pub use crate::store::{SessionLock, Subscription};

use crate::bridge;
use crate::config::Project;
use crate::model::event::Payload;
use crate::model::session::{Counts, SessionStatus};
use crate::model::{Result, SessionId};
use crate::redact::Redactor;
use crate::store::{Bell, Commits, NewEvent, Store};

#[derive(Clone)]
pub struct Supervisor {
    project: Arc<Project>,
    store: Arc<Store>,
    redactor: Arc<OnceLock<Redactor>>,
    /// Asking git takes longer than the rest of a decision.
    git_user: Arc<OnceLock<Option<String>>>,
}

impl Supervisor {
    /// Opens the project around `folder`. It creates nothing; see [`Self::recover`] for what follows.
    pub fn open(folder: &Path) -> Result<Self> {
        let mut project = Project::find(folder)?;
        let store = Store::new(project.store_dir.clone());
        // An agent can write its worktree, so configuration never comes from there.
        if project.root.join(".git").is_file()
            && store.exists()
            && let Some(checkout) = store.read(|tx| tx.checkout_behind(&project.root))?
        {
            project = Project::find(&checkout)?;
        }
        Ok(Self {
            project: Arc::new(project),
            store: Arc::new(store),
            redactor: Arc::default(),
            git_user: Arc::default(),
        })
    }

    /// Returns the user's checkout.
    pub fn root(&self) -> &Path {
        &self.project.root
    }

    pub fn user_config_dir(&self) -> &Path {
        &self.project.user_config_dir
    }

    /// Returns the project's name and branch, such as `shop@main`.
    pub fn title(&self) -> String {
        let name = self.root().file_name().unwrap_or(self.root().as_os_str()).to_string_lossy();
        match self.project.repository.as_ref().and_then(|repository| repository.branch()) {
            Some(branch) => format!("{name}@{branch}"),
            None => name.into_owned(),
        }
    }

    /// Reads the configuration afresh.
    pub fn config(&self) -> Result<Config> {
        let config = Config::load(&self.project, bridge::PRESETS)?;
        self.redactor.get_or_init(|| Redactor::new(config.secret_values()));
        Ok(config)
    }

    pub fn redactor(&self) -> &Redactor {
        // A broken file must not keep anyone from rejecting or stopping. No turn starts with one.
        self.redactor.get_or_init(|| {
            let config = Config::load(&self.project, bridge::PRESETS).unwrap_or_default();
            Redactor::new(config.secret_values())
        })
    }

    /// Returns a supervisor that masks these values too.
    pub fn with_secrets(&self, values: impl IntoIterator<Item = String>) -> Self {
        Self { redactor: Arc::new(self.redactor().with(values).into()), ..self.clone() }
    }

    /// Returns what wakes on any change to the store, by any process.
    pub fn subscribe(&self) -> Subscription {
        self.store.subscribe(Bell::Any)
    }

    /// Like [`Self::subscribe`], but quieter while nothing happens.
    pub fn commits(&self) -> Commits {
        self.store.commits()
    }

    pub fn counts(&self) -> Result<Counts> {
        self.store.read(|tx| {
            let live = tx.live_sessions()?;
            let waiting =
                live.iter().filter(|session| session.status == SessionStatus::Waiting).count();
            let (pending_actions, pending_proposals) = tx.count_pending()?;
            Ok(Counts {
                sessions: tx.count_sessions()?,
                running: live.len() - waiting,
                waiting,
                pending_actions,
                pending_proposals,
                ready_worktrees: tx.count_ready_worktrees()?,
                newest_request: tx.newest_request()?,
            })
        })
    }

    fn event(&self, payload: &impl Payload) -> NewEvent {
        NewEvent::new(self.redactor(), payload)
    }

    /// Appends one event, as a change of its own.
    fn record(&self, session: &SessionId, payload: &impl Payload) -> Result<()> {
        let event = self.event(payload);
        self.store.write(|tx| tx.append(session, &[event])).map(drop)
    }
}
