//! Follows one project on a thread of its own, and tells the cockpit what changes.

use std::sync::mpsc::Sender;
use std::thread;
use std::time::Duration;

use super::app::News;
use super::event_loop::Message;
use super::framework::fleet::ProjectId;
use crate::base::{Code, Problem};
use crate::client::projects::{Project, RETRY_AFTER};
use crate::client::{Feed, Handle};
use crate::supervisor::api::{DescribeProject, ListWarnings, Pace, Topic};

/// Keeps a flood of commits from waking the UI thread for each one.
const PAUSE: Duration = Duration::from_millis(20);
/// How often to look whether a link is back.
const LINK_EVERY: Duration = Duration::from_millis(500);

pub struct Watcher {
    pub id: ProjectId,
    pub project: Project,
    pub pace: Pace,
    pub sender: Sender<Message>,
}

impl Watcher {
    /// Returns when the cockpit has gone.
    pub fn run(&self) -> Option<()> {
        if self.pace == Pace::Idle {
            // Loading the settings would take a core from the first rows.
            thread::sleep(PAUSE);
            let described = self.project.core().ok()?.call(DescribeProject);
            if let Some(mistake) = described.ok().and_then(|it| it.mistake) {
                self.sender.send(Message::Unconfigured(mistake)).ok()?;
            }
        }
        let mut outage = None;
        loop {
            let problem = match self.project.core() {
                Ok(core) => self.follow(&core.waiting_at_most(Duration::ZERO), &mut outage)?,
                Err(problem) => problem,
            };
            let code = problem.code;
            if code == Code::ProjectNotFound {
                self.project.close();
            }
            if outage.replace(problem.clone()).as_ref() != Some(&problem) {
                self.tell(News::Outage(problem))?;
            }
            thread::sleep(if code == Code::ConnectionLost { LINK_EVERY } else { RETRY_AFTER });
        }
    }

    /// Returns the problem that ends it. A new feed begins with every topic, so each view reads on.
    fn follow(&self, core: &Handle, outage: &mut Option<Problem>) -> Option<Problem> {
        let mut feed = Feed::new(core, &[Topic::Store, Topic::Settings], self.pace);
        let mut is_new = true;
        loop {
            let topics = match feed.wait() {
                Ok(topics) => topics,
                Err(problem) => return Some(problem),
            };
            if std::mem::take(&mut is_new) {
                *outage = None;
                self.tell(News::Reached(core.skew()))?;
            }
            for topic in &topics {
                self.tell(match topic {
                    Topic::Store => News::StoreChanged,
                    Topic::Settings => {
                        News::Settings(core.call(ListWarnings).into_iter().flatten().next())
                    }
                })?;
            }
            if !topics.is_empty() {
                thread::sleep(PAUSE);
            }
        }
    }

    fn tell(&self, news: News) -> Option<()> {
        self.sender.send(Message::From(self.id, news)).ok()
    }
}
