//! Plays recorded conversations with real agents through the presets.
