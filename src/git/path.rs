//! A path as git holds it: bytes, from the top of the tree.

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct GitPath(Vec<u8>);

impl GitPath {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    pub fn of(path: &Path) -> Self {
        Self::new(path.as_os_str().as_bytes())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// Returns the folder that git listed with a last slash, or `None` for a file.
    pub fn as_folder(&self) -> Option<Self> {
        self.0.strip_suffix(b"/").map(Self::new)
    }

    /// Returns this path, then each folder above it.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.as_path().ancestors().filter(|path| !path.as_os_str().is_empty()).map(Self::of)
    }

    /// Returns whether a folder on the way to it from `top` is a link.
    pub fn is_behind_link(&self, top: &Path) -> bool {
        self.ancestors().skip(1).any(|above| top.join(above.as_path()).is_symlink())
    }
}

/// Bytes that are not UTF-8 show as `\xNN`, so that two paths never read the same.
impl fmt::Display for GitPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            f.write_str(chunk.valid())?;
            for byte in chunk.invalid() {
                f.write_char('\\')?;
                write!(f, "x{byte:02x}")?;
            }
        }
        Ok(())
    }
}

/// Saved as one character a byte, which holds any name.
impl From<GitPath> for String {
    fn from(path: GitPath) -> Self {
        path.0.into_iter().map(char::from).collect()
    }
}

impl From<String> for GitPath {
    fn from(saved: String) -> Self {
        Self(saved.chars().map(|character| character as u8).collect())
    }
}
