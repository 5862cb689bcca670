//! Chooses what a session's sandbox sees.

use std::fs;
use std::path::{Path, PathBuf};

use super::Purpose;
use super::api::Level;
use super::confine::HOMES;
use super::ecosystems::{CARGO_HOME, cargo_home};
use super::enclosure::{GitView, HELPER, HOME, Layout, View, show_account};
use super::environment::Variables;
use super::levels::Walls;
use super::personal;
use super::terms::Terms;
use crate::base::event::{Observation, ObservationKind};
use crate::base::{Cannot, Code, Problem, Result};
use crate::config::Config;
use crate::config::schema::runtime::RuntimeRow;
use crate::process::{Job, own_program};
use crate::protocol::Context;
use crate::sessions::api::Session;

/// Also gives `job` the paths that its program and folder have inside.
pub(super) fn choose_sight(
    cx: &Context,
    config: &Config,
    (session, terms, walls): (&Session, &Terms, &dyn Walls),
    (job, purpose): (&mut Job, Purpose),
    env: &Variables,
    scratch: &Path,
) -> Result<Layout> {
    let mut layout = Layout::hiding(private_places(cx, config));
    walls.show_system(env, worktrees_folder(cx, config).as_deref(), &mut layout);
    show_helper(walls, scratch, &mut layout)?;
    show_account(scratch, &mut layout)?;
    let lasting = cx.store.folder(&format!("{HOMES}/{}", session.id))?;
    layout.put(HOME, View::Write(cx.store.folder(&format!("{HOMES}/{}/home", session.id))?));

    let (folder, read_only) = match purpose {
        Purpose::Agent(workplace, worktree, lent) => {
            lent.iter().for_each(|path| layout.show(path, View::Read));
            layout.show(&workplace.folder, View::Read);
            if let Some(row) = config.runtime(&session.agent) {
                show_program(walls, row, job, &mut layout)?;
            }
            (worktree.to_owned(), false)
        }
        Purpose::Command(access) => {
            access.read.iter().for_each(|path| layout.show(path, View::Read));
            (job.cwd.clone(), access.read_only)
        }
    };
    show_grants(cx, config, terms, &mut layout)?;
    // A shell may be open beside a turn, and two sandboxes cannot write one layer.
    let is_beside = job.is_visit() && matches!(purpose, Purpose::Command(_));
    let layers = if is_beside { scratch } else { &lasting };
    let cargo = place_cargo(cx, config, (session, terms), job, &mut layout)?;
    show_own(cx, (session, terms, walls), (purpose, layers), cargo.as_deref(), &mut layout)?;
    let real = folder.canonicalize().cannot(format_args!("find {}", folder.display()))?;
    if !read_only && cx.root().starts_with(&real) {
        return Err(refused(&folder, "it holds your checkout"));
    }
    layout.show(&folder, if read_only { View::Read } else { View::Write });
    job.cwd = real.join(job.cwd.strip_prefix(&folder).unwrap_or(Path::new("")));
    if let Some(git) = cx.project.repository.as_ref().and_then(|it| GitView::find(it, &real)) {
        if !session.level.has_namespaces() {
            return git.show_unchangeable(cx.redactor(), &mut layout).map(|()| layout);
        }
        // The agent finds its commits again in a follow-up, until the worktree's base moves.
        let private = match purpose {
            Purpose::Command(_) if !job.is_visit() => scratch.join("git"),
            Purpose::Agent(..) | Purpose::Command(_) => lasting.join(format!("git-{}", git.head)),
        };
        if matches!(purpose, Purpose::Agent(..))
            && !private.exists()
            && let Some(notice) = git.fetch_history()
        {
            cx.record(&session.id, &Observation::new(ObservationKind::Notice, notice))?;
        }
        if session.level == Level::Kubernetes {
            git.show_copy(&private, &mut layout)?;
        } else {
            git.show(&private, &mut layout)?;
        }
    }
    Ok(layout)
}

/// Gives Cargo a home of the session's at the path of the user's, and returns that. It would not
/// take a warm folder's dependencies for built if their sources had another path.
fn place_cargo(
    cx: &Context,
    config: &Config,
    (session, terms): (&Session, &Terms),
    job: &mut Job,
    layout: &mut Layout,
) -> Result<Option<PathBuf>> {
    let pays = session.level == Level::Bubblewrap
        && !config.worktree.warm.is_empty()
        && terms.caches.iter().any(|cache| cache.of_cargo().is_some());
    let is_free = |home: &PathBuf| {
        !layout.is_too_wide(home)
            && !home.starts_with(HOME)
            && !terms.read.iter().chain(&terms.write).any(|granted| home.starts_with(granted))
    };
    let Some(home) = pays.then(cargo_home).flatten().filter(is_free) else { return Ok(None) };
    // Not in the private home, where the agent could put a link in its place.
    layout.put(&home, View::Write(cx.store.folder(&format!("{HOMES}/{}/cargo", session.id))?));
    job.env.entry(CARGO_HOME.into()).or_insert(home.clone().into());
    Ok(Some(home))
}

/// Shows the user's caches, which a session cannot change, and their instructions for its agent.
fn show_own(
    cx: &Context,
    (session, terms, walls): (&Session, &Terms, &dyn Walls),
    (purpose, lasting): (Purpose, &Path),
    cargo: Option<&Path>,
    layout: &mut Layout,
) -> Result<()> {
    let (home, is_agent) =
        (std::env::home_dir().unwrap_or_default(), matches!(purpose, Purpose::Agent(..)));
    if is_agent {
        personal::show(terms, &home, layout);
        if session.turns == 1
            && let Some(notice) = personal::left_behind(terms, &home)
        {
            cx.record(&session.id, &Observation::new(ObservationKind::Notice, notice))?;
        }
    }
    let mut cold = Vec::new();
    for cache in terms.caches.iter().filter(|cache| !terms.grants(&home.join(&cache.usual))) {
        let Some(below) = cache.find().filter(|it| !layout.is_too_wide(it)) else { continue };
        // Two sandboxes must not write one layer at once.
        let layers = purpose.service().map_or("caches".into(), |it| format!("caches-{}", it.name));
        let own = lasting.join(layers).join(&cache.usual);
        let (top, rest) = cargo.zip(cache.of_cargo()).unwrap_or((HOME.as_ref(), &cache.usual));
        if !walls.show_layered(top.join(rest), below, own, layout) {
            cold.push(format!("~/{}", cache.usual.display()));
        }
    }
    if cold.is_empty() || !is_agent || session.turns > 1 {
        return Ok(());
    }
    let notice = format!(
        "These caches start empty: {}. To start from yours takes bubblewrap 0.10 and Linux 5.11.",
        cold.join(", ")
    );
    cx.record(&session.id, &Observation::new(ObservationKind::Notice, notice))
}

/// Shows what the row grants, or refuses a grant that would undo the sandbox.
pub(super) fn show_grants(
    cx: &Context,
    config: &Config,
    terms: &Terms,
    layout: &mut Layout,
) -> Result<()> {
    let real = |places: Vec<PathBuf>| -> Vec<_> {
        places.into_iter().map(|place| place.canonicalize().unwrap_or(place)).collect()
    };
    let sealed = real(sealed_places(cx, config));
    // Whoever can write the user's state can pair a device.
    let own = [cx.root(), &cx.project.user_config_dir, &cx.project.user_state_dir];
    let kept = real(own.map(PathBuf::from).into());
    let reads = terms.read.iter().map(|path| (path, false));
    for (path, is_written) in reads.chain(terms.write.iter().map(|path| (path, true))) {
        let real = path.canonicalize().map_err(|error| {
            Problem::new(
                Code::SandboxGrantInvalid,
                format!("Cannot grant {}: {error}", path.display()),
            )
            .hint("Create it, or take it out of sandbox.read and sandbox.write.")
        })?;
        let overlaps = |place: &PathBuf| place.starts_with(&real) || real.starts_with(place);
        let was_redirected = |outer: &PathBuf| {
            let expected = path.strip_prefix(outer).ok().zip(outer.canonicalize().ok());
            expected.is_some_and(|(rest, outer)| outer.join(rest) != real)
        };
        if sealed.iter().any(|place| real.starts_with(place)) {
            return Err(refused(path, "it belongs to git, to Anvil's store or to a worktree"));
        } else if is_written && sealed.iter().chain(&kept).any(overlaps) {
            return Err(refused(
                path,
                "writing there could change your repository or Anvil's settings",
            ));
        } else if ["/proc", "/dev", "/tmp", "/run", HOME]
            .iter()
            .any(|own| Path::new(own).starts_with(&real))
        {
            return Err(refused(path, "the sandbox has its own"));
        } else if terms.write.iter().any(was_redirected) {
            return Err(refused(path, "it is a link inside a folder that the agent can write"));
        }
        let view = if is_written { View::Write } else { View::Read };
        layout.show(path, view);
        // Programs look for a login below `$HOME`, which is another folder inside.
        let below_home =
            std::env::home_dir().and_then(|home| Some(path.strip_prefix(home).ok()?.to_owned()));
        if let Some(rest) =
            below_home.filter(|rest| rest.file_name().is_some() && !rest.starts_with(".."))
        {
            layout.put(Path::new(HOME).join(rest), view(real));
        }
    }
    Ok(())
}

/// Returns the places that nothing may show, apart from the session's own worktree.
fn sealed_places(cx: &Context, config: &Config) -> Vec<PathBuf> {
    let git = cx.project.repository.as_ref().map(|it| it.common_dir.clone());
    [Some(cx.store.dir().into()), git, worktrees_folder(cx, config)].into_iter().flatten().collect()
}

/// Returns the places that only a grant shows. Other sessions' sockets are in the last three.
fn private_places(cx: &Context, config: &Config) -> Vec<PathBuf> {
    let mut places = sealed_places(cx, config);
    places.extend([cx.root().into(), cx.project.user_config_dir.clone()]);
    places.extend(std::env::home_dir());
    places.extend(std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from));
    places.extend([std::env::temp_dir(), "/tmp".into()]);
    places
}

fn worktrees_folder(cx: &Context, config: &Config) -> Option<PathBuf> {
    Some(config.worktree.parent(cx.project.repository.as_ref()?))
}

fn refused(path: &Path, cause: &str) -> Problem {
    Problem::new(
        Code::SandboxGrantRefused,
        format!("A sandbox cannot have {}: {cause}", path.display()),
    )
    .hint("Grant a narrower or another path in sandbox.read or sandbox.write.")
}

/// Shows what Anvil chose by itself, which must never open a private place.
pub(super) fn show_narrow(layout: &mut Layout, paths: impl IntoIterator<Item = PathBuf>) {
    for path in paths {
        if !layout.is_too_wide(&path) {
            layout.show(&path, View::Read);
        }
    }
}

pub(super) fn show_helper(walls: &dyn Walls, scratch: &Path, layout: &mut Layout) -> Result<()> {
    let mut program = own_program()?;
    // An upgrade has replaced our file, and one that is deleted cannot be mounted.
    if program.starts_with("/proc") {
        let copy = scratch.join("program");
        fs::copy(&program, &copy).cannot("copy Anvil's program for the sandbox")?;
        program = copy;
    }
    walls.show_helper(program, scratch, layout)
}

/// Shows the agent's program and the scripts that its row names, and points `job` at it.
pub(super) fn show_program(
    walls: &dyn Walls,
    row: &RuntimeRow,
    job: &mut Job,
    layout: &mut Layout,
) -> Result<()> {
    let named = row.launch.args.iter().chain(&row.launch.extra_args).map(PathBuf::from);
    show_narrow(layout, named.filter(|path| walls.is_from_host(path) && path.is_file()));
    if row.is_mock() {
        job.program = HELPER.into();
        return Ok(());
    }
    walls.show_program(row, job, layout)
}
