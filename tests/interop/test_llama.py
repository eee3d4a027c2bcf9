"""A real model, served by llama.cpp, chats through Mesh."""

import json
from collections.abc import Callable, Iterator

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionMessageParam

from harness import servers
from harness.core import Core, Token

type Messages = list[ChatCompletionMessageParam]
type Chat = Callable[[Messages], str]


@pytest.fixture(scope="module")
def llama_url() -> Iterator[str]:
    with servers.llama_server() as url:
        yield url


@pytest.fixture(params=["plain", "streamed"])
def chat(request: pytest.FixtureRequest, core: Core, alice: Token, llama_url: str) -> Chat:
    """Returns the model's answer to Alice, which must have come to its natural end."""
    core.run("model", "add", "smollm2", "--url", llama_url)

    def answer(messages: Messages) -> str:
        completion: ChatCompletion
        with core.openai(alice) as client:
            if request.param == "plain":
                completion = client.chat.completions.create(
                    model="smollm2", messages=messages, temperature=0, max_tokens=100
                )
            else:
                with client.chat.completions.stream(
                    model="smollm2", messages=messages, temperature=0, max_tokens=100
                ) as stream:
                    completion = stream.get_final_completion()
        [choice] = completion.choices
        assert choice.finish_reason == "stop"
        assert not choice.message.tool_calls
        return choice.message.content or ""

    return answer


def test_the_model_answers(chat: Chat) -> None:
    assert "Paris" in chat([{"role": "user", "content": "What is the capital of France?"}])


def test_the_model_uses_a_real_tool(core: Core, chat: Chat) -> None:
    core.add_connector("everything", "--", *servers.everything())
    # A model this small calls a tool only by imitation, and cannot do the sum by itself.
    history = [*example(12, 30), *example(250, 125), *example(6047, 1958)]
    assert "13221" in chat([*history, question(4829, 8392)])


def question(a: int, b: int) -> ChatCompletionMessageParam:
    return {"role": "user", "content": f"Add {a} and {b}."}


def example(a: int, b: int) -> Messages:
    arguments, result = json.dumps({"a": a, "b": b}), f"The sum of {a} and {b} is {a + b}."
    return [
        question(a, b),
        {
            "role": "assistant",
            "tool_calls": [
                {
                    "id": f"call-{a}",
                    "type": "function",
                    "function": {"name": "get-sum", "arguments": arguments},
                }
            ],
        },
        {"role": "tool", "tool_call_id": f"call-{a}", "content": result},
        {"role": "assistant", "content": result},
    ]
