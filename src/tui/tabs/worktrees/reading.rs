//! Keeps the list up to date. The store is read at every change, and the folders at their own pace.

use std::collections::HashMap;
use std::time::Duration;

use super::Worktrees;
use super::diff::{Diff, ReadAhead};
use super::pace::Pace;
use super::summary::{Detail, is_live};
use crate::base::Result;
use crate::forges::api::RefreshPullRequests;
use crate::tui::look::syntax;
use crate::tui::prelude::*;
use crate::tui::tabs::services::Reachable;
use crate::worktrees::api::{
    ListWorktrees, MeasureWorktrees, PredictConflicts, ReadFileDiff, ReadLive, ReadReview, Review,
    WorktreeRow, WorktreeStatus,
};

pub const LIVE_EVERY: Duration = Duration::from_secs(1);
const PREDICT_EVERY: Duration = Duration::from_secs(5);
const FOLLOW_EVERY: Duration = Duration::from_secs(10);
const MEASURE_EVERY: Duration = Duration::from_secs(60);

/// Attempts at one goal nearly always collide, and only one of them is meant to land.
fn drop_rivals_conflicts(rows: &mut [WorktreeRow]) {
    let groups: HashMap<_, _> = (rows.iter())
        .filter_map(|row| Some((row.session.id.to_string(), row.session.attempt_group.clone()?)))
        .collect();
    for row in rows.iter_mut().filter(|row| row.session.attempt_group.is_some()) {
        let group = row.session.attempt_group.as_ref();
        row.worktree.conflicts.retain(|conflict| groups.get(&conflict.b) != group);
    }
}

impl Worktrees {
    pub(super) fn next_reading(&self) -> Option<Duration> {
        let list = &self.browser.list;
        let any_open = list.items().iter().any(|row| row.worktree.status.is_open());
        list.selected()
            .is_some_and(is_live)
            .then_some(LIVE_EVERY)
            .or(any_open.then_some(PREDICT_EVERY))
    }

    pub(super) fn read_list(&mut self, cx: &mut Cx<Self>) {
        syntax::warm_up();
        cx.load_each("worktrees", ListWorktrees, |pane, mut rows, cx| {
            // Work that waits for a person comes first, and the newest first within each group.
            let group = |row: &WorktreeRow| {
                (!row.worktree.status.is_open(), row.worktree.status == WorktreeStatus::Discarded)
            };
            if let Ok(rows) = &mut rows {
                rows.sort_by_key(group);
                drop_rivals_conflicts(rows);
                // A turn that ends has changed what is on disk.
                let ended = |was: &&WorktreeRow| {
                    was.session.status.is_live()
                        && rows
                            .iter()
                            .any(|now| now.id() == was.id() && !now.session.status.is_live())
                };
                for row in pane.browser.list.items().iter().filter(ended) {
                    pane.disk.remove(&row.session.id);
                }
            }
            let rows = cx.merge(pane.browser.list.items(), rows);
            pane.browser.list.set_merged(rows, cx.ink());
            pane.version += 1;
            pane.read_detail(cx);
            pane.read_folders(cx);
        });
        cx.load_each("services", Reachable, |pane, services, cx| {
            let services = cx.merge(&pane.services, services);
            (pane.services, pane.version) = (services.unwrap_or_default(), pane.version + 1);
        });
    }

    pub(super) fn follow_selection(&mut self, cx: &mut Cx<Self>) {
        if self.browser.list.selected().map(Row::id) != self.selected {
            self.read_detail(cx);
        }
    }

    fn read_detail(&mut self, cx: &mut Cx<Self>) {
        let selected = self.browser.list.selected();
        if self.selected != selected.map(Row::id) {
            (self.selected, self.detail, self.live) =
                (selected.map(Row::id), Detail::default(), Pace::default());
        }
        let Some(row) = selected else { return };
        let cx = &mut cx.about(row.key());
        if row.review != self.detail.review.as_ref().map(Review::summary) {
            let (id, asked) = (row.id(), Some(row.id()));
            cx.load("review", ReadReview { session: id.clone() }, move |pane, review, cx| {
                if pane.selected == asked {
                    pane.take_review(review, cx);
                }
            });
        }
        if !is_live(row) {
            self.detail.live = None;
        } else if self.live.is_due(cx.ink().uptime, LIVE_EVERY) {
            let (id, asked) = (row.id(), Some(row.id()));

            cx.load("live", ReadLive { session: id.clone() }, move |pane, live, _| {
                if pane.selected == asked && pane.browser.list.selected().is_some_and(is_live) {
                    pane.version += 1;
                    match live {
                        Ok(live) => (pane.detail.live, pane.detail.failure) = (Some(live), None),
                        // A look can fail while the agent moves files about, and the next mends it.
                        Err(_) if pane.detail.live.is_some() => {}
                        Err(problem) => pane.detail.failure = Some(problem),
                    }
                }
            });
        }
    }

    fn take_review(&mut self, review: Result<Option<Review>>, cx: &mut Cx<Self>) {
        self.detail.failure = review.as_ref().err().cloned();
        let review = review.unwrap_or_default();
        // A grammar compiles on first use, which would otherwise delay the diff's first screen.
        if let Some(load) = review.as_ref().and_then(|review| Diff::first_load(&review.files)) {
            self.detail.ahead = ReadAhead::default();
            let ahead = self.detail.ahead.clone();
            let work = local(move |core| {
                load.run_ahead(&ahead, |file, options| {
                    core.call(ReadFileDiff { file: file.clone(), options })
                });
                Ok(())
            });
            cx.load("grammars", work, |_, _, _| {});
        }
        (self.detail.review, self.version) = (review, self.version + 1);
    }

    fn read_folders(&mut self, cx: &mut Cx<Self>) {
        let rows =
            Vec::from_iter(self.browser.list.items().iter().filter(|row| cx.owns(row.key())));
        let (paces, uptime) = (self.paces.entry(cx.project()).or_default(), cx.ink().uptime);
        if rows.iter().any(|row| row.worktree.status.is_open())
            && paces.predicted.is_due(uptime, PREDICT_EVERY)
        {
            // It records what it finds, and the list follows the store.
            cx.load("conflicts", PredictConflicts, |_, _, _| {});
        }
        if rows.iter().any(|row| row.worktree.followed().is_some())
            && !cx.ink().read_only
            && paces.followed.is_due(uptime, FOLLOW_EVERY)
        {
            // The core knows when any cockpit last asked, and records the answer or the failure.
            cx.load("forge", RefreshPullRequests { only_due: true }, |_, _, _| {});
        }
        let all = paces.measured.is_due(uptime, MEASURE_EVERY);
        let mut unmeasured = Vec::new();
        for WorktreeRow { worktree, .. } in rows {
            if worktree.status == WorktreeStatus::Discarded {
                self.disk.remove(&worktree.session_id);
            } else if all || !self.disk.contains_key(&worktree.session_id) {
                unmeasured.push(worktree.session_id.clone());
            }
        }
        if !unmeasured.is_empty() {
            let work = MeasureWorktrees { sessions: unmeasured };
            cx.load("disk", work, |pane, sizes, _| {
                pane.disk.extend(sizes.unwrap_or_default());
                pane.version += 1;
            });
        }
    }
}
