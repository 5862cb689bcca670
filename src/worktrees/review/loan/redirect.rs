//! Turns a path in the user's checkout, or in another worktree, into the same path in this one.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use super::{Variables, children, name_of};
use crate::base::Result;
use crate::git::Repository;

/// Variables that name tools, caches or certificates, wherever the user keeps those.
const NOT_CODE: [&str; 12] = [
    "HOME",
    "TMPDIR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "PYENV_ROOT",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];

/// What ends a path in a shell line or a script.
pub(super) fn is_separator(character: char) -> bool {
    character.is_whitespace() || "\"'`:;&|()<>=,".contains(character)
}

/// Pairs of a folder and what stands for it. The longest match counts, so a folder that stands
/// for itself is an exception inside another.
#[derive(Debug, Default)]
pub(super) struct Redirect {
    pub pairs: Vec<(PathBuf, PathBuf)>,
}

impl Redirect {
    pub fn towards(repository: &Repository, folder: &Path, env: &Variables) -> Result<Self> {
        let others = repository.checkouts()?.into_iter().map(|(path, _)| path);
        let checkouts = Vec::from_iter(others.chain([repository.checkout.clone(), folder.into()]));
        let value = |name: &str| env.get(OsStr::new(name));
        let mut kept = vec![repository.common_dir.clone()];
        kept.extend(NOT_CODE.into_iter().filter_map(value).map(PathBuf::from));
        let searched = value("PATH").into_iter().flat_map(std::env::split_paths);
        let prefixes = searched.filter_map(|bin| Some(bin.parent()?.to_owned()));
        kept.extend(prefixes.filter(|prefix| prefix.join("conda-meta").is_dir()));
        if value("HOME").is_some_and(|home| *home == repository.checkout) {
            kept.extend(children(&repository.checkout).filter(|it| name_of(it).starts_with('.')));
        }
        let mut redirect = Self::default();
        kept.iter().for_each(|path| redirect.add(path, path));
        checkouts.iter().for_each(|path| redirect.add(path, folder));
        Ok(redirect)
    }

    pub fn add(&mut self, from: &Path, to: &Path) {
        self.pairs.retain(|(known, _)| known != from);
        self.pairs.push((from.into(), to.into()));
        self.pairs.sort_by_key(|(from, _)| std::cmp::Reverse(from.as_os_str().len()));
    }

    /// Returns where an absolute `path` is in the worktree, unless it may stay as it is.
    pub fn path(&self, path: &Path) -> Option<PathBuf> {
        let turned = |path: PathBuf| {
            let (from, to) = self.pairs.iter().find(|(from, _)| path.starts_with(from))?;
            let rest = path.strip_prefix(from).ok().filter(|_| from != to)?;
            Some(to.components().chain(rest.components()).collect())
        };
        path.is_absolute().then(|| turned(tidy(path)).or_else(|| turned(real(path)?)))?
    }

    /// Returns another value for a variable that holds paths, if it needs one.
    pub fn variable(&self, name: &OsStr, value: &OsStr) -> Option<OsString> {
        if NOT_CODE.iter().any(|kept| name == *kept) {
            return None;
        }
        let parts =
            std::env::split_paths(value).map(|part| match (self.path(&part), part.to_str()) {
                (Some(turned), _) => turned,
                // Such as `--require /checkout/setup.js`.
                (None, Some(text)) => self.text(text).into(),
                (None, None) => part,
            });
        let turned = Vec::from_iter(parts.map(PathBuf::into_os_string)).join(OsStr::new(":"));
        (turned != value).then_some(turned)
    }

    pub fn text(&self, text: &str) -> String {
        self.text_except(text, |_, _, _| false)
    }

    /// Turns each path in a shell line or a script, also one that starts at `~` or `$HOME`.
    /// `stays` is given the text before a path, the path, and the text after it.
    pub fn text_except(&self, text: &str, stays: impl Fn(&str, &Path, &str) -> bool) -> String {
        let home = std::env::home_dir().unwrap_or_default();
        let mut spellings = Vec::new();
        for (from, to) in &self.pairs {
            spellings.extend(from.to_str().map(|spelt| (spelt.to_owned(), from, to)));
            let below = from.strip_prefix(&home).ok().and_then(Path::to_str);
            for below in below.filter(|below| !below.is_empty()).iter() {
                let starts = ["~", "$HOME", "${HOME}"];
                spellings.extend(starts.map(|start| (format!("{start}/{below}"), from, to)));
            }
        }
        let (mut turned, mut rest, mut at_start) = (String::new(), text, true);
        while let Some(character) = rest.chars().next() {
            let found = spellings.iter().filter(|_| at_start).find_map(|(spelt, from, to)| {
                let after = rest.strip_prefix(spelt.as_str())?;
                let tail = after.split(is_separator).next().unwrap_or_default();
                let inside = if tail.is_empty() { tail } else { tail.strip_prefix('/')? };
                let keeps = from == to || stays(&turned, &from.join(inside), &after[tail.len()..]);
                Some((if keeps { spelt.into() } else { to.to_string_lossy() }, after))
            });
            if let Some((start, after)) = found {
                turned += &start;
                (rest, at_start) = (after, false);
            } else {
                turned.push(character);
                at_start = is_separator(character) || character == '!';
                rest = &rest[character.len_utf8()..];
            }
        }
        turned
    }
}

/// Returns `path` without `.` and `..`, whatever links it goes through.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(component);
        }
    }
    tidy
}

/// Resolves the links in as much of `path` as exists.
pub(super) fn real(path: &Path) -> Option<PathBuf> {
    path.ancestors()
        .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirect(checkout: &Path) -> Redirect {
        let (mut redirect, folder) = (Redirect::default(), checkout.join("trees/a"));
        redirect.add(checkout, &folder);
        redirect.add(&folder, &folder);
        redirect.add(&checkout.join(".git"), &checkout.join(".git"));
        redirect
    }

    #[test]
    fn only_whole_paths_in_a_line_are_turned_and_only_once() {
        let redirect = redirect(Path::new("/my shop"));
        assert_eq!(
            redirect.text("cd '/my shop'; A=/my shop/é:/my shop/trees/a/b /my shop/.git/c"),
            "cd '/my shop/trees/a'; A=/my shop/trees/a/é:/my shop/trees/a/b /my shop/.git/c"
        );
        let others = "/my shop2/a /srv/my shop/a /my shop.old";
        assert_eq!(redirect.text(others), others);
    }

    #[test]
    fn a_path_that_reaches_the_checkout_through_a_link_is_turned() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        std::fs::create_dir(top.join("shop")).unwrap();
        std::os::unix::fs::symlink("shop", top.join("alias")).unwrap();
        let value = format!("/usr/lib::relative:{}/alias/src", top.display());
        assert_eq!(
            redirect(&top.join("shop")).variable("PYTHONPATH".as_ref(), value.as_ref()),
            Some(format!("/usr/lib::relative:{}/shop/trees/a/src", top.display()).into())
        );
    }
}
