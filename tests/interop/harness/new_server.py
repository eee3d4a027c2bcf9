"""A server on the official Python SDK that refuses every revision before 2026-07-28.

It speaks on stdio, or with `--http` on loopback, at the port in PORT.
"""

import os
import sys
from typing import Any

from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import Context, MCPServer


async def refuse_old(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    if ctx.method == "initialize" or ctx.protocol_version != "2026-07-28":
        raise MCPError(types.INVALID_REQUEST, "this server speaks only 2026-07-28")
    return await call_next(ctx)


server = MCPServer("new", middleware=[refuse_old])


@server.tool()
def elicit(ctx: Context) -> str | types.InputRequiredResult:
    answer = (ctx.input_responses or {}).get("who")
    if isinstance(answer, types.ElicitResult) and answer.content:
        assert ctx.request_state == "asked"
        return f"Hello, {answer.content['name']}"
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    params = types.ElicitRequestFormParams(message="Who?", requested_schema=schema)
    question = types.ElicitRequest(params=params)
    return types.InputRequiredResult(input_requests={"who": question}, request_state="asked")


@server.tool()
def sample(ctx: Context) -> str | types.InputRequiredResult:
    answer = (ctx.input_responses or {}).get("who")
    if isinstance(answer, types.CreateMessageResult) and answer.content.type == "text":
        return f"Hello, {answer.content.text}"
    message = types.SamplingMessage(role="user", content=types.TextContent(text="Who?"))
    params = types.CreateMessageRequestParams(messages=[message], max_tokens=10)
    question = types.CreateMessageRequest(params=params)
    return types.InputRequiredResult(input_requests={"who": question})


if __name__ == "__main__":
    if "--http" in sys.argv:
        server.run("streamable-http", port=int(os.environ["PORT"]))
    else:
        server.run()
