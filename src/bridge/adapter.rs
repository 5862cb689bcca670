//! What the supervisor and an adapter say to each other.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::model::approval::ActionRequest;
use crate::model::event::{Observation, ToolCompleted, ToolRequested};
use crate::model::session::Usage;

/// Everything that one turn gives to a runtime.
#[derive(Clone, Debug, Default)]
pub struct TurnInput {
    /// The goal, or a follow-up.
    pub text: String,
    /// The session's goal, for a follow-up to a runtime that cannot resume.
    pub goal: String,
    /// Counts from 1.
    pub turn: u32,
    pub worktree: PathBuf,
    pub context: String,
    /// A file that holds the context.
    pub context_file: PathBuf,
    /// What the last [`Step::Resume`] gave.
    pub resume: Option<String>,
    /// The session's usage before this turn.
    pub usage: Usage,
    /// The command of a stdio MCP server that reaches the session socket.
    pub socket_command: Vec<String>,
    /// Whether `anvil trust` covers the repository's own agent settings and hooks.
    pub trusted: bool,
}

/// A command to start. Its variables go on top of the cleared environment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Invocation {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
}

/// What an adapter asks the supervisor to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Observe(Observation),
    ToolRequested(ToolRequested),
    ToolCompleted(ToolCompleted),
    /// Gate an action. The answer comes back with the same key.
    Ask {
        key: String,
        request: ActionRequest,
    },
    /// The agent no longer waits for this request.
    Withdraw {
        key: String,
    },
    /// Write this line to the agent's standard input.
    Send(String),
    /// Keep this for the next turn's [`TurnInput::resume`].
    Resume(String),
    /// The whole session's usage so far.
    Usage(Usage),
    /// The turn is over, whether or not the program exits.
    Finish(Outcome),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Completed,
    Failed(String),
    /// The agent confirmed an interrupt.
    Stopped,
}

/// The decision on a [`Step::Ask`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub approved: bool,
    pub reason: Option<String>,
}

/// Speaks one runtime's protocol for one turn.
pub trait Adapter: Send {
    /// Returns whether the protocol writes to the agent. If not, its standard input is closed.
    fn needs_stdin(&self) -> bool {
        false
    }

    fn start(&mut self, _steps: &mut Vec<Step>) {}

    /// Takes one line of standard output, without its line ending.
    fn read(&mut self, line: &str, steps: &mut Vec<Step>);

    fn answer(&mut self, _key: &str, _answer: &Answer, _steps: &mut Vec<Step>) {}

    /// Asks the agent to stop, where the protocol has a way.
    fn interrupt(&mut self, _steps: &mut Vec<Step>) {}

    /// Flushes what is held back, and returns the outcome of a turn that gave no [`Step::Finish`].
    fn exit(&mut self, code: i32, steps: &mut Vec<Step>) -> Outcome;
}
