//! Claude Code's requests, which come over the session socket rather than its standard output.

use serde_json::Value;

use super::Ask;
pub use crate::bridge::claude::GATE_TOOL;
use crate::bridge::{Answer, claude};
use crate::model::approval::{ApprovalKind, ApprovalStatus};
use crate::model::runtime::Parser;
use crate::model::{Problem, Result, SessionId};
use crate::supervisor::Supervisor;

impl Supervisor {
    /// Returns whether the session's agent asks through [`GATE_TOOL`].
    pub fn asks_over_socket(&self, id: &SessionId) -> Result<bool> {
        let (config, session) = (self.config()?, self.session(id)?);
        Ok(config.runtime(&session.agent).is_some_and(|row| row.output.parser == Parser::Claude))
    }

    /// Queues a call of the gate tool, and returns the tool's answer once it is decided.
    ///
    /// If `abandoned` comes first, the request is withdrawn.
    pub async fn gate(
        &self,
        id: &SessionId,
        arguments: &Value,
        abandoned: impl Future<Output = ()>,
    ) -> Result<String> {
        let request = claude::gate_request(arguments).ok_or_else(|| {
            Problem::usage(format!("`{GATE_TOOL}` needs `tool_name` and `input`"))
        })?;
        let asked = self.ask(&Ask::by(&self.session(id)?, ApprovalKind::Action, request))?;
        let approval = tokio::select! {
            settled = self.settled(&asked.id) => settled?,
            () = abandoned => {
                self.withdraw(&asked.id)?;
                self.settled(&asked.id).await?
            }
        };
        // The agent holds the original itself.
        self.store.forget_original(approval.id.as_str());
        let answer = Answer {
            approved: approval.status == ApprovalStatus::Approved,
            reason: approval.decision_reason,
        };
        Ok(claude::gate_reply(arguments, &answer))
    }
}
