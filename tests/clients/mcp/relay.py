"""Makes each line of stdin a call of the official client, and prints the result.

A line is [tool, arguments], or null to cancel the calls under way.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


def dump(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def call(client, tool, arguments):
    print(json.dumps(dump(await client.call_tool(tool, arguments))), flush=True)


async def main(envd, mode):
    server = StdioServerParameters(command=envd, args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode) as client, asyncio.TaskGroup() as group:
        greeting = dump(await client.list_tools()) | {"version": client.protocol_version}
        print(json.dumps(greeting), flush=True)
        calls = []
        while line := await asyncio.to_thread(sys.stdin.readline):
            if request := json.loads(line):
                calls.append(group.create_task(call(client, *request)))
            else:
                for each in calls:
                    each.cancel()


asyncio.run(main(*sys.argv[1:]))
