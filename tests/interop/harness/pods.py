"""Pods as processes, and their presence at Core."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from harness.core import BINARY, Core
from harness.processes import Command, Process, running, wait_until

RUN: Command = [BINARY, "pod", "run"]


@dataclass(frozen=True)
class Pod:
    process: Process
    log: Path

    def await_state(self, core: Core, name: str, state: str = "online") -> None:
        wait_until(self.process, lambda: core.json("connector", "show", name)["state"] == state)

    def await_log(self, text: str) -> None:
        wait_until(self.process, lambda: text in self.log.read_text())


@contextmanager
def started(command: Command, url: str, token: str, **env: str) -> Iterator[Pod]:
    """Runs a pod with none of the caller's proxies or authorities."""
    env |= {"PATH": os.environ["PATH"], "MESH_URL": url, "MESH_POD_TOKEN": token}
    with NamedTemporaryFile("w") as stderr:
        log = Path(stderr.name)
        try:
            with running(command, env=env, stderr=stderr.file) as process:
                yield Pod(process, log)
        finally:
            print(log.read_text())


@contextmanager
def online(core: Core, name: str, command: Command) -> Iterator[Pod]:
    """Provisions a pod for the group `team`, runs it, and waits until it answers."""
    with started(command, core.url, core.provision(name)) as pod:
        pod.await_state(core, name)
        yield pod
