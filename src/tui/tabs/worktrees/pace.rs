//! Keeps work that runs git from following every change to the store.

use std::time::Duration;

#[derive(Default)]
pub struct Pace(Option<Duration>);

impl Pace {
    pub fn since(uptime: Duration) -> Self {
        Self(Some(uptime))
    }

    /// Returns whether `every` has passed since it last said so.
    pub fn is_due(&mut self, uptime: Duration, every: Duration) -> bool {
        let due = self.0.is_none_or(|last| uptime >= last + every);
        if due {
            self.0 = Some(uptime);
        }
        due
    }
}
