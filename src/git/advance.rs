//! Moves a branch, and its checkout with it, in a child that finishes even if Anvil is killed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::SystemTime;

use super::remains::clear_lock;
use super::{Index, Repository, command};
use crate::base::{Cannot, Code, Problem, Result};

/// `read-tree` refuses to overwrite the user's changes, and `update-ref` to move a branch that
/// has moved. Unlike `git merge`, they also go backwards, and no setting changes what they do.
///
/// It holds the index's lock throughout, so that no commit takes the files before the branch has
/// them. The lock is a link to `index.anvil`, by which a later process knows it for Anvil's.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
index=$1 ref=$2 old=$3 new=$4 reason=$5
shift 5
[ -n "$index" ] || exec git "$@" update-ref -m "$reason" "$ref" "$new" "$old"

: > "$index.anvil" || exit 1
ln "$index.anvil" "$index.lock" || (set -C; : > "$index.lock") || { rm "$index.anvil"; exit 4; }
trap 'rm -f "$index.draft.lock" "$index.draft" "$index.lock" "$index.anvil"' EXIT
[ "$(git "$@" symbolic-ref --quiet HEAD)" = "$ref" ] || exit 4
export GIT_INDEX_FILE="$index.draft"
draft() { [ ! -e "$index" ] || cp -p "$index" "$index.draft"; }

draft || exit 1
git "$@" update-index -q --ignore-submodules --refresh
[ $? -le 128 ] || exit 1
git "$@" read-tree --dry-run -m -u "$old" "$new" || exit $(($? > 128 ? 1 : 3))
if ! git "$@" read-tree -m -u "$old" "$new"; then
    # A full disk, a filter or a kill stopped it halfway. The dry run found none of the user's changes here.
    rm -f "$index.draft.lock"
    list="diff-tree -r -z --name-only --no-renames $old $new"
    git "$@" $list --diff-filter=A | xargs -0 rm -f --
    git "$@" $list --diff-filter=a | git "$@" checkout-index --force --index -z --stdin
    mv "$index.draft" "$index"
    exit 1
fi
mv "$index.draft" "$index"
git "$@" update-ref -m "$reason" "$ref" "$new" "$old"
status=$?
# `git switch -c` takes no lock on the index, and may have left the branch meanwhile.
head=$(git "$@" rev-parse HEAD)
if [ $? -le 128 ] && [ "$head" != "$new" ]; then
    draft && git "$@" read-tree -m -u "$new" "$old" && mv "$index.draft" "$index"
fi
[ $status = 0 ]
"#;

/// How the script exits when its dry run refuses.
const IN_THE_WAY: i32 = 3;
/// How it exits when another git command has the checkout, or has switched it.
const BUSY: i32 = 4;

pub struct Advance<'a> {
    pub branch: &'a str,
    pub old: &'a str,
    pub new: &'a str,
    /// Where the branch is checked out.
    pub checkout: Option<&'a Path>,
    /// For the reflog.
    pub reason: &'a str,
}

impl Repository {
    /// The child shares `lock`, so whoever takes it next finds the move complete.
    pub fn advance(&self, advance: &Advance<'_>, lock: &File) -> Result<()> {
        let checkout = advance.checkout.map(|checkout| self.seen_from(checkout));
        let index = checkout.as_ref().map(|it| it.git_dir().map(|dir| dir.join("index")));
        let (index, name) = (index.transpose()?.unwrap_or_default(), advance.branch);
        let words = [&format!("refs/heads/{name}"), advance.old, advance.new, advance.reason];
        let arguments = [&[index.as_os_str()][..], &words.map(OsStr::new)].concat();
        let there = checkout.as_ref().unwrap_or(self);
        let mut script = there.inert().into_script(SCRIPT, &arguments)?;
        let mut run = || {
            // A file, since a pipe would end the child when Anvil is gone.
            let mut log = tempfile::tempfile()?;
            let status = script
                .current_dir(&there.checkout)
                .process_group(0)
                .stdin(lock.try_clone()?)
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?)
                .status()?;
            let mut said = Vec::new();
            log.rewind()?;
            log.read_to_end(&mut said)?;
            std::io::Result::Ok((status, said))
        };
        let (status, said) = run().cannot(format_args!("move {}", advance.branch))?;
        match (status.code(), command::failure(&said)) {
            (Some(0), _) => Ok(()),
            (Some(IN_THE_WAY), problem) => Err(Problem::new(Code::CheckoutOverlaps, problem.message).hint(
                "Nothing was changed. Move your own version away: `git status` hides it if it is marked assume-unchanged or skip-worktree.",
            )),
            (Some(BUSY), _) => Err(Problem::new(
                Code::CheckoutBusy,
                format!("Another git command is working in {}", there.checkout.display()),
            )
            .hint("Nothing was changed. Try again.")),
            (_, problem) => Err(problem),
        }
    }

    /// Removes the locks of a move of `branch` to `new`, if it was killed. It began at `began`.
    pub fn release_branch(&self, branch: &str, new: &str, began: SystemTime) -> Result<()> {
        let own = self.common_dir.join(format!("refs/heads/{branch}.lock"));
        for lock in [self.git_dir()?.join("HEAD.lock"), own] {
            // Git's lock holds what the ref is to become, as far as that was written.
            let is_this_move =
                || fs::read_to_string(&lock).is_ok_and(|it| new.starts_with(it.trim()));
            clear_lock(&lock, |made| made >= began && is_this_move());
        }
        Ok(())
    }

    /// Frees this checkout's index if a move from `old` to `new` was killed while it held it, and
    /// makes the files of that move agree with it.
    pub fn release_index(&self, old: &str, new: &str) -> Result<()> {
        let index = self.git_dir()?.join("index");
        let [lock, mark, draft] = ["lock", "anvil", "draft"].map(|it| index.with_extension(it));
        let inode = |file: &Path| file.metadata().ok().map(|file| file.ino());
        if inode(&mark).is_none() {
            return Ok(());
        }
        if inode(&mark) == inode(&lock) {
            // Git replaces the draft in one step, so it is whole unless its copy was cut short.
            let list = self.inert().env("GIT_INDEX_FILE", &draft).args(["ls-files", "--unmerged"]);
            if draft.metadata().is_ok_and(|it| it.len() > 0) && list.output()?.status.success() {
                fs::rename(&draft, &index).cannot("free the index")?;
            }
            let held = Index::new(self, &self.checkout)?.through(&self.git_dir()?);
            if index.exists() {
                held.load(&index)?;
            }
            let began =
                [&index.with_extension("draft.lock"), &mark].map(|it| it.metadata()?.modified());
            let began = began.into_iter().flatten().max().unwrap_or(SystemTime::UNIX_EPOCH);
            self.mend_files(&self.checkout, &held, (old, new), began)?;
            fs::remove_file(lock).cannot("free the index")?;
        }
        for file in [index.with_extension("draft.lock"), draft, mark] {
            let _usually_absent = fs::remove_file(file);
        }
        Ok(())
    }
}
