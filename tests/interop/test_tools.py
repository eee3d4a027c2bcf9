"""The official MCP clients use the reference servers through Mesh."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import servers
from harness.clients import Connect, Session
from harness.core import Core, Token
from harness.processes import free_port


@pytest.fixture(params=["stdio", "http"])
def everything(
    request: pytest.FixtureRequest, core: Core, alice: Token, connect: Connect
) -> Iterator[Session]:
    """Alice's session, with server-everything behind Mesh on each transport in turn."""
    with ExitStack() as stack:
        if request.param == "http":
            url = stack.enter_context(servers.everything_over_http(free_port()))
            core.add_connector("everything", "--url", url)
        else:
            core.add_connector("everything", "--", *servers.everything())
        yield stack.enter_context(connect(core.mcp_url, alice.secret))


def test_files_are_written_and_read(
    core: Core, alice: Token, files: Path, connect: Connect
) -> None:
    note = files / "note.txt"
    text = 'Grüße, "世界" 🌍\n\\' * 20_000
    with connect(core.mcp_url, alice.secret) as session:
        assert {"read_text_file", "write_file"} <= session.tools().keys()
        assert str(note) in session.call("write_file", path=str(note), content=text).text
        assert note.read_text(encoding="utf-8") == text
        assert session.call("read_text_file", path=str(note)).text == text


def test_a_failing_tool_is_a_result(
    core: Core, alice: Token, files: Path, connect: Connect
) -> None:
    with connect(core.mcp_url, alice.secret) as session:
        result = session.call("read_text_file", path=str(files / "absent.txt")).result
    assert result["isError"]
    assert "ENOENT" in result["content"][0]["text"]


def test_a_tool_answers(everything: Session) -> None:
    assert everything.tools()["get-sum"]["inputSchema"]["required"] == ["a", "b"]
    assert everything.call("get-sum", a=2, b=40).text == "The sum of 2 and 40 is 42."


def test_progress_reaches_the_client(everything: Session) -> None:
    answer = everything.call("trigger-long-running-operation", duration=0.3, steps=3)
    assert "completed" in answer.text
    assert answer.progress == [1, 2, 3]


def test_mesh_changes_neither_tools_nor_results(core: Core, alice: Token, connect: Connect) -> None:
    with servers.everything_over_http(free_port()) as url:
        core.add_connector("everything", "--url", url)
        with connect(url, "none") as direct, connect(core.mcp_url, alice.secret) as relayed:
            assert relayed.tools() == direct.tools()
            for name, arguments in [
                ("get-tiny-image", {}),
                ("get-structured-content", {"location": "Chicago"}),
                ("get-annotated-message", {"messageType": "error"}),
            ]:
                assert relayed.call(name, **arguments) == direct.call(name, **arguments)


def test_the_first_call_after_a_server_restarts_succeeds(
    core: Core, alice: Token, connect: Connect
) -> None:
    port = free_port()
    with connect(core.mcp_url, alice.secret) as session:
        with servers.everything_over_http(port) as url:
            core.add_connector("everything", "--url", url)
            assert session.call("echo", message="before").text == "Echo: before"
        # This server answers a session that it has forgotten with 400, where MCP says 404.
        with servers.everything_over_http(port):
            assert session.call("echo", message="after").text == "Echo: after"


def test_a_duplicate_name_reaches_its_own_server(
    core: Core, alice: Token, connect: Connect
) -> None:
    for name in ["first", "second"]:
        core.add_connector(name, "--env", f"WHO={name}", "--", *servers.everything())
    with connect(core.mcp_url, alice.secret) as session:
        assert json.loads(session.call("get-env").text)["WHO"] == "first"
        assert json.loads(session.call("second__get-env").text)["WHO"] == "second"


def test_the_command_line_lists_and_calls(core: Core, files: Path) -> None:
    note = files / "note.txt"
    note.write_text("Read from the command line")
    core.run("connector", "grant", "files", "--group", "admins")
    assert "read_text_file" in core.run("tools", "--json")
    printed = core.run("call", "files.read_text_file", json.dumps({"path": str(note)}))
    assert "Read from the command line" in printed
