//! Configuration: the user's defaults, then the project's files, as far as they are trusted.

mod layers;
mod project;
mod runtimes;
mod settings;

pub use layers::{Source, parse, write_file};
pub use project::{Project, ProjectFile, digest};
pub use settings::{Config, Limits};
