//! The error that reaches a person: what went wrong, and what to do next.

use std::fmt::Display;

use serde::Serialize;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// Picks the exit code and the HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// The command line is wrong.
    Usage,
    /// A file or value is wrong.
    Invalid,
    NotFound,
    /// The present state does not allow it.
    Conflict,
    /// A guard does not allow it.
    Refused,
    /// Something outside Anvil did not work.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    #[serde(skip)]
    pub kind: ProblemKind,
    /// Programs match on this, so it never changes.
    pub code: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Problem {
    fn new(kind: ProblemKind, code: &'static str, message: impl Into<String>) -> Self {
        Self { kind, code, message: message.into(), hint: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Usage, "INVALID_USAGE", message)
    }

    pub fn invalid(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Invalid, code, message)
    }

    pub fn not_found(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(ProblemKind::NotFound, code, message)
    }

    pub fn conflict(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Conflict, code, message)
    }

    pub fn refused(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Refused, code, message)
    }

    pub fn failed(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Failed, code, message)
    }

    /// Has one code, whether the database, git or a plain file was the first to meet it.
    pub fn disk_full(message: impl Into<String>) -> Self {
        Self::failed("DISK_FULL", message).hint("Free some space, then try again.")
    }

    /// Adds the next step.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Returns the message and the hint as one text, for places that hold only one.
    pub fn with_hint(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}\n{hint}", self.message),
            None => self.message.clone(),
        }
    }
}

/// Says what Anvil was doing when the operating system refused.
pub trait Context<T> {
    /// `action` completes "Cannot …".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T> Context<T> for std::io::Result<T> {
    fn cannot(self, action: impl Display) -> Result<T> {
        use std::io::ErrorKind::{
            PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
        };
        self.map_err(|error| {
            let message = format!("Cannot {action}: {error}");
            match error.kind() {
                StorageFull | QuotaExceeded => Problem::disk_full(message),
                PermissionDenied | ReadOnlyFilesystem => Problem::failed("IO_ERROR", message)
                    .hint("Check its owner and permissions, then try again."),
                _ => Problem::failed("IO_ERROR", message),
            }
        })
    }
}
