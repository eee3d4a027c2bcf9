"""An HTTP pod: an ordinary MCP server that Core dials. It has no card, and no pod's token.

    pip install -r requirements.txt
    PORT=8000 POD_SECRET=… python pod.py
    mesh connector add greeter --url http://127.0.0.1:8000/mcp --bearer - --grant-group GROUP

On another machine than Core's, it needs HTTPS in front of it.
"""

import os
from secrets import compare_digest

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

AUTHORIZATION = f"Bearer {os.environ['POD_SECRET']}".encode()

server = MCPServer("greeter-pod")


@server.tool()
def greet(name: str, context: Context) -> str:
    """Greets someone by name"""
    # It says who is calling, and grants nothing.
    user = (context.request_context.meta or {}).get("pia.user")
    if not user:
        raise ToolError("the call names no user")
    return f"Hello, {name}, from the user {user}"


mcp_app = server.streamable_http_app()


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    """Lets only Core in. Anyone else could claim to be any user."""
    if scope["type"] != "lifespan":
        presented = Headers(scope=scope).get("authorization", "").encode()
        if not compare_digest(presented, AUTHORIZATION):
            return await Response(status_code=401)(scope, receive, send)
    await mcp_app(scope, receive, send)


if __name__ == "__main__":
    # Core keeps a stream open, which a graceful stop would wait for without end.
    uvicorn.run(app, port=int(os.environ.get("PORT", "8000")), timeout_graceful_shutdown=5)
