//! Configuration: the user's defaults, then the project's files, as far as they are trusted.

mod init;
mod layers;
mod project;
mod runtimes;
mod settings;

pub use init::guess_test_command;
pub use layers::{Source, parse, write_file};
pub use project::{Project, ProjectFile, digest};
pub use settings::{Config, Limits};
