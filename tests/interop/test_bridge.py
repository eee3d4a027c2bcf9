"""The official stdio clients of both eras reach Core through `mesh mcp`."""

import asyncio
import json
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import mcp
import pytest

from harness import clients, servers
from harness.core import BINARY, Core, Token, environment, serving
from harness.people import NEW, OLD, Person, eventually
from harness.processes import PATIENCE, free_port

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")]

DOCUMENT = "demo://resource/static/document/architecture.md"
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "script", "version": "1"},
}


def as_user(core: Core, token: Token) -> dict[str, str]:
    return environment(core.data) | {"MESH_URL": core.url, "MESH_TOKEN": token.secret}


def bridge(env: dict[str, str], *path: str) -> mcp.StdioServerParameters:
    return mcp.StdioServerParameters(command=str(BINARY), args=["mcp", *path], env=env)


def request(number: int, method: str, **params: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params, "id": number})


def pipe(env: dict[str, str], *lines: str) -> dict[int | None, Any]:
    """Pipes lines in, and gives the answers by id."""
    done = subprocess.run(
        [BINARY, "mcp"],
        env=env,
        input="\n".join(lines),
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE,
        check=True,
    )
    messages = map(json.loads, done.stdout.splitlines())
    return {message["id"]: message for message in messages if "id" in message}


def test_the_typescript_client_calls_and_answers(core: Core, alice: Token) -> None:
    core.add_connector("new", "--", *servers.NEW_ONLY)
    with clients.typescript_over(["stdio", BINARY, "mcp"], as_user(core, alice)) as session:
        assert session.tools().keys() == {"elicit", "sample"}
        assert session.call("elicit").text == "Hello, alice"


async def test_calls_run_at_once_with_all_that_they_carry(
    core: Core, alice: Token, era: str, tmp_path: Path
) -> None:
    person = Person("alice")
    with servers.over_http(servers.OLD_ONLY) as url:
        core.add_connector("old", "--url", url)
        async with person.client(bridge(as_user(core, alice), "/mcp/c/old"), era) as client:
            calls = (person.call(client, "overlap", who=who, folder=str(tmp_path)) for who in "ab")
            assert await asyncio.gather(*calls) == ["answered by alice"] * 2
    assert set(person.progress) == {"progress for a", "progress for b"}
    assert set(person.logs) == {"log for a", "log for b"}


async def test_a_cancellation_reaches_the_server(
    core: Core, alice: Token, era: str, tmp_path: Path
) -> None:
    core.add_connector("old", "--", *servers.OLD_ONLY)
    person = Person("alice")
    async with person.client(bridge(as_user(core, alice)), era) as client:
        call = asyncio.create_task(person.call(client, "hang", folder=str(tmp_path)))
        await eventually((tmp_path / "began").exists)
        call.cancel()
        await eventually((tmp_path / "cancelled").exists)
        assert await person.call(client, "elicit") == "Hello, alice"


async def test_a_client_outlives_a_restart_of_core(tmp_path: Path, era: str) -> None:
    person = Person("admin")
    client = person.client(bridge(environment(tmp_path / "data")), era)
    async with AsyncExitStack() as stack:
        with serving(tmp_path) as core:
            core.run(
                "connector", "add", "e", "--grant-group", "admins", "--", *servers.everything()
            )
            await stack.enter_async_context(client)
            assert await person.call(client, "echo", message="before") == "Echo: before"
            if era == OLD:
                await client.subscribe_resource(DOCUMENT)
        with pytest.raises(mcp.MCPError, match="Core is no longer running"):
            await client.list_tools()
        with serving(tmp_path):
            assert await person.call(client, "echo", message="after") == "Echo: after"
            if era == OLD:
                await person.call(client, "toggle-subscriber-updates")
                await eventually(lambda: DOCUMENT in person.updated())


async def test_an_expired_login_is_renewed(core: Core, tmp_path: Path) -> None:
    env = environment(tmp_path / "elsewhere")
    password = "correct horse battery staple"

    def run(*arguments: str, env: dict[str, str]) -> None:
        subprocess.run([BINARY, *arguments], env=env, input=password, text=True, check=True)

    run("user", "add", "bob", "--password", env=environment(core.data))
    run("login", core.url, "--user", "bob", env=env)
    # A token that can be revoked stands in for one that has run out.
    [file] = (tmp_path / "home").rglob("login.json")
    saved, token = json.loads(file.read_text()), core.create_token("bob")
    file.write_text(json.dumps(saved | {"token": token.secret}))
    async with Person("bob").client(bridge(env), NEW) as client:
        await client.list_tools()
        core.run("token", "revoke", token.id)
        with pytest.raises(mcp.MCPError, match="401"):
            await client.list_tools()
        renewal = saved["renewal"] | {"due": "2020-01-01T00:00:00Z"}
        file.write_text(json.dumps(saved | {"token": token.secret, "renewal": renewal}))
        await client.list_tools()


async def test_a_grant_is_announced(core: Core, alice: Token) -> None:
    person = Person("alice")
    async with person.client(bridge(as_user(core, alice)), OLD):
        core.add_connector("old", "--", *servers.OLD_ONLY)
        changed = mcp.types.ToolListChangedNotification
        await eventually(lambda: any(isinstance(notice, changed) for notice in person.notices))


def test_piped_requests_are_answered_and_bad_ones_cost_only_themselves(
    core: Core, alice: Token
) -> None:
    answers = pipe(
        as_user(core, alice),
        request(1, "initialize", **HELLO),
        "not JSON",
        request(2, "tools/call", name="x" * (65 << 20)),
        request(3, "ping"),
    )
    assert answers[1]["result"]["protocolVersion"] == "2025-11-25"
    assert answers[None]["error"]["code"] == mcp.types.PARSE_ERROR
    assert "larger than" in answers[2]["error"]["message"]
    assert answers[3]["result"] == {}


def test_a_failure_names_its_cause(core: Core, alice: Token, tmp_path: Path) -> None:
    def cause(env: dict[str, str]) -> str:
        return str(pipe(env, request(1, "initialize", **HELLO))[1]["error"]["message"])

    env = as_user(core, alice)
    assert "unknown, expired or revoked" in cause(env | {"MESH_TOKEN": "wrong"})
    assert "cannot connect" in cause(env | {"MESH_URL": f"http://127.0.0.1:{free_port()}"})
    assert "mesh serve" in cause(environment(tmp_path / "elsewhere"))


def test_closing_stdin_ends_the_session_and_its_calls(
    core: Core, alice: Token, tmp_path: Path
) -> None:
    core.add_connector("old", "--", *servers.OLD_ONLY)
    hang = request(2, "tools/call", name="hang", arguments={"folder": str(tmp_path)})
    assert pipe(as_user(core, alice), request(1, "initialize", **HELLO), hang).keys() == {1}
    # A session's call outlives its connection, so only the session's end can have cancelled it.
    asyncio.run(eventually((tmp_path / "cancelled").exists))
