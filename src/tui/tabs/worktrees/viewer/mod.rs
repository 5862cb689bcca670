//! The page on which a diff is read: a session's work, or one attempt against another.

mod dropping;
mod keys;
mod notes;
mod strip;
mod subject;

use std::time::Duration;

use self::keys::Action;
use self::subject::{Showing, Subject};
use super::diff::{Diff, Pass, Towards};
use super::landing::Landing;
use super::pace::Pace;
use super::summary::Detail;
use super::{facts, upkeep};
use crate::base::text::count;
use crate::base::{Result, SessionId};
use crate::tui::prelude::*;
pub use crate::worktrees::api::Standing;
use crate::worktrees::api::{Attempt, ReadFileDiff, WorktreeRow};

pub struct Viewer {
    source: Source,
    subject: Option<Subject>,
    /// Whether the list of files has arrived.
    state: Option<Result<()>>,
    pub diff: Diff,
    looked: Pace,
    /// How many marks were made, and how many of them are stored.
    marking: (u64, u64),
    /// Whether files, draft colours and exact colours are on their way.
    fetching: [bool; 3],
}

#[derive(Clone)]
enum Source {
    Session(SessionId),
    Between { from: SessionId, to: SessionId, title: String },
}

impl Viewer {
    fn new(source: Source) -> Self {
        Self {
            source,
            subject: None,
            state: None,
            diff: Diff::default(),
            looked: Pace::default(),
            marking: (0, 0),
            fetching: [false; 3],
        }
    }

    pub fn of(session: SessionId) -> Self {
        Self::new(Source::Session(session))
    }

    /// Starts from what the list has read, so that the first frame waits for nothing.
    pub fn from_list(row: &WorktreeRow, detail: Detail, uptime: Duration) -> Self {
        let mut viewer = Self::of(row.id());
        viewer.diff.ahead = detail.ahead;
        viewer.take_standing(Standing {
            worktree: row.worktree.clone(),
            session: row.session.clone(),
            review: detail.review,
        });
        if let Some(live) = detail.live {
            viewer.show(Showing::Live, live.trees, &live.files);
        }
        if viewer.state.is_some() {
            viewer.looked = Pace::since(uptime);
        }
        viewer
    }

    pub fn between(from: &Attempt, to: &Attempt) -> Self {
        let title = format!("− {}  + {}", from.name, to.name);
        Self::new(Source::Between {
            from: from.session_id.clone(),
            to: to.session_id.clone(),
            title,
        })
    }

    /// Returns the frame's title, and what to say if no file differs.
    fn wording(&self) -> (String, &'static str) {
        match (&self.source, &self.subject) {
            (Source::Between { title, .. }, _) => (title.clone(), "The two attempts are the same"),
            (Source::Session(_), None) => Default::default(),
            (Source::Session(_), Some(Subject { worktree, showing, .. })) => {
                let (name, target) = (
                    &worktree.name,
                    worktree.target.as_ref().map(|it| format!(" → {it}")).unwrap_or_default(),
                );
                match showing {
                    Showing::Review => (format!("{name}{target}"), "The agent changed nothing"),
                    Showing::LastTurn => (
                        format!("{name} · since the last turn"),
                        "Nothing has changed since the last turn",
                    ),
                    Showing::Live => (
                        format!("{name} · live"),
                        "Nothing has changed yet\nFiles appear here as the agent edits them.",
                    ),
                }
            }
        }
    }

    fn search(&mut self, towards: Towards, cx: &mut Cx<Self>) {
        let Some(search) = self.diff.search(towards) else { return };
        let work = local(|core| {
            search.run(|file, options| core.call(ReadFileDiff { file: file.clone(), options }))
        });
        cx.load("search", work, |viewer, found, cx| {
            match found.map(|found| viewer.diff.take_match(found)) {
                Ok(true) => {}
                Ok(false) => cx.warn(format!("No hunk has “{}”", viewer.diff.query.text())),
                Err(problem) => cx.fail(problem),
            }
        });
    }

    fn copy(&mut self, cx: &mut Cx<Self>) {
        match (self.diff.place_selected(), self.diff.comment(), self.diff.file()) {
            (Some(place), ..) => cx.copy(
                &count((place.line..=place.end_line).count(), "line"),
                self.diff.text_of(&place),
            ),
            (None, Some(comment), _) => cx.copy("the comment", &comment.text),
            (None, None, file) => {
                cx.copy("the path", file.map(|file| file.change.path.clone()).unwrap_or_default())
            }
        }
        self.diff.drop_selection();
    }

    /// Carries out the actions that need a session's work.
    fn act_on_work(&mut self, action: Action, cx: &mut Cx<Self>) -> Option<()> {
        let subject = self.subject.as_mut()?;
        let (worktree, review) = (&subject.worktree, subject.review.as_ref());
        match action {
            Action::Land(way) => {
                Landing::new(worktree, review?, self.diff.choices()).begin(way, cx)
            }
            Action::Tests => cx.open(facts::test_output(&worktree.name, review?.tests.clone())),
            Action::Fix => upkeep::fix(worktree, cx),
            Action::Edit => {
                self.looked = Pace::default();
                cx.edit_file(
                    worktree.path.join(&self.diff.file()?.change.path),
                    self.diff.new_line().map(|line| line as usize),
                );
            }
            Action::Harvest => upkeep::harvest(worktree, cx, |viewer, review, cx| {
                review.into_iter().for_each(|review| viewer.show_review(review));
                viewer.read_notes(cx);
            }),
            Action::Newest => {
                let newer = subject.newer.take()?;
                self.show_review(newer);
                self.read_notes(cx);
            }
            _ => {}
        }
        Some(())
    }
}

impl View for Viewer {
    type Action = Action;

    const NAME: &'static str = "diff";
    const TITLE: &'static str = "Reading a diff";
    const BINDINGS: &'static [Binding<Action>] = keys::BINDINGS;

    fn offer(&self, action: Action) -> Offer {
        self.offer_on_diff(action)
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let diff = &mut self.diff;
        match action {
            Action::Hunk(towards) => diff.step_hunk(towards),
            Action::File(towards) => diff.step_file(towards),
            Action::Read => diff.in_tree = false,
            Action::Expand => diff.expand(),
            Action::WholeFile => diff.show_whole_file(),
            Action::OnlyHunks => diff.show_only_hunks(),
            Action::Fold => diff.toggle_fold(),
            Action::Tree => diff.toggle_tree(),
            Action::Split => diff.toggle_split(),
            Action::Wrap => diff.toggle_wrap(),
            Action::Whitespace => diff.toggle_whitespace(),
            Action::Select => diff.toggle_selection(),
            Action::Choose if diff.toggle_chosen() => {}
            Action::Choose => cx.warn("Move to a hunk, or to a file's header"),
            Action::ChooseAll => diff.choose_all(!diff.is_choosing()),
            Action::CopyHunk => cx.copy("the hunk", diff.hunk_text().unwrap_or_default()),
            Action::Drop => self.drop_selected(cx),
            Action::Copy => self.copy(cx),
            Action::Find => self.pick_file(cx),
            Action::Flags => self.pick_flag(cx),
            Action::Comments => self.pick_comment(cx),
            Action::LastTurn => self.toggle_last_turn(cx),
            Action::Reviewed => self.toggle_reviewed(cx),
            Action::Comment => self.comment(cx),
            Action::EditComment => self.edit_comment(cx),
            Action::DeleteComment => self.delete_comment(cx),
            Action::Send => self.send_comments(cx),
            Action::Land(_)
            | Action::Tests
            | Action::Fix
            | Action::Edit
            | Action::Harvest
            | Action::Newest => _ = self.act_on_work(action, cx),
        }
    }

    fn input(&mut self, input: &Input, cx: &mut Cx<Self>) -> bool {
        if !self.diff.query.input(input) {
            return self.diff.point(input);
        }
        if !self.diff.query.is_typing() {
            self.search(Towards::End, cx);
        }
        true
    }

    fn navigate(&mut self, nav: Nav, cx: &mut Cx<Self>) -> bool {
        match nav {
            Nav::Next if self.diff.query.is_active() => self.search(Towards::End, cx),
            Nav::Previous if self.diff.query.is_active() => self.search(Towards::Start, cx),
            _ if self.diff.navigate(nav) => {}
            Nav::Back if self.diff.is_choosing() => {
                let confirm = Confirm::new(
                    "Leave the diff?",
                    "leave",
                    "Your choice of files and hunks is forgotten. Comments and marks are kept.",
                );
                cx.confirm(confirm, |_, cx| cx.close());
            }
            _ => return false,
        }
        true
    }

    fn hints(&self) -> Vec<(Nav, &'static str)> {
        vec![(Nav::Filter, "search"), (Nav::Back, "back")]
    }

    fn is_typing(&self) -> bool {
        self.diff.query.is_typing()
    }

    fn refresh(&mut self, cx: &mut Cx<Self>) {
        self.read(cx);
    }

    fn refresh_every(&self) -> Option<Duration> {
        self.subject.as_ref()?.look_every()
    }

    fn render(&mut self, area: Rect, buf: &mut Buffer, ink: &Ink) {
        let (title, empty) = self.wording();
        match &self.state {
            None => loading(panel(area, buf, ink, &title, Focus::Here), buf, ink),
            Some(Err(problem)) => {
                let inner = panel(area, buf, ink, &title, Focus::Here);
                let mut doc = Doc::new(ink, inner.width.into());
                doc.problem(problem);
                draw(doc.rows, inner, buf);
            }
            Some(Ok(())) => {
                let [strip, page] =
                    Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
                draw([self.strip(strip.width.into(), ink)], strip, buf);
                self.diff.render(page, buf, ink, &title, empty);
            }
        }
    }

    fn drawn(&mut self, cx: &mut Cx<Self>) {
        if !self.fetching[0]
            && let Some(load) = self.diff.wanted_files()
        {
            self.fetching[0] = true;
            let work = local(|core| {
                Ok(load
                    .run(|file, options| core.call(ReadFileDiff { file: file.clone(), options })))
            });
            cx.load("files", work, |viewer, loaded, cx| match loaded {
                Ok(loaded) => {
                    viewer.fetching[0] = false;
                    viewer.diff.take_files(loaded);
                }
                Err(problem) => cx.fail(problem),
            });
        }
        for (slot, name, pass) in [(1, "draft", Pass::Draft), (2, "colours", Pass::Exact)] {
            if !self.fetching[slot]
                && let Some(colouring) = self.diff.wanted_colours(pass)
            {
                self.fetching[slot] = true;
                // After a crash the slot stays taken, and the text stays plain.
                cx.load(name, local(|_| Ok(colouring.run())), move |viewer, coloured, _| {
                    viewer.fetching[slot] =
                        coloured.map(|coloured| viewer.diff.take_colours(coloured)).is_err();
                });
            }
        }
    }
}
