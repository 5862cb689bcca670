//! A worktree's row in the list, and the detail beside it.

use super::diff::ReadAhead;
use super::{Worktrees, facts, pull_request};
use crate::base::Problem;
use crate::services::api::Service;
use crate::tui::prelude::*;
use crate::tui::tabs::services::summarise;
use crate::worktrees::api::{
    DiffSize, FileChange, LiveChanges, Review, WorktreeRow, WorktreeStatus, short_id,
};

const MOST_FILES: usize = 200;
const MOST_FLAGS: usize = 20;
const OUTPUT_LINES: usize = 12;

/// What has been read about the selected worktree, beyond its row.
#[derive(Clone, Default)]
pub struct Detail {
    pub review: Option<Review>,
    pub ahead: ReadAhead,
    /// Only while the review cannot speak for the worktree.
    pub live: Option<LiveChanges>,
    /// Why the last reading failed.
    pub failure: Option<Problem>,
}

/// Returns whether the worktree must be read, since its agent works or it has no review.
pub fn is_live(row: &WorktreeRow) -> bool {
    row.worktree.status.is_open()
        && !row.worktree.missing
        && (row.session.status.is_live() || row.review.is_none())
}

/// Returns a mark, its colour, and the state in words.
fn state(row: &WorktreeRow) -> (&'static str, Role, String) {
    let worktree = &row.worktree;
    if let Some(operation) = &row.session.operation {
        let (mark, role) = status::of_operation(operation.status);
        return (mark, role, format!("{} {}", operation.kind, operation.status));
    }
    match worktree.status {
        WorktreeStatus::Discarded => ("○", Role::Muted, "discarded".into()),
        _ if worktree.missing => ("!", Role::Danger, "folder is missing".into()),
        WorktreeStatus::Integrated => {
            let commit =
                worktree.landed.as_deref().map(|commit| format!(" as {}", short_id(commit)));
            ("✓", Role::Success, format!("integrated{}", commit.unwrap_or_default()))
        }
        WorktreeStatus::Active => {
            let (mark, role) = status::of_session(row.session.status);
            (mark, role, row.session.status.to_string())
        }
        WorktreeStatus::Ready
            if row.review.as_ref().is_some_and(|review| review.size.files == 0) =>
        {
            ("·", Role::Muted, "no changes".into())
        }
        WorktreeStatus::Ready if pull_request::holding(row).is_some() => {
            ("↑", Role::Info, "published".into())
        }
        WorktreeStatus::Ready => ("◆", Role::Accent, "ready to review".into()),
    }
}

pub fn row(
    row: &WorktreeRow,
    disk: Option<u64>,
    is_marked: bool,
    width: usize,
    ink: &Ink,
) -> Vec<Line<'static>> {
    let (worktree, (mark, role, words)) = (&row.worktree, state(row));
    let open = worktree.status.is_open();
    let mut name = vec![ink.span(role, format!("{mark} "))];
    name.extend(is_marked.then(|| ink.span(Role::Key, "[x] ")));
    name.push(ink.span(if open { Role::Strong } else { Role::Muted }, &worktree.name));
    let size = row.review.as_ref().filter(|_| open).map(|review| review.size).unwrap_or_default();
    let ready = row.review.as_ref().filter(|_| {
        worktree.status == WorktreeStatus::Ready
            && !worktree.missing
            && size.files > 0
            && row.session.operation.is_none()
    });
    let notes = |conflict: &'static str| {
        [
            Some(match ready {
                Some(review) if review.stale => ink.span(Role::Warning, "! stale"),
                Some(review) => match pull_request::holding(row) {
                    Some(pull) => pull_request::badge(pull, ink),
                    None => facts::verdict(review.tests, ink),
                },
                None => ink.span(Role::Muted, &words),
            }),
            (!worktree.conflicts.is_empty()).then(|| ink.span(Role::Danger, conflict)),
            ready
                .filter(|review| review.flags > 0)
                .map(|review| ink.span(Role::Warning, format!("⚑ {}", review.flags))),
        ]
    };
    let [worded, short] = ["≠ conflict", "≠"].map(|conflict| {
        Line::from(
            [vec![Span::raw("  ")], facts::spaced(notes(conflict).into_iter().flatten())].concat(),
        )
    });
    let notes = if worded.width() <= width { worded } else { short };
    let disk = disk
        .filter(|bytes| *bytes > 0)
        .map(facts::bytes)
        .filter(|text| notes.width() + text.len() < width);
    let (name, counts) =
        (Line::from(name), Line::from(facts::counts(size.added, size.removed, ink)));
    // Attempts differ only at the end of their names.
    let counts = if name.width() + counts.width() < width { counts } else { Line::default() };
    vec![
        spread(name, counts, width),
        spread(notes, ink.span(Role::Faint, disk.unwrap_or_default()), width),
    ]
}

pub fn describe(
    doc: &mut Doc,
    row: &WorktreeRow,
    detail: &Detail,
    services: &[Service],
    disk: Option<u64>,
) {
    let (worktree, (mark, role, words)) = (&row.worktree, state(row));
    let ink = doc.ink;
    let key = |name| ink.key::<Worktrees>(name);
    doc.field("Status", role, format!("{mark} {words}"));
    match row.session.operation.as_ref().map(|operation| (&operation.error, &operation.step)) {
        Some((Some(problem), _)) => doc.problem(problem),
        Some((None, step)) => {
            doc.field("Step", Role::Text, format!("{step}; {} stops it", key("stop")))
        }
        None => {}
    }
    doc.field(
        "Goal",
        Role::Text,
        clip(
            ink.line(Role::Text, row.session.goal.lines().next().unwrap_or_default()),
            2 * doc.width,
        )
        .to_string(),
    );
    let review = detail.review.as_ref().filter(|_| detail.live.is_none());
    if let Some(review) = review {
        facts::tests(doc, &review.tests);
    }
    summarise(doc, services, &row.session.id);
    if worktree.missing || worktree.status == WorktreeStatus::Discarded {
        doc.gap();
        doc.text(Role::Muted, format!("{} brings it back.", key("restore")));
    } else if review.is_some_and(|review| review.stale) {
        doc.field(
            "Stale",
            Role::Warning,
            format!(
                "The files have changed since this review and its tests. {} reviews them anew.",
                key("harvest")
            ),
        );
    }
    if let Some(pull) = &worktree.pull_request {
        pull_request::describe(doc, pull, row.review.as_ref());
    }
    if !worktree.conflicts.is_empty() {
        doc.heading("Conflicts");
        facts::conflicts(doc, &worktree.conflicts);
        if !worktree.adopted && worktree.conflicts.iter().any(|conflict| conflict.is_with_target())
        {
            doc.text(
                Role::Muted,
                format!("{} updates it and asks its agent to resolve them.", key("update")),
            );
        }
    }
    if let Some(review) = review.filter(|review| !review.flags.is_empty()) {
        doc.heading("Flags");
        facts::flags(doc, &review.flags, MOST_FLAGS);
    }
    if let Some(tests) =
        review.map(|review| &review.tests).filter(|it| it.have_failed() && !it.output.is_empty())
    {
        doc.heading("End of the test output");
        let lines: Vec<_> = tests.output.trim_end().lines().collect();
        let end = &lines[lines.len().saturating_sub(OUTPUT_LINES)..];
        doc.rows.extend(end.iter().map(|line| clip(ink.line(Role::Muted, line), doc.width)));
    }
    match (&detail.live, review) {
        (Some(live), _) => files(doc, "Changes so far", &live.files),
        (None, Some(review)) => files(doc, "Changes", &review.files),
        (None, None) => {}
    }
    if let Some(problem) = &detail.failure {
        doc.gap();
        doc.problem(problem);
    }
    doc.gap();
    if worktree.adopted {
        doc.field("Adopted", Role::Muted, "Its folder and branch stay its maker's");
    }
    let target = worktree.target.as_ref().map(|target| format!(" → {target}")).unwrap_or_default();
    doc.field("Branch", Role::Muted, format!("{}{target}", worktree.branch));
    if worktree.status != WorktreeStatus::Discarded {
        doc.field("Folder", Role::Muted, worktree.path.to_string_lossy());
        doc.field("Disk", Role::Muted, disk.map(facts::bytes).unwrap_or_default());
    }
    if let Some(review) = review {
        doc.field(
            "Tree",
            Role::Muted,
            format!("{} · after turn {}", short_id(&review.tree), review.turn),
        );
    }
}

fn files(doc: &mut Doc, heading: &str, files: &[FileChange]) {
    let (ink, width) = (doc.ink, doc.width.min(72));
    doc.gap();
    doc.rows.push(spread(
        ink.span(Role::Heading, heading),
        facts::size(DiffSize::of(files), ink),
        width,
    ));
    for file in files.iter().take(MOST_FILES) {
        let (letter, role) = facts::change(file.status);
        let counts = Line::from(facts::file_counts(file, ink));
        let path =
            facts::path(&file.path, width.saturating_sub(counts.width() + 3), Role::Text, ink);
        doc.rows.push(spread(
            [vec![ink.span(role, format!("{letter} "))], path].concat(),
            counts,
            width,
        ));
    }
    facts::more(doc, files.len(), MOST_FILES);
}
