//! The cockpit's whole state: the panes, the stack of overlays, and what they have asked for.
//! It touches no terminal and starts no thread, so a test can drive all of it.

mod commands;
mod dispatch;
mod footer;
mod guide;
mod header;
mod projects;
mod render;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

pub use self::commands::{Global, scopes};
use self::header::Header;
pub use self::projects::News;
use super::dialogs::Confirm;
use super::framework::context::{Cx, Effect, Request, Shell};
use super::framework::fleet::ProjectId;
use super::framework::jobs::{JobId, Jobs, Lane, Outcome, Task};
use super::framework::mounted::{AnyView, Mounted, ViewId, mount};
use super::framework::view::{Layer, Place};
use super::look::theme::{Theme, Themes};
use super::look::{Ink, Role};
use super::tabs::{Pane, Tab};
use crate::base::{Result, Timestamp};
use crate::supervisor::api::Counts;

/// The first change to the store shows at once, and a stream of them no oftener than this.
const REFRESH_GAP: Duration = Duration::from_millis(40);
/// A refresh reads every running session's row, so with many of them it comes less often.
const GAP_FOR_EACH: Duration = Duration::from_millis(2);
const LONGEST_GAP: Duration = Duration::from_millis(250);
const NOTICE_TIME: Duration = Duration::from_secs(4);

pub struct Appearance {
    pub themes: Themes,
    /// Without one, the theme follows the terminal's background.
    pub chosen: Option<String>,
    pub mouse: bool,
}

impl Appearance {
    /// Loads the chosen theme, or else `fitting` on the terminal's own background.
    pub fn theme(&self, fitting: &str) -> Result<Theme> {
        match &self.chosen {
            Some(name) => self.themes.load(name),
            None => self.themes.load(fitting).map(Theme::see_through),
        }
    }
}

struct Notice {
    role: Role,
    text: String,
    until: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leaving {
    No,
    /// Once the changes in progress have finished.
    Soon,
    Now,
}

pub struct App {
    shell: Shell,
    pub appearance: Appearance,
    /// Whether this is the demo, which says what to do next.
    pub guided: bool,
    header: Mounted<Header>,
    panes: Vec<Pane>,
    /// The index of the pane in view.
    pane: usize,
    /// Pages and dialogs, the newest last. A page waits in its tab while another tab is in view.
    overlays: Vec<Pane>,
    /// The first row below the header and the projects in trouble.
    body_top: u16,
    jobs: Jobs,
    requests: Vec<Request>,
    notice: Option<Notice>,
    leaving: Leaving,
    /// The page that was refreshed last, and when.
    refreshed: Option<(ViewId, Duration)>,
    stale: bool,
    /// The projects whose changes made it stale. Without any, all are read again.
    changed: Vec<ProjectId>,
}

impl App {
    pub fn new(
        mut ink: Ink,
        appearance: Appearance,
        panes: Vec<Pane>,
        title: String,
        counts: Option<Counts>,
    ) -> Self {
        let is_new = counts.as_ref().is_some_and(|counts| counts.sessions == 0);
        let first = if is_new { Tab::Agents } else { Tab::Sessions };
        ink.fleet.members[0].counts = counts;
        let header = Mounted::new(Header::new(title, &ink.fleet));
        Self {
            shell: Shell { ink, effects: VecDeque::new(), project: 0, typed: HashMap::new() },
            appearance,
            guided: false,
            header,
            pane: panes.iter().position(|pane| pane.tab == first).unwrap_or(0),
            panes,
            overlays: Vec::new(),
            body_top: 1,
            jobs: Jobs::default(),
            requests: Vec::new(),
            notice: None,
            leaving: Leaving::No,
            refreshed: None,
            stale: false,
            changed: Vec::new(),
        }
    }

    fn tab(&self) -> Tab {
        self.panes[self.pane].tab
    }

    /// Returns whether a pane of that tab has the keyboard.
    fn is_pane_of(&mut self, tab: Tab) -> bool {
        self.tab() == tab && self.top().0.id() == self.panes[self.pane].view.id()
    }

    /// Returns the newest view of this tab that `wanted` accepts, or else its pane.
    fn find(&mut self, wanted: impl Fn(Layer) -> bool) -> (&mut dyn AnyView, &mut Shell) {
        let tab = self.tab();
        let overlay =
            self.overlays.iter_mut().rfind(|open| open.tab == tab && wanted(open.view.layer()));
        (overlay.unwrap_or(&mut self.panes[self.pane]).view.as_mut(), &mut self.shell)
    }

    /// Returns the view that has the keyboard.
    fn top(&mut self) -> (&mut dyn AnyView, &mut Shell) {
        self.find(|_| true)
    }

    /// Returns the view that fills the screen, under any dialogs.
    fn page(&mut self) -> (&mut dyn AnyView, &mut Shell) {
        self.find(|layer| layer == Layer::Page)
    }

    fn inset(&mut self) -> Option<(&mut dyn AnyView, &mut Shell)> {
        let (view, shell) = self.find(|layer| layer != Layer::Dialog);
        (view.layer() == Layer::Inset).then_some((view, shell))
    }

    /// Lets the cockpit itself ask for things, as its header.
    fn cx(&mut self) -> Cx<'_, Header> {
        self.shell.project = self.project_in_view();
        Cx::new(self.header.id(), &mut self.shell)
    }

    /// Moves the clock, and refreshes what has come due.
    pub fn tick(&mut self, now: Timestamp, uptime: Duration) {
        self.shell.ink.set_time(now);
        self.shell.ink.uptime = uptime;
        self.notice.take_if(|notice| notice.until <= uptime);
        self.settle();
    }

    pub fn store_changed(&mut self, project: ProjectId) {
        self.stale = true;
        if !self.changed.contains(&project) {
            self.changed.push(project);
        }
    }

    /// Returns the uptime at which the page in view wants refreshing.
    fn refresh_due(&mut self) -> Option<Duration> {
        let running = self.in_all(|counts| counts.running) as u32;
        let gap = (GAP_FOR_EACH * running).clamp(REFRESH_GAP, LONGEST_GAP);
        let page = self.page().0;
        let (id, every) = (page.id(), page.refresh_every());
        match self.refreshed {
            Some((last, at)) if last == id => Some(at + if self.stale { gap } else { every? }),
            _ => Some(Duration::ZERO),
        }
    }

    /// Returns the uptime at which to tick and draw again, if nothing happens before.
    pub fn deadline(&mut self) -> Option<Duration> {
        let notice = self.notice.as_ref().map(|notice| notice.until);
        [self.shell.ink.take_redraw(), notice, self.refresh_due()].into_iter().flatten().min()
    }

    /// Applies effects until none is left.
    fn settle(&mut self) {
        self.apply_effects();
        self.follow_selection();
        let uptime = self.shell.ink.uptime;
        if self.refresh_due().is_some_and(|due| due <= uptime) {
            let last = self.refreshed.map(|(id, _)| id);
            let changed = Some(std::mem::take(&mut self.changed)).filter(|it| !it.is_empty());
            let (page, shell) = self.page();
            if last == Some(page.id()) {
                shell.ink.fleet.changed.clone_from(&changed);
            } else {
                page.appeared();
            }
            page.refresh(shell);
            self.refreshed = Some((page.id(), uptime));
            self.inset().into_iter().for_each(|(inset, shell)| inset.refresh(shell));
            if std::mem::take(&mut self.stale) {
                self.shell.ink.fleet.changed = changed;
                self.header.refresh(&mut self.shell);
            }
            self.shell.ink.fleet.changed = None;
            self.apply_effects();
        }
    }

    fn apply_effects(&mut self) {
        while let Some(effect) = self.shell.effects.pop_front() {
            self.apply(effect);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::About(project, effect) => {
                self.shell.project = project;
                self.apply(*effect);
            }
            Effect::Switch(only) => self.switch(only),
            Effect::Start(job) if self.shell.ink.read_only && job.lane == Lane::Change => {
                self.cx().warn(commands::READ_ONLY);
            }
            Effect::Start(job) => self.jobs.push(job, self.shell.project),
            Effect::Call(id, call, otherwise) => {
                let views =
                    self.panes.iter_mut().chain(&mut self.overlays).map(|pane| pane.view.as_mut());
                let header: &mut dyn AnyView = &mut self.header;
                if let Some(view) = views.chain([header]).find(|view| view.id() == id) {
                    call(view.state(), &mut self.shell);
                } else {
                    self.shell.effects.extend(otherwise.map(Effect::Fail));
                }
            }
            // One that opens by itself must not take the keyboard from another view.
            Effect::Open(view)
                if view.layer() == Layer::Inset && !self.is_pane_of(Tab::Sessions) => {}
            Effect::Open(mut view) => {
                view.pin(self.shell.project);
                if view.layer() != Layer::Page {
                    view.refresh(&mut self.shell);
                }
                self.overlays.push(Pane { tab: self.tab(), view });
            }
            Effect::Close(id) => self.close(id),
            Effect::Goto(place) => self.goto(&place),
            Effect::Invoke(command) => self.invoke(|offered| *offered == command),
            Effect::Theme(name) => self.set_theme(name),
            Effect::Colours(coloured) => self.shell.ink.add_colours(coloured),
            Effect::Notice(role, text) => {
                self.notice =
                    Some(Notice { role, text, until: self.shell.ink.uptime + NOTICE_TIME });
            }
            Effect::Fail(problem) => {
                // Whoever asked to quit has not seen this yet.
                if self.leaving == Leaving::Soon {
                    self.leaving = Leaving::No;
                }
                self.apply(Effect::Open(mount(Confirm::problem(problem))));
            }
            Effect::Terminal(request) => self.requests.push(request),
            Effect::Nothing => {}
        }
    }

    /// An inset outlasts its dialog, whose answer would otherwise go nowhere, and then looks again.
    fn close(&mut self, id: ViewId) {
        let inset = self.inset().map(|(inset, _)| inset.id());
        if inset == Some(id) && self.top().0.layer() == Layer::Dialog {
            return;
        }
        self.stale |= inset.is_some_and(|inset| inset != id);
        self.overlays.retain(|open| open.view.id() != id);
    }

    fn goto(&mut self, place: &Place) {
        // A dialog keeps the keyboard, whatever a job has just finished.
        if self.top().0.layer() == Layer::Dialog {
            return;
        }
        let project = self.shell.project;
        place.key().into_iter().for_each(|key| _ = self.shell.ink.fleet.claim(key, project));
        self.turn_to(project);
        if let Some(index) =
            self.panes.iter_mut().position(|pane| pane.view.reveal(place, &mut self.shell))
        {
            self.pane = index;
            let tab = self.tab();
            self.overlays.retain(|open| open.tab != tab);
        }
    }

    fn set_theme(&mut self, name: String) {
        match self.appearance.themes.load(&name) {
            Ok(theme) => self.shell.ink.set_theme(theme),
            Err(problem) => return self.cx().fail(problem),
        }
        self.cx().notice(format!("To keep it, set cockpit.theme = \"{name}\" in config.toml"));
        self.appearance.chosen = Some(name);
    }

    /// Takes the terminal's word that its background is light.
    pub fn background_is_light(&mut self) {
        match self.appearance.theme("light") {
            Ok(theme) => self.shell.ink.set_theme(theme),
            Err(problem) => self.emit(Effect::Fail(problem)),
        }
    }

    pub fn next_task(&mut self) -> Option<Task> {
        self.jobs.next(self.shell.ink.uptime)
    }

    pub fn finish(&mut self, job: JobId, outcome: Outcome) {
        let effect = self.jobs.finish(job, outcome);
        self.emit(effect);
    }

    #[cfg(test)]
    pub fn report(&self, job: JobId, step: &str) {
        self.jobs.report(job, step);
    }

    pub fn emit(&mut self, effect: Effect) {
        self.shell.effects.push_back(effect);
        self.settle();
    }

    pub fn take_requests(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.requests)
    }

    pub fn is_read_only(&self) -> bool {
        self.shell.ink.read_only
    }

    pub fn is_changing(&self) -> bool {
        self.jobs.hold_the_cockpit()
    }

    pub fn has_quit(&self) -> bool {
        self.leaving == Leaving::Now || (self.leaving == Leaving::Soon && !self.is_changing())
    }

    /// Returns how many sessions go on after the cockpit closes. The demo's do not.
    pub fn lasting_sessions(&self) -> usize {
        if self.guided { 0 } else { self.in_all(|counts| counts.running + counts.waiting) }
    }

    fn in_all(&self, number: fn(&Counts) -> usize) -> usize {
        self.shell.ink.fleet.members.iter().filter_map(|it| it.counts.as_ref()).map(number).sum()
    }

    /// One that has just begun may not be counted yet.
    pub fn lasting_operations(&self) -> usize {
        if self.guided {
            0
        } else {
            self.in_all(|counts| counts.operations).max(self.jobs.detached())
        }
    }

    /// Returns the newest view of a type, with the means to act as it.
    #[cfg(test)]
    pub fn view<V: super::framework::view::View>(&mut self) -> Option<(&mut V, Cx<'_, V>)> {
        let mut views = self.panes.iter_mut().chain(&mut self.overlays).rev();
        let (id, view) =
            views.find_map(|pane| Some((pane.view.id(), pane.view.state().downcast_mut()?)))?;
        Some((view, Cx::new(id, &mut self.shell)))
    }
}
