//! The helper that runs inside a sandbox.

use std::ffi::OsString;
use std::process::ExitCode;

pub fn dispatch(_command: &str, _args: &[OsString]) -> Option<ExitCode> {
    None
}
