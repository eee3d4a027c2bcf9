"""Grants and tokens decide what a real client reaches, from one request to the next."""

from pathlib import Path

import pytest

from harness.clients import Connect, Refused, Session
from harness.core import Core, Token

UNKNOWN_TOOL = -32602
UNAUTHORIZED = 401


def assert_writes(session: Session, file: Path) -> None:
    session.call("write_file", path=str(file), content="written")
    assert file.read_text() == "written"


def assert_cannot_write(session: Session, file: Path, code: int) -> None:
    with pytest.raises(Refused) as refused:
        session.call("write_file", path=str(file), content="written")
    assert refused.value.code == code
    assert not file.exists()


def test_a_user_outside_the_group_sees_and_calls_nothing(
    core: Core, files: Path, connect: Connect
) -> None:
    bob = core.add_member("bob", "visitors")
    with connect(core.mcp_url, bob.secret) as session:
        assert session.tools() == {}
        assert_cannot_write(session, files / "bob.txt", UNKNOWN_TOOL)


def test_a_grant_ends_and_begins_with_the_next_request(
    core: Core, alice: Token, files: Path, connect: Connect
) -> None:
    with connect(core.mcp_url, alice.secret) as session:
        assert_writes(session, files / "granted.txt")

        core.run("connector", "revoke", "files", "--group", "team")
        assert_cannot_write(session, files / "revoked.txt", UNKNOWN_TOOL)
        assert session.tools() == {}

        core.run("connector", "grant", "files", "--group", "team")
        assert_writes(session, files / "granted-again.txt")


def test_a_revoked_token_fails_on_the_next_request(
    core: Core, alice: Token, files: Path, connect: Connect
) -> None:
    spare = core.create_token("alice")
    with connect(core.mcp_url, alice.secret) as session:
        assert_writes(session, files / "valid.txt")
        core.run("token", "revoke", alice.id)
        assert_cannot_write(session, files / "revoked.txt", UNAUTHORIZED)
    with connect(core.mcp_url, spare.secret) as session:
        assert_writes(session, files / "spare.txt")
