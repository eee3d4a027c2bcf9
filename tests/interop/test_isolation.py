"""Two users who call one upstream at once never see each other's progress, logs or questions.

The tool `overlap` sends all three only while both calls are under way.
"""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import pytest

from harness import servers
from harness.core import Core, Token
from harness.people import NEW, OLD, Person

pytestmark = pytest.mark.anyio

type Overlap = Callable[[], Awaitable[list[tuple[Person, str]]]]


@pytest.fixture(params=[(OLD, OLD), (OLD, NEW), (NEW, NEW)], ids=["old", "mixed", "new"])
def overlap(request: pytest.FixtureRequest, core: Core, alice: Token, tmp_path: Path) -> Overlap:
    """Has Alice and Bob call at once, and gives each of them with their call's text."""
    core.run("user", "add", "bob", "--group", "team")
    bob = core.create_token("bob")
    folder = tmp_path / "meeting"
    folder.mkdir()

    async def call(name: str, token: Token, era: str) -> tuple[Person, str]:
        person = Person(name)
        async with person.connect(core.mcp_url, token.secret, era) as client:
            return person, await person.call(client, "overlap", who=name, folder=str(folder))

    return lambda: asyncio.gather(*map(call, ["alice", "bob"], [alice, bob], request.param))


def assert_each_has_their_own(calls: list[tuple[Person, str]]) -> None:
    for person, text in calls:
        assert person.progress == [f"progress for {person.name}"]
        assert person.logs == [f"log for {person.name}"]
        assert person.questions == [f"question for {person.name}"]
        assert text == f"answered by {person.name}"


async def test_a_shared_http_server_ties_each_to_its_request(core: Core, overlap: Overlap) -> None:
    with servers.over_http(servers.OLD_ONLY) as url:
        core.add_connector("old", "--sessions", "shared", "--url", url)
        assert_each_has_their_own(await overlap())


async def test_a_process_for_each_user_keeps_them_apart(core: Core, overlap: Overlap) -> None:
    core.add_connector("old", "--sessions", "per-user", "--", *servers.OLD_ONLY)
    assert_each_has_their_own(await overlap())


async def test_a_shared_process_relays_only_what_names_its_call(
    core: Core, overlap: Overlap
) -> None:
    core.add_connector("old", "--sessions", "shared", "--", *servers.OLD_ONLY)
    for person, text in await overlap():
        assert person.progress == [f"progress for {person.name}"]
        assert person.logs == []
        assert person.questions == []
        assert text == "answered by nobody"
