//! The Worktrees pane: every session's work, and the way from there to its diff and its landing.

mod compare;
mod diff;
mod facts;
mod landing;
mod pace;
mod pruning;
mod publishing;
mod pull_request;
mod reading;
mod signing;
mod summary;
#[cfg(test)]
mod tests;
mod upkeep;
mod viewer;

use std::collections::HashMap;
use std::time::Duration;

use self::compare::Compare;
pub use self::diff::{edits, first_of_edits};
use self::landing::{Form, Landing, Refusal, Way};
use self::pace::Pace;
use self::summary::Detail;
use self::viewer::Viewer;
use crate::base::SessionId;
use crate::sessions::api::Operation;
use crate::tui::framework::fleet::ProjectId;
use crate::tui::prelude::*;
use crate::tui::tabs::visits::{self, Door};
use crate::worktrees::api::{Review, WorktreeRow, WorktreeStatus};

#[derive(Default)]
pub struct Worktrees {
    browser: Browser<WorktreeRow>,
    /// The worktree that `detail` is about.
    selected: Option<SessionId>,
    detail: Detail,
    /// Counts what has arrived, so that the detail is laid out only when it changes.
    version: u64,
    disk: HashMap<SessionId, u64>,
    services: Vec<crate::services::api::Service>,
    marked: Vec<SessionId>,
    live: Pace,
    paces: HashMap<ProjectId, Paces>,
}

/// How often one project's folders and forge are read.
#[derive(Default)]
struct Paces {
    predicted: Pace,
    measured: Pace,
    followed: Pace,
}

#[derive(Clone, Copy)]
pub enum Action {
    Open,
    Land(Way),
    PullRequest,
    Tests,
    Services,
    Visit(Door),
    Harvest,
    Update,
    Fix,
    Mark,
    Compare,
    Undo,
    Discard,
    Restore,
    Collect,
    Adopt,
    Stop,
    Session,
    Copy,
}

impl Row for WorktreeRow {
    type Id = SessionId;

    const HEIGHT: usize = 2;

    fn id(&self) -> SessionId {
        self.session.id.clone()
    }

    fn haystack(&self) -> String {
        format!(
            "{} {} {} {}",
            self.worktree.name, self.worktree.status, self.session.agent, self.session.goal
        )
    }
}

impl Worktrees {
    /// Returns the review that the detail shows.
    fn review(&self) -> Option<&Review> {
        self.detail.review.as_ref()
    }

    fn title(&self) -> String {
        match self.disk.values().sum() {
            0 => Self::TITLE.into(),
            bytes => format!("{} · {}", Self::TITLE, facts::bytes(bytes)),
        }
    }
}

impl View for Worktrees {
    type Action = Action;

    const NAME: &'static str = "worktrees";
    const TITLE: &'static str = "Worktrees";
    const SPANS: bool = true;
    const BINDINGS: &'static [Binding<Action>] = &[
        Binding::new("diff", "enter", Action::Open, "Read the diff").footer("diff"),
        Binding::new("stop", "x", Action::Stop, "Stop its harvest, integration, update or restore")
            .footer("stop")
            .changes(),
        Binding::new(
            "pull-request",
            "%",
            Action::PullRequest,
            "Read its pull request's checks and comments",
        )
        .footer("pull request"),
        Binding::new(
            "integrate",
            "i",
            Action::Land(Way::Integrate),
            "Integrate all of this review, or the marked ones in order",
        )
        .footer("integrate")
        .changes(),
        Binding::new(
            "compare",
            "=",
            Action::Compare,
            "Compare the attempts at this goal, or the marked worktrees",
        )
        .footer("compare"),
        Binding::new("undo", "U", Action::Undo, "Take its last integration back")
            .footer("undo")
            .changes(),
        Binding::new("restore", "R", Action::Restore, "Bring a discarded worktree back")
            .footer("restore")
            .changes(),
        Binding::new("fix", "F", Action::Fix, "Ask its agent to fix the failing tests")
            .footer("fix tests")
            .changes(),
        Binding::new("tests", "t", Action::Tests, "Read the test output").footer("tests"),
        Binding::new(
            "publish",
            "ctrl-p",
            Action::Land(Way::Publish),
            "Push this review, and open or update its pull request",
        )
        .footer("publish")
        .changes(),
        Binding::new("discard", "D", Action::Discard, "Discard it; its work can be restored")
            .footer("discard")
            .changes(),
        Binding::new(
            "update",
            "u",
            Action::Update,
            "Update it to its target, and ask its agent to resolve conflicts",
        )
        .footer("update")
        .changes(),
        Binding::new("harvest", "H", Action::Harvest, "Review and test the worktree as it is now")
            .changes(),
        Binding::new(
            "branch",
            "b",
            Action::Land(Way::Branch),
            "Commit it on a new branch, for a pull request",
        )
        .changes(),
        Binding::new("patch", "p", Action::Land(Way::Patch), "Save it as a patch file").changes(),
        Binding::new("services", "&", Action::Services, "Start its services, and show them")
            .changes(),
        Binding::new("mark", "space", Action::Mark, "Mark it, to compare or integrate several"),
        Binding::new("adopt", "", Action::Adopt, "Adopt a worktree that someone else made")
            .changes(),
        Binding::new("gc", "X", Action::Collect, "Remove the worktrees whose work has landed")
            .changes(),
        Binding::new("session", "o", Action::Session, "Go to its session").footer("session"),
        visits::shell(Action::Visit(Door::Shell)).footer("shell"),
        visits::attach(Action::Visit(Door::Attach)).footer("attach"),
        visits::editor(Action::Visit(Door::Editor)),
        Binding::new("copy", "y", Action::Copy, "Copy its folder's path"),
    ];

    fn subject(&self) -> Option<&str> {
        self.browser.list.selected().map(Merged::key)
    }

    fn opens() -> Vec<Scope> {
        vec![
            Scope::of::<Viewer>(),
            Scope::of::<Form>(),
            Scope::of::<Refusal>(),
            Scope::of::<Compare>(),
            Scope::of::<pull_request::Page>(),
        ]
    }

    fn offer(&self, action: Action) -> Offer {
        let Some(WorktreeRow { worktree, session, .. }) = self.browser.list.selected() else {
            return Offer::shown_if(matches!(action, Action::Adopt));
        };
        let (name, discarded) = (&worktree.name, worktree.status == WorktreeStatus::Discarded);
        let is_operating = session.operation.as_ref().is_some_and(Operation::is_running);
        match action {
            Action::Open | Action::Mark | Action::Collect | Action::Session | Action::Copy => {
                Offer::Yes
            }
            Action::Services => Offer::when(!discarded, format!("{name} is discarded")),
            Action::Adopt => Offer::Yes,
            Action::Visit(door) => visits::offer(door, session),
            Action::PullRequest => {
                Offer::when(worktree.pull_request.is_some(), format!("{name} has no pull request"))
            }
            Action::Stop => Offer::shown_if(is_operating),
            Action::Land(Way::Integrate) if self.marked.len() > 1 => Offer::Yes,
            Action::Land(_) => landing::offer(worktree, session, self.review()),
            Action::Tests => {
                Offer::when(self.review().is_some(), format!("{name} has no review yet"))
            }
            Action::Compare => Offer::when(
                self.marked.len() > 1 || session.attempt_group.is_some(),
                "It is the only attempt at its goal: mark two or more to compare them",
            ),
            _ if is_operating => Offer::No(format!("Something else is working on {name}")),
            Action::Restore => {
                Offer::when(discarded || worktree.missing, format!("{name} is not discarded"))
            }
            _ if session.status.is_live() => {
                Offer::No(format!("The agent of {name} is still working"))
            }
            Action::Fix => Offer::when(
                !discarded && self.review().is_some_and(|review| review.needs_fix()),
                format!("{name} has no failing tests to fix"),
            ),
            Action::Undo if worktree.merged_on_forge().is_some() => {
                Offer::No(format!("{name} was merged on the forge: revert it there"))
            }
            Action::Undo => {
                Offer::when(worktree.landed.is_some(), format!("Nothing of {name} is integrated"))
            }
            Action::Harvest | Action::Update | Action::Discard => {
                Offer::when(!discarded, format!("{name} is discarded"))
            }
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        if matches!(action, Action::Adopt) {
            return super::sessions::adopting::choose(cx);
        }
        let Some(row) = self.browser.list.selected() else { return };
        let (id, worktree) = (row.id(), &row.worktree);
        let uses_marks = match action {
            Action::Mark => true,
            Action::Compare | Action::Land(Way::Integrate) => self.marked.len() > 1,
            _ => false,
        };
        if uses_marks && self.marked.iter().any(|marked| !cx.owns(marked.as_str())) {
            return cx.warn("The marked worktrees are of another project. Esc drops the marks");
        }
        match (action, self.review()) {
            (Action::Open, _) => {
                cx.open(Viewer::from_list(row, self.detail.clone(), cx.ink().uptime))
            }
            (Action::Land(Way::Integrate), _) if self.marked.len() > 1 => {
                let rows = self.browser.list.items();
                let marked =
                    self.marked.iter().filter_map(|id| rows.iter().find(|it| it.id() == *id));
                landing::queue::confirm(marked.cloned().collect(), cx)
            }
            (Action::Land(way), Some(review)) => {
                Landing::new(worktree, review, Vec::new()).begin(way, cx)
            }
            (Action::Tests, Some(review)) => {
                cx.open(facts::test_output(&worktree.name, review.tests.clone()))
            }
            (Action::Land(_) | Action::Tests, None) | (Action::Adopt, _) => {}
            (Action::PullRequest, _) => cx.open(pull_request::Page::new(worktree)),
            (Action::Harvest, _) => upkeep::harvest(worktree, cx, |pane, _, cx| pane.refresh(cx)),
            (Action::Update, _) => upkeep::update(worktree, None, cx),
            (Action::Stop, _) => super::sessions::choices::stop(&row.session, cx),
            (Action::Services, _) => super::services::start_all(id, &worktree.name, cx),
            (Action::Visit(door), _) => visits::open(door, &row.session, cx),
            (Action::Fix, _) => upkeep::fix(worktree, cx),
            (Action::Mark, _) if self.marked.contains(&id) => {
                self.marked.retain(|marked| *marked != id)
            }
            (Action::Mark, _) => self.marked.push(id),
            (Action::Compare, _) => cx.open(Compare::new(if self.marked.len() > 1 {
                self.marked.clone()
            } else {
                vec![id]
            })),
            (Action::Undo, _) => upkeep::undo(worktree, cx),
            (Action::Discard, _) => upkeep::discard(worktree, cx),
            (Action::Restore, _) => upkeep::restore(worktree, cx),
            (Action::Collect, _) => upkeep::collect(cx),
            (Action::Session, _) => cx.goto(Place::Timeline(id, None)),
            (Action::Copy, _) => cx.copy("the folder's path", worktree.path.to_string_lossy()),
        }
    }

    fn input(&mut self, input: &Input, cx: &mut Cx<Self>) -> bool {
        let taken = self.browser.input(input);
        self.follow_selection(cx);
        taken
    }

    fn navigate(&mut self, nav: Nav, cx: &mut Cx<Self>) -> bool {
        let taken = self.browser.navigate(nav);
        self.follow_selection(cx);
        taken || (nav == Nav::Back && !std::mem::take(&mut self.marked).is_empty())
    }

    fn is_typing(&self) -> bool {
        self.browser.list.is_typing()
    }

    fn refresh(&mut self, cx: &mut Cx<Self>) {
        self.read_list(cx);
    }

    fn refresh_every(&self) -> Option<Duration> {
        self.next_reading()
    }

    fn reveal(&mut self, place: &Place, cx: &mut Cx<Self>) -> bool {
        let Place::Worktree(id) = place else { return false };
        self.browser.list.select(id.clone());
        self.follow_selection(cx);
        true
    }

    fn render(&mut self, area: Rect, buf: &mut Buffer, ink: &Ink) {
        let ([left, right], title) = (split(area), self.title());
        let Browser { list, detail } = &mut self.browser;
        let disk = |row: &WorktreeRow| self.disk.get(&row.session.id).copied();
        let empty = "No worktrees yet\nEach session works in one. Press n to start a session.";
        list.render(
            left,
            buf,
            ink,
            &title,
            empty,
            with_project(ink, |row: &WorktreeRow, width| {
                summary::row(row, disk(row), self.marked.contains(&row.session.id), width, ink)
            }),
        );
        let title = list.selected().map(|row| {
            ink.fleet.titled(
                row.key(),
                format!("{} · {} · {}", row.worktree.name, row.session.agent, row.session.leash()),
            )
        });
        let inner = panel(right, buf, ink, &title.unwrap_or_default(), Focus::Elsewhere);
        if let Some(row) = list.selected() {
            detail.lay_out(inner.width.into(), ink, &row.session.id, self.version, |doc| {
                summary::describe(doc, row, &self.detail, &self.services, disk(row))
            });
            detail.show(inner, buf, ink);
        }
    }
}
