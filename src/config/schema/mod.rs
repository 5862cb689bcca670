//! The tables and rows that people write in their configuration.

pub mod containment;
pub mod notify;
pub mod runtime;
pub mod sandbox;

use std::path::Component;
use std::path::PathBuf;

use serde::Deserialize;
use serde::Serialize;

use self::containment::Level;
use crate::base::words;
use crate::git::Repository;

words! {
    /// What a session may do unasked, from the least to the most.
    #[derive(Default)]
    Mode {
        Plan = "plan",
        #[default]
        Ask = "ask",
        Edits = "edits",
        Auto = "auto",
    }
}

impl Mode {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Plan => "reads, changes nothing, and proposes a plan",
            Self::Ask => "asks about all but reading a file",
            Self::Edits => "reads and edits, and asks before it runs code",
            Self::Auto => "does anything that stays in its sandbox",
        }
    }
}

/// The `[session]` table of `config.toml`: how a session starts, where its row does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionSettings {
    pub mode: Option<Mode>,
    pub sandbox: Option<Level>,
}

/// The `[worktree]` table of `config.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSettings {
    /// Globs of untracked files to copy from the checkout.
    pub copy: Vec<String>,
    /// Globs of ignored build folders, of which each worktree gets a copy.
    pub warm: Vec<String>,
    /// Whether to keep a worktree ready for the next session. Unset, it is done where it pays.
    pub spare: Option<bool>,
    /// A shell line that runs once in a new worktree.
    pub setup: Option<String>,
    /// Where worktrees go, from the checkout.
    pub folder: Option<PathBuf>,
    /// What comes before a session's name in its branch.
    pub branch_prefix: Option<String>,
    /// How long after its notice `gc` prunes the refs of a discarded worktree whose work has landed.
    pub keep_days: Option<u32>,
    /// The same for work that never landed. Unset, that is kept for ever.
    pub keep_unlanded_days: Option<u32>,
}

impl WorktreeSettings {
    /// Returns the folder that holds the worktrees of `repository`.
    pub fn parent(&self, repository: &Repository) -> PathBuf {
        // The same folder from every linked worktree.
        let main = match repository.common_dir.parent() {
            Some(main) if repository.common_dir.ends_with(".git") => main,
            _ => &repository.checkout,
        };
        let Some(configured) = &self.folder else {
            let mut name = main.file_name().unwrap_or_default().to_owned();
            name.push(".anvil-worktrees");
            let beside = main.with_file_name(name);
            // In a dev container, only the checkout may be writable, and only it lasts.
            let nearest = beside.ancestors().find(|it| it.exists()).unwrap_or(main);
            let is_open = rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_ok();
            return if is_open { beside } else { main.join(".anvil-worktrees") };
        };
        let mut parent = PathBuf::new();
        for component in main.join(configured).components() {
            if component == Component::ParentDir {
                parent.pop();
            } else {
                parent.push(component);
            }
        }
        parent
    }
}

words! {
    ForgeKind {
        Github = "github",
        Gitlab = "gitlab",
        Gitea = "gitea" | "forgejo",
    }
}

/// The `[forge]` table of `config.toml`, for what a remote's URL does not say.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeSettings {
    pub kind: Option<ForgeKind>,
    /// The address of its web pages.
    pub url: Option<String>,
}

/// The `[brain]` table of `config.toml`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrainSettings {
    /// The budget of the context that each turn starts with.
    pub context_tokens: usize,
    /// Whether Anvil itself proposes lessons after a verified harvest.
    pub analyzer: bool,
}

impl Default for BrainSettings {
    fn default() -> Self {
        Self { context_tokens: 2000, analyzer: true }
    }
}

/// Stops a session once its usage passes either figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"), deny_unknown_fields)]
pub struct Budget {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd: Option<f64>,
}
