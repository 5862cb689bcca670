//! `anvil sandbox mcp`: throwaway runs, for any agent.
