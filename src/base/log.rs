//! A log of what each process did, for finding faults. It is off unless `ANVIL_LOG` names a level.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::redact::Redactor;
use super::text::visible_line;
use super::{Cannot, Problem, Result};
use crate::base::locked;

const VARIABLE: &str = "ANVIL_LOG";
const FILE_NAME: &str = "anvil.log";
/// A log that has passed this is renamed when the next process starts, over the one before.
const LARGEST: u64 = 16 << 20;

/// One that followed the settings would wait for itself, when loading them logs a run of git.
static REDACTOR: Mutex<Option<Redactor>> = Mutex::new(None);

/// Returns the level that was asked for, if any.
pub fn wanted() -> Result<Option<Level>> {
    let word = std::env::var(VARIABLE).unwrap_or_default();
    if ["", "0", "off"].contains(&word.trim().to_lowercase().as_str()) {
        return Ok(None);
    }
    word.trim().parse().map(Some).map_err(|_| {
        Problem::usage(format!("{VARIABLE} is `{word}`, which is no level"))
            .hint("Set it to info, debug or trace.")
    })
}

/// Appends to the log in `folder` from now on. Only a process's first call counts.
pub fn start(folder: &Path, level: Level) -> Result<()> {
    let path = folder.join(FILE_NAME);
    if path.metadata().is_ok_and(|log| log.len() > LARGEST) {
        let _another_process_was_first = fs::rename(&path, path.with_extension("log.1"));
    }
    let file = File::options().create(true).append(true).mode(0o600).open(&path);
    let file = Arc::new(file.cannot(format_args!("open {}", path.display()))?);
    let lines = tracing_subscriber::fmt::layer().with_writer(move || Entry(file.clone()));
    // Libraries would log headers and bodies.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let subscriber = tracing_subscriber::registry().with(own).with(lines);
    let _already_started = tracing::subscriber::set_global_default(subscriber);
    Ok(())
}

/// Changes what is masked. Nothing is written until the first call.
pub fn mask(change: impl FnOnce(Option<Redactor>) -> Option<Redactor>) {
    let mut redactor = locked(&REDACTOR);
    *redactor = change(redactor.take());
}

/// Gets each entry whole, and writes it as one line, so that those of several processes do not mix.
struct Entry(Arc<File>);

impl Write for Entry {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let redactor = locked(&REDACTOR).clone();
        if let Some(redactor) = redactor {
            let text = redactor.text(String::from_utf8_lossy(entry).trim_end());
            let line = format!("{} {}\n", std::process::id(), visible_line(text.as_str()));
            let _a_log_fails_nothing = (&*self.0).write_all(line.as_bytes());
        }
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
