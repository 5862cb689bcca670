//! The cockpit on a real pseudo-terminal.

mod brain;
mod looks;
pub mod pty;
mod real_agents;
mod sessions;
mod terminal;
mod worktrees;
