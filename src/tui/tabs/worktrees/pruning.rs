//! What clearing up says about the refs that Anvil keeps.

use super::facts;
use crate::base::text::count;
use crate::tui::prelude::*;
use crate::worktrees::api::{Pruning, SavedRefs};

/// Returns the question to ask when only refs are concerned, if any are.
pub fn question(refs: &Pruning) -> Option<String> {
    match (deleted(refs), refs.expiring.is_empty()) {
        (0, true) => None,
        (0, false) => Some("Let saved work expire?".into()),
        _ => opening(refs).map(|prune| prune + "?"),
    }
}

/// Returns what to say afterwards in that case.
pub fn outcome(refs: &Pruning) -> String {
    match deleted(refs) {
        0 => "Nothing was removed".into(),
        number => format!("Pruned {}", count(number, "ref")),
    }
}

fn deleted(refs: &Pruning) -> usize {
    refs.pruned.iter().map(|it| it.refs.len()).sum()
}

/// Returns the start of a question that is also about other things, if refs are deleted.
pub fn opening(refs: &Pruning) -> Option<String> {
    (deleted(refs) > 0).then(|| format!("Prune {}", count(deleted(refs), "ref")))
}

pub fn describe(doc: &mut Doc, heading: &str, list: &[SavedRefs]) {
    if !list.is_empty() {
        doc.heading(heading);
    }
    for it in list {
        doc.line(facts::spaced([
            doc.ink.span(Role::Strong, &it.name),
            doc.ink.span(Role::Muted, format!("{}: {}", it.extent(), it.reason)),
        ]));
    }
}
