"""The official conformance suite passes through Mesh, with the Python SDK's fixture behind it."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import pods, servers
from harness.core import Core, Token
from harness.processes import NODE, PATIENCE, Command, free_port

SUITE = servers.PACKAGES / "conformance/dist/index.js"
PROXY: Command = [NODE, servers.HERE / "token_proxy.ts"]


@pytest.fixture(params=["http", "pod"])
def fixture(request: pytest.FixtureRequest, core: Core, alice: Token) -> Iterator[None]:
    """The connector `fixture`, which Core dials, or which dials Core through `mesh pod run`."""
    with servers.conformance_fixture() as url:
        if request.param == "http":
            core.add_connector("fixture", "--url", url)
            yield
        else:
            with pods.online(core, "fixture", [*pods.RUN, "--url", url]):
                yield


@pytest.mark.usefixtures("fixture")
@pytest.mark.parametrize(("revision", "required"), [("2025-11-25", 30), ("2026-07-28", 37)])
def test_every_required_scenario_passes(
    core: Core, alice: Token, tmp_path: Path, revision: str, required: int
) -> None:
    with servers.listening(
        PROXY, free_port(), "/mcp/c/fixture", CORE=core.url, TOKEN=alice.secret
    ) as url:
        suite = subprocess.run(
            [NODE, SUITE, "server", "--url", url, "--requirements", revision],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            text=True,
            timeout=5 * PATIENCE,
            check=False,
        )
    print(suite.stdout)
    assert suite.returncode == 0
    summary = suite.stdout.partition("=== SUMMARY ===")[2]
    passed = set(re.findall(r"^✓ (\S+): [1-9]\d* passed, 0 failed", summary, re.MULTILINE))
    unscored = set(re.findall(r"^  . (\S+) \(", summary, re.MULTILINE))
    assert len(passed - unscored) == required
