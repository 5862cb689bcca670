//! Starts sessions of runtimes. All that can be refused is refused before anything is made.

use super::worktrees::Base;
use super::{Config, Supervisor};
use crate::model::containment::Level;
use crate::model::runtime::RuntimeRow;
use crate::model::session::{AgentKind, Budget, Session, SessionStatus, StartRequest, name_for};
use crate::model::{Problem, Result, SessionId, Timestamp};
use crate::store::NewSession;

const MOST_ATTEMPTS: usize = 32;

impl Supervisor {
    /// Gives each attempt a session, a worktree and a detached worker.
    pub fn start(&self, request: &StartRequest) -> Result<Vec<Session>> {
        super::sessions::check_message(&request.goal, "goal")?;
        let each = request.attempts.max(1) as usize;
        let total = each.saturating_mul(request.runtimes.len());
        if !(1..=MOST_ATTEMPTS).contains(&total) {
            return Err(Problem::usage(format!("That would be {total} attempts"))
                .hint(format!("Ask for between 1 and {MOST_ATTEMPTS}.")));
        }
        let base = self.check_base(request.base.as_deref())?;
        let config = self.config()?;
        let mut plans = Vec::new();
        for id in &request.runtimes {
            let (row, _) = self.launchable(&config, id)?;
            let level = request.level.or(row.sandbox.backend).unwrap_or_default();
            self.check_level(&config, row, level)?;
            row.context_path().map(|path| self.check_context_path(&base, path)).transpose()?;
            plans.extend(std::iter::repeat_n((row, level), each));
        }
        let group = (total > 1).then(|| uuid::Uuid::new_v4().to_string());
        let start = |plan| self.start_one(&config, request, &base, plan, group.clone());
        plans.into_iter().map(start).collect()
    }

    fn start_one(
        &self,
        config: &Config,
        request: &StartRequest,
        base: &Base,
        (row, level): (&RuntimeRow, Level),
        attempt_group: Option<String>,
    ) -> Result<Session> {
        let goal = self.redactor().text(&request.goal);
        let new = NewSession {
            id: SessionId::random(),
            name: name_for(goal.as_str()),
            agent: row.id.clone(),
            kind: AgentKind::Runtime,
            goal,
            level,
            tier: row.tier(),
            status: SessionStatus::Running,
            budget: Budget {
                tokens: request.budget.tokens.or(config.budget.tokens),
                usd: request.budget.usd.or(config.budget.usd),
            },
            attempt_group,
            created_at: Timestamp::now(),
        };
        let lock = self.lock(&new.id)?;
        let names_in_use = self.worktree_names_in_use(config)?;
        let session = self.store.write(|tx| tx.create_session(&new, &names_in_use))?;
        if let Err(problem) = self.create_worktree(config, &session, base) {
            self.store.write(|tx| tx.delete_session(&session.id))?;
            return Err(problem);
        }
        let message = self.stage_message(&request.goal)?;
        self.store.write(|tx| message.queue(tx, &session.id))?;
        self.spawn_worker(&session.id, lock)?;
        Ok(session)
    }
}
