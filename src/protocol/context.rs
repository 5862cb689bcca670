//! What every handler is given: a project, its store and settings, and who asks.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::Caller;
use crate::base::event::Payload;
use crate::base::redact::Redactor;
use crate::base::{Result, SessionId, log};
use crate::config::{Config, Formats, Project, Settings};
use crate::store::{NewEvent, Store};

#[derive(Clone)]
pub struct Context {
    pub project: Arc<Project>,
    pub store: Arc<Store>,
    pub settings: Arc<Settings>,
    pub caller: Caller,
    redactor: Redactor,
    /// Asking git takes longer than the rest of a decision.
    git_user: Arc<OnceLock<Option<String>>>,
}

impl Context {
    pub fn new(project: Project, store: Store, formats: Formats, caller: Caller) -> Self {
        let project = Arc::new(project);
        let settings = Arc::new(Settings::new(project.clone(), formats));
        let followed = settings.clone();
        let redactor = Redactor::following(move || followed.secrets());
        Self {
            project,
            store: Arc::new(store),
            settings,
            caller,
            redactor,
            git_user: Arc::default(),
        }
    }

    /// Returns a context for a request that only looks: git adds no object to the user's repository.
    #[must_use]
    pub fn looking(&self) -> Self {
        let repository = self.project.repository.as_ref().map(|it| it.looking());
        Self {
            project: Arc::new(Project { repository, ..(*self.project).clone() }),
            ..self.clone()
        }
    }

    pub fn config(&self) -> Result<Config> {
        self.settings.config()
    }

    /// Returns the name that the audit gives to the person who asks.
    pub fn actor(&self, given: Option<&str>) -> String {
        let given = given.map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned);
        let from_git = || {
            if let Caller::Session(_) = self.caller {
                return None;
            }
            self.git_user.get_or_init(|| self.project.repository.as_ref()?.user_name()).clone()
        };
        given
            .or_else(from_git)
            .or_else(|| std::env::var("USER").ok())
            .unwrap_or_else(|| "the user".into())
    }

    /// Returns the user's checkout.
    pub fn root(&self) -> &Path {
        &self.project.root
    }

    /// Returns the project's name and branch, such as `shop@main`.
    pub fn title(&self) -> String {
        let name = self.root().file_name().unwrap_or(self.root().as_os_str()).to_string_lossy();
        match self.project.repository.as_ref().and_then(|repository| repository.branch()) {
            Some(branch) => format!("{name}@{branch}"),
            None => name.into_owned(),
        }
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Returns a context that masks these values too, and lets other processes recognise them.
    pub fn with_secrets(&self, values: impl IntoIterator<Item = String>) -> Self {
        let named: Vec<_> = values.into_iter().map(|value| ("SECRET".to_owned(), value)).collect();
        let _masked_here_all_the_same = self.project.share_secrets(&named);
        let values = || named.iter().map(|(_, value)| value.clone());
        log::mask(|known| Some(known?.with(values())));
        let redactor = self.redactor.with(values());
        Self { redactor, ..self.clone() }
    }

    pub fn event(&self, payload: &impl Payload) -> NewEvent {
        NewEvent::new(self.redactor(), payload)
    }

    /// Appends one event, as a change of its own.
    pub fn record(&self, session: &SessionId, payload: &impl Payload) -> Result<()> {
        let event = self.event(payload);
        self.store.write(|tx| tx.append(session, &[event])).map(drop)
    }
}
