//! The HTTP API under `/_anvil`.
