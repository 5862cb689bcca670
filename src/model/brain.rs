//! The brain: the searchable record of sessions, and memory that a person approved.

use serde::Deserialize;

/// The `[brain]` table of `config.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrainSettings {}
