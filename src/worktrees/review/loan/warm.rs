//! Gives a worktree its own copy, for good, of a build folder of the user's.
//!
//! Build tools go by the times of files, and the user may have built work that the worktree lacks.
//! So every copy is made older than every source, with the copies' order among themselves kept:
//! dependencies count as built, and nothing that was made from the checkout's code does.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use globset::Glob;
use serde::{Deserialize, Serialize};

use super::mirror::LEFT_OUT;
use super::node::{MODULES, launchers, require_linked};
use super::redirect::{Redirect, real, tidy};
use super::{Variables, children, is_direct, name_of};
use crate::base::{Cannot, Code, Problem, Result};
use crate::git::{Index, Repository};
use crate::worktrees::review::folder::{changed_at, remove_all};

/// A folder with one of these names the user's checkout, and its tools would write there.
const BOUND_TO_ITS_PLACE: [&str; 4] = ["pyvenv.cfg", "conda-meta", "CMakeCache.txt", "meson-info"];
const MOST_PASSES: usize = 4;
/// Two writes that are closer than this may have the same time.
const TICK: Duration = Duration::from_millis(20);

/// Returns the folders of the checkout that match `globs`, in which `*` stays within one name.
pub fn folders(repository: &Repository, globs: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    for glob in globs {
        let mut places = vec![repository.checkout.clone()];
        for step in Path::new(glob).iter() {
            let pattern = Glob::new(&step.to_string_lossy()).map(|it| it.compile_matcher());
            let fits = |it: &PathBuf| {
                it.ends_with(step) || pattern.as_ref().is_ok_and(|glob| glob.is_match(name_of(it)))
            };
            places = places.iter().flat_map(|it| children(it)).filter(fits).collect();
        }
        let folders = places.iter().filter(|it| it.is_dir());
        let names = folders.filter_map(|it| it.strip_prefix(&repository.checkout).ok()?.to_str());
        found.extend(names.map(str::to_owned));
    }
    found.sort_by(|one, other| Path::new(one).cmp(Path::new(other)));
    found.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
    found
}

fn unfit(cause: impl Into<String>) -> Problem {
    Problem::new(Code::PathRefused, cause)
}

/// Fails with the reason why `folder`, whose files `index` describes, cannot have the folder `name`.
pub fn check(repository: &Repository, index: &Index, folder: &Path, name: &str) -> Result<()> {
    let (source, place) = (repository.checkout.join(name), folder.join(name));
    let is_ignored = index.git().args(["check-ignore", "--quiet", "--no-index"]);
    if place.symlink_metadata().is_ok() {
        return Err(unfit("git tracks files there"));
    } else if !is_ignored.arg(format!("./{name}/")).output()?.status.success() {
        return Err(unfit("git does not ignore it"));
    } else if source.canonicalize().is_ok_and(|real| folder.starts_with(real)) {
        return Err(unfit("it holds the worktrees"));
    } else if BOUND_TO_ITS_PLACE.iter().any(|mark| source.join(mark).exists()) {
        return Err(unfit("it names your checkout, so its tools would write there"));
    }
    match place.parent().filter(|_| place.ends_with(MODULES)) {
        Some(package) => require_linked(package, &source)
            .map_err(|_| unfit("it holds a copy of one of your checkout's packages")),
        None => Ok(()),
    }
}

/// The account of some copies, by which a later look finds what has changed on either side.
#[derive(Serialize, Deserialize)]
pub struct Warming {
    /// Every source is more than a second younger than this.
    horizon: SystemTime,
    /// For each file, a hash of its status with that of its copy.
    copied: HashSet<u64>,
}

/// One comparison of a folder with its copy.
struct Pass<'a> {
    warming: &'a mut Warming,
    repository: &'a Repository,
    redirect: &'a Redirect,
    /// What stands for the top of the checkout.
    top: &'a Path,
    found_change: bool,
}

impl Warming {
    /// Starts one for the new `folder`, before anything is checked out there.
    pub fn before(folder: &Path) -> Result<Self> {
        let made = folder.metadata().and_then(|it| it.modified()).cannot("read a folder's time")?;
        Ok(Self { horizon: made - Duration::from_secs(3), copied: HashSet::new() })
    }

    /// Makes `name` below `top` what the user's folder was at one moment, or else removes it.
    pub fn bring_up_to_date(
        &mut self,
        repository: &Repository,
        top: &Path,
        name: &str,
    ) -> Result<()> {
        let (source, place) = (repository.checkout.join(name), top.join(name));
        let parent = place.parent().unwrap_or(top);
        if real(parent).is_none_or(|real| real != parent) {
            return Err(unfit("it lies behind a link"));
        }
        let copied = fs::create_dir_all(parent).cannot("make its folder").and_then(|()| {
            let source = source.canonicalize().cannot("find it")?;
            let mut redirect = Redirect::towards(repository, top, &Variables::new())?;
            redirect.add(&source, &place);
            for _ in 0..MOST_PASSES {
                let redirect = &redirect;
                let mut pass =
                    Pass { warming: self, repository, redirect, top, found_change: false };
                match pass.folder(&source, &place) {
                    Ok(()) if !pass.found_change => return Ok(()),
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        return Err(error).cannot("copy it");
                    }
                    // A build may be under way, and half of one could pass for a whole one.
                    _ => std::thread::sleep(TICK),
                }
            }
            Err(unfit("something keeps writing to it"))
        });
        copied.or_else(|problem| remove_all(&place).and(Err(problem)))
    }

    /// Like [`Self::bring_up_to_date`] for a worktree, from the copy below `ahead` if there is one.
    pub fn deliver(
        &mut self,
        repository: &Repository,
        ahead: Option<&Path>,
        folder: &Path,
        name: &str,
    ) -> Result<()> {
        let place = folder.join(name);
        if let Some(copy) = ahead.map(|it| it.join(name)).filter(|_| is_direct(&place)) {
            let _copied_anew = fs::rename(copy, &place);
        }
        self.bring_up_to_date(repository, folder, name)?;
        turn_launchers(repository, folder, &place)
            .or_else(|problem| remove_all(&place).and(Err(problem)))
    }

    /// Squeezes the eleven days after the horizon into one second.
    fn aged(&self, time: SystemTime) -> SystemTime {
        let Ok(after) = time.duration_since(self.horizon) else { return time };
        self.horizon + (after / 1_000_000).min(Duration::from_secs(1))
    }
}

fn turn_launchers(repository: &Repository, folder: &Path, place: &Path) -> Result<()> {
    let launchers = Vec::from_iter(launchers(place));
    if launchers.is_empty() {
        return Ok(());
    }
    let turn = super::turning(repository, folder)?;
    let turned = launchers.iter().map(|(file, text)| (file, text, turn(text)));
    for (file, _, turned) in turned.filter(|(_, text, turned)| *text != turned) {
        fs::write(file, turned).cannot(format_args!("write {}", file.display()))?;
    }
    Ok(())
}

fn pair(file: &Metadata, copy: &Metadata) -> u64 {
    let status = |it: &Metadata| (it.ino(), it.len(), changed_at(it));
    BuildHasherDefault::<DefaultHasher>::default().hash_one([status(file), status(copy)])
}

impl Pass<'_> {
    fn folder(&mut self, source: &Path, place: &Path) -> io::Result<()> {
        if !place.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            self.clear(place)?;
            fs::create_dir(place)?;
        }
        let entries = fs::read_dir(place)?.map(|entry| Ok(entry?.file_name()));
        let mut others = entries.collect::<io::Result<HashSet<OsString>>>()?;
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            let (from, to, status) =
                (entry.path(), place.join(entry.file_name()), entry.metadata()?);
            if is_left_out(&from, place, &status) {
                continue;
            } else if status.is_dir() {
                self.folder(&from, &to)?;
            } else if status.is_file() {
                self.file(&from, &to, &status)?;
            } else {
                let Some(target) = self.link_for(&from, place) else { continue };
                if !fs::read_link(&to).is_ok_and(|present| present == target) {
                    self.clear(&to)?;
                    symlink(target, &to)?;
                }
            }
            others.remove(&entry.file_name());
        }
        others.iter().try_for_each(|name| self.clear(&place.join(name)))?;
        let time = self.warming.aged(source.metadata()?.modified()?);
        if place.metadata()?.modified()? == time {
            Ok(())
        } else {
            File::open(place)?.set_modified(time)
        }
    }

    fn file(&mut self, from: &Path, to: &Path, status: &Metadata) -> io::Result<()> {
        if to
            .symlink_metadata()
            .is_ok_and(|copy| self.warming.copied.contains(&pair(status, &copy)))
        {
            return Ok(());
        }
        let is_young = changed_at(status).elapsed().is_ok_and(|age| age < TICK);
        self.clear(to)?;
        // This shares the blocks where the file system can: btrfs, XFS and APFS.
        fs::copy(from, to)?;
        let copy = File::open(to)?;
        copy.set_modified(self.warming.aged(status.modified()?))?;
        if !is_young {
            self.warming.copied.insert(pair(status, &copy.metadata()?));
        }
        Ok(())
    }

    fn clear(&mut self, path: &Path) -> io::Result<()> {
        self.found_change = true;
        remove_all(path).map_err(|problem| io::Error::other(problem.message))
    }

    /// Returns what the copy in `place` of the link `from` says, unless it could only lead back.
    fn link_for(&self, from: &Path, place: &Path) -> Option<PathBuf> {
        let written = fs::read_link(from).ok()?;
        let target = tidy(&from.parent()?.join(&written));
        let Some(own) = self.redirect.path(&target) else {
            let Repository { checkout, common_dir, .. } = self.repository;
            let real = real(&target)?;
            let mut ours = [checkout, common_dir, self.top.parent()?].into_iter();
            return (!ours.any(|it| it.starts_with(&real) || real.starts_with(it)))
                .then_some(target);
        };
        if written.is_relative() && tidy(&place.join(&written)) == own {
            return Some(written);
        }
        let up = place.strip_prefix(self.top).ok()?.iter().map(|_| "..");
        Some(PathBuf::from_iter(up).join(own.strip_prefix(self.top).ok()?))
    }
}

fn is_left_out(from: &Path, place: &Path, status: &Metadata) -> bool {
    match name_of(from) {
        // It leads to a git directory of the user's.
        ".git" => !status.is_dir(),
        // Cargo's is large, and holds only what is compiled again in any case.
        "incremental" => from.with_file_name(".fingerprint").is_dir(),
        name => place.ends_with(MODULES) && LEFT_OUT.contains(&name),
    }
}
