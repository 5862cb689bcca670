//! Moves a branch, and its checkout with it, in a child that finishes even if Anvil is killed.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;

use super::{Repository, command};
use crate::model::{Context, Problem, Result};

/// `read-tree` refuses to overwrite the user's changes, and `update-ref` to move a branch that
/// has moved. Unlike `git merge`, they also go backwards, and no setting changes what they do.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
files=$1 ref=$2 old=$3 new=$4 reason=$5
shift 5
if [ "$files" = yes ]; then
    git "$@" update-index -q --ignore-submodules --refresh
    git "$@" read-tree --dry-run -m -u "$old" "$new" || exit 3
    if ! git "$@" read-tree -m -u "$old" "$new"; then
        # A full disk or a filter stopped it halfway. The dry run found none of the user's changes here.
        list="diff-tree -r -z --name-only --no-renames $old $new"
        git "$@" $list --diff-filter=A | xargs -0 rm -f --
        git "$@" $list --diff-filter=a | git "$@" checkout-index --force --index -z --stdin
        exit 1
    fi
fi
git "$@" update-ref -m "$reason" "$ref" "$new" "$old" && exit
[ "$files" = yes ] && git "$@" read-tree -m -u "$new" "$old"
exit 1
"#;

/// How the script exits when its dry run refuses.
const IN_THE_WAY: i32 = 3;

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
        let run = || {
            // A file, since a pipe would end the child when Anvil is gone.
            let mut log = tempfile::tempfile()?;
            let status = command::command("sh")
                .args(["-c", SCRIPT, "anvil-advance"])
                .arg(if advance.checkout.is_some() { "yes" } else { "no" })
                .arg(format!("refs/heads/{}", advance.branch))
                .args([advance.old, advance.new, advance.reason])
                .args(command::inert_arguments())
                .current_dir(advance.checkout.unwrap_or(&self.checkout))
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
            (Some(IN_THE_WAY), problem) => Err(Problem::conflict("CHECKOUT_OVERLAPS", problem.message).hint(
                "Nothing was changed. Move your own version away: `git status` hides it if it is marked assume-unchanged or skip-worktree.",
            )),
            (_, problem) => Err(problem),
        }
    }
}
