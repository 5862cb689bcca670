//! What, beside the commit, decides which bytes and modes a checkout writes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::programs::users_file;
use super::{Change, Entry, GitPath, Index, records};
use crate::base::{Code, Problem, Result};

/// Settings that often change, or differ between worktrees, and that no checkout reads.
const BESIDE_THE_POINT: [&str; 6] =
    ["alias.", "branch.", "remote.", "user.", "core.bare\n", "core.worktree\n"];

/// Git tries each name on every file.
const MOST_BY_NAME: usize = 32;

pub struct Recipe {
    /// Two checkouts of a commit with the same digest differ only in the files that have a filter.
    pub digest: u64,
    filters: BTreeSet<String>,
    is_sparse: bool,
}

impl Index {
    /// Fails where the attributes come from a place that it cannot watch.
    pub fn recipe(&self) -> Result<Recipe> {
        let listed = self.git().args(["config", "-z", "--list"]).bytes()?;
        let mut settings = Vec::from_iter(records(&listed));
        settings.retain(|it| !BESIDE_THE_POINT.iter().any(|key| it.starts_with(key.as_bytes())));
        let pairs = settings.iter().map(|setting| match memchr::memchr(b'\n', setting) {
            Some(end) => (String::from_utf8_lossy(&setting[..end]), &setting[end + 1..]),
            None => (String::from_utf8_lossy(setting), &b"true"[..]),
        });
        let values = BTreeMap::from_iter(pairs);
        let named = values.get("core.attributesfile").map(|it| Path::new(OsStr::from_bytes(it)));
        let has_tree =
            values.contains_key("attr.tree") || std::env::var_os("GIT_ATTR_SOURCE").is_some();
        let own = users_file(named, "attributes");
        // A relative path counts from each worktree.
        if has_tree || named.is_some_and(|_| own.is_relative()) {
            return Err(Problem::new(Code::GitFailed, "Git's attributes cannot be watched"));
        }
        let program = which::which("git").map(|it| it.canonicalize().unwrap_or(it)).ok();
        let mut files = vec![own, self.repository.common_dir.join("info/attributes")];
        if std::env::var_os("GIT_ATTR_NOSYSTEM").is_none() {
            let around = program.iter().flat_map(|it| it.ancestors().skip(1));
            files.extend(around.map(|prefix| prefix.join("etc/gitattributes")));
        }
        let is_on = |value: &&[u8]| git2::Config::parse_bool(*value).unwrap_or(true);
        let is_sparse = values.get("core.sparsecheckout").is_some_and(is_on);
        if is_sparse {
            files.push(self.git_dir.join("info/sparse-checkout"));
        }
        let mut digest = DefaultHasher::new();
        let version = program.as_ref().and_then(|it| it.metadata().ok()?.modified().ok());
        (&settings, &program, version).hash(&mut digest);
        files.iter().for_each(|file| std::fs::read(file).ok().hash(&mut digest));
        let filters = values.keys().filter_map(|key| key.strip_prefix("filter.")?.rsplit_once('.'));
        let filters = filters.map(|(name, _)| name.to_owned()).collect();
        Ok(Recipe { digest: digest.finish(), filters, is_sparse })
    }

    /// Makes the files those of `commit`. It writes only those that are missing or differ.
    pub fn check_out(&self, commit: &str) -> Result<()> {
        self.git().with(&["checkout.workers=0"]).args(["read-tree", "--reset", "-u", commit]).run()
    }

    /// Moves untouched files from the commit `old` to `new`, which differ by `changes`.
    pub fn move_on(
        &self,
        (old, new): (&str, &str),
        changes: &[Change],
        recipe: &Recipe,
    ) -> Result<()> {
        // By name it takes half the time, but the order of removals and sparse patterns need `read-tree`.
        let is_write = |it: &Change| {
            it.new.is_some() && !it.old.iter().chain(&it.new).any(Entry::is_submodule)
        };
        if recipe.is_sparse
            || !(1..=MOST_BY_NAME).contains(&changes.len())
            || !changes.iter().all(is_write)
        {
            return self.git().args(["read-tree", "-m", "-u", old, new]).run();
        }
        let git = self.git().args(["--literal-pathspecs", "restore", "--staged", "--worktree"]);
        git.args(["--source", new, "--"]).args(changes.iter().map(|it| it.path.as_path())).run()
    }

    /// Like [`Self::check_out`], but runs no filter. Returns the paths that have one, whose files
    /// are in their stored form.
    pub fn check_out_unfiltered(&self, commit: &str, recipe: &Recipe) -> Result<Vec<GitPath>> {
        let off = [("clean", ""), ("smudge", ""), ("process", ""), ("required", "false")];
        let keys = recipe.filters.iter().flat_map(|name| off.map(|it| (name, it)));
        let git = keys.fold(self.git(), |git, (name, (key, to))| {
            git.set(&format!("filter.{name}.{key}"), to)
        });
        git.args(["read-tree", "--reset", "-u", commit]).run()?;
        let paths = self.git().args(["ls-files", "-z"]).bytes()?;
        let ask = self.git().args(["check-attr", "--cached", "-z", "--stdin", "filter"]);
        let said = ask.input(paths).bytes()?;
        let said = Vec::from_iter(said.split(|byte| *byte == 0));
        let filtered =
            said.chunks_exact(3).filter(|it| it[2] != b"unspecified" && it[2] != b"unset");
        Ok(filtered.map(|it| GitPath::new(it[0])).collect())
    }
}
