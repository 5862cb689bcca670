//! A sandbox: an isolated place to execute, throwaway or kept for a session.

use serde::Deserialize;

/// The `[sandbox]` table of `config.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {}
