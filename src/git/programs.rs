//! The programs that the user's configuration has git run, and how to keep an agent's files from them.
//!
//! Git starts a hook or a filter in the working tree at hand. In an agent's worktree, a command
//! such as `sh ./check.sh` or `python -m tidy` would be the agent's code, on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Git, Repository, records};
use crate::base::{Result, locked};

/// Settings under which git runs no hook or monitor, and stays out of submodules.
const INERT: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "hook.post-index-change.enabled=false",
    "hook.reference-transaction.enabled=false",
    "core.fsmonitor=false",
    "core.useReplaceRefs=false",
    "submodule.recurse=false",
    "i18n.commitEncoding=UTF-8",
];
/// The programs, and whatever else bears on a snapshot or a merge.
const KEYS: &str = r"^(hook\..*\.(event|command|enabled)|filter\..*\.(clean|smudge|process)|(core|merge|attr)\..*)$";
/// These look at the file on disk, so they must start beside it. They run nothing that they find there.
const STAY_BESIDE: [&str; 3] = ["git-lfs ", "git lfs ", "git-annex "];
const FIRST_WITH_CONFIGURED_HOOKS: [u32; 2] = [2, 54];
/// One operation runs git dozens of times.
const FRESH_FOR: Duration = Duration::from_millis(500);

/// Keys and values, in git's order.
type Listing = Arc<[(String, String)]>;

/// A hook that is set in the configuration, rather than kept in the hooks folder.
pub struct ConfiguredHook {
    pub name: String,
    /// A shell line, which takes the hook's arguments.
    pub command: String,
}

impl Repository {
    /// Returns git in `folder`, where it runs no hook or monitor and stays out of submodules.
    pub fn inert_at(&self, folder: &Path) -> Git {
        let elsewhere = || self.with_objects(Git::at(folder), None);
        let git = if folder == self.checkout { self.git() } else { elsewhere() }.with(&INERT);
        match self.programs() {
            // Git 2.54 can switch a hook off only by its name.
            Ok(listing) => hooks(&listing)
                .filter(|(_, key, _)| *key == "event")
                .fold(git, |git, (name, ..)| git.set(&format!("hook.{name}.enabled"), "false")),
            Err(problem) => git.refusing(problem),
        }
    }

    pub fn inert(&self) -> Git {
        self.inert_at(&self.checkout)
    }

    /// Like [`Self::inert_at`], with the user's filters started in their own checkout.
    pub(super) fn among_unreviewed(&self, folder: &Path) -> Git {
        // A filter may keep its keys in the checkout's git directory, as git-crypt does.
        const GO_HOME: &str = r#"cd "$ANVIL_CHECKOUT" || exit; GIT_WORK_TREE=$PWD
            GIT_DIR=${ANVIL_NAMED_GIT_DIR:-$PWD/.git}"#;
        let git = self.inert_at(folder).env("ANVIL_CHECKOUT", &self.checkout);
        let git = git.env("ANVIL_NAMED_GIT_DIR", self.named_git_dir.clone().unwrap_or_default());
        let listing = self.programs().unwrap_or_default();
        let filters = listing.iter().filter(|(key, _)| key.starts_with("filter."));
        BTreeMap::from_iter(filters.map(|(key, line)| (key, line)))
            .into_iter()
            .filter(|(_, line)| !line.is_empty())
            .filter(|(_, line)| !STAY_BESIDE.iter().any(|start| line.starts_with(start)))
            .fold(git, |git, (key, line)| git.set(key, &format!("{GO_HOME}\n{line}")))
    }

    /// Returns the names of the filters that change a file on its way into git.
    pub fn filters(&self) -> Result<BTreeSet<String>> {
        let listing = self.programs()?;
        let names = listing.iter().filter(|(_, line)| !line.is_empty()).filter_map(|(key, _)| {
            let (name, role) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            (role != "smudge").then(|| name.to_owned())
        });
        Ok(names.collect())
    }

    /// Returns the configured hooks that git would run at `event`, in its order.
    pub fn configured_hooks(&self, event: &str) -> Result<Vec<ConfiguredHook>> {
        let (listing, mut names) = (self.programs()?, Vec::new());
        for (name, _, value) in hooks(&listing).filter(|(_, key, _)| *key == "event") {
            if value == event || value.is_empty() {
                names.retain(|known| *known != name);
                names.extend((value == event).then_some(name));
            }
        }
        if names.is_empty() || Git::version()?.0 < FIRST_WITH_CONFIGURED_HOOKS {
            return Ok(Vec::new());
        }
        let last = |name: &str, key: &str| {
            hooks(&listing).filter(|it| (it.0, it.1) == (name, key)).last().map(|it| it.2)
        };
        names.retain(|name| self.is_hook_enabled(name) && self.is_hook_enabled(event));
        // Git refuses to commit past a hook that has no command.
        let hook = |name: &str| ConfiguredHook {
            command: last(name, "command").unwrap_or("echo It has no command; false").to_owned(),
            name: name.to_owned(),
        };
        Ok(names.into_iter().map(hook).collect())
    }

    /// Takes the name of a configured hook, or of an event.
    pub fn is_hook_enabled(&self, name: &str) -> bool {
        let (key, listing) = (format!("hook.{name}.enabled"), self.programs().unwrap_or_default());
        let last = listing.iter().rev().find(|(known, _)| *known == key);
        last.is_none_or(|(_, value)| git2::Config::parse_bool(value.as_str()).unwrap_or(true))
    }

    /// Returns a number that changes with the settings, the attributes and the lists of ignored files
    /// that count for every worktree.
    pub fn settings_digest(&self) -> Result<u64> {
        let listing = self.programs()?;
        let users = |key: &str, name| {
            users_file(listing.iter().rfind(|it| it.0 == key).map(|(_, path)| path.as_ref()), name)
        };
        let files = [
            users("core.excludesfile", "ignore"),
            users("core.attributesfile", "attributes"),
            self.common_dir.join("info/exclude"),
            self.common_dir.join("info/attributes"),
            // A merge goes by those of the checkout.
            self.checkout.join(".gitattributes"),
        ];
        let read = |file: PathBuf| file.is_file().then(|| std::fs::read(file).ok());
        let mut hasher = DefaultHasher::new();
        (&listing, files.map(read)).hash(&mut hasher);
        Ok(hasher.finish())
    }

    fn programs(&self) -> Result<Listing> {
        static KNOWN: Mutex<BTreeMap<PathBuf, (Instant, Listing)>> = Mutex::new(BTreeMap::new());
        let mut known = locked(&KNOWN);
        known.retain(|_, (read, _)| read.elapsed() < FRESH_FOR);
        if let Some((_, listing)) = known.get(&self.checkout) {
            return Ok(listing.clone());
        }
        let output = self.git().args(["config", "-z", "--get-regexp", KEYS]).output()?;
        // It exits with 1 if it finds none.
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(super::command::failure(&output.stderr));
        }
        let pairs = records(&output.stdout).map(String::from_utf8_lossy).map(|setting| {
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            (key.to_owned(), value.to_owned())
        });
        let listing: Listing = pairs.collect();
        known.insert(self.checkout.clone(), (Instant::now(), listing.clone()));
        Ok(listing)
    }
}

/// Returns a file of the user's for all their repositories: the `named` one, or else the `usual`.
pub(super) fn users_file(named: Option<&Path>, usual: &str) -> PathBuf {
    let home = std::env::home_dir().unwrap_or_default();
    let Some(named) = named else {
        let settings = std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
        return settings.map_or(home.join(".config"), PathBuf::from).join("git").join(usual);
    };
    named.strip_prefix("~").map_or(named.to_owned(), |rest| home.join(rest))
}

/// Yields each hook's name with a key and its value.
fn hooks(listing: &Listing) -> impl Iterator<Item = (&str, &str, &str)> {
    listing.iter().filter_map(|(key, value)| {
        let (name, key) = key.strip_prefix("hook.")?.rsplit_once('.')?;
        Some((name, key, value.as_str()))
    })
}
