//! A defined agent: a manifest that Anvil runs itself against a model provider.
