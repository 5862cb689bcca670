//! The session socket: the only channel from an agent to Anvil. It can ask, and never decide.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::net::UnixListener;

use crate::model::SessionId;
use crate::supervisor::Supervisor;
use crate::supervisor::approvals::GATE_TOOL;

/// Serves MCP to every connection, for as long as the worker lives.
pub async fn serve(listener: UnixListener, supervisor: Supervisor, session: SessionId) {
    while let Ok((stream, _)) = listener.accept().await {
        let gated = supervisor.asks_over_socket(&session).unwrap_or(false);
        let server =
            SessionServer { supervisor: supervisor.clone(), session: session.clone(), gated };
        tokio::spawn(async move { server.serve(stream).await.ok()?.waiting().await.ok() });
    }
}

struct SessionServer {
    supervisor: Supervisor,
    session: SessionId,
    /// Other agents would offer the gate tool to their model.
    gated: bool,
}

impl SessionServer {
    /// Each tool here has an arm in [`ServerHandler::call_tool`].
    fn tools(&self) -> Vec<Tool> {
        self.gated.then(gate_tool).into_iter().collect()
    }
}

fn gate_tool() -> Tool {
    let schema = json!({
        "type": "object",
        "properties": {
            "tool_name": { "type": "string" },
            "input": { "type": "object" },
            "tool_use_id": { "type": "string" },
        },
        "required": ["tool_name", "input"],
    });
    Tool::new(GATE_TOOL, "Asks Anvil's approval queue whether a tool may run", object(schema))
}

impl ServerHandler for SessionServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("anvil", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let answer = match call.name.as_ref() {
            GATE_TOOL if self.gated => {
                self.supervisor.gate(&self.session, &arguments, context.ct.cancelled()).await
            }
            other => {
                return Err(ErrorData::invalid_params(format!("There is no tool `{other}`"), None));
            }
        };
        let result = match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(problem) => CallToolResult::error(vec![ContentBlock::text(problem.with_hint())]),
        };
        Ok(result.into())
    }
}
