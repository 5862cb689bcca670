//! What clearing up says about the refs that Anvil keeps.

use super::facts;
use crate::base::text::count;
use crate::tui::prelude::*;
use crate::worktrees::api::Pruning;

/// Returns the question to ask when only refs are concerned, if any are.
pub fn question(refs: &Pruning) -> Option<String> {
    match (deleted(refs), refs.expiring.is_empty()) {
        (0, true) => None,
        (0, false) => Some("Let saved work expire?".into()),
        (number, _) => Some(format!("Prune {}?", count(number, "ref"))),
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

pub fn describe(doc: &mut Doc, refs: &Pruning) {
    let lists = [
        ("Saved work, pruned for good", &refs.pruned),
        ("Saved work, pruned later", &refs.expiring),
        ("Saved work, kept", &refs.retained),
    ];
    for (heading, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        doc.heading(heading);
        for it in list {
            doc.line(facts::spaced([
                doc.ink.span(Role::Strong, &it.name),
                doc.ink.span(Role::Muted, &format!("{}: {}", it.extent(), it.reason)),
            ]));
        }
    }
}
