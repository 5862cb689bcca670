//! Moves a branch, under the repository's lock and with a note that survives a crash.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::{Cannot, Code, Problem, Result, SessionId};
use crate::git::{Advance, Git, GitPath, ObjectId, Renames, Repository, records};

/// Files in a git directory that mean git is in the middle of something.
const UNDER_WAY: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

/// Files in a git directory that name the branches which that work will move.
const HOLD_BRANCHES: [&str; 4] = [
    "rebase-merge/head-name",
    "rebase-merge/update-refs",
    "rebase-apply/head-name",
    "BISECT_START",
];

/// What Anvil is about to do to a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub session: SessionId,
    /// Who asked for it.
    pub by: String,
    pub branch: String,
    pub old: ObjectId,
    /// Absent while the candidate is being built and tested.
    pub new: Option<ObjectId>,
    /// Where the candidate is tried, if it has to be.
    pub scratch: Option<SavedPath>,
    /// A new branch that stands at `old` for the hooks to see, until it gets its commit.
    #[serde(default)]
    pub placeholder: Option<String>,
    /// Where the branch was checked out as it moved.
    #[serde(default)]
    pub checkout: Option<SavedPath>,
    pub purpose: Purpose,
}

/// JSON has no text for a path that is not UTF-8.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SavedPath {
    Text(String),
    Bytes(OsString),
}

impl From<PathBuf> for SavedPath {
    fn from(path: PathBuf) -> Self {
        path.into_os_string().into_string().map_or_else(Self::Bytes, Self::Text)
    }
}

impl SavedPath {
    fn as_path(&self) -> &Path {
        match self {
            Self::Text(text) => Path::new(text),
            Self::Bytes(bytes) => Path::new(bytes),
        }
    }
}

impl Intent {
    /// Returns the scratch worktree's name and path.
    pub fn scratch(&self) -> Option<(&str, &Path)> {
        let path = self.scratch.as_ref()?.as_path();
        Some((path.file_name()?.to_str()?, path))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// `chosen` is the tree of the review's base with what lands.
    Integrate {
        base: ObjectId,
        chosen: ObjectId,
    },
    Undo {
        landed: ObjectId,
    },
}

/// The right to move the repository's branches. One process has it at a time.
pub struct Landing {
    repository: Repository,
    lock: File,
}

fn note_path(repository: &Repository) -> PathBuf {
    repository.common_dir.join("anvil/landing.json")
}

impl Landing {
    /// Returns whether an integration is under way, or was cut short.
    pub fn is_noted(repository: &Repository) -> bool {
        note_path(repository).exists()
    }

    /// Returns `None` if another process has the lock.
    pub fn try_lock(repository: &Repository) -> Result<Option<Self>> {
        let landing = Self::unlocked(repository)?;
        match landing.lock.try_lock() {
            Ok(()) => Ok(Some(landing)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).cannot("lock the repository"),
        }
    }

    /// Without the lock, it may only look.
    pub fn unlocked(repository: &Repository) -> Result<Self> {
        let path = repository.common_dir.join("anvil/landing.lock");
        let lock = File::options().read(true).append(true).create(true).open(&path);
        Ok(Self {
            repository: repository.clone(),
            lock: lock.cannot(format_args!("open {}", path.display()))?,
        })
    }

    pub fn note(&self, intent: &Intent) -> Result<()> {
        replace_file(
            &note_path(&self.repository),
            &serde_json::to_vec(intent)
                .map_err(std::io::Error::from)
                .cannot("note the integration")?,
        )
    }

    pub fn noted(&self) -> Option<Intent> {
        serde_json::from_slice(&fs::read(note_path(&self.repository)).ok()?).ok()
    }

    pub fn clear(&self) {
        // If it stays, the next start finds the work done and clears it.
        let _ = fs::remove_file(note_path(&self.repository));
    }

    /// Fails if `branch` cannot go from `old` to `new` without disturbing the user.
    /// Returns where the branch is checked out.
    pub fn check(&self, branch: &str, old: &str, new: &str) -> Result<Option<PathBuf>> {
        let mut home = None;
        for (checkout, checked_out) in self.repository.checkouts()? {
            // A rebase or a bisection detaches the head, so those may be on the branch too.
            let is_home = checked_out.as_deref() == Some(branch);
            if is_home || checked_out.is_none() {
                require_calm(&self.repository, &checkout, branch, is_home)?;
            }
            if is_home {
                home = Some(checkout);
            }
        }
        if let Some(checkout) = &home {
            let overlap = overlap(&self.repository, checkout, old, new)?;
            if !overlap.is_empty() {
                let paths = Vec::from_iter(overlap.iter().map(ToString::to_string)).join(", ");
                return Err(Problem::new(
                    Code::CheckoutOverlaps,
                    format!("Your own uncommitted changes are in the way: {paths}"),
                )
                .hint(format!(
                    "Commit, stash or move them in {}, then try again.",
                    checkout.display()
                )));
            }
        }
        Ok(home)
    }

    /// Notes `intent`, then moves its branch to `new`. The caller clears the note.
    pub fn advance(&self, intent: &Intent, new: &str, reason: &str) -> Result<()> {
        let Intent { branch, old, .. } = intent;
        let checkout = self.check(branch, old, new)?;
        if self.repository.tip(branch)?.as_ref() != Some(old) {
            return Err(Problem::new(
                Code::TargetMoved,
                format!("{branch} moved while the change was being checked"),
            )
            .hint("Nothing was changed. Try again."));
        }
        let place = checkout.clone().map(SavedPath::from);
        let noted = Intent { new: Some(ObjectId::new(new)), checkout: place, ..intent.clone() };
        self.note(&noted)?;
        let advance = Advance { branch, old, new, checkout: checkout.as_deref(), reason };
        // The child may have been killed after it had done its work.
        self.repository
            .advance(&advance, &self.lock)
            .or_else(|problem| if self.conclude(&noted)? { Ok(()) } else { Err(problem) })
    }

    /// Takes a finished move's files back from a checkout that a `git switch -c` left behind it.
    /// Where the index is not the move's, git changes nothing.
    pub fn follow_switch(&self, intent: &Intent) -> Result<()> {
        let Intent { old, new: Some(new), checkout: Some(checkout), .. } = intent else {
            return Ok(());
        };
        let there = self.repository.seen_from(checkout.as_path());
        if there.commit_of("HEAD")?.as_ref() != Some(old) {
            return Ok(());
        }
        there.inert().args(["read-tree", "-m", "-u", new, old]).run()
    }

    /// Returns whether a noted move happened. If only its last step is missing, takes that step.
    pub fn conclude(&self, intent: &Intent) -> Result<bool> {
        let Intent { branch, old, new: Some(new), .. } = intent else { return Ok(false) };
        let checkout = intent.checkout.as_ref().map(SavedPath::as_path).filter(|it| it.exists());
        let there = checkout.map(|checkout| self.repository.seen_from(checkout));
        there.iter().try_for_each(|there| there.release_index(old, new))?;
        if let Ok(began) = note_path(&self.repository).metadata().and_then(|note| note.modified()) {
            there.as_ref().unwrap_or(&self.repository).release_branch(branch, new, began)?;
        }
        let Some(tip) = self.repository.tip(branch)? else { return Ok(false) };
        if tip != *old {
            let went_back = self.repository.is_ancestor(new, old)?;
            return Ok(self.repository.is_ancestor(new, &tip)?
                && !(went_back && self.repository.is_ancestor(old, &tip)?));
        }
        let checkouts = self.repository.checkouts()?;
        let Some((checkout, _)) = checkouts.iter().find(|(_, name)| name.as_ref() == Some(branch))
        else {
            return Ok(false);
        };
        let staged = ["diff-index", "--cached", "-z", "--name-only", "--no-renames", new, "--"];
        let differing = listed(self.repository.inert_at(checkout).args(staged))?;
        let changes = self.repository.changes(old, new, Renames::Ignore)?;
        if changes.iter().any(|change| differing.contains(&change.path)) {
            return Ok(false);
        }
        let advance = Advance {
            branch,
            old,
            new,
            checkout: None,
            reason: "anvil: complete an interrupted move",
        };
        self.repository.advance(&advance, &self.lock).map(|()| true)
    }
}

fn listed(git: Git) -> Result<BTreeSet<GitPath>> {
    Ok(records(&git.bytes()?).map(GitPath::new).collect())
}

fn require_calm(
    repository: &Repository,
    checkout: &Path,
    branch: &str,
    is_home: bool,
) -> Result<()> {
    let there = repository.seen_from(checkout);
    let git_dir = match there.git_dir() {
        Err(_) if !is_home => return Ok(()),
        git_dir => git_dir?,
    };
    let names_branch = |file| {
        let names = fs::read_to_string(git_dir.join(file)).unwrap_or_default();
        names.lines().any(|name| name.trim_start_matches("refs/heads/") == branch)
    };
    if !is_home && !HOLD_BRANCHES.into_iter().any(names_branch) {
        return Ok(());
    }
    for (file, what) in UNDER_WAY {
        // With reftable, these two are refs and not files.
        let is_ref =
            matches!(file, "CHERRY_PICK_HEAD" | "REVERT_HEAD") && git_dir.join("reftable").exists();
        if git_dir.join(file).exists() || (is_ref && there.resolve(file)?.is_some()) {
            let message = format!("A {what} of {branch} is in progress in {}", checkout.display());
            return Err(Problem::new(Code::CheckoutBusy, message)
                .hint("Finish or abort it, then try again."));
        }
    }
    if git_dir.join("index.lock").exists() {
        let message = format!("Another git command is working in {}", checkout.display());
        return Err(Problem::new(Code::CheckoutBusy, message).hint(format!(
            "Wait for it. If there is none, remove {}",
            git_dir.join("index.lock").display()
        )));
    }
    Ok(())
}

/// Returns the user's staged, unstaged, untracked and ignored files that the move would touch.
fn overlap(
    repository: &Repository,
    checkout: &Path,
    old: &str,
    new: &str,
) -> Result<BTreeSet<GitPath>> {
    let changes = repository.changes(old, new, Renames::Ignore)?;
    let touched: BTreeSet<_> = changes.iter().map(|change| change.path.clone()).collect();
    let git = || repository.inert_at(checkout);
    let status = [
        "status",
        "--porcelain",
        "-z",
        "--untracked-files=no",
        "--no-renames",
        "--ignore-submodules=all",
    ];
    let status = git().args(status).bytes()?;
    let dirty = records(&status).filter_map(|record| record.get(3..)).map(GitPath::new);
    let mut overlap: BTreeSet<_> =
        dirty.filter(|path| path.ancestors().any(|it| touched.contains(&it))).collect();
    // Git itself would overwrite an ignored file without a word.
    for change in changes.iter().filter(|change| change.old.is_none()) {
        for path in change.path.ancestors() {
            let Ok(there) = checkout.join(path.as_path()).symlink_metadata() else { continue };
            let is_tracked =
                |path: &GitPath| changes.iter().any(|it| it.path == *path && it.old.is_some());
            if !there.is_dir() && !path.ancestors().any(|it| is_tracked(&it)) {
                overlap.insert(path);
            } else if there.is_dir() && path == change.path {
                let others =
                    git().args(["--literal-pathspecs", "ls-files", "-z", "--others", "--"]);
                overlap.extend(listed(others.arg(path.as_path()))?);
            }
        }
    }
    Ok(overlap)
}

/// Writes `content` so that a crash leaves the old file or the new one.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        std::io::Result::Ok(())
    };
    write().cannot(format_args!("write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::fixture::Fixture;
    use crate::git::fixture::write;

    /// Returns a move that changes `a`, and adds `dir/new` and an ignored file.
    fn prepared() -> (Fixture, Landing, Intent, ObjectId) {
        let fixture = Fixture::new(&[("a", "old\n"), ("staged", "1\n"), ("unstaged", "1\n")]);
        let new = fixture.commit(&[("a", "new\n"), ("dir/new", "new\n"), ("local.log", "new\n")]);
        fixture.git(&["reset", "--hard", "HEAD^"]);
        fixture.repository.exclude("*.log").unwrap();
        fs::create_dir(fixture.repository.common_dir.join("anvil")).unwrap();
        let intent = Intent {
            session: SessionId::random(),
            branch: "main".into(),
            old: ObjectId::new(fixture.git(&["rev-parse", "HEAD"])),
            new: None,
            by: String::new(),
            scratch: None,
            placeholder: None,
            checkout: None,
            purpose: Purpose::Undo { landed: ObjectId::default() },
        };
        let landing = Landing::try_lock(&fixture.repository).unwrap().unwrap();
        (fixture, landing, intent, new)
    }

    #[test]
    fn unrelated_changes_stay_as_they_were() {
        let (fixture, landing, intent, new) = prepared();
        write(fixture.checkout(), &[("staged", "2\n"), ("a", "old\n")]);
        fixture.git(&["add", "staged"]);
        write(
            fixture.checkout(),
            &[("staged", "3\n"), ("unstaged", "2\n"), ("dir/untracked", "2\n")],
        );
        landing.advance(&intent, &new, "test").unwrap();
        assert_eq!(fixture.git(&["rev-parse", "HEAD"]), *new);
        assert_eq!(
            fixture.git(&["status", "--porcelain"]),
            "MM staged\n M unstaged\n?? dir/untracked"
        );
        assert_eq!(fixture.show("", "staged"), "2\n");
        assert!(landing.conclude(&landing.noted().unwrap()).unwrap());
    }

    #[test]
    fn changes_in_the_way_are_named_and_kept() {
        for path in ["a", "dir/new", "dir", "local.log", "local.log/inside"] {
            let (fixture, landing, intent, new) = prepared();
            write(fixture.checkout(), &[(path, "mine\n")]);
            let problem = landing.advance(&intent, &new, "test").unwrap_err();
            assert_eq!(
                problem.message,
                format!("Your own uncommitted changes are in the way: {path}")
            );
            assert_eq!(fs::read_to_string(fixture.checkout().join(path)).unwrap(), "mine\n");
            assert_eq!(fixture.git(&["rev-parse", "HEAD"]), *intent.old);
        }
    }

    #[test]
    fn a_checkout_that_fails_halfway_is_put_back() {
        let (fixture, landing, intent, new) = prepared();
        write(&fixture.repository.common_dir, &[("info/attributes", "local.log filter=broken\n")]);
        fixture.git(&["config", "filter.broken.smudge", "false"]);
        fixture.git(&["config", "filter.broken.required", "true"]);
        assert!(
            landing
                .advance(&intent, &new, "test")
                .unwrap_err()
                .message
                .contains("filter broken failed")
        );
        assert!(!landing.conclude(&landing.noted().unwrap()).unwrap());
        assert_eq!(fixture.git(&["rev-parse", "HEAD"]), *intent.old);
        assert_eq!(fixture.git(&["status", "--porcelain", "--ignored"]), "");
    }

    #[test]
    fn a_rebase_of_the_branch_stops_the_move() {
        let (fixture, landing, intent, new) = prepared();
        fixture.repository.git().args(["rebase", "--root", "--exec", "false"]).output().unwrap();
        assert_eq!(landing.advance(&intent, &new, "test").unwrap_err().code, Code::CheckoutBusy);
    }

    #[test]
    fn a_branch_that_is_not_checked_out_moves_alone() {
        let (fixture, landing, intent, new) = prepared();
        fixture.git(&["switch", "--create", "other"]);
        landing.advance(&intent, &new, "test").unwrap();
        assert_eq!(fixture.git(&["rev-parse", "main", "HEAD"]), format!("{new}\n{}", intent.old));
        assert_eq!(fixture.git(&["status", "--porcelain"]), "");
    }

    #[test]
    fn a_move_cut_short_after_its_files_is_completed() {
        let (fixture, landing, intent, new) = prepared();
        let intent = Intent { new: Some(new.clone()), ..intent };
        assert!(!landing.conclude(&intent).unwrap());
        fixture.git(&["read-tree", "-m", "-u", &intent.old, &new]);
        assert!(landing.conclude(&intent).unwrap());
        assert_eq!(fixture.git(&["rev-parse", "HEAD"]), *new);
        assert_eq!(fixture.git(&["status", "--porcelain"]), "");
    }
}
