"""The official MCP clients behind one interface, so that each test runs with both."""

import json
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import httpx2
import mcp
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp.client.streamable_http import streamable_http_client

from harness.people import Person
from harness.processes import NODE, PATIENCE, Command, Process, running

type Json = dict[str, Any]


class Refused(Exception):
    """A request that got no result. The code is JSON-RPC's if negative, and HTTP's otherwise."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


@dataclass(frozen=True)
class Answer:
    result: Json
    progress: list[float]

    @property
    def text(self) -> str:
        """The text of a call that succeeded."""
        assert not self.result.get("isError"), self.result
        return "".join(block["text"] for block in self.result["content"])


class Session(Protocol):
    def tools(self) -> dict[str, Json]:
        """The listed tools, by name."""

    def call(self, name: str, /, **arguments: object) -> Answer: ...


type Connect = Callable[[str, str], AbstractContextManager[Session]]
"""Opens a session with the MCP endpoint at a URL, using a bearer token."""


@dataclass
class TypeScriptSession:
    process: Process

    def tools(self) -> dict[str, Json]:
        return {tool["name"]: tool for tool in self._request({"do": "list"})["tools"]}

    def call(self, name: str, /, **arguments: object) -> Answer:
        return Answer(**self._request({"do": "call", "name": name, "arguments": arguments}))

    def call_as_task(self, name: str, /, **arguments: object) -> tuple[Answer, list[str]]:
        """The answer, and the kinds of step by which the SDK came to it."""
        outcome = self._request({"do": "task", "name": name, "arguments": arguments})
        return Answer(outcome["result"], []), outcome["steps"]

    def _request(self, request: Json) -> Json:
        assert self.process.stdin
        assert self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, "the TypeScript client ended: see its stderr"
        outcome: Json = json.loads(line)
        if "refused" in outcome:
            raise Refused(**outcome["refused"])
        return outcome


@contextmanager
def typescript_over(
    transport: Command, env: Mapping[str, str] | None = None
) -> Iterator[TypeScriptSession]:
    script = Path(__file__).with_name("client.ts")
    with running([NODE, script, *transport], env=env, stdout=subprocess.PIPE) as process:
        yield TypeScriptSession(process)


@contextmanager
def typescript(url: str, token: str) -> Iterator[TypeScriptSession]:
    with typescript_over(["http", url, token]) as session:
        yield session


@dataclass
class PythonSession:
    portal: BlockingPortal
    client: mcp.Client
    statuses: list[int]
    """The HTTP status of each POST, which this client's errors leave out."""

    def tools(self) -> dict[str, Json]:
        listed = self._request(self.client.list_tools())
        return {tool["name"]: tool for tool in listed["tools"]}

    def call(self, name: str, /, **arguments: object) -> Answer:
        steps: list[float] = []

        async def record(progress: float, total: float | None, message: str | None) -> None:
            steps.append(progress)

        result = self._request(self.client.call_tool(name, arguments, progress_callback=record))
        return Answer(result, steps)

    def _request(self, request: Awaitable[mcp.types.Result]) -> Json:
        try:
            result = self.portal.call(lambda: request)
        except mcp.MCPError as error:
            status = self.statuses[-1]
            raise Refused(status if status >= 400 else error.code, error.message) from error
        dumped = result.model_dump(mode="json", by_alias=True, exclude_unset=True)
        # 2026-07-28 stamps these on every result, and they are no part of the tool's answer.
        dumped.pop("resultType", None)
        meta = dumped.pop("_meta", {})
        meta.pop("io.modelcontextprotocol/serverInfo", None)
        return dumped | ({"_meta": meta} if meta else {})


@contextmanager
def python(url: str, token: str) -> Iterator[Session]:
    statuses: list[int] = []

    async def record(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            statuses.append(response.status_code)

    @asynccontextmanager
    async def connect() -> AsyncIterator[mcp.Client]:
        async with httpx2.AsyncClient(
            headers={"authorization": f"Bearer {token}"},
            timeout=PATIENCE,
            event_hooks={"response": [record]},
        ) as http:
            transport = streamable_http_client(url, http_client=http)
            async with Person("alice").client(transport, "auto") as client:
                yield client

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connect()) as client:
        yield PythonSession(portal, client, statuses)
