//! What Anvil has done on a remote for one worktree. Each step is noted before it is taken, so
//! that whoever comes after a kill knows its own work. Only the session's lock changes it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::{Result, SessionId, Timestamp};
use crate::git::ObjectId;
use crate::protocol::Context;
use crate::store::audit::{AuditType, NewAuditEntry};
use crate::worktrees::api::{TestStatus, Trees, WorktreeChange, WorktreeChanged, short_id};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Publication {
    pub remote: String,
    pub branch: String,
    /// The last tip of the branch that the worktree has all of, as a change from its target.
    pub held: Option<Trees>,
    pub reviewed_tree: ObjectId,
    /// Pushes that may or may not have arrived.
    pub attempts: Vec<Push>,
    /// A digest of each line that Anvil has put in the description.
    pub written: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Push {
    pub change: Trees,
    pub reviewed_tree: ObjectId,
    pub tests: TestStatus,
    pub by: String,
    pub override_reason: Option<String>,
}

/// Returns a ref that keeps what was fetched for a worktree.
pub fn own_ref(first_name: &str, label: &str) -> String {
    format!("refs/anvil/forge/{first_name}/{label}")
}

impl Publication {
    pub fn save(&self, cx: &Context, id: &SessionId) -> Result<()> {
        cx.store.write(|tx| tx.set_publication(id, &cx.redactor().json(self)))
    }

    /// Returns whether the worktree has all that `commit` holds.
    pub fn knows(&self, commit: &ObjectId) -> bool {
        self.held
            .iter()
            .chain(self.attempts.iter().map(|it| &it.change))
            .any(|it| it.new == *commit)
    }

    /// Audits the push that led to the branch's `tip`, if that is still to do.
    pub fn confirm(&mut self, cx: &Context, id: &SessionId, tip: &ObjectId) -> Result<()> {
        let (repository, redactor) = (cx.project.repository()?, cx.redactor());
        let has_arrived =
            |it: &Push| Ok(it.change.new == *tip || repository.is_ancestor(&it.change.new, tip)?);
        let arrived = self.attempts.iter().map(has_arrived).collect::<Result<Vec<_>>>()?;
        let Some(position) = arrived.iter().rposition(|it| *it) else { return Ok(()) };
        let Push { change, reviewed_tree, tests, by, override_reason } =
            self.attempts.remove(position);
        let (commit, branch) = (change.new.clone(), format!("{}/{}", self.remote, self.branch));
        let details = json!({ "branch": branch, "commit": commit, "reviewedTree": reviewed_tree, "tests": tests });
        (self.held, self.reviewed_tree, self.attempts) = (Some(change), reviewed_tree, Vec::new());
        let summary = format!("Pushed {} to {branch}", short_id(&commit));
        let event =
            WorktreeChanged { change: WorktreeChange::Published, summary, commit: Some(commit) };
        cx.store.write(|tx| {
            tx.set_publication(id, &redactor.json(self))?;
            tx.append(id, &[cx.event(&event)])?;
            tx.audit(
                AuditType::Published,
                &NewAuditEntry {
                    approval: None,
                    session: Some(id),
                    at: Timestamp::now(),
                    actor: Some(&redactor.text(&by)),
                    reason: override_reason.as_ref().map(|reason| redactor.text(reason)).as_ref(),
                    rule: None,
                    details: &redactor.json(&details),
                },
            )
        })
    }
}
