//! A path means the same in every setting: `~` is the home folder, an absolute path is itself, and
//! any other starts at the checkout.
//!
//! Each is put once into the form that its reader expects, so that no reader has a rule of its own.

use std::path::{Path, PathBuf};

use super::layers::mistake;
use super::{Config, Source};
use crate::base::Result;

const HOME_WORDS: [&str; 3] = ["~", "$HOME", "${HOME}"];

fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// Replaces a leading `~` or `$HOME`.
pub fn from_home(path: &str) -> PathBuf {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    if HOME_WORDS.contains(&first) {
        home().join(rest.trim_start_matches('/'))
    } else {
        path.into()
    }
}

/// Returns whether a path starts with something that only a shell would replace.
fn needs_a_shell(path: &str) -> bool {
    let Some((first, _)) = path.split_once('/') else { return false };
    let is_variable = first.starts_with('$') && first.to_uppercase() == first;
    (is_variable || first.starts_with('~')) && !HOME_WORDS.contains(&first)
}

/// Returns a path that lies in `folder` from there, also if it gets there through a link.
fn below(folder: &Path, path: PathBuf) -> PathBuf {
    if let Ok(rest) = path.strip_prefix(folder) {
        return rest.to_owned();
    }
    let is_folder = |it: &&Path| {
        let is_same = |real: PathBuf| folder.canonicalize().is_ok_and(|folder| folder == real);
        *it == folder || it.canonicalize().is_ok_and(is_same)
    };
    let top = path.is_absolute().then(|| path.ancestors().filter(is_folder).last()).flatten();
    let rest = top.and_then(|top| path.strip_prefix(top).ok());
    rest.unwrap_or(&path).to_owned()
}

struct Reader<'a> {
    sources: &'a [Source],
    checkout: &'a Path,
}

impl Reader<'_> {
    /// Rewrites each path, and from `base` if its reader takes only paths in that folder.
    fn each<'p, P: AsRef<Path> + From<String> + 'p>(
        &self,
        key: &str,
        base: Option<&Path>,
        paths: impl IntoIterator<Item = &'p mut P>,
    ) -> Result<()> {
        for path in paths {
            let written = path.as_ref().to_string_lossy().into_owned();
            self.check(key, &written)?;
            let mut meant = from_home(&written);
            if let Some(base) = base {
                if base != self.checkout {
                    meant = self.checkout.join(meant).components().collect();
                }
                meant = below(base, meant);
                meant = meant.strip_prefix(".").map_or(meant.clone(), Path::to_owned);
                if meant.as_os_str().is_empty() && !written.is_empty() {
                    meant = ".".into();
                }
            }
            *path = meant.to_string_lossy().into_owned().into();
        }
        Ok(())
    }

    fn check(&self, key: &str, written: &str) -> Result<()> {
        let holds = |source: &&Source| source.trusted && source.text.contains(written);
        let source = needs_a_shell(written).then(|| self.sources.iter().rfind(holds)).flatten();
        let Some(Source { name, text, .. }) = source else { return Ok(()) };
        let cause = format!("only `~` and `$HOME` are replaced, and `{written}` starts otherwise");
        Err(mistake(name, text, text.find(written), key, &cause)
            .hint("Write the whole path. If a folder has that very name, put `./` before it."))
    }
}

/// Puts every path of `config`, which was read from those layers, into its reader's form.
pub(super) fn settle(
    config: &mut Config,
    checkout: &Path,
    (tables, rows): (&[Source], &[Source]),
) -> Result<()> {
    let (read, home) = (Reader { sources: tables, checkout }, home());
    let (in_checkout, in_home) = (Some(checkout), Some(home.as_path()));
    read.each("worktree.folder", None, &mut config.worktree.folder)?;
    read.each("worktree.copy", in_checkout, &mut config.worktree.copy)?;
    read.each("worktree.warm", in_checkout, &mut config.worktree.warm)?;
    read.each("containment.read", None, &mut config.containment.read)?;
    read.each("containment.network.authority", None, &mut config.containment.network.authority)?;
    let read = Reader { sources: rows, checkout };
    for row in &mut config.runtimes {
        read.each("launch.program", None, [&mut row.launch.program])?;
        read.each("discover.path_names", None, &mut row.discover.path_names)?;
        read.each("launch.cwd", in_checkout, &mut row.launch.cwd)?;
        read.each("context.path", in_checkout, &mut row.context.path)?;
        read.each("hooks.paths", in_checkout, &mut row.hooks.paths)?;
        read.each("sandbox.read", None, &mut row.sandbox.read)?;
        read.each("sandbox.write", None, &mut row.sandbox.write)?;
        read.each("network.authority", None, &mut row.network.authority)?;
        read.each("sandbox.personal", in_home, &mut row.sandbox.personal)?;
        read.each("reads.file", in_home, &mut row.reads.file)?;
        let logins = row.credentials.iter_mut().filter_map(|it| it.login.as_mut());
        read.each("login.file", in_home, logins.map(|login| &mut login.file))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loaded(checkout: &Path, path: &str) -> Result<Config> {
        let source = |name: &str, text| [Source { name: name.into(), text, trusted: true }];
        let tables = format!(
            "[worktree]\nfolder = '{path}'\ncopy = ['{path}']\n\
             [containment]\nread = ['{path}']\nnetwork.authority = '{path}'"
        );
        let rows = format!(
            "[[runtime]]\nid = 'a'\nlaunch = {{ program = '{path}', cwd = '{path}' }}\n\
             discover.path_names = ['{path}']\ncontext.path = '{path}'\nhooks.paths = ['{path}']\n\
             sandbox = {{ read = ['{path}'], write = ['{path}'], personal = ['{path}'] }}\n\
             network.authority = '{path}'\nreads.file = '{path}'\n\
             credentials = [{{ credential = 'A', domains = [], inject = {{ kind = 'query', name = 'a' }}, login.file = '{path}' }}]"
        );
        Config::of(&source("config.toml", tables), &source("runtimes.toml", rows), "", checkout)
    }

    #[test]
    fn every_way_to_write_a_path_gives_the_same_settings() {
        let checkout = home().join("shop");
        let whole = loaded(&checkout, &checkout.join("a/b").to_string_lossy()).unwrap();
        for path in ["~/shop/a/b", "$HOME/shop/a/b", "${HOME}//shop/a/b"] {
            assert_eq!(loaded(&checkout, path).unwrap(), whole, "{path}");
        }
        let row = &whole.runtimes[0];
        assert_eq!(whole.worktree.folder, Some(checkout.join("a/b")));
        assert_eq!([&whole.worktree.copy, &row.hooks.paths], [&["a/b"]; 2]);
        assert_eq!(row.sandbox.personal, [Path::new("shop/a/b")]);
        let dotted = loaded(&checkout, "./a/b").unwrap().runtimes.remove(0);
        for relative in [&dotted, &loaded(&checkout, "a/b").unwrap().runtimes[0]] {
            assert_eq!(relative.sandbox.personal, row.sandbox.personal);
            assert_eq!((&relative.reads, &relative.credentials), (&row.reads, &row.credentials));
        }
        assert_eq!((dotted.hooks, &*dotted.launch.program), (row.hooks.clone(), "./a/b"));
    }

    #[test]
    fn what_only_a_shell_would_replace_is_refused_at_its_line() {
        for path in ["$TMPDIR/trees", "~kim/trees"] {
            let message = loaded(Path::new("/shop"), path).unwrap_err().message;
            assert!(message.starts_with("config.toml:2: worktree.folder: only `~`"), "{message}");
        }
        assert!(loaded(Path::new("/shop"), "$lib/*.local").is_ok());
    }
}
