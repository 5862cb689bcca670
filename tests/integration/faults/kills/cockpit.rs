//! `kill -9` of a cockpit, at seeded moments around a decision.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::TestRng;
use rustix::process::Signal;
use serde_json::Value;

use super::{random_for, setting};
use crate::cockpit::pty::Terminal;
use crate::support::{Scratch, eventually, string};

/// A project whose agent prints, and asks three times. It notes each command that it was allowed.
struct Trial {
    shop: Scratch,
    ran: PathBuf,
    random: TestRng,
}

impl Trial {
    fn new() -> Self {
        let shop = Scratch::new();
        let ran = shop.write(shop.top.join("ran"), "");
        let step = r#"seq -f "line-$1-$step-%g." 300; ask "$1-$step" && echo "$1-$step""#;
        let script = format!("for step in 1 2 3; do {step} >> {}; done; true", ran.display());
        shop.gated_runtime("asker", &script);
        Self { shop, ran, random: random_for(setting("ANVIL_TEST_SEED", 1), 0, "cockpit") }
    }

    fn rounds() -> impl Iterator<Item = String> {
        let kills = setting("ANVIL_TEST_KILLS", 8);
        (0..kills).map(|round| format!("round{round}"))
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.random.next_u32() % bound
    }

    fn pause(&mut self, at_most_ms: u32) {
        std::thread::sleep(Duration::from_millis(self.below(at_most_ms).into()));
    }

    fn approvals(&self, status: &str) -> Value {
        self.shop.ok(&["approvals", "list", "--status", status, "--limit", "9999"])["approvals"]
            .take()
    }

    /// Checks the store and the audit, and returns the commands that ran and those approved.
    fn conclude(&self) -> [BTreeSet<String>; 2] {
        let integrity =
            self.shop.database().query_row("PRAGMA integrity_check", [], |row| row.get(0));
        assert_eq!(integrity, Ok("ok".to_owned()));
        self.shop.ok(&["approvals", "audit", "--verify"]);
        let log = self.shop.read(&self.ran);
        let ran: BTreeSet<_> = log.lines().map(str::to_owned).collect();
        assert!(!ran.is_empty() && ran.len() == log.lines().count(), "none or repeated: {log}");
        let approved = self.approvals("approved");
        [ran, approved.as_array().unwrap().iter().map(|one| string(&one["summary"])).collect()]
    }
}

#[test]
fn killing_a_cockpit_loses_nothing_shown_and_disturbs_no_session() {
    let mut trial = Trial::new();
    let marks = regex::Regex::new(r"line-round\d+-\d-\d+\.").unwrap();
    let mut marks_shown = 0;
    for round in Trial::rounds() {
        let (name, _) = trial.shop.start("asker", &round);
        let mut terminal = Terminal::cockpit(&trial.shop, &[]);
        terminal.send("2").sees(&format!("line-{round}-1-"));
        let mut screens = terminal.screen().contents();
        let confirmed = trial.below(2) == 0;
        terminal.send("3").sees(&format!("{round}-1"));
        if confirmed {
            terminal.decides("a", &format!("Approved `{round}-1`"));
        }
        // This key may be too early, be caught mid-decision, or take effect.
        trial.pause(700);
        terminal.send("a2");
        trial.pause(40);
        terminal.signal(Signal::KILL).exit_code();
        screens += &terminal.screen().contents();

        eventually("the turn's end", || {
            for waiting in trial.approvals("pending").as_array().unwrap() {
                trial.shop.ok(&["approvals", "reject", &string(&waiting["id"])]);
            }
            (trial.shop.ok(&["sessions", "show", &name])["session"]["status"] == "idle")
                .then_some(())
        });
        let stored = trial.shop.observations(&name);
        assert_eq!(stored.len(), 900);
        for mark in
            marks.find_iter(&screens).filter(|mark| mark.as_str().contains(&format!("{round}-")))
        {
            assert!(stored.iter().any(|line| line == mark.as_str()), "{mark:?} was lost");
            marks_shown += 1;
        }
        let ran = trial.shop.read(&trial.ran).contains(&format!("{round}-1\n"));
        assert!(ran || !confirmed, "{round} lost a decision that was shown");
    }
    assert!(marks_shown > 0);
    let [ran, approved] = trial.conclude();
    assert_eq!(ran, approved);
}
