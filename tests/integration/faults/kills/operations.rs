//! One worktree goes through every operation in turn. After a kill, its files and the target's are
//! all as before or all as after, and the same command then gets to the end.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::project::{self, attempt, audited, reviewed};
use super::{Campaign, Family};
use crate::support::{Scratch, string};

const NAME: &str = "work";
const PRIVATE: &str = "local.db";
/// Each with how it refuses once it is done. Each leaves what the next one needs.
const CYCLE: [(&str, Option<&str>); 8] = [
    ("harvest", None),
    ("drop", Some("PATH_NOT_IN_REVIEW")),
    ("rewind", None),
    ("update", None),
    ("discard", Some("WORKTREE_DISCARDED")),
    ("restore", Some("NOTHING_TO_RESTORE")),
    ("integrate", Some("NOTHING_TO_INTEGRATE")),
    ("undo", Some("NOTHING_TO_UNDO")),
];

type Files = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
struct State {
    /// A discarded one has none.
    worktree: Files,
    target: Files,
}

pub struct Operations {
    shop: Scratch,
    folder: PathBuf,
    step: usize,
    /// The state, the review's number and the target's commit after each step of this cycle.
    earlier: BTreeMap<&'static str, (State, String, String)>,
}

/// Returns the files that the work may change.
fn files_in(folder: &Path) -> Files {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap());
    let named = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()));
    named
        .filter(|(name, _)| ![".git", ".anvil", "mine", "draft"].contains(&name.as_str()))
        .map(|(name, path)| (name, std::fs::read_to_string(path).unwrap()))
        .collect()
}

impl Operations {
    fn state(&self) -> State {
        // With this, the checkout's files are those of the branch.
        assert_eq!(self.shop.git(&["status", "--porcelain"]), "MM mine\n?? draft");
        State { worktree: files_in(&self.folder), target: files_in(&self.shop.repo) }
    }

    fn commit_news(&self, tag: &str) {
        let files = ["news-1", "news-2", "news-3"];
        files.iter().for_each(|file| drop(self.shop.write(file, tag)));
        self.shop.git(&[&["add"], &files[..]].concat());
        self.shop.git(&[&["commit", "-qm", "News"], &files[..]].concat());
    }

    fn edit(&self, tag: &str) {
        for file in ["edited-1", "edited-2", "edited-3", "added-1", "added-2", PRIVATE] {
            self.shop.write(self.folder.join(file), tag);
        }
        let _gone_since_the_first_cycle = std::fs::remove_file(self.folder.join("removed"));
        std::fs::set_permissions(self.folder.join("added-2"), PermissionsExt::from_mode(0o600))
            .unwrap();
    }

    /// Returns the state that `operation` makes of `before`.
    fn outcome(&self, operation: &str, before: &State) -> State {
        let mut after = before.clone();
        let news = before.target.clone().into_iter().filter(|(name, _)| name.starts_with("news"));
        match operation {
            "drop" => {
                after.worktree.remove("added-1");
                after.worktree.extend(["edited-1", "edited-2"].map(|it| (it.into(), "old".into())));
            }
            "rewind" => after = self.earlier["harvest"].0.clone(),
            "update" => after.worktree.extend(news),
            "discard" => after.worktree.clear(),
            "restore" => after = self.earlier["update"].0.clone(),
            "integrate" => {
                after.worktree.extend(news);
                after.target.clone_from(&after.worktree);
                after.target.remove(PRIVATE);
            }
            "undo" => after.target.clone_from(&self.earlier["before integrate"].0.target),
            _ => {}
        }
        after
    }

    /// The records say what the files do.
    fn assert_recorded(&self, shown: &Value, State { worktree, target }: &State) {
        let status = &shown["worktree"]["status"];
        assert_eq!(*status == "discarded", worktree.is_empty(), "{shown:#}");
        let has_landed = !target.contains_key("removed");
        assert_eq!(shown["worktree"]["landed"].is_string(), has_landed, "{shown:#}");
        assert_eq!(*status == "integrated", has_landed, "{shown:#}");
        if !worktree.is_empty() {
            let mode = self.folder.join("added-2").metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o777, 0o600);
        }
    }
}

impl Family for Operations {
    const NAME: &str = "operations";

    fn new() -> Self {
        let shop = project::new("");
        let files = ["edited-1", "edited-2", "edited-3", "removed"];
        files.iter().for_each(|file| drop(shop.write(file, "old")));
        shop.git(&[&["add"], &files[..]].concat());
        shop.git(&[&["commit", "-qm", "Start"], &files[..]].concat());
        shop.script_runtime("idle", "true", "");
        let folder = string(&shop.ok(&["run", "idle", NAME])["worktree"]["path"]).into();
        Self { shop, folder, step: 0, earlier: BTreeMap::new() }
    }

    fn shop(&self) -> &Scratch {
        &self.shop
    }

    fn round(&mut self, campaign: &mut Campaign) {
        let ((operation, refusal), tag) = (CYCLE[self.step % CYCLE.len()], campaign.tag());
        self.step += 1;
        match operation {
            "harvest" => self.edit(&tag),
            "update" => self.commit_news(&tag),
            "integrate" if campaign.draw().is_multiple_of(2) => self.commit_news(&tag),
            _ => {}
        }
        let (shop, before) = (&self.shop, self.state());
        let head = || shop.git(&["rev-parse", "HEAD"]);
        let (old, after) = (head(), self.outcome(operation, &before));
        let command = match operation {
            "drop" => vec!["worktrees", "drop", NAME, "added-1", "edited-1", "edited-2"],
            "rewind" => vec!["sessions", "rewind", NAME, "--review", &self.earlier["harvest"].1],
            _ => vec!["worktrees", operation, NAME],
        };
        let (is_acknowledged, _) = campaign.strike(shop, operation, || attempt(shop, &command));

        let (shown, now) = (shop.ok(&["sessions", "show", NAME]), self.state());
        assert!(
            now == after || (now == before && !is_acknowledged),
            "{now:#?}\nis not\n{after:#?}"
        );
        self.assert_recorded(&shown, &now);
        if !is_acknowledged {
            let (code, again) = shop.json(&command);
            let was_done =
                now == after && refusal.is_some_and(|it| again["errors"][0]["code"] == it);
            assert!(code == 0 || was_done, "{again:#}");
            assert_eq!(self.state(), after);
        }

        let shown = if is_acknowledged { shown } else { shop.ok(&["sessions", "show", NAME]) };
        self.assert_recorded(&shown, &after);
        if !["discard", "integrate"].contains(&operation) {
            let names = after.worktree.keys().chain(after.target.keys());
            let differs = |name: &&String| after.worktree.get(*name) != after.target.get(*name);
            let changed = names.filter(differs).filter(|name| *name != PRIVATE).cloned();
            let changed = std::collections::BTreeSet::from_iter(changed);
            assert_eq!(reviewed(&shown), Vec::from_iter(changed), "{shown:#}");
            assert_eq!(shown["review"]["stale"], false, "{shown:#}");
        }
        match operation {
            "integrate" => assert_eq!(shop.git(&["rev-parse", "HEAD^"]), old),
            "undo" => assert_eq!(head(), self.earlier["before integrate"].2),
            _ => assert_eq!(head(), old),
        }
        if let Some(kind) = match operation {
            "integrate" => Some("integration.landed"),
            "undo" => Some("integration.undone"),
            _ => None,
        } {
            assert_eq!(audited(shop, kind), self.step.div_ceil(CYCLE.len()));
        }
        let review = shown["review"]["number"].to_string();
        if operation == "integrate" {
            self.earlier.insert("before integrate", (before, review.clone(), old.clone()));
        }
        self.earlier.insert(operation, (after, review, old));
    }
}
