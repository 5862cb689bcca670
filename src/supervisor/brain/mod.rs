//! Search, context packs, memory and retention.

mod indexing;
mod memory;
mod search;

use std::time::Duration;

pub use memory::Proposer;

use super::{Config, Supervisor};
use crate::brain::Query;
use crate::brain::pack::{Ingredients, assemble};
use crate::model::brain::{ContextPack, Memory, MemoryStatus, Pruned, SearchRequest, Source};
use crate::model::session::{Session, SessionReport};
use crate::model::{Result, SessionId, Timestamp};

const EARLIER_SESSIONS: usize = 5;
const CANDIDATES: usize = 60;
/// The context may become one argument, and Linux allows those 128 KiB.
const MOST_TOKENS: usize = 15_000;
/// A turn should not wait long for another session's output to be indexed.
const INDEXING_BEFORE_A_PACK: Duration = Duration::from_millis(200);

impl Supervisor {
    /// Returns the context that a turn starts with.
    pub(super) fn session_context(&self, config: &Config, session: &Session) -> Result<String> {
        Ok(self.pack(config, &session.goal, Some(session), config.brain.context_tokens)?.text)
    }

    /// Returns the pack for a goal. `asker` is left out of the earlier sessions.
    pub fn context_pack(
        &self,
        goal: &str,
        max_tokens: Option<usize>,
        asker: Option<&SessionId>,
    ) -> Result<ContextPack> {
        let config = self.config()?;
        let asker = asker.map(|id| self.session(id)).transpose()?;
        self.pack(&config, goal, asker.as_ref(), max_tokens.unwrap_or(config.brain.context_tokens))
    }

    fn pack(
        &self,
        config: &Config,
        goal: &str,
        asker: Option<&Session>,
        max_tokens: usize,
    ) -> Result<ContextPack> {
        self.index_events(INDEXING_BEFORE_A_PACK)?;
        let goal = self.redactor().text(goal).into_string();
        let query = Query::like(&goal);
        let like_goal = |sources: &[Source]| {
            let request = SearchRequest { sources: sources.into(), ..SearchRequest::default() };
            let Some(query) = &query else { return Ok(Vec::new()) };
            self.store.read(|tx| tx.search(&query.expression(), &request, CANDIDATES))
        };

        let ranked: Vec<String> =
            like_goal(&[Source::Memory])?.into_iter().filter_map(|found| found.name).collect();
        let rank = |memory: &Memory| ranked.iter().position(|id| *id == memory.id);
        let (mut relevant, other): (Vec<_>, Vec<_>) = self
            .memories(Some(MemoryStatus::Approved))?
            .into_iter()
            .partition(|memory| rank(memory).is_some());
        relevant.sort_by_key(rank);

        let mut seen: Vec<SessionId> = asker.iter().map(|session| session.id.clone()).collect();
        let mut earlier = Vec::new();
        for id in like_goal(&[Source::Goal, Source::Patch, Source::Artifact])?
            .into_iter()
            .filter_map(|found| found.session)
        {
            if !seen.contains(&id) && earlier.len() < EARLIER_SESSIONS {
                let session = self.session(&id)?;
                if !session.status.is_live() {
                    earlier.push(SessionReport {
                        session,
                        worktree: self.worktree(&id)?,
                        review: self.recorded_review(&id, None)?,
                    });
                }
                seen.push(id);
            }
        }

        let test_command = config.test_command(asker.map_or("", |session| &session.agent));
        let test_command = test_command.map(|line| self.redactor().text(line).into_string());
        let ingredients = Ingredients {
            goal: &goal,
            test_command: test_command.as_deref(),
            relevant: &relevant,
            other: &other,
            earlier: &earlier,
        };
        Ok(assemble(&ingredients, max_tokens.min(MOST_TOKENS)))
    }

    /// Returns the output of sessions that ended by `ended_by`.
    pub fn prunable(&self, ended_by: Timestamp) -> Result<Vec<Pruned>> {
        self.store.read(|tx| tx.prunable(ended_by))
    }

    /// Removes that output and its index, and returns what it was.
    pub fn prune(&self, ended_by: Timestamp) -> Result<Vec<Pruned>> {
        self.refuse_inside_session("prune sessions")?;
        let pruned = self.prunable(ended_by)?;
        for session in &pruned {
            while self.store.write(|tx| tx.prune_some(&session.session_id, ended_by))? {}
        }
        if !pruned.is_empty() {
            self.store.shrink()?;
        }
        Ok(pruned)
    }
}
