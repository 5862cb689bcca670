//! Where a project's files are, and which of them may run commands.

use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Deserialize;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::stamp::Version;
use super::write_file;
use crate::base::{Cannot, Code, Problem, Result, locked};
use crate::git::Repository;

const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Project {
    /// The user's checkout or, outside git, the folder that Anvil was started in.
    pub root: PathBuf,
    /// Where Anvil was started, which may be below the root.
    pub folder: PathBuf,
    /// The part of a monorepo that counts, as a path from the root.
    pub area: Option<String>,
    pub repository: Option<Repository>,
    pub store_dir: PathBuf,
    pub user_config_dir: PathBuf,
    /// Holds the stores of projects outside git.
    pub user_state_dir: PathBuf,
}

/// A file of the checkout, as it was read once, so that what is trusted is what is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectFile {
    /// From the project's root.
    pub path: String,
    pub text: String,
    /// Whether it is the user's own, or `anvil trust` has recorded this content.
    pub trusted: bool,
}

/// Returns the SHA-256 of `bytes` in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn user_config_dir() -> PathBuf {
    user_dir("XDG_CONFIG_HOME", ".config")
}

impl Project {
    pub fn find(folder: &Path) -> Result<Self> {
        let Some(folder) = folder.canonicalize().ok().filter(|folder| folder.is_dir()) else {
            let message = format!("There is no folder {}", folder.display());
            return Err(Problem::new(Code::ProjectNotFound, message)
                .hint("Give the path of a checkout, a name from `anvil projects list`, or ssh://HOST/PATH."));
        };
        let repository = Repository::discover(&folder)?;
        let user_state_dir = user_dir("XDG_STATE_HOME", ".local/state");
        let (root, store_dir) = match &repository {
            Some(repository) => (repository.checkout.clone(), repository.common_dir.join("anvil")),
            None => {
                let key = &digest(folder.as_os_str().as_bytes())[..16];
                (folder.clone(), user_state_dir.join(key))
            }
        };
        Ok(Self {
            area: super::area::find(&root, &folder),
            root,
            folder,
            repository,
            store_dir,
            user_state_dir,
            user_config_dir: user_config_dir(),
        })
    }

    pub fn repository(&self) -> Result<&Repository> {
        self.repository.as_ref().ok_or_else(|| {
            let message = format!("{} is not in a git repository", self.root.display());
            Problem::new(Code::NotARepository, message)
                .hint("Run `git init` and commit once, or name a repository with --project.")
        })
    }

    /// Returns the checkout's own git directory, if `.git` only points at it.
    pub(super) fn linked_git_dir(&self) -> Option<PathBuf> {
        if let Some(named) = self.repository.as_ref().and_then(|it| it.named_git_dir.clone()) {
            return Some(named);
        }
        let pointer = std::fs::read(self.root.join(".git")).ok()?;
        let path = pointer.strip_prefix(b"gitdir: ")?.trim_ascii_end();
        Some(self.root.join(std::ffi::OsStr::from_bytes(path)))
    }

    /// Reads those of `paths` that exist in the checkout.
    pub fn files(&self, paths: &[&str]) -> Result<Vec<ProjectFile>> {
        let mut files = Vec::new();
        for path in paths {
            if let Some(text) = read_text(&self.root.join(path))? {
                let trusted = self.trusts(path, &text) || self.is_own(path)?;
                files.push(ProjectFile { path: (*path).to_owned(), text, trusted });
            }
        }
        Ok(files)
    }

    /// Returns whether `anvil trust` has recorded this content for `path`.
    pub fn trusts(&self, path: &str, text: &str) -> bool {
        let is_recorded = |text: &str| self.trust_record(path, text).exists();
        // Git may change the line endings at any checkout. To a script they matter.
        let is_data = path.ends_with(".toml") || path.ends_with(".json");
        is_recorded(text)
            || (is_data && [with_lf, with_crlf].iter().any(|to| is_recorded(&to(text))))
    }

    pub fn trust(&self, file: &ProjectFile) -> Result<()> {
        write_file(&self.trust_record(&file.path, &file.text), &file.path)
    }

    fn trust_record(&self, path: &str, text: &str) -> PathBuf {
        self.store_dir.join("trusted").join(digest(format!("{path}\0{text}")))
    }

    /// Returns whether nothing that came with the repository can have put a file at `path`.
    pub fn is_own(&self, path: &str) -> Result<bool> {
        let steps: Vec<&str> =
            path.match_indices('/').map(|(at, _)| &path[..at]).chain([path]).collect();
        let is_foreign = |step: &&str| {
            let place = self.root.join(step);
            place.is_symlink() || place.join(".git").exists()
        };
        if steps.iter().any(is_foreign) {
            return Ok(false);
        }
        let Some(repository) = &self.repository else { return Ok(true) };
        let tracked = self.tracked_below(repository, steps[0])?;
        Ok(!tracked.iter().any(|known| steps.iter().any(|step| known.eq_ignore_ascii_case(step))))
    }

    /// Git reads its whole index to answer, so the last answer stands until that changes.
    fn tracked_below(&self, repository: &Repository, top: &str) -> Result<Vec<String>> {
        type Question = (PathBuf, Version);
        static LAST: Mutex<Option<(Question, Vec<String>)>> = Mutex::new(None);
        let Some(version) = self.index_version() else { return repository.tracked(&[top]) };
        let question = (self.root.join(top), version);
        if let Some((_, answer)) = locked(&LAST).as_ref().filter(|(asked, _)| *asked == question) {
            return Ok(answer.clone());
        }
        let answer = repository.tracked(&[top])?;
        *locked(&LAST) = Some((question, answer.clone()));
        Ok(answer)
    }
}

fn user_dir(variable: &str, below_home: &str) -> PathBuf {
    let set = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || std::env::home_dir().unwrap_or_else(|| PathBuf::from("/")).join(below_home);
    set.unwrap_or_else(home).join("anvil")
}

/// TOML keeps the `\r` of each line inside a string, and a shell takes it for part of a word.
pub(super) fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

pub(super) fn with_crlf(text: &str) -> String {
    with_lf(text).replace('\n', "\r\n")
}

/// Reads a configuration file, or returns `None` if there is none.
pub(super) fn read_text(path: &Path) -> Result<Option<String>> {
    let refuse = |cause: &str, hint: &str| {
        Err(Problem::new(Code::ConfigInvalid, format!("{} {cause}", path.display())).hint(hint))
    };
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Ok(found) if !found.is_file() => {
            return refuse("is not a plain file", "Replace or remove it.");
        }
        Ok(found) if found.len() > LARGEST_FILE => {
            return refuse("is larger than 1 MiB", "Shorten it.");
        }
        _ => {}
    }
    let mut text = String::new();
    match std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE).read_to_string(&mut text))
    {
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            refuse("is not UTF-8 text", "Save it again as UTF-8.")
        }
        read => read.map(|_| Some(text)).cannot(format_args!("read {}", path.display())),
    }
}
