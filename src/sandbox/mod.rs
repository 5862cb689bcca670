//! Isolated places to execute.
