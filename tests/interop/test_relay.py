"""Everything that MCP carries crosses Mesh, between clients and servers of either era."""

from collections.abc import Iterator
from contextlib import ExitStack

import anyio
import pytest
from mcp import types

from harness import clients, servers
from harness.core import Core, Token
from harness.people import NEW, OLD, Person, eventually
from harness.processes import PATIENCE

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")]

DOCUMENT = "demo://resource/static/document/architecture.md"
TASK = "simulate-research-query"


@pytest.fixture(params=["old-stdio", "old-http", "new-stdio", "new-http"])
def asker(request: pytest.FixtureRequest, core: Core, alice: Token) -> Iterator[None]:
    """A server of one era alone, whose tools ask questions."""
    era, transport = request.param.split("-")
    server = servers.OLD_ONLY if era == "old" else servers.NEW_ONLY
    with ExitStack() as stack:
        if transport == "http":
            core.add_connector("asker", "--url", stack.enter_context(servers.over_http(server)))
        else:
            core.add_connector("asker", "--", *server)
        yield


@pytest.fixture
def everything(core: Core, alice: Token) -> None:
    core.add_connector("everything", "--", *servers.everything())


@pytest.mark.usefixtures("asker")
async def test_questions_reach_a_new_client(core: Core, alice: Token) -> None:
    person = Person("alice")
    async with person.connect(core.mcp_url, alice.secret, NEW) as client:
        assert await person.call(client, "elicit") == "Hello, alice"
        assert await person.call(client, "sample") == "Hello, alice's model"
    assert person.questions == ["Who?"]


@pytest.mark.usefixtures("asker")
def test_questions_reach_an_old_client(core: Core, alice: Token) -> None:
    with clients.typescript(core.mcp_url, alice.secret) as session:
        assert session.call("elicit").text == "Hello, alice"
        assert session.call("sample").text == "Hello, alice's model"


async def test_a_server_on_the_sse_transport_is_reached(core: Core, alice: Token, era: str) -> None:
    person = Person("alice")
    with servers.everything_over_sse() as url:
        core.add_connector("everything", "--url", url)
        async with person.connect(core.mcp_url, alice.secret, era) as client:
            assert await person.call(client, "echo", message="hi") == "Echo: hi"
            await person.call(client, "trigger-long-running-operation", duration=0.2, steps=2)
            assert "alice" in await person.call(client, "trigger-elicitation-request")
            await eventually(lambda: len(person.progress) == 2)


@pytest.mark.usefixtures("everything")
async def test_prompts_are_listed_completed_and_filled(core: Core, alice: Token, era: str) -> None:
    name = "completable-prompt"
    async with Person("alice").connect(core.mcp_url, alice.secret, era) as client:
        assert name in [prompt.name for prompt in (await client.list_prompts()).prompts]
        completed = await client.complete(
            types.PromptReference(name=name),
            {"name": "name", "value": "E"},
            {"department": "Sales"},
        )
        assert completed.completion.values == ["Eve"]
        prompt = await client.get_prompt(name, {"department": "Sales", "name": "Eve"})
        assert "promote Eve to the head of the Sales team" in prompt.model_dump_json()


@pytest.mark.usefixtures("everything")
async def test_resources_are_listed_completed_and_read(core: Core, alice: Token, era: str) -> None:
    template = "demo://resource/dynamic/text/{resourceId}"
    async with Person("alice").connect(core.mcp_url, alice.secret, era) as client:
        assert DOCUMENT in [resource.uri for resource in (await client.list_resources()).resources]
        assert "Architecture" in (await client.read_resource(DOCUMENT)).model_dump_json()

        templates = (await client.list_resource_templates()).resource_templates
        assert template in [listed.uri_template for listed in templates]
        completed = await client.complete(
            types.ResourceTemplateReference(uri=template), {"name": "resourceId", "value": "7"}
        )
        assert completed.completion.values == ["7"]
        read = await client.read_resource(template.format(resourceId=7))
        assert "Resource 7" in read.model_dump_json()


@pytest.mark.usefixtures("everything")
async def test_an_old_client_hears_of_a_changed_resource(core: Core, alice: Token) -> None:
    person = Person("alice")
    async with person.connect(core.mcp_url, alice.secret, OLD) as client:
        await client.subscribe_resource(DOCUMENT)
        await person.call(client, "toggle-subscriber-updates")
        await eventually(lambda: DOCUMENT in person.updated())


@pytest.mark.usefixtures("everything")
async def test_a_new_client_hears_of_a_changed_resource(core: Core, alice: Token) -> None:
    person = Person("alice")
    async with (
        person.connect(core.mcp_url, alice.secret, NEW) as client,
        client.listen(resource_subscriptions=[DOCUMENT]) as events,
    ):
        await person.call(client, "toggle-subscriber-updates")
        with anyio.fail_after(PATIENCE):
            assert getattr(await anext(events), "uri", None) == DOCUMENT


@pytest.mark.usefixtures("everything")
async def test_a_plain_client_calls_a_tool_that_needs_a_task(
    core: Core, alice: Token, era: str
) -> None:
    person = Person("alice")
    async with person.connect(core.mcp_url, alice.secret, era) as client:
        assert "Research Report: tides" in await person.call(client, TASK, topic="tides")


@pytest.mark.usefixtures("everything")
def test_a_client_follows_a_task_to_its_result(core: Core, alice: Token) -> None:
    with clients.typescript(core.mcp_url, alice.secret) as session:
        answer, steps = session.call_as_task(TASK, topic="tides")
    assert steps[:2] == ["taskCreated", "taskStatus"]
    assert "Research Report: tides" in answer.text
