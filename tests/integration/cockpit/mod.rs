//! The cockpit on a real pseudo-terminal.

mod pty;
mod worktrees;
