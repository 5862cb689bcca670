//! The cockpit on a real pseudo-terminal.

mod looks;
mod pty;
mod sessions;
mod terminal;
mod worktrees;
