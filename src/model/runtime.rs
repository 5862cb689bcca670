//! A runtime: an installed CLI agent, described by a row of `runtimes.toml`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::containment::{CredentialRow, NetworkRow, SandboxRow};
use super::words;

words! {
    Tier {
        /// The agent asks before it acts.
        PerAction = "per-action",
        /// The agent cannot ask, so only its diff is gated.
        Review = "review",
    }
}

words! {
    #[derive(Default)]
    Parser {
        #[default]
        Plain = "plain",
        LineJson = "line-json",
        Claude = "claude",
        Codex = "codex",
        Acp = "acp",
    }
}

/// A row after merging. Every key has a default, because one file may give only some of them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuntimeRow {
    pub id: String,
    pub display_name: Option<String>,
    pub enabled: bool,
    pub discover: Discover,
    pub launch: Launch,
    pub output: Output,
    pub env: BTreeMap<String, String>,
    pub context: ContextRow,
    pub approval: ApprovalRow,
    /// Names an entry of `[commands]`. The default is `test`.
    pub test_command: Option<String>,
    pub sandbox: SandboxRow,
    pub network: NetworkRow,
    pub credentials: Vec<CredentialRow>,
    /// The last file that set a key of this row.
    #[serde(skip)]
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Discover {
    pub path_names: Vec<String>,
    pub version_args: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    pub program: String,
    pub args: Vec<String>,
    pub cwd: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub parser: Parser,
    pub event_path: Option<String>,
    pub text_path: Option<String>,
}

words! {
    #[derive(Default)]
    ContextMode {
        /// Only the placeholders carry it.
        #[default]
        None = "none",
        /// A marked block in a file of the worktree, which the harvest strips.
        ProjectFile = "project-file",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContextRow {
    pub mode: ContextMode,
    pub path: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalRow {
    pub supported: bool,
}

impl RuntimeRow {
    pub fn tier(&self) -> Tier {
        match self.output.parser {
            Parser::Claude | Parser::Codex | Parser::Acp => Tier::PerAction,
            Parser::LineJson if self.approval.supported => Tier::PerAction,
            Parser::LineJson | Parser::Plain => Tier::Review,
        }
    }

    /// Returns the worktree file that takes the context, if the row names one.
    pub fn context_path(&self) -> Option<&str> {
        (self.context.mode == ContextMode::ProjectFile)
            .then(|| self.context.path.as_deref().unwrap_or("AGENTS.md"))
    }
}

/// A runtime whose program resolves on this machine.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    pub id: String,
    pub display_name: String,
    pub enabled: bool,
    pub mock: bool,
    pub program: PathBuf,
    pub version: Option<String>,
    pub surfaces: Vec<String>,
    /// How the program was found.
    pub source: String,
    pub approval_tier: Tier,
}
