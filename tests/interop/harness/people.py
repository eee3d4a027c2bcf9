"""A person at the official Python client, who answers every question and keeps all they hear."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx2
import mcp
from mcp import types
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from harness.processes import PATIENCE

OLD = "legacy"
NEW = "2026-07-28"


@dataclass
class Person:
    name: str
    questions: list[str] = field(default_factory=list)
    logs: list[object] = field(default_factory=list)
    progress: list[str | None] = field(default_factory=list)
    notices: list[object] = field(default_factory=list)

    def client(self, server: Transport | mcp.StdioServerParameters, era: str) -> mcp.Client:
        return mcp.Client(
            server,
            mode=era,
            read_timeout_seconds=PATIENCE,
            elicitation_callback=self._elicit,
            sampling_callback=self._sample,
            logging_callback=self._log,
            log_level="info",
            message_handler=self._notice,
            cache=None,
        )

    @asynccontextmanager
    async def connect(self, url: str, token: str, era: str) -> AsyncIterator[mcp.Client]:
        headers = {"authorization": f"Bearer {token}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=PATIENCE) as http,
            self.client(streamable_http_client(url, http_client=http), era) as client,
        ):
            yield client

    async def call(self, client: mcp.Client, tool: str, /, **arguments: object) -> str:
        """The text of a call that succeeded."""
        result = await client.call_tool(tool, arguments, progress_callback=self._progress)
        assert not result.is_error, result
        return "".join(block.text for block in result.content if block.type == "text")

    def updated(self) -> list[str]:
        """The resources that a session was told have changed."""
        kind = types.ResourceUpdatedNotification
        return [notice.params.uri for notice in self.notices if isinstance(notice, kind)]

    async def _elicit(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        self.questions.append(params.message)
        return types.ElicitResult(action="accept", content={"name": self.name})

    async def _sample(
        self, context: Any, params: types.CreateMessageRequestParams
    ) -> types.CreateMessageResult:
        content = types.TextContent(text=f"{self.name}'s model")
        return types.CreateMessageResult(role="assistant", model="scripted", content=content)

    async def _log(self, params: types.LoggingMessageNotificationParams) -> None:
        self.logs.append(params.data)

    async def _progress(self, progress: float, total: float | None, message: str | None) -> None:
        self.progress.append(message)

    async def _notice(self, message: object) -> None:
        self.notices.append(message)


async def eventually(holds: Callable[[], object]) -> None:
    with anyio.fail_after(PATIENCE):
        while not holds():
            await anyio.sleep(0.02)
