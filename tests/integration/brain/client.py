"""Calls each of the brain's tools through the official MCP client, and prints the answers."""

import asyncio
import json
import os
import sys

from mcp.client.stdio import stdio_client

from mcp import ClientSession, StdioServerParameters

CALLS = {
    "anymo.query": {"query": "shop"},
    "anymo.context_pack": {"goal": "tidy up", "max_tokens": 100},
    "anymo.memory_read": {},
    "anymo.memory_propose": {"text": "Prices are in cents"},
    "anymo.artifact_record": {"name": "plan.md", "content": "Step one"},
}


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["mcp-serve", "--workspace", "."], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        answers = {}
        for tool in (await session.list_tools()).tools:
            result = await session.call_tool(tool.name, CALLS[tool.name])
            answers[tool.name] = json.loads(result.content[0].text)
    print(json.dumps(answers))


asyncio.run(main())
