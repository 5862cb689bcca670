//! A first turn and a follow-up, from the command that starts each to its harvest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use serde_json::Value;

use super::project::{self, attempt, list, notes, reviewed};
use super::{Campaign, Family};
use crate::support::{Scratch, string};

/// It notes each file once it is written, and each command that it is allowed. A retry has another pid.
const AGENT: &str = r#"tag=${1##* }
for step in 1 2; do
    echo work > "$tag-$$-$step"; echo "$tag-$$-$step" >> ~/written
    seq -f "line-$tag-$$-$step-%g." 40
    if ask "do-$tag-$$-$step"; then echo "do-$tag-$$-$step" >> ~/ran; fi
done"#;

pub struct Turns {
    shop: Scratch,
    /// The session whose follow-up is next.
    open: Option<String>,
}

/// What a person has said to each request, and whether Anvil acknowledged it.
type Decisions = BTreeMap<String, (&'static str, bool)>;

impl Turns {
    /// Decides each request that comes while `work` runs. The bits of `choice` say how.
    fn deciding<T>(&self, choice: usize, said: &mut Decisions, work: impl FnOnce() -> T) -> T {
        let shop = &self.shop;
        std::thread::scope(|scope| {
            let (_at_work, ended) = channel::<()>();
            scope.spawn(move || {
                // The store is read directly, so that the kills go to the turn and not to a poll.
                let query = "SELECT id, summary FROM approvals WHERE status = 'pending'";
                let mut written = 0;
                while ended.recv_timeout(Duration::from_millis(10))
                    == Err(RecvTimeoutError::Timeout)
                {
                    let now = notes(shop, "written").len();
                    let pending = (now > written).then(|| {
                        shop.database()
                            .query_row(query, [], |row| <(String, String)>::try_from(row))
                    });
                    let Some(Ok((id, command))) = pending else { continue };
                    let verb = ["approve", "reject"][(choice >> (said.len() % 16)) & 1];
                    let (verb, is_heard) = said.entry(command).or_insert((verb, false));
                    *is_heard = attempt(shop, &["approvals", verb, &id]).0;
                    written = if *is_heard { now } else { written };
                }
            });
            work()
        })
    }

    fn assert_files_are_there(&self, session: &Value) {
        for file in notes(&self.shop, "written") {
            let folder = string(&session["worktree"]["path"]);
            assert_eq!(self.shop.read(Path::new(&folder).join(file)), "work\n");
        }
    }

    fn assert_only_the_approved_ran(&self, said: &Decisions) {
        let stored = self.shop.ok(&["approvals", "list", "--limit", "999"]);
        let status = |command: &String| {
            let mut all = stored["approvals"].as_array().unwrap().iter();
            all.find(|it| it["summary"] == *command).map(|it| string(&it["status"]))
        };
        let ran = notes(&self.shop, "ran");
        assert_eq!(BTreeSet::from_iter(&ran).len(), ran.len(), "one ran twice: {ran:?}");
        for command in &ran {
            assert!(matches!(said.get(command), Some(("approve", _))), "{command} ran unapproved");
            assert_eq!(status(command).as_deref(), Some("approved"), "{command} ran");
        }
        for (command, (verb, _)) in said.iter().filter(|(_, (_, is_heard))| *is_heard) {
            assert!(
                status(command).is_some_and(|it| it.starts_with(verb)),
                "lost: {verb} {command}"
            );
        }
    }
}

impl Family for Turns {
    const NAME: &str = "turns";

    fn new() -> Self {
        let shop = project::new("");
        shop.gated_runtime("asker", AGENT);
        Self { shop, open: None }
    }

    fn shop(&self) -> &Scratch {
        &self.shop
    }

    fn round(&mut self, campaign: &mut Campaign) {
        let (tag, choice, open) = (campaign.tag(), campaign.draw(), self.open.take());
        let (shop, name) = (&self.shop, open.as_ref().unwrap_or(&tag));
        let (work, command) = match &open {
            None => ("run", vec!["run", "asker", &tag]),
            Some(name) => ("send", vec!["sessions", "send", name, &tag, "--wait"]),
        };
        let (head, mut said) = (shop.git(&["rev-parse", "HEAD"]), Decisions::new());
        shop.write(shop.home.join("ran"), "");
        if open.is_none() {
            shop.write(shop.home.join("written"), "");
        }
        let (_, shown) = self.deciding(choice, &mut said, || {
            campaign.strike(shop, work, || attempt(shop, &command))
        });

        let marks =
            shown.split_whitespace().filter(|it| it.starts_with("line-") && it.ends_with('.'));
        let exists = list(shop, "sessions").iter().any(|it| it["name"] == *name);
        let stored = if exists { shop.observations(name) } else { Vec::new() };
        marks.for_each(|mark| assert!(stored.iter().any(|it| it == mark), "{mark} was lost"));
        assert!(exists || !shown.contains(name), "a session that was shown is gone: {shown}");
        let session = if exists { shop.ok(&["sessions", "show", name]) } else { Value::Null };
        self.assert_files_are_there(&session);

        let has_begun = notes(shop, "written").iter().any(|it| it.starts_with(&format!("{tag}-")));
        let next = match session["session"]["status"].as_str() {
            Some("idle") if has_begun => vec!["worktrees", "harvest", name],
            Some("idle") | None => command,
            Some(_) => vec!["sessions", "retry", name, "--wait"],
        };
        let is_done = next[1] == "harvest" && session["review"]["tests"]["status"] == "passed";
        let session =
            if is_done { session } else { self.deciding(choice, &mut said, || shop.ok(&next)) };
        let (files, written) = (reviewed(&session), notes(shop, "written"));
        assert!(written.iter().all(|it| files.contains(it)), "{written:?}: {session:#}");
        let last = written.last().unwrap();
        assert!(last.starts_with(&format!("{tag}-")) && last.ends_with("-2"), "{written:?}");
        assert_eq!(session["review"]["tests"]["status"], "passed");
        self.assert_files_are_there(&session);
        self.assert_only_the_approved_ran(&said);
        assert_eq!(shop.git(&["rev-parse", "HEAD"]), head);
        match open {
            Some(name) => drop(shop.ok(&["worktrees", "discard", &name])),
            None => self.open = Some(tag),
        }
    }
}
