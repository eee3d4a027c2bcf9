"""`mesh setup` gives a client a configuration that works, and takes it back."""

import json
import re
import stat
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from harness import clients, servers
from harness.core import BINARY, Core, Token, environment, serving
from harness.processes import PATIENCE

CONFIG = "Library/Application Support" if sys.platform == "darwin" else ".config"
FILES = {
    "claude-code": ".claude.json",
    "claude-desktop": f"{CONFIG}/Claude/claude_desktop_config.json",
    "cursor": ".cursor/mcp.json",
    "vscode": f"{CONFIG}/Code/User/mcp.json",
}


def command(*more: str) -> dict[str, Any]:
    program, *arguments = map(str, servers.OLD_ONLY)
    return {"command": program, "args": [*arguments, *more]}


def parsed(file: Path) -> Any:
    return json.loads(re.sub(r"// .*|/\*.*?\*/", "", file.read_text()))


def tokens(core: Core) -> list[Any]:
    return [token for token in core.json("token", "list") if "setup" in (token["label"] or "")]


def setup(core: Core, file: Path, action: str, client: str = "vscode") -> Any:
    return core.json("setup", client, "--user", "alice", "--file", str(file), action)


@pytest.fixture
def file(core: Core, alice: Token, tmp_path: Path) -> Path:
    """VS Code's file, of whose three servers Mesh serves Alice only `served`."""
    file = tmp_path / "mcp.json"
    for name, grant in [("served", ["--grant-group", "team"]), ("withheld", [])]:
        file.write_text(json.dumps({"servers": {name: command(name)}}))
        core.run("connector", "import", file, *grant)
    file.write_text(f"""{{
  // my servers
  "servers": {{
    // the first
    "served": {{ /* inside */ {json.dumps(command("served"))[1:]}, // beside
    "withheld": {json.dumps(command("withheld"))}, // not for everyone
    "own": {json.dumps(command("served") | {"env": {"ACCOUNT": "other"}})}
  }},
  "inputs": [ ]
}}
""")
    return file


@pytest.mark.parametrize("client", FILES)
def test_each_client_gets_a_file_that_works(
    core: Core, alice: Token, tmp_path: Path, client: str
) -> None:
    core.add_connector("old", "--", *servers.OLD_ONLY)
    core.run("setup", client, "--user", "alice", "--write")
    file = tmp_path / "home" / FILES[client]
    entry = parsed(file)["servers" if client == "vscode" else "mcpServers"]["mesh"]
    if client == "claude-desktop":
        assert Path(entry["command"]).is_absolute()
        opened = clients.typescript_over(["stdio", entry["command"], *entry["args"]], entry["env"])
    else:
        token = entry["headers"]["Authorization"].removeprefix("Bearer ")
        opened = clients.typescript(entry["url"], token)
    with opened as session:
        assert session.call("elicit").text == "Hello, alice"
    assert [(token["user"], token["kind"]) for token in tokens(core)] == [("alice", "tools")]

    core.run("setup", client, "--undo")
    assert not file.exists()
    assert tokens(core) == []


def test_a_large_catalog_is_searched(core: Core, alice: Token) -> None:
    def url(*flags: str) -> str:
        printed = core.run("setup", "cursor", "--user", "alice", *flags)
        return str(json.loads(printed)["mcpServers"]["mesh"]["url"])

    for number in range(5):
        # This server has 14 tools, so the fifth takes Alice past 64.
        assert url() == f"{core.url}/mcp/all"
        core.add_connector(f"files{number}", "--", *servers.filesystem(core.data.parent))
    assert url() == f"{core.url}/mcp"
    assert url("--endpoint", "/mcp/all") == f"{core.url}/mcp/all"


def test_only_what_mesh_serves_is_replaced(core: Core, file: Path) -> None:
    original = file.read_text()
    report = setup(core, file, "--write")
    assert [entry["action"] for entry in report["entries"]] == ["replaced", "kept", "kept"]
    assert list(parsed(file)["servers"]) == ["withheld", "own", "mesh"]
    for kept in ["// my servers", "// the first", "// not for everyone", '"inputs": [ ]']:
        assert kept in file.read_text()
    backup = Path(report["backup"])
    assert backup.read_text() == original
    assert {stat.S_IMODE(path.stat().st_mode) for path in [file, backup]} == {0o600}

    written = file.read_text()
    setup(core, file, "--write")
    assert (file.read_text(), backup.read_text(), len(tokens(core))) == (written, original, 1)

    for _ in range(2):
        setup(core, file, "--undo")
        assert (file.read_text(), tokens(core)) == (original, [])


def test_undo_keeps_the_edits_made_since(core: Core, file: Path) -> None:
    original = parsed(file)["servers"]
    setup(core, file, "--write")
    file.write_text(file.read_text().replace('"own":', '// new\n"renamed":'))
    core.run("connector", "grant", "withheld", "--group", "team")
    setup(core, file, "--write")
    assert list(parsed(file)["servers"]) == ["renamed", "mesh"]

    setup(core, file, "--undo")
    original["renamed"] = original.pop("own")
    assert parsed(file)["servers"] == original
    for kept in ["// new", "/* inside */", "// beside", "// not for everyone"]:
        assert kept in file.read_text()


def test_a_revoked_token_is_replaced(core: Core, file: Path) -> None:
    setup(core, file, "--write")
    [first] = tokens(core)
    core.run("token", "revoke", first["id"])
    setup(core, file, "--write")
    assert len(tokens(core)) == 1


def test_a_projects_servers_are_replaced_behind_a_link(
    core: Core, alice: Token, tmp_path: Path
) -> None:
    real, link = tmp_path / "dotfile.json", tmp_path / ".claude.json"
    real.write_text(json.dumps({"projects": {str(tmp_path): {"mcpServers": {"a": command()}}}}))
    link.symlink_to(real)
    core.run("connector", "import", link, "--grant-group", "team")
    setup(core, link, "--write", "claude-code")
    assert link.is_symlink()
    assert parsed(real)["projects"] == {str(tmp_path): {"mcpServers": {}}}
    assert list(parsed(real)["mcpServers"]) == ["mesh"]


def test_a_user_who_is_no_admin_only_adds_mesh(core: Core, alice: Token, file: Path) -> None:
    env = environment(core.data) | {"MESH_URL": core.url, "MESH_TOKEN": alice.secret}
    arguments: list[str | Path] = [BINARY, "setup", "vscode", "--file", file, "--write"]
    subprocess.run(arguments, env=env, timeout=PATIENCE, check=True)
    assert list(parsed(file)["servers"]) == ["served", "withheld", "own", "mesh"]


@pytest.mark.parametrize(
    "text", ['{"servers": {', "[]", '{"servers": {"mesh": {"command": "another"}}}']
)
def test_a_file_that_cannot_take_mesh_is_left_alone(
    core: Core, alice: Token, tmp_path: Path, text: str
) -> None:
    file = tmp_path / "mcp.json"
    file.write_text(text)
    with pytest.raises(subprocess.CalledProcessError):
        setup(core, file, "--write")
    assert (file.read_text(), tokens(core)) == (text, [])


def test_undo_restores_the_file_while_core_is_down(tmp_path: Path) -> None:
    file = tmp_path / "mcp.json"
    file.write_text("{}")
    with serving(tmp_path) as core:
        core.run("setup", "cursor", "--file", file, "--write")
    with pytest.raises(subprocess.CalledProcessError):
        core.run("setup", "cursor", "--file", file, "--undo")
    assert file.read_text() == "{}"
    with serving(tmp_path) as core:
        core.run("setup", "cursor", "--file", file, "--undo")
        assert tokens(core) == []
