//! `anvil mcp-serve`: the brain, for any agent.
