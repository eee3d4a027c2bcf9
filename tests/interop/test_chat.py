"""The official OpenAI client holds a streamed chat in which a scripted model uses real tools."""

from collections.abc import Iterator
from pathlib import Path

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionFunctionToolParam

from harness.core import Core, Token
from harness.scripted_model import USAGE, ScriptedModel, call, say, serving


@pytest.fixture
def model(core: Core) -> Iterator[ScriptedModel]:
    with serving() as model:
        core.run("model", "add", "scripted", "--url", model.url)
        yield model


def chat(core: Core, token: Token, *tools: ChatCompletionFunctionToolParam) -> ChatCompletion:
    """Streams a chat, and returns the reply as the client put it together."""
    with (
        core.openai(token) as client,
        client.chat.completions.stream(
            model="scripted",
            messages=[{"role": "user", "content": "When is the launch?"}],
            tools=tools or openai.omit,
            stream_options={"include_usage": True},
        ) as stream,
    ):
        return stream.get_final_completion()


def test_the_model_uses_a_real_tool(
    core: Core, alice: Token, files: Path, model: ScriptedModel
) -> None:
    plan = files / "plan.txt"
    plan.write_text("Launch: 14 March")
    model.script = [call("read_text_file", path=str(plan)), say("The launch is on 14 March.")]

    completion = chat(core, alice)

    [choice] = completion.choices
    assert choice.message.content == "The launch is on 14 March."
    assert not choice.message.tool_calls
    assert choice.finish_reason == "stop"
    assert completion.usage
    assert completion.usage.total_tokens == 2 * USAGE["total_tokens"]

    first, second = model.requests
    assert "read_text_file" in [tool["function"]["name"] for tool in first["tools"]]
    asked, answered = second["messages"][-2:]
    assert answered["role"] == "tool"
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert "Launch: 14 March" in answered["content"]


@pytest.mark.usefixtures("files")
def test_the_clients_own_tool_is_handed_back(
    core: Core, alice: Token, model: ScriptedModel
) -> None:
    model.script = [call("open_calendar", month="March")]

    completion = chat(core, alice, {"type": "function", "function": {"name": "open_calendar"}})

    [choice] = completion.choices
    assert choice.finish_reason == "tool_calls"
    [handed_back] = choice.message.tool_calls or []
    assert handed_back.type == "function"
    assert handed_back.function.name == "open_calendar"
    assert handed_back.function.arguments == '{"month": "March"}'


@pytest.mark.usefixtures("files")
def test_a_user_outside_the_group_is_offered_no_tools(core: Core, model: ScriptedModel) -> None:
    model.script = [say("I cannot tell.")]

    completion = chat(core, core.add_member("bob", "visitors"))

    assert completion.choices[0].message.content == "I cannot tell."
    [request] = model.requests
    assert "tools" not in request


def test_a_revoked_token_never_reaches_the_model(
    core: Core, alice: Token, model: ScriptedModel
) -> None:
    core.run("token", "revoke", alice.id)
    with pytest.raises(openai.AuthenticationError):
        chat(core, alice)
    assert model.requests == []


@pytest.mark.usefixtures("model")
def test_models_are_listed(core: Core, alice: Token) -> None:
    with core.openai(alice) as client:
        assert [listed.id for listed in client.models.list()] == ["scripted"]
