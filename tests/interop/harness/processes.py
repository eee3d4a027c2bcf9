"""Child processes that always end, and waits that always have a deadline."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

ROOT = Path(__file__).parents[3]
TOOLS = ROOT / "target/tools"
NODE = TOOLS / "programs/bin/node"
PATIENCE = 60
"""Seconds that anything may take. Only a failure waits this long."""

type Command = Sequence[str | Path]
type Process = subprocess.Popen[str]


@contextmanager
def running(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    stdout: IO[str] | int | None = None,
    stderr: IO[str] | None = None,
) -> Iterator[Process]:
    """Runs a program for the length of the block. pytest shows its output if the test fails."""
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


def wait_until[T](process: Process, ready: Callable[[], T | None]) -> T:
    """Polls until `ready` returns something true, and fails at once if the process ends."""
    deadline = time.monotonic() + PATIENCE
    while not (found := ready()):
        assert process.poll() is None, f"{process.args!r} ended with status {process.returncode}"
        assert time.monotonic() < deadline, f"{process.args!r} was not ready in {PATIENCE} s"
        time.sleep(0.02)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
