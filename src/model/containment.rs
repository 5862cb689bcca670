//! How far an agent is kept from the rest of the machine.

mod host;

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;

pub use host::{Destination, HostPattern, is_private};

use super::agent::Injection;
use super::event::payloads;
use super::{Problem, words};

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

/// Whether this machine offers a level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LevelReport {
    pub level: Level,
    /// What is missing.
    pub problem: Option<Problem>,
}

/// A row's `sandbox` table. What it leaves out comes from [`ContainmentSettings`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxRow {
    pub backend: Option<Level>,
    pub image: Option<String>,
    /// Files and folders of the host to show.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub memory_mb: Option<NonZeroU32>,
    pub cpus: Option<NonZeroU32>,
    pub processes: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkRow {
    pub allow: Vec<HostPattern>,
    pub deny: Vec<HostPattern>,
    /// A PEM file of authorities to trust besides the system's.
    pub authority: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CredentialRow {
    /// The caller's variable that holds the value.
    pub credential: String,
    pub domains: Vec<HostPattern>,
    pub inject: Injection,
}

/// The `[containment]` table of `config.toml`: what holds for every contained agent.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContainmentSettings {
    pub image: Option<String>,
    pub read: Vec<PathBuf>,
    pub memory_mb: Option<NonZeroU32>,
    pub cpus: Option<NonZeroU32>,
    pub processes: Option<NonZeroU32>,
    /// Its `allow` does not widen a defined agent's manifest.
    pub network: NetworkRow,
}

words! {
    ConnectionOutcome {
        Allowed = "allowed",
        Refused = "refused",
        /// It was allowed, and the server could not be reached or verified.
        Failed = "failed",
    }
}

payloads! {
    /// A contained process asked the session's proxy for a host.
    "network.connection" => Connection {
        host: String,
        port: u16,
        outcome: ConnectionOutcome,
        /// Why it was refused, or failed.
        reason: Option<String>,
        /// The names of the credentials that the proxy adds to its requests.
        brokered: Vec<String>,
        /// All of the above in one line.
        summary: String,
    }
}
