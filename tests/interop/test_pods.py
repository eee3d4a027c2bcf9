"""`mesh pod run` brings an unmodified server to Core from behind a firewall or a proxy."""

import socket
import sys
from base64 import b64encode
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from harness import clients, network, pods, scripted_model, servers
from harness.core import Core, Token, serving
from harness.processes import ROOT, Command, free_port
from harness.scripted_model import ScriptedModel, call, say

PLAN = "Launch: 14 March"


@pytest.fixture
def plan(tmp_path: Path) -> Path:
    plan = tmp_path / "files/plan.txt"
    plan.parent.mkdir()
    plan.write_text(PLAN)
    return plan


def assert_clients_read(plan: Path, core: Core, alice: Token) -> None:
    for connect in (clients.typescript, clients.python):
        with connect(core.mcp_url, alice.secret) as session:
            assert session.call("read_text_file", path=str(plan)).text == PLAN


def assert_a_chat_reads(plan: Path, core: Core, alice: Token, model: ScriptedModel) -> None:
    model.script += [call("read_text_file", path=str(plan)), say("On 14 March.")]
    with (
        core.openai(alice) as client,
        client.chat.completions.stream(
            model="scripted", messages=[{"role": "user", "content": "When is the launch?"}]
        ) as stream,
    ):
        assert stream.get_final_completion().choices[0].message.content == "On 14 March."
    result = model.requests[-1]["messages"][-1]
    assert result["role"] == "tool"
    assert PLAN in result["content"]


def assert_nothing_gets_in(pid: int, port: int) -> None:
    """Something listens on the port in the process's namespace, and no way leads there."""

    def table(name: str) -> list[list[str]]:
        return [line.split() for line in Path(f"/proc/{pid}/net/{name}").read_text().splitlines()]

    listening = [row[1] for row in table("tcp") if row[3] == "0A"]
    assert listening == [f"0100007F:{port:04X}"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((network.LOOPBACK, port))
    # Some kernels put idle tunnel devices into every namespace, so look at routes, not devices.
    assert table("route")[1:] == []
    assert {row[-1] for row in table("ipv6_route")} <= {"lo"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has network namespaces")
def test_a_pod_behind_a_firewall_answers_and_comes_back_unaided(tmp_path: Path, plan: Path) -> None:
    with ExitStack() as stack:
        model = stack.enter_context(scripted_model.serving())
        # pytest's folders are too deep for the name of a Unix socket.
        wire = Path(stack.enter_context(TemporaryDirectory())) / "wire"
        first_core, first_link = stack.enter_context(ExitStack()), stack.enter_context(ExitStack())

        core = first_core.enter_context(serving(tmp_path))
        core.run("model", "add", "scripted", "--url", model.url)
        alice, inner_port = core.add_member("alice", "team"), free_port()
        first_link.enter_context(network.link(wire, core.port))
        command: Command = [
            *("unshare", "--map-root-user", "--net"),
            *(sys.executable, "-m", "harness.way_out", str(inner_port), wire),
            *(*pods.RUN, "--", *servers.filesystem(plan.parent)),
        ]
        pod = stack.enter_context(
            pods.started(
                command,
                f"http://127.0.0.1:{inner_port}",
                core.provision("files"),
                PYTHONPATH=str(ROOT / "tests/interop"),
            )
        )

        def assert_it_answers() -> None:
            pod.await_state(core, "files")
            assert_a_chat_reads(plan, core, alice, model)
            assert_clients_read(plan, core, alice)

        assert_it_answers()
        assert_nothing_gets_in(pod.process.pid, inner_port)

        first_link.close()
        pod.await_state(core, "files", "offline")
        pod.await_log("connecting again")
        stack.enter_context(network.link(wire, core.port))
        assert_it_answers()

        first_core.close()
        stack.enter_context(serving(tmp_path, core.port))
        assert_it_answers()


def test_a_pod_goes_through_a_proxy_and_trusts_only_the_ca_it_is_given(
    core: Core, alice: Token, tmp_path: Path, plan: Path
) -> None:
    # Only the proxy knows this name. A pod would not use one for an address on loopback.
    url = "https://mesh.test"
    core.run("settings", "set", "public_url", url)
    ca, context = network.private_ca(tmp_path, "mesh.test")
    token, command = core.provision("files"), [*pods.RUN, "--", *servers.filesystem(plan.parent)]

    with ExitStack() as stack:
        stack.enter_context(network.tls_front(front := free_port(), context, core.port))
        heads = stack.enter_context(network.connect_proxy(port := free_port(), front))
        proxy = f"http://pod:sesame@127.0.0.1:{port}"

        with pods.started(command, url, token, HTTPS_PROXY=proxy) as pod:
            pod.await_log("invalid peer certificate")
            assert core.json("connector", "show", "files")["state"] == "offline"

        heads.clear()
        with pods.started(command, url, token, HTTPS_PROXY=proxy, MESH_CA_FILE=str(ca)) as pod:
            pod.await_state(core, "files")
            assert_clients_read(plan, core, alice)

    assert heads[-1].startswith("CONNECT mesh.test:443 ")
    assert f"Basic {b64encode(b'pod:sesame').decode()}" in heads[-1]
    assert token not in heads[-1]
