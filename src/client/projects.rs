//! Every project on the user's list, as a name with a handle or the problem that it has.
//!
//! [`all`] opens nothing, and so is quick. Then ask one with [`Project::core`], or all of them at
//! once with [`each`]:
//!
//! ```text
//! let projects = projects::all(&Options::default())?;
//! let counts = projects::each(&projects, |core| core.call(CountWork));
//! for (project, counts) in projects.iter().zip(counts) { … }
//! ```

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::ssh::{Address, Prompts};
use super::{Handle, Options};
use crate::agents::api::ListMounts;
use crate::base::text::{first_few, is_hidden};
use crate::base::{Code, Problem, Result, locked};
use crate::config::from_home;
use crate::config::projects::{self as list, Edit, Entry};
use crate::process::enclosing_sessions;
use crate::supervisor::api::{CountWork, DescribeProject};

/// A project that could not be opened is left alone for so long.
pub const RETRY_AFTER: Duration = Duration::from_secs(15);
const LONGEST_NAME: usize = 40;

/// How the last try at opening went, and when that was.
type Opened = Option<(Result<Handle>, Instant)>;

/// Its clones share one handle.
#[derive(Clone)]
pub struct Project {
    /// No other on the list has it.
    pub name: String,
    /// A folder, or an `ssh://` address.
    pub address: String,
    options: Options,
    opened: Arc<Mutex<Opened>>,
}

impl Project {
    fn new(Entry { name, address }: Entry, options: &Options) -> Self {
        Self { name, address, options: options.clone(), opened: Arc::default() }
    }

    /// Stands for one that is open already, and need not be on the list.
    pub fn of(core: Handle) -> Self {
        let name = core.host().unwrap_or_default().to_owned();
        let project = Self::new(Entry { name, address: String::new() }, &Options::default());
        *project.opened() = Some((Ok(core), Instant::now()));
        project
    }

    fn opened(&self) -> MutexGuard<'_, Opened> {
        locked(&self.opened)
    }

    /// Returns its handle, or why it has none. It opens the project the first time, and again once
    /// a failure has stood for [`RETRY_AFTER`]. That blocks, and asks nothing on the terminal.
    pub fn core(&self) -> Result<Handle> {
        let mut opened = self.opened();
        opened.take_if(|(core, at)| core.is_err() && at.elapsed() >= RETRY_AFTER);
        opened.get_or_insert_with(|| (self.open(), Instant::now())).0.clone()
    }

    fn open(&self) -> Result<Handle> {
        let place = from_home(&self.address);
        if !place.is_absolute() && Address::parse(&place)?.is_none() {
            return Err(Problem::new(
                Code::ConfigInvalid,
                format!("`{}` is no whole path", self.address),
            )
            .hint("In projects.toml, start an address with /, ~/ or ssh://."));
        }
        Handle::open_with(&place, self.options.clone(), Prompts::Never).map_err(|problem| {
            if problem.code != Code::ProjectNotFound {
                return problem;
            }
            problem.hint(format!("Put it back, or run `anvil projects remove {}`.", self.name))
        })
    }

    /// Lets go of a handle whose folder has gone, so that it is opened anew.
    pub fn close(&self) {
        *self.opened() = None;
    }
}

/// Returns the user's projects, in the order of their list. It fails only if that is unreadable.
pub fn all(options: &Options) -> Result<Vec<Project>> {
    Ok(list::read()?.into_iter().map(|entry| Project::new(entry, options)).collect())
}

/// Returns the project that is open, and after it the others of the list.
pub fn with_the_listed(core: &Handle) -> Result<Vec<Project>> {
    let (root, mut entries) = (core.call(DescribeProject)?.root, list::read()?);
    let place = core.ssh().map_or_else(|| root.clone(), |link| link.address.with_folder(&root));
    let name = match entries.iter().position(|entry| is_at(entry, &place)) {
        Some(index) => entries.remove(index).name,
        None => {
            let own = root.file_name().unwrap_or(root.as_os_str()).to_string_lossy();
            let is_taken = entries.iter().any(|it| is_named(it, Path::new(&*own)));
            if is_taken { format!("{own} (here)") } else { own.into_owned() }
        }
    };
    let others = entries.into_iter().map(|entry| Project::new(entry, &Options::default()));
    Ok([Project { name, ..Project::of(core.clone()) }].into_iter().chain(others).collect())
}

/// Like [`all`], for what makes no sense without any.
pub fn at_least_one(options: &Options) -> Result<Vec<Project>> {
    Some(all(options)?).filter(|projects| !projects.is_empty()).ok_or_else(|| {
        Problem::new(Code::ProjectNotFound, "Your list of projects is empty")
            .hint("Add one with `anvil projects add DIR`, or with an ssh:// address.")
    })
}

/// Asks every project at once, and returns the answer or the problem of each, in their order.
pub fn each<T: Send>(
    projects: &[Project],
    ask: impl Fn(&Handle) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    std::thread::scope(|scope| {
        let asked = projects.iter().map(|project| scope.spawn(|| ask(&project.core()?)));
        let answers = Vec::from_iter(asked).into_iter().map(|thread| thread.join());
        answers.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// Puts a project on the list, once it has opened. Returns its entry, and whether that is new.
pub fn add(place: &Path, name: Option<&str>) -> Result<(Entry, bool)> {
    refuse_a_session()?;
    name.map_or(Ok(()), check_name)?;
    let core = Handle::open(place, Options::default())?;
    let root = core.call(DescribeProject)?.root;
    // Its top folder, so that one repository has one address.
    let address = Address::parse(place)?.map_or(root.clone(), |it| it.with_folder(&root));
    let address = address.to_str().ok_or_else(|| {
        Problem::usage(format!("The path {} is not UTF-8", address.display()))
            .hint("Rename the folder, or open it by itself with --project.")
    })?;
    let own = root.file_name().unwrap_or_default().to_string_lossy();
    let own = own.replace(char::is_whitespace, "-");
    let own: String = own.chars().filter(|it| !is_hidden(*it)).take(LONGEST_NAME / 2).collect();
    list::edit(|entries| {
        if let Some(known) = entries.iter().find(|it| is_at(it, Path::new(address))) {
            return match name.filter(|name| *name != known.name) {
                None => Ok((Edit::Nothing, (known.clone(), false))),
                Some(_) => {
                    Err(Problem::new(Code::NameTaken, format!("It is listed as {}", known.name))
                        .hint("To give it another name, remove it first."))
                }
            };
        }
        let is_free = |name: &String| entries.iter().all(|it| !it.name.eq_ignore_ascii_case(name));
        let name = match name.map(str::to_owned) {
            Some(name) if is_free(&name) => name,
            Some(name) => {
                return Err(Problem::new(
                    Code::NameTaken,
                    format!("Another project is named {name}"),
                )
                .hint("Choose another --name."));
            }
            None => {
                let hosted = core.host().map(|host| format!("{own}@{host}"));
                let names = [own.clone()].into_iter().chain(hosted).filter(|_| !own.is_empty());
                let mut names = names.chain((2..).map(|number| format!("{own}-{number}")));
                names.find(is_free).expect("the numbers do not run out")
            }
        };
        let entry = Entry { name, address: address.to_owned() };
        Ok((Edit::Add(entry.clone()), (entry, true)))
    })
}

/// Takes a project off the list, by its name or its address. Nothing of it is touched.
pub fn remove(reference: &Path) -> Result<Entry> {
    refuse_a_session()?;
    list::edit(|entries| {
        let named = entries.iter().position(|it| is_named(it, reference));
        let Some(index) = named.or_else(|| entries.iter().position(|it| is_at(it, reference)))
        else {
            let names = Vec::from_iter(entries.iter().map(|it| it.name.clone()));
            let hint = match &names[..] {
                [] => "The list is empty.".to_owned(),
                names => format!("The list has {}.", first_few(names)),
            };
            let message = format!("{} is not among your projects", reference.display());
            return Err(Problem::new(Code::ProjectNotFound, message).hint(hint));
        };
        Ok((Edit::Remove(index), entries[index].clone()))
    })
}

/// Returns the address of the project with this name. Any other place stays as it is.
pub fn resolve(place: PathBuf) -> Result<PathBuf> {
    match list::read().unwrap_or_default().into_iter().find(|it| is_named(it, &place)) {
        Some(entry) if place.is_dir() && !is_at(&entry, &place) => {
            let Entry { name, address } = entry;
            Err(Problem::usage(format!("{name} is both a folder here and a project on your list"))
                .hint(format!("Write ./{name} for the folder, or {address} for the project.")))
        }
        Some(entry) => Ok(from_home(&entry.address)),
        None => Ok(place),
    }
}

/// Returns whether a cockpit that is started here should show the list, since here is no project.
pub fn is_outside_any() -> Result<bool> {
    let here = std::env::current_dir().unwrap_or_default();
    // The usual case must cost the cockpit's start nothing.
    if here.ancestors().any(|folder| folder.join(".git").exists())
        || here.join(".anvil").exists()
        || list::read()?.is_empty()
    {
        return Ok(false);
    }
    let Ok(cx) = crate::supervisor::open(&here, crate::protocol::Caller::Onlooker) else {
        return Ok(true);
    };
    let (is_in_git, has_store) = (cx.project.repository.is_some(), cx.store.exists());
    let core = Handle::of(cx)?;
    let has_sessions = || has_store && core.call(CountWork).is_ok_and(|it| it.sessions > 0);
    let has_agents = || core.call(ListMounts).is_ok_and(|agents| !agents.is_empty());
    Ok(!(is_in_git || has_sessions() || has_agents()))
}

fn is_named(entry: &Entry, reference: &Path) -> bool {
    reference.as_os_str().eq_ignore_ascii_case(&entry.name)
}

fn is_at(entry: &Entry, place: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let listed = from_home(&entry.address);
    match (Address::parse(&listed), Address::parse(place)) {
        (Ok(None), Ok(None)) => real(&listed) == real(place),
        (Ok(listed), Ok(place)) => listed == place,
        _ => listed == place,
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = !name.chars().any(|it| it == '/' || it.is_whitespace() || is_hidden(it));
    if is_plain && (1..=LONGEST_NAME).contains(&name.chars().count()) {
        return Ok(());
    }
    Err(Problem::usage(format!("`{name}` cannot be a project's name"))
        .hint(format!("Use 1 to {LONGEST_NAME} characters, with no space or slash.")))
}

/// The list says where a person's decisions go, and which machines their cockpit logs in to.
fn refuse_a_session() -> Result<()> {
    if enclosing_sessions().is_empty() {
        return Ok(());
    }
    Err(Problem::new(Code::InsideSession, "A managed session cannot change the list of projects")
        .hint("That is for a person, in their own terminal."))
}
