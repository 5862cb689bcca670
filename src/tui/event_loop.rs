//! Joins the cockpit's state to the terminal, the store and threads: it takes every waiting
//! message, draws once, and sleeps until the next.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

use super::app::{App, News};
use super::framework::context::{Effect, Request};
use super::framework::fleet::ProjectId;
use super::framework::jobs::{JobId, Lane, Outcome, Task};
use super::framework::view::Input;
use super::terminal::{self, Alerts, Screen};
use super::watch::Watcher;
use crate::base::tasks::{self, block_on};
use crate::base::text::count;
use crate::base::{Cannot, Problem, Result, Timestamp};
use crate::client::projects::Project;
use crate::supervisor::api::Pace;

/// How long a change in progress may take to finish once the cockpit has been told to end.
const GRACE: Duration = Duration::from_secs(3);
/// How long a job waits for a link that is down. What is on screen stays meanwhile.
const OUTAGE: Duration = Duration::from_hours(24);

pub enum Message {
    Input(Input),
    Resized,
    LightBackground,
    From(ProjectId, News),
    /// There are no settings at all to go by.
    Unconfigured(Problem),
    Finished(JobId, Outcome),
    /// Ctrl-C reached the process, which it does only while another program has the terminal.
    Interrupted,
    /// The terminal closed, or the process was told to end.
    Leave,
}

struct EventLoop {
    app: App,
    projects: Vec<Project>,
    pace: Pace,
    screen: Screen,
    alerts: Alerts,
    sender: Sender<Message>,
    messages: Receiver<Message>,
    opened: Instant,
    told_to_leave: bool,
}

pub fn run(app: App, projects: Vec<Project>, pace: Pace, alerts: Alerts) -> Result<()> {
    let (sender, messages) = channel();
    watch_signals(sender.clone()).cannot("listen for signals")?;
    terminal::restore_on_panic();
    let screen = Screen::new().cannot("open the terminal")?;
    let opened = Instant::now();
    let mut cockpit = EventLoop {
        app,
        projects,
        pace,
        screen,
        alerts,
        sender,
        messages,
        opened,
        told_to_leave: false,
    };
    let shown = cockpit.show();
    cockpit.close(shown)
}

impl EventLoop {
    fn show(&mut self) -> io::Result<()> {
        // The first pane loads while the screen is set up. Opening many projects would slow that.
        self.tick();
        if self.projects.len() == 1 {
            self.carry_out()?;
        }
        self.screen.take(self.app.appearance.mouse, self.sender.clone())?;
        if self.app.appearance.chosen.is_none() {
            self.screen.ask_background()?;
        }
        self.draw()?;
        for (id, project) in self.projects.iter().cloned().enumerate() {
            let watcher = Watcher { id, project, pace: self.pace, sender: self.sender.clone() };
            thread::spawn(move || watcher.run());
        }
        let sender = self.sender.clone();
        thread::spawn(move || terminal::watch_for_hangup().then(|| sender.send(Message::Leave)));
        while !self.app.has_quit() && !self.told_to_leave {
            let wait = self
                .app
                .deadline()
                .map_or(Duration::MAX, |due| due.saturating_sub(self.opened.elapsed()));
            let first = self.messages.recv_timeout(wait).ok();
            let waiting: Vec<_> = first.into_iter().chain(self.messages.try_iter()).collect();
            // Only what is then read can change the screen.
            let is_hint = |it: &Message| matches!(it, Message::From(_, News::StoreChanged));
            let has_news = waiting.is_empty() || !waiting.iter().all(is_hint);
            self.tick();
            for message in waiting {
                self.receive(message);
                self.carry_out()?;
            }
            self.carry_out()?;
            if has_news {
                self.draw()?;
            }
        }
        Ok(())
    }

    fn tick(&mut self) {
        self.app.tick(Timestamp::now(), self.opened.elapsed());
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Input(input) => self.app.input(&input),
            Message::Resized => {}
            Message::LightBackground => self.app.background_is_light(),
            Message::From(project, news) => {
                self.app.hear(project, news);
                self.tick();
            }
            Message::Unconfigured(mistake) => self.app.emit(Effect::Fail(mistake)),
            Message::Finished(job, outcome) => self.app.finish(job, outcome),
            Message::Interrupted | Message::Leave => self.told_to_leave = true,
        }
    }

    fn draw(&mut self) -> io::Result<()> {
        self.screen.draw(|buf| self.app.render(buf))?;
        self.app.drawn();
        self.carry_out()
    }

    /// Does what the views have asked for.
    fn carry_out(&mut self) -> io::Result<()> {
        while let Some(task) = self.app.next_task() {
            self.start(task)?;
        }
        for request in self.app.take_requests() {
            match request {
                Request::Copy(text) => terminal::copy(text)?,
                Request::Alert(summary) => self.alerts.raise(&summary)?,
                Request::Mouse(on) => self.screen.set_mouse(on)?,
                Request::Repaint => self.screen.forget()?,
                Request::Suspend => self.off_screen(terminal::suspend)??,
            }
        }
        Ok(())
    }

    fn start(&mut self, task: Task) -> io::Result<()> {
        let id = task.id;
        if task.lane == Lane::Terminal {
            let project = self.projects[task.project].clone();
            let outcome = self.off_screen(|| run_in(&project, task, Duration::ZERO))?;
            let _ = self.sender.send(Message::Finished(id, outcome));
            return Ok(());
        }
        run_aside(task, &self.projects, &self.sender)
    }

    fn off_screen<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.screen.give_back();
        let done = work();
        // A Ctrl-C in that time was meant for the other program.
        let meanwhile =
            self.messages.try_iter().filter(|message| !matches!(message, Message::Interrupted));
        for message in meanwhile.collect::<Vec<_>>() {
            let _ = self.sender.send(message);
        }
        self.screen.take(self.app.appearance.mouse, self.sender.clone())?;
        self.tick();
        Ok(done)
    }

    fn close(mut self, shown: io::Result<()>) -> Result<()> {
        drop(self.screen);
        let deadline = Instant::now() + GRACE;
        while !self.app.has_quit() && self.app.is_changing() {
            // One change may lead to another, as a draft's saving does.
            while let Some(task) = self.app.next_task() {
                if task.lane == Lane::Change {
                    let _ = run_aside(task, &self.projects, &self.sender);
                }
            }
            match self.messages.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Message::Finished(job, outcome)) => self.app.finish(job, outcome),
                Ok(_) => {}
                Err(_) => break,
            }
        }
        if !io::IsTerminal::is_terminal(&io::stdout()) {
            return Ok(());
        }
        shown.cannot("draw on the terminal")?;
        let lasting = [
            (self.app.lasting_sessions(), "session"),
            (self.app.lasting_operations(), "operation"),
        ];
        let lasting = Vec::from_iter(
            lasting
                .into_iter()
                .filter(|(number, _)| *number > 0)
                .map(|(number, noun)| count(number, noun)),
        );
        if lasting.is_empty() {
            return Ok(());
        }
        let farewell =
            format!("{} still running. Run `anvil` to come back.\n", lasting.join(" and "));
        io::Write::write_all(&mut io::stdout(), farewell.as_bytes()).cannot("write to the terminal")
    }
}

fn run_in(project: &Project, task: Task, patience: Duration) -> Outcome {
    task.run(&project.core()?.waiting_at_most(patience))
}

fn run_aside(task: Task, projects: &[Project], sender: &Sender<Message>) -> io::Result<()> {
    let (project, sender) = (projects[task.project].clone(), sender.clone());
    let run = move || sender.send(Message::Finished(task.id, run_in(&project, task, OUTAGE)));
    thread::Builder::new().spawn(run).map(drop)
}

fn watch_signals(sender: Sender<Message>) -> io::Result<()> {
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::quit(),
    ];
    let mut signals =
        block_on(async { kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>() })?;
    tasks::spawn(async move {
        loop {
            let (_, index, _) =
                select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
            if sender.send(if index == 0 { Message::Interrupted } else { Message::Leave }).is_err()
            {
                break;
            }
        }
    });
    Ok(())
}
