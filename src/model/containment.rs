//! How far an agent is kept from the rest of the machine.

use serde::Deserialize;

use super::words;

words! {
    #[derive(Default)]
    Level {
        /// Guards against mistakes only.
        #[default]
        Worktree = "worktree",
        Bubblewrap = "bubblewrap",
        Docker = "docker",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxRow {
    pub backend: Option<Level>,
    pub image: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkRow {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CredentialRow {
    pub credential: String,
    pub domains: Vec<String>,
}

/// The `[containment]` table of `config.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContainmentSettings {}
