//! The only way out of a sandbox: an allowlist, and credentials that the agent never sees.
