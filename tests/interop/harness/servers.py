"""The reference MCP servers from npm, and llama.cpp's model server."""

from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def everything_over_http(port: int) -> Iterator[str]:
    """Yields the URL of the MCP endpoint."""
    command: Command = [NODE, "--import", HERE / "loopback.ts", EVERYTHING, "streamableHttp"]
    with running(command, env={"PORT": str(port)}) as process:
        wait_until(process, lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}/mcp"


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
