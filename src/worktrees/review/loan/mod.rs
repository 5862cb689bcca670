//! Lends a worktree the user's installed dependencies for one command, with every way back into
//! their checkout turned towards the worktree. So the command runs the code under review.
//!
//! A virtual environment or `node_modules` is mirrored in place, since test commands, Makefiles
//! and scripts name them by relative paths. The user's own are only read.

mod builds;
mod mirror;
mod node;
mod python;
mod redirect;
mod sharing;
pub mod warm;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use self::redirect::Redirect;
use crate::base::{Cannot, Code, Problem, Result};
use crate::config::schema::containment::Level;
use crate::git::{Repository, records};

/// Marks a folder as lent, so that one left by a crash is known for what it is.
const MARKER: &str = ".anvil-lent";
/// In a lent folder: what the worktree had at that path.
const DISPLACED: &str = ".anvil-displaced";

pub type Variables = BTreeMap<OsString, OsString>;

/// A command that is about to run in a worktree.
pub struct Borrower<'a> {
    pub folder: &'a Path,
    /// What the folder holds.
    pub tree: &'a str,
    pub level: Level,
    /// The part of a monorepo that its session was started in.
    pub area: Option<&'a str>,
    /// Whether the user's set-up command has had its chance to install things there.
    pub is_set_up: bool,
    /// The caller's variables that it inherits.
    pub env: &'a Variables,
    pub line: &'a str,
    /// A file that lists what is lent, for [`Loan::reclaim`].
    pub ledger: &'a Path,
}

/// Dropping the last one of a worktree takes everything back.
pub struct Loan {
    /// The variables that differ from the inherited ones.
    pub env: Variables,
    /// The user's virtual environments that the mirrors link to, which a sandbox must show.
    pub linked: Vec<PathBuf>,
    /// What was not lent, and may explain a failure.
    pub withheld: Vec<String>,
    repository: Repository,
    folder: PathBuf,
    redirect: Redirect,
    lent: Vec<PathBuf>,
    ledger: PathBuf,
    share: Option<sharing::Share>,
}

/// The files of the tree that start a package, by name.
struct Manifests(BTreeSet<PathBuf>);

impl Manifests {
    const PYTHON: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
    const NODE: [&str; 1] = ["package.json"];
    const CARGO: [&str; 1] = ["Cargo.toml"];

    fn of(repository: &Repository, tree: &str) -> Result<Self> {
        let names = [&Self::PYTHON[..], &Self::NODE, &Self::CARGO].concat();
        let paths = repository.entries(tree)?.into_keys().map(|path| path.as_path().to_owned());
        Ok(Self(paths.filter(|path| names.iter().any(|name| path.ends_with(name))).collect()))
    }

    /// Returns the folders that hold one of `names`, outer ones first.
    fn folders(&self, names: &[&str]) -> BTreeSet<&Path> {
        let named = self.0.iter().filter(|path| names.iter().any(|name| path.ends_with(name)));
        named.filter_map(|path| path.parent()).collect()
    }
}

impl Loan {
    /// Fails with `WRONG_CODE` where the command would run the user's checkout all the same.
    pub fn open(repository: &Repository, borrower: &Borrower<'_>) -> Result<Self> {
        Self::begin(repository, borrower, false)
    }

    /// Like [`Self::open`], but takes a loan that is out as it is, since a command may be using it.
    pub fn join(repository: &Repository, borrower: &Borrower<'_>) -> Result<Self> {
        Self::begin(repository, borrower, true)
    }

    pub fn of_nothing(repository: &Repository, borrower: &Borrower<'_>) -> Result<Self> {
        let folder = borrower.folder.canonicalize().cannot("find the worktree")?;
        Ok(Self {
            env: Variables::new(),
            linked: Vec::new(),
            withheld: Vec::new(),
            redirect: Redirect::towards(repository, &folder, borrower.env)?,
            repository: repository.clone(),
            folder,
            lent: Vec::new(),
            ledger: borrower.ledger.to_owned(),
            share: None,
        })
    }

    /// Returns the folders of packages that are lent, from the top of the worktree.
    pub fn packages(&self) -> Vec<String> {
        let places = listed_in(&self.folder, &self.ledger);
        let holds = |it: &&PathBuf| it.ends_with("node_modules") || it.join("pyvenv.cfg").exists();
        let inside =
            places.iter().filter(holds).filter_map(|it| it.strip_prefix(&self.folder).ok());
        inside.map(|it| it.display().to_string()).collect()
    }

    fn begin(repository: &Repository, borrower: &Borrower<'_>, joins: bool) -> Result<Self> {
        let mut loan = Self::of_nothing(repository, borrower)?;
        // After `loan`, so that a failure lets go of the terms before that is dropped.
        let (share, terms) = sharing::join(borrower.ledger).cannot("note what is lent")?;
        loan.share = Some(share);
        if let Some(in_force) = terms.in_force().filter(|_| joins) {
            (loan.env, loan.linked) = in_force;
            return Ok(loan);
        }
        loan.lent = listed_in(&loan.folder, borrower.ledger);
        let manifests = Manifests::of(repository, borrower.tree)?;
        let python = python::lend(&mut loan, borrower, &manifests)?;
        node::lend(&mut loan, borrower, &manifests)?;
        for (name, value) in borrower.env {
            // A container has the image's programs.
            if !borrower.level.has_image() || (name != "PATH" && name != "VIRTUAL_ENV") {
                loan.env.extend(loan.redirect.variable(name, value).map(|it| (name.clone(), it)));
            }
        }
        python.activate(&mut loan, borrower.env);
        builds::keep_apart(&mut loan, borrower.env, &manifests)?;
        terms.publish(&loan.env, &loan.linked).cannot("note what is lent")?;
        Ok(loan)
    }

    /// Returns a shell line with the checkout's paths turned towards the worktree.
    pub fn line(&self, line: &str) -> String {
        let is_code = |path: &Path| match path.strip_prefix(&self.repository.checkout) {
            Ok(inside) => {
                let own = self.folder.join(inside);
                own.exists() || self.lent.iter().any(|lent| own.starts_with(lent))
            }
            Err(_) => true,
        };
        // The user's own script or log is under no review, and git is meant for their repository.
        let line = self.redirect.text_except(line, |before, path, after| {
            let before = before.trim_end_matches([' ', '"', '\'']);
            let next = after.trim_start_matches([' ', '"', '\'', '&', ';']);
            let is_gits = before.ends_with("git -C") || next.starts_with("git ");
            before.ends_with('>') || is_gits || !is_code(path)
        });
        python::keep_guard(&builds::own_target(&line, &self.folder), &self.folder)
    }

    /// Makes an empty folder at `place` that git ignores. What was there returns with the loan's end.
    fn make(&mut self, place: &Path) -> Result<()> {
        let make = || {
            let parent = place.parent().unwrap_or(place);
            let new = tempfile::Builder::new().prefix(MARKER).tempdir_in(parent)?;
            fs::write(new.path().join(".gitignore"), "*\n")?;
            fs::write(new.path().join(MARKER), "Anvil lent this folder to one command.\n")?;
            let new = new.keep();
            if place.symlink_metadata().is_ok() {
                fs::rename(place, new.join(DISPLACED))?;
            }
            fs::rename(new, place)
        };
        self.note(place)?;
        make().cannot(format_args!("make {}", place.display()))
    }

    fn note(&mut self, place: &Path) -> Result<()> {
        self.lent.retain(|lent| lent != place);
        self.lent.push(place.to_owned());
        let inside = self.lent.iter().filter_map(|place| place.strip_prefix(&self.folder).ok());
        let listed = Vec::from_iter(inside.map(Path::as_os_str)).join(OsStr::new("\0"));
        fs::write(&self.ledger, listed.as_bytes()).cannot("note what is lent")
    }

    /// Takes back what `ledger` lists in `folder`, also after the lender was killed.
    pub fn reclaim(folder: &Path, ledger: &Path) {
        let Some(folder) = folder.canonicalize().ok().filter(|_| ledger.exists()) else { return };
        let Some(_closed) = sharing::close(ledger) else { return };
        for place in listed_in(&folder, ledger).iter().rev().filter(|place| is_direct(place)) {
            // Git ignores what stays, and the next loan removes it.
            let is_file = place.symlink_metadata().is_ok_and(|it| it.is_file());
            let _ = if is_file { fs::remove_file(place) } else { take_back(place) };
        }
        let _read_again_to_no_effect = fs::remove_file(ledger);
    }

    /// Returns `inside` in the worktree, free of an earlier loan. Returns `None` if its folder
    /// is missing or is a link, which an agent could have pointed anywhere.
    fn place(&self, inside: &Path) -> Result<Option<PathBuf>> {
        let place = self.folder.join(inside);
        if !is_direct(&place) {
            return Ok(None);
        }
        take_back(&place).cannot(format_args!("remove {}", place.display()))?;
        Ok(Some(place))
    }

    /// Puts `first` at the start of the list of paths in the variable `name`.
    fn prepend(&mut self, name: &str, first: &[PathBuf], inherited: &Variables) {
        let rest = self.env.get(OsStr::new(name)).or(inherited.get(OsStr::new(name)));
        let rest = rest.filter(|rest| !rest.is_empty()).into_iter().map(OsString::as_os_str);
        let parts = Vec::from_iter(first.iter().map(|path| path.as_os_str()).chain(rest));
        self.env.insert(name.into(), parts.join(OsStr::new(":")));
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.share = None;
        Self::reclaim(&self.folder, &self.ledger);
    }
}

/// Returns a function that turns the checkout's paths in a text towards `folder`.
pub fn turning(repository: &Repository, folder: &Path) -> Result<impl Fn(&str) -> String + use<>> {
    let redirect = Redirect::towards(repository, folder, &Variables::new())?;
    Ok(move |text: &str| redirect.text(text))
}

fn listed_in(folder: &Path, ledger: &Path) -> Vec<PathBuf> {
    let listed = fs::read(ledger).unwrap_or_default();
    records(&listed).map(|inside| folder.join(OsStr::from_bytes(inside))).collect()
}

/// Returns whether the way to `place` exists and has no link in it.
fn is_direct(place: &Path) -> bool {
    place.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent))
}

fn take_back(place: &Path) -> std::io::Result<()> {
    if place.is_symlink() || !place.join(MARKER).exists() {
        return Ok(());
    }
    // Moved first, so that a crash leaves no half of it that would pass for the worktree's own.
    let old =
        tempfile::Builder::new().prefix(MARKER).tempdir_in(place.parent().unwrap_or(place))?;
    fs::write(old.path().join(".gitignore"), "*\n")?;
    fs::write(old.path().join(MARKER), "")?;
    fs::rename(place, old.path().join("lent"))?;
    let displaced = old.path().join("lent").join(DISPLACED);
    if displaced.symlink_metadata().is_ok()
        && let Err(error) = fs::rename(displaced, place)
    {
        let _kept = old.keep();
        return Err(error);
    }
    old.close()
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    BTreeSet::from_iter(entries.map(|entry| entry.path())).into_iter()
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// Reads a small text file. An agent may have put a pipe or a huge file there.
fn small_text(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() < 1 << 20)?;
    fs::read_to_string(path).ok()
}

fn wrong_code(cause: impl std::fmt::Display, hint: &str) -> Problem {
    Problem::new(Code::NotUnderReview, format!("It would not run the code under review: {cause}"))
        .hint(hint)
}
