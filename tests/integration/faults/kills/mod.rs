//! A campaign of `kill -9` at seeded moments, over turns, operations, tasks and publishing.
//!
//! A round does one piece of work, kills something in the middle of it, judges what is left, and
//! goes on as a person would. The seed fixes the choices. What a moment meets is up to the machine.

mod cockpit;
mod operations;
mod project;
mod publishing;
mod tasks;
mod turns;
mod victims;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::Scratch;

const FAMILIES: u64 = 4;
const USUAL_KILLS: u64 = 32;
const ROUNDS_A_PROJECT: usize = 24;
const MOST_FAULTS: usize = 5;
/// Each hit lengthens the span of moments, until the work ends first and so is measured anew.
const STRETCH: f64 = 1.02;

trait Family {
    const NAME: &str;
    fn new() -> Self;
    fn shop(&self) -> &Scratch;
    /// Calls [`Campaign::strike`] once, and panics at a fault.
    fn round(&mut self, campaign: &mut Campaign);
}

struct Campaign {
    seed: u64,
    round: u64,
    random: TestRng,
    /// What this round has done, for a failure to print.
    story: String,
    lengths: BTreeMap<&'static str, Duration>,
    /// The kills that met a live process, by work and victim.
    tally: BTreeMap<(&'static str, String), u64>,
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |number| number.parse().expect(name))
}

fn random_for(seed: u64, round: u64, family: &str) -> TestRng {
    let mut bytes = [&seed.to_le_bytes(), &round.to_le_bytes(), family.as_bytes()].concat();
    bytes.resize(32, 0);
    TestRng::from_seed(RngAlgorithm::ChaCha, &bytes)
}

impl Campaign {
    fn run<F: Family>() {
        let seed = setting("ANVIL_TEST_SEED", 1);
        let wanted = setting("ANVIL_TEST_KILLS", USUAL_KILLS).div_ceil(FAMILIES);
        let (random, story) = (random_for(seed, 0, F::NAME), String::new());
        let (lengths, tally) = Default::default();
        let (mut campaign, mut faults) =
            (Self { seed, round: 0, random, story, lengths, tally }, Vec::new());
        while campaign.kills() < wanted && faults.len() < MOST_FAULTS {
            if catch_unwind(AssertUnwindSafe(|| campaign.play::<F>(wanted))).is_err() {
                let Self { round, story, .. } = &campaign;
                faults.push(format!("{}, seed {seed}, round {round}: {story}", F::NAME));
                println!("FAULT in {}\n", faults[faults.len() - 1]);
            }
        }
        println!(
            "\n{}, seed {seed}: {} kills in {} rounds",
            F::NAME,
            campaign.kills(),
            campaign.round
        );
        for ((work, victim), count) in &campaign.tally {
            println!("{count:6}  {}: {work}: {victim}", F::NAME);
        }
        assert!(faults.is_empty(), "{faults:#?}");
    }

    /// Plays rounds on one project, whose folder stays if one fails.
    fn play<F: Family>(&mut self, wanted: u64) {
        let mut family = F::new();
        for _ in 0..ROUNDS_A_PROJECT {
            if self.kills() < wanted {
                self.round += 1;
                self.random = random_for(self.seed, self.round, F::NAME);
                self.story = format!("in {}", family.shop().top.display());
                family.round(self);
                project::assert_sound(family.shop());
            }
        }
    }

    fn kills(&self) -> u64 {
        self.tally.values().sum()
    }

    fn draw(&mut self) -> usize {
        self.random.next_u32() as usize
    }

    /// Returns a word that no other round has.
    fn tag(&self) -> String {
        format!("r{}", self.round)
    }

    /// Runs `commands`, and kills something before they and all that they started have ended. The
    /// first time, it only measures how long `work` takes. Returns once the project is at rest.
    fn strike<T>(&mut self, shop: &Scratch, work: &'static str, commands: impl FnOnce() -> T) -> T {
        let (share, choice) = ((self.draw() % 1000) as f64 / 1000.0, self.draw());
        let moment = self.lengths.get(work).map_or(Duration::MAX, |length| length.mul_f64(share));
        let (story, started) = (&mut self.story, Instant::now());
        *story += &format!(", {work}");
        let (answer, length, victim) = std::thread::scope(|scope| {
            let (at_work, ended) = channel::<()>();
            let killer = scope.spawn(move || {
                let mut wait = moment;
                while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    if let Some(victim) = victims::kill_one(shop, choice) {
                        *story += &format!(", killed {victim} at {moment:.0?}");
                        // The next command comes at once, and may meet the victim's orphans.
                        shop.ok(&["sessions", "list"]);
                        return Some(victim);
                    }
                    wait = Duration::from_millis(1);
                }
                None
            });
            let answer = commands();
            victims::await_rest(shop);
            drop(at_work);
            (answer, started.elapsed(), killer.join().unwrap())
        });
        victims::await_rest(shop);
        if let Some(victim) = victim {
            *self.tally.entry((work, victim)).or_default() += 1;
            self.lengths.entry(work).and_modify(|length| *length = length.mul_f64(STRETCH));
        } else {
            self.lengths.insert(work, length);
        }
        answer
    }
}

#[test]
fn campaign_over_turns() {
    Campaign::run::<turns::Turns>();
}

#[test]
fn campaign_over_operations() {
    Campaign::run::<operations::Operations>();
}

#[test]
fn campaign_over_tasks() {
    Campaign::run::<tasks::Tasks>();
}

#[test]
fn campaign_over_publishing() {
    Campaign::run::<publishing::Publishing>();
}
