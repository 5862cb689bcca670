"""Lists and calls the tools of the server in the arguments with the official MCP client, and prints what came back."""

import asyncio
import json
import os
import sys

from mcp.client.stdio import stdio_client

from mcp import ClientSession, StdioServerParameters

CALLS = {
    "anvil_check": {},
    "anvil_run_code": {"lang": "python", "code": "print(2**10)"},
    "anvil_run_command": {
        "image": "node:22-alpine",
        "mount": os.path.abspath("src"),
        "cmd": "node --check /repo/core.js && echo OK",
    },
}


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        seen = {"tools": [tool.name for tool in (await session.list_tools()).tools]}
        for name, arguments in CALLS.items():
            seen[name] = json.loads((await session.call_tool(name, arguments)).content[0].text)
    print(json.dumps(seen))


asyncio.run(main())
