"""The reference MCP servers, two of our own on the official SDKs, and llama.cpp's model server."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import httpx2

from harness.processes import NODE, TOOLS, Command, free_port, is_listening, running, wait_until

HERE = Path(__file__).parent
PACKAGES = TOOLS / "npm/node_modules/@modelcontextprotocol"
EVERYTHING = PACKAGES / "server-everything/dist/index.js"
FILESYSTEM = PACKAGES / "server-filesystem/dist/index.js"


def filesystem(folder: Path) -> Command:
    return [NODE, FILESYSTEM, folder]


def everything() -> Command:
    return [NODE, EVERYTHING, "stdio"]


OLD_ONLY: Command = [NODE, HERE / "old_server.ts"]
NEW_ONLY: Command = [sys.executable, HERE / "new_server.py"]


@contextmanager
def listening(command: Command, port: int, path: str = "/mcp", **env: str) -> Iterator[str]:
    """Runs a server that listens on the port, and yields the URL of its MCP endpoint."""
    with running(command, env={"PORT": str(port), **env}) as process:
        wait_until(process, lambda: is_listening(port))
        try:
            yield f"http://127.0.0.1:{port}{path}"
        finally:
            # Asked politely, uvicorn waits for the streams that Core keeps open.
            process.kill()


def everything_over_http(port: int) -> AbstractContextManager[str]:
    return listening([NODE, "--import", HERE / "loopback.ts", EVERYTHING, "streamableHttp"], port)


def everything_over_sse() -> AbstractContextManager[str]:
    command: Command = [NODE, "--import", HERE / "loopback.ts", EVERYTHING, "sse"]
    return listening(command, free_port(), "/sse")


def over_http(server: Command) -> AbstractContextManager[str]:
    """`OLD_ONLY` or `NEW_ONLY`, which otherwise speak on stdio."""
    return listening([*server, "--http"], free_port())


def conformance_fixture() -> AbstractContextManager[str]:
    port = free_port()
    command = [sys.executable, "-m", "mcp_everything_server", "--port", str(port)]
    return listening(command, port, PYTHONPATH=str(TOOLS / "fixture"))


@contextmanager
def llama_server() -> Iterator[str]:
    """Yields the base URL of SmolLM2."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    command: Command = [
        TOOLS / "programs/bin/llama-server",
        *("--model", TOOLS / "model/smollm2.gguf"),
        *("--chat-template-file", HERE / "tools.jinja"),
        *("--host", "127.0.0.1", "--port", str(port)),
        # Several threads spin while they wait for each other, and crawl on a busy machine.
        *("--threads", "1", "--parallel", "1", "--ctx-size", "2048"),
    ]
    with running(command) as process:
        wait_until(process, lambda: is_listening(port) and httpx2.get(f"{url}/health").is_success)
        yield url
