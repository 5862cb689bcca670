//! The session socket: the only channel from an agent to Anvil. It can ask, and never decide.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::net::UnixListener;

use super::brain::Brain;
use crate::approvals::api::{HasGate, PassGate};
use crate::base::tasks::on_heap;
use crate::brain::api::BrainTool;
use crate::client::Handle;
use crate::protocol::Channel;
use crate::runtimes::api::GATE_TOOL;

/// Serves MCP to every connection, for as long as the worker lives.
pub async fn serve(listener: UnixListener, core: Handle) {
    while let Ok((stream, _)) = listener.accept().await {
        let gated = core.ask(HasGate).await.unwrap_or(false);
        let brain = Brain::new(core.clone(), BrainTool::ALL);
        let server = SessionServer { core: core.clone(), brain, gated };
        tokio::spawn(on_heap(
            || async move { server.serve(stream).await.ok()?.waiting().await.ok() },
        ));
    }
}

struct SessionServer {
    core: Handle,
    brain: Brain,
    /// Other agents would offer the gate tool to their model.
    gated: bool,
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
        let tools = self.brain.tools().into_iter().chain(self.gated.then(gate_tool));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.gated || call.name != GATE_TOOL {
            return self.brain.call(&call.name, call.arguments, "").await.map(Into::into);
        }
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let channel = Channel::until(context.ct.cancelled_owned());
        let answer = self.core.ask_with(PassGate { arguments }, channel).await;
        let result = match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(problem) => CallToolResult::error(vec![ContentBlock::text(problem.with_hint())]),
        };
        Ok(result.into())
    }
}
