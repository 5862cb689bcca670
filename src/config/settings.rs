//! The configuration, the rules and the secrets, as one thing that follows its files.
//!
//! A process that has had good settings keeps them through a typo, and so does any worker or
//! cockpit. A new command reports the typo instead, since a person is there to mend it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Cockpit, Config, FILE_NAMES, Project, Source, Stamp, parse};
use crate::base::redact::{Redactor, Secrets};
use crate::base::{Code, Problem, Result, SessionId, locked, log};

/// The redactor asks for every line of output, and a look costs about thirty system calls.
const LOOK_GAP: Duration = Duration::from_millis(2);
/// How long a file that has just been emptied gets to be filled again.
const SAVE_TIME: Duration = Duration::from_millis(25);
const STILL_HOLD: &str = "The last good settings still hold";

/// What the features above know about their own files.
#[derive(Clone, Copy)]
pub struct Formats {
    /// The built-in rows of `runtimes.toml`.
    pub presets: &'static str,
    /// Fails unless a `policy.toml` has the right keys.
    pub parse_rules: Check,
    /// Fails unless each of its rules is sound too.
    pub check_rules: Check,
}

type Check = fn(&Source) -> Result<()>;

pub struct Settings {
    formats: Formats,
    project: Arc<Project>,
    /// Whether the last good settings of an earlier process will do.
    lasting: AtomicBool,
    held: Mutex<Option<Held>>,
    /// The warnings that are on a session's timeline already.
    mentioned: Mutex<Vec<(SessionId, Problem)>>,
}

struct Held {
    stamp: Stamp,
    looked: Instant,
    loaded: Arc<Loaded>,
}

struct Loaded {
    config: Result<Config>,
    policy: Result<Vec<Source>>,
    secrets: Arc<Secrets>,
    /// Why these are not what the files say.
    warnings: Vec<Problem>,
}

impl Settings {
    pub fn new(project: Arc<Project>, formats: Formats) -> Self {
        Self {
            formats,
            project,
            lasting: false.into(),
            held: Mutex::default(),
            mentioned: Mutex::default(),
        }
    }

    /// Lets the last good settings of an earlier process stand in for a file with a typo.
    pub fn make_lasting(&self) {
        self.lasting.store(true, Ordering::Relaxed);
    }

    pub fn is_lasting(&self) -> bool {
        self.lasting.load(Ordering::Relaxed)
    }

    pub fn config(&self) -> Result<Config> {
        self.current(Duration::ZERO).config.clone()
    }

    /// Returns what the first frame needs, which cannot wait for the runtimes and the rules.
    pub fn cockpit(&self) -> Cockpit {
        let read =
            || Config::of(&self.project.sources("config.toml")?, &[], "", &self.project.root);
        read().or_else(|_| self.config()).map(|config| config.cockpit).unwrap_or_default()
    }

    /// Returns the layers of `policy.toml`, weakest first.
    pub fn policy_sources(&self) -> Result<Vec<Source>> {
        self.current(Duration::ZERO).policy.clone()
    }

    /// Returns why the settings in force are not what the files say.
    pub fn warnings(&self) -> Vec<Problem> {
        self.current(Duration::ZERO).warnings.clone()
    }

    /// Returns the warnings that this process has not yet returned for the session.
    pub fn warnings_new_to(&self, session: &SessionId) -> Vec<Problem> {
        let mut mentioned = locked(&self.mentioned);
        let mut warnings = self.warnings();
        warnings.retain(|warning| !mentioned.contains(&(session.clone(), warning.clone())));
        mentioned.extend(warnings.iter().map(|warning| (session.clone(), warning.clone())));
        warnings
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        self.current(LOOK_GAP).secrets.clone()
    }

    fn current(&self, trusted_for: Duration) -> Arc<Loaded> {
        let mut held = locked(&self.held);
        if let Some(held) = held.as_ref().filter(|held| held.looked.elapsed() < trusted_for) {
            return held.loaded.clone();
        }
        // Files that went with a repository that was moved have not been deleted.
        if let Some(held) = held.as_ref().filter(|_| !self.project.root.exists()) {
            return held.loaded.clone();
        }
        let (mut stamp, before) = (self.project.stamp(), held.take());
        if before.as_ref().is_some_and(|before| stamp.has_emptied_since(&before.stamp)) {
            std::thread::sleep(SAVE_TIME);
            stamp = self.project.stamp();
        }
        let loaded = match before {
            Some(same) if same.stamp == stamp => same.loaded,
            before => Arc::new(self.load(before.as_ref().map(|before| &*before.loaded))),
        };
        held.insert(Held { stamp, looked: Instant::now(), loaded }).loaded.clone()
    }

    fn load(&self, before: Option<&Loaded>) -> Loaded {
        let mut loading = Loading {
            project: &self.project,
            formats: self.formats,
            lasting: self.is_lasting(),
            warnings: Vec::new(),
        };
        let config = loading.config(before.and_then(|before| before.config.as_ref().ok()));
        config.iter().for_each(|config| crate::git::limit_time(config.limits.git));
        let policy = loading.policy(before.and_then(|before| before.policy.as_deref().ok()));
        let secrets = Arc::new(loading.secrets(config.as_ref().ok()));
        let known = secrets.clone();
        log::mask(|_| Some(Redactor::following(move || known.clone())));
        loading.warn_of_cleaned_files();
        Loaded { config, policy, secrets, warnings: loading.warnings }
    }
}

struct Loading<'a> {
    project: &'a Project,
    formats: Formats,
    lasting: bool,
    warnings: Vec<Problem>,
}

impl Loading<'_> {
    fn config(&mut self, before: Option<&Config>) -> Result<Config> {
        let mut load = || {
            let tables = self.sources("config.toml", parses_as::<Config>)?;
            let rows = self.sources("runtimes.toml", parses_as::<toml::Table>)?;
            let config = Config::of(&tables, &rows, self.formats.presets, &self.project.root)?;
            self.keep("config.toml", &tables);
            self.keep("runtimes.toml", &rows);
            Ok(self.project.localise(config, &tables))
        };
        load().or_else(|mistake| {
            let earlier = || self.lasting.then(|| self.last_good_config()).flatten();
            let last_good = before.cloned().or_else(earlier);
            self.fall_back(last_good, mistake)
        })
    }

    fn last_good_config(&self) -> Option<Config> {
        let tables = self.project.last_good("config.toml")?;
        let rows = self.project.last_good("runtimes.toml")?;
        let config = Config::of(&tables, &rows, self.formats.presets, &self.project.root).ok()?;
        Some(self.project.localise(config, &tables))
    }

    fn policy(&mut self, before: Option<&[Source]>) -> Result<Vec<Source>> {
        const FILE: &str = "policy.toml";
        let warned = self.warnings.len();
        let mut load = || {
            let sources = self.sources(FILE, self.formats.parse_rules)?;
            sources
                .iter()
                .filter(|source| source.trusted)
                .try_for_each(self.formats.check_rules)?;
            self.keep(FILE, &sources);
            Ok(sources)
        };
        let mut sources = load().or_else(|mistake| {
            let earlier = || self.lasting.then(|| self.project.last_good(FILE)).flatten();
            let last_good = before.map(<[_]>::to_vec).or_else(earlier);
            self.fall_back(last_good, mistake)
        })?;
        // If the typo may be in a new `deny` or `ask`, no rule allows: what is untrusted only tightens.
        if let Some(warning) = self.warnings.get_mut(warned)
            && self.project.sources(FILE).map_or(true, |now| strict(&now) > strict(&sources))
        {
            sources.iter_mut().for_each(|source| source.trusted = false);
            warning.message.insert_str(STILL_HOLD.len(), ", without the rules that allow");
        }
        Ok(sources)
    }

    /// A tracked file loses its trust with its typo, so it would otherwise drop out without a word.
    fn sources(&mut self, file_name: &str, parses: Check) -> Result<Vec<Source>> {
        let mut sources = self.project.sources(file_name)?;
        for source in sources.iter_mut().filter(|source| !source.trusted) {
            let Err(mistake) = parses(source) else { continue };
            let mut earlier = self.project.last_good(file_name).into_iter().flatten();
            let is_earlier = |kept: &Source| kept.name == source.name && parses(kept).is_ok();
            if let Some(last_good) = earlier.find(is_earlier) {
                *source = self.fall_back(Some(last_good), mistake)?;
            }
        }
        Ok(sources)
    }

    fn fall_back<T>(&mut self, last_good: Option<T>, mistake: Problem) -> Result<T> {
        let Some(last_good) = last_good else { return Err(mistake) };
        let message = format!("{STILL_HOLD}: {}", mistake.message);
        self.warnings.push(Problem { message, ..mistake });
        Ok(last_good)
    }

    /// A full disk must not keep anyone from rejecting or stopping.
    fn keep(&self, file_name: &str, sources: &[Source]) {
        let _the_next_load_tries_again = self.project.keep(file_name, sources);
    }

    fn secrets(&self, config: Option<&Config>) -> Secrets {
        let config = config.cloned().or_else(|| self.last_good_config());
        let own = config.clone().unwrap_or_default().secrets();
        let _the_next_load_tries_again = self.project.share_secrets(&own);
        let mut others = self.project.fingerprints();
        others.retain(|name| config.as_ref().is_none_or(|config| config.is_secret(name)));
        Secrets::new(own.into_iter().map(|(_, value)| value)).and(others)
    }

    fn warn_of_cleaned_files(&mut self) {
        let gone = FILE_NAMES.map(|file_name| self.project.cleaned_away(file_name).ok().flatten());
        self.warnings.extend(gone.into_iter().flatten().map(|Source { name, .. }| {
            Problem::new(Code::ConfigKept, format!("{name} is gone, so its last copy counts"))
                .hint("`anvil init` puts it back. To drop it for good, remove it after that, or save it empty.")
        }));
    }
}

/// Counts the rules that do not plainly allow, in text that need not parse.
fn strict(sources: &[Source]) -> usize {
    let lines = || sources.iter().flat_map(|source| source.text.lines()).map(str::to_lowercase);
    let effects = lines().filter(|line| line.trim_start().starts_with("effect"));
    let named = effects.filter(|line| !line.contains("allow")).count();
    named + lines().filter(|line| line.contains("deny") || line.contains("ask")).count()
}

pub fn parses_as<T: serde::de::DeserializeOwned>(source: &Source) -> Result<()> {
    parse::<T>(&source.name, &source.text).map(drop)
}
