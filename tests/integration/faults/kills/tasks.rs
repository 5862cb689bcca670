//! Two tasks, of which the second comes after the first. Each starts once, unless a person retries it.

use std::path::Path;

use super::project::{self, attempt, list, notes, reviewed};
use super::{Campaign, Family, victims};
use crate::support::{Scratch, string};

/// The second fails without the first one's file.
const AGENT: &str = r#"tag=${1##* }; echo "$tag $PWD" >> ~/started
case $tag in *b) test -e "${tag%b}a" || exit ;; esac
echo work > "$tag"; echo "$PWD/$tag" >> ~/written"#;

pub struct Tasks(Scratch);

impl Family for Tasks {
    const NAME: &str = "tasks";

    fn new() -> Self {
        let shop = project::new("");
        shop.script_runtime("noter", AGENT, "");
        Self(shop)
    }

    fn shop(&self) -> &Scratch {
        &self.0
    }

    fn round(&mut self, campaign: &mut Campaign) {
        let (shop, names) = (&self.0, ["a", "b"].map(|letter| campaign.tag() + letter));
        let adds: [&[&str]; 2] =
            [&["tasks", "add", &names[0]], &["tasks", "add", &names[1], "--after", &names[0]]];
        for file in ["started", "written"] {
            shop.write(shop.home.join(file), "");
        }
        let head = shop.git(&["rev-parse", "HEAD"]);
        let acknowledged = campaign.strike(shop, "add and run", || {
            adds.iter().take_while(|add| attempt(shop, add).0).count()
        });

        let starts = |name: &String| {
            notes(shop, "started").iter().filter(|it| it.starts_with(&format!("{name} "))).count()
        };
        let settled = |name: &String| {
            let answer = shop.json(&["tasks", "wait"]).1;
            let all = answer["tasks"].as_array().unwrap_or_else(|| panic!("{answer:#}")).iter();
            let same = Vec::from_iter(all.filter(|it| it["goal"] == *name).cloned());
            assert!(same.len() <= 1, "{same:#?}");
            same.into_iter().next()
        };
        for (number, name) in names.iter().enumerate() {
            let mut task = settled(name).unwrap_or_else(|| {
                assert!(number >= acknowledged && starts(name) == 0, "{name} was lost");
                shop.ok(adds[number]);
                settled(name).unwrap()
            });
            let (begun, is_done) = (starts(name), task["status"] == "done");
            assert!(begun == 1 || (begun == 0 && !is_done), "it started {begun} times: {task:#}");
            if !is_done {
                // Its agent had been started, so only a person may start it again.
                let session = shop.ok(&["sessions", "show", &string(&task["sessionId"])]);
                assert_eq!(session["session"]["turns"], 1, "{task:#}");
                shop.ok(&["tasks", "retry", name]);
                task = settled(name).unwrap();
                assert_eq!(
                    (&task["status"], starts(name)),
                    (&"done".into(), begun + 1),
                    "{task:#}"
                );
            }
            let session = shop.ok(&["sessions", "show", &string(&task["sessionId"])]);
            assert_eq!(reviewed(&session), [name.as_str()]);
        }
        victims::await_rest(shop);
        for file in notes(shop, "written") {
            assert_eq!(shop.read(Path::new(&file)), "work\n");
        }
        assert_eq!(shop.git(&["rev-parse", "HEAD"]), head);
        for worktree in list(shop, "worktrees").iter().filter(|it| it["status"] != "discarded") {
            shop.ok(&["worktrees", "discard", &string(&worktree["name"])]);
        }
    }
}
