//! Worktrees, reviews and comparisons as text.

use serde::Serialize;

use super::publishing::standing;
use crate::base::text::visible_line;
use crate::cli::listing::Listing;
use crate::cli::table::table;
use crate::sessions::api::Operation;
use crate::worktrees::api::{
    Attempt, Collection, Comment, Conflict, Review, ReviewSummary, SessionReport, TestStatus,
    Tests, Worktree, WorktreeRow, WorktreeStatus, disk_size, short_id,
};

const MOST_LISTED: usize = 20;

/// Describes a session's worktree and review, with the commands that come next.
pub fn describe(report: &SessionReport) -> String {
    let Some(worktree) = &report.worktree else { return String::new() };
    let mut rows = vec![("Worktree", format!("{}  {}", status(worktree), worktree.path.display()))];
    if worktree.adopted {
        let target =
            worktree.target.as_ref().map(|it| format!(", to land on {it}")).unwrap_or_default();
        rows.push((
            "Adopted",
            format!("{} since {}{target}", worktree.branch, short_id(&worktree.base)),
        ));
    }
    rows.extend(report.review.iter().flat_map(review_rows));
    rows.extend(
        worktree
            .pull_request
            .iter()
            .flat_map(|it| [("Published", it.url.clone()), ("Published", standing(it))]),
    );
    rows.extend(
        worktree
            .conflicts
            .iter()
            .map(|it| ("Conflict", format!("with {} in {}", it.b_name, it.paths.join(", ")))),
    );
    if !report.session.status.is_live() && report.session.operation.is_none() {
        let commands = next_commands(worktree, report.review.as_ref());
        rows.extend(
            commands.into_iter().map(|command| ("Next", format!("anvil worktrees {command}"))),
        );
    }
    let mut last = "";
    let lines = rows.into_iter().map(|(label, text)| {
        let label = if std::mem::replace(&mut last, label) == label { "" } else { label };
        format!("{label:<9} {}", visible_line(&text))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn review_rows(review: &Review) -> Vec<(&'static str, String)> {
    let stale = if review.stale { ", stale: the worktree has changed since" } else { "" };
    let mut rows =
        vec![("Review", format!("{}, tree {}{stale}", review.size(), short_id(&review.tree)))];
    let files = review.files.iter().map(|file| {
        let from = file.old_path.as_ref().map(|old| format!("{old} → ")).unwrap_or_default();
        let counts = || format!("+{} -{}", file.added, file.removed);
        let size = file.instead_of_counts().map_or_else(counts, str::to_owned);
        format!("  {:<8} {from}{}  {size}", file.status, file.path)
    });
    rows.extend(first_few(files).map(|line| ("Review", line)));
    rows.push(("Tests", tests(&review.tests)));
    rows.extend(review.tests.on_the_base().map(|it| ("Tests", format!("they {it}"))));
    if !review.tests.wrote.is_empty() {
        rows.push(("Tests", format!("  left out of the patch: {}", review.tests.wrote.join(", "))));
    }
    if review.tests.have_failed() {
        let output: Vec<_> = review.tests.output.trim_end().lines().collect();
        rows.extend(
            output[output.len().saturating_sub(MOST_LISTED)..]
                .iter()
                .map(|line| ("Tests", format!("  {}", line.replace('\t', "    ")))),
        );
    }
    let flags = review.flags.iter().map(|flag| {
        let line = flag.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line} {}", flag.path, flag.message)
    });
    rows.extend(first_few(flags).map(|line| ("Flags", line)));
    rows
}

fn first_few(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let more = lines.len().saturating_sub(MOST_LISTED);
    lines.take(MOST_LISTED).chain((more > 0).then(|| format!("  and {more} more")))
}

fn next_commands(worktree: &Worktree, review: Option<&Review>) -> Vec<String> {
    let verbs: &[&str] = match (worktree.status, review) {
        _ if worktree.missing => &["restore", "discard"],
        (WorktreeStatus::Discarded, _) => &["restore"],
        (_, None | Some(Review { stale: true, .. })) => &["harvest"],
        (WorktreeStatus::Integrated, _) if worktree.merged_on_forge().is_some() => &["discard"],
        (WorktreeStatus::Integrated, _) => &["undo", "discard"],
        (_, Some(review))
            if worktree.followed().is_some_and(|it| it.reviewed_tree == review.tree) =>
        {
            &["pull-request"]
        }
        (_, Some(review)) if review.files.is_empty() => &["discard"],
        _ if worktree.conflicts.iter().any(Conflict::is_with_target) => {
            if worktree.adopted {
                &["diff"]
            } else {
                &["diff", "update"]
            }
        }
        (_, Some(review)) if review.tests.have_failed() => &["diff", "fix"],
        _ if worktree.pull_request.is_some() => &["diff", "publish"],
        _ => &["diff", "integrate"],
    };
    verbs.iter().map(|verb| format!("{verb} {}", worktree.name)).collect()
}

pub fn tests(tests: &Tests) -> String {
    if let Some(cause) = tests.obstacle() {
        return format!("{}: {cause}", tests.status.in_words());
    }
    let Some(command) = &tests.command else {
        let advice = if tests.status == TestStatus::NotConfigured {
            " (`anvil init` proposes a command)"
        } else {
            ""
        };
        return format!("{}{advice}", tests.status.in_words());
    };
    let time = tests
        .duration_ms
        .map(|milliseconds| format!(" in {}", seconds(milliseconds)))
        .unwrap_or_default();
    format!("{}{time} ({command})", tests.status.in_words())
}

fn status(worktree: &Worktree) -> String {
    format!("{}{}", worktree.status, if worktree.missing { ", missing" } else { "" })
}

fn seconds(milliseconds: u64) -> String {
    format!("{:.1}s", milliseconds as f64 / 1000.0)
}

/// A row of `anvil worktrees list --json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    #[serde(flatten)]
    worktree: &'a Worktree,
    #[serde(skip_serializing_if = "Option::is_none")]
    review_summary: Option<&'a ReviewSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<&'a Operation>,
}

impl<'a> Listed<'a> {
    fn of(WorktreeRow { worktree, session, review }: &'a WorktreeRow) -> Self {
        Self { worktree, review_summary: review.as_ref(), operation: session.operation.as_ref() }
    }
}

pub fn worktrees(rows: &[WorktreeRow]) -> Listing {
    let listed = Vec::from_iter(rows.iter().map(Listed::of));
    let rows = rows.iter().map(|WorktreeRow { worktree, review, session }| {
        let review = review.as_ref();
        [
            worktree.name.clone(),
            match &session.operation {
                Some(operation) => {
                    format!("{}, {} {}", status(worktree), operation.kind, operation.status)
                }
                None => match worktree.followed() {
                    Some(pull) => format!("{}, {}", status(worktree), pull.news().0),
                    None => status(worktree),
                },
            },
            worktree.target.clone().unwrap_or_default(),
            review.map(|review| review.size.to_string()).unwrap_or_default(),
            review
                .map(|review| {
                    format!(
                        "{}{}",
                        review.tests.in_words(),
                        if review.stale { ", stale" } else { "" }
                    )
                })
                .unwrap_or_default(),
            review
                .filter(|review| review.flags > 0)
                .map(|review| review.flags.to_string())
                .unwrap_or_default(),
            worktree.disk_bytes.map(disk_size).unwrap_or_default(),
            Vec::from_iter(worktree.conflicts.iter().map(|conflict| conflict.b_name.as_str()))
                .join(", "),
        ]
    });
    let headings =
        ["name", "status", "target", "change", "tests", "flags", "disk", "conflicts with"];
    let empty = "No worktrees yet. Start a session with `anvil run mock \"say hello\"`.";
    Listing::new(("worktrees", &listed), headings, rows, empty)
}

pub fn conflicts(conflicts: &[Conflict]) -> String {
    let rows =
        conflicts.iter().map(|it| [it.a_name.clone(), it.b_name.clone(), it.paths.join(", ")]);
    table(["worktree", "conflicts with", "in"], rows, "No conflicts.")
}

pub fn comments(comments: &[Comment]) -> String {
    let rows = comments.iter().map(|comment| {
        let state = format!(
            "{}{}{}",
            comment.byline().map(|it| format!("{it}, ")).unwrap_or_default(),
            if comment.sent { "sent" } else { "unsent" },
            if comment.outdated { ", outdated" } else { "" }
        );
        [comment.id.to_string(), comment.place.to_string(), state, comment.text.clone()]
    });
    table(["n", "place", "state", "comment"], rows, "No comments.")
}

pub fn attempts(attempts: &[Attempt]) -> String {
    let rows = attempts.iter().map(|attempt| {
        let usage = attempt.usage;
        let tokens =
            usage.input_tokens.into_iter().chain(usage.output_tokens).reduce(u64::saturating_add);
        let mut flags = Vec::from_iter(attempt.flags.iter().map(|flag| flag.code.as_str()));
        flags.dedup();
        [
            attempt.name.clone(),
            attempt.agent.clone(),
            format!("{}, {}", attempt.status, attempt.worktree_status),
            attempt.tests.map(|tests| tests.in_words().to_owned()).unwrap_or_default(),
            attempt.size.to_string(),
            seconds(attempt.working_ms),
            tokens.map(|tokens| tokens.to_string()).unwrap_or_default(),
            usage.cost_usd.map(|cost| format!("${cost:.4}")).unwrap_or_default(),
            flags.join(", "),
        ]
    });
    table(
        ["name", "agent", "status", "tests", "change", "time", "tokens", "cost", "flags"],
        rows,
        "",
    )
}

/// Returns a paragraph to follow [`collection`], if Anvil keeps any refs that could go.
pub fn pruning(Collection { refs, dry_run, .. }: &Collection) -> String {
    let (gone, kept) = if *dry_run { ("would prune", "would keep") } else { ("pruned", "kept") };
    let lists = [(gone, &refs.pruned), (kept, &refs.expiring), (kept, &refs.retained)];
    let rows = Vec::from_iter(lists.into_iter().flat_map(|(verb, list)| {
        list.iter()
            .map(move |it| [it.name.clone(), format!("{verb} {}", it.extent()), it.reason.clone()])
    }));
    match rows.is_empty() {
        true => String::new(),
        false => format!("\n\n{}", table(["saved work", "outcome", "because"], rows, "")),
    }
}

pub fn collection(collection: &Collection) -> String {
    let verbs =
        if collection.dry_run { ["would remove", "would keep"] } else { ["removed", "kept"] };
    let rows =
        verbs.into_iter().zip([&collection.removed, &collection.kept]).flat_map(|(verb, list)| {
            list.iter().map(move |it| {
                [it.name.clone(), verb.to_owned(), disk_size(it.disk_bytes), it.reason.clone()]
            })
        });
    let spare = collection.spare.iter().map(|it| {
        let verb = verbs[usize::from(!it.removed)];
        ["(spare)".into(), verb.to_owned(), disk_size(it.disk_bytes), it.reason.clone()]
    });
    table(["name", "outcome", "disk", "because"], rows.chain(spare), "No worktrees to look at.")
}
