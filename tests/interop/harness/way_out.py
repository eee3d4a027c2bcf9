"""Runs a command in a new network namespace, where one port on loopback leads to a Unix socket.

unshare --map-root-user --net python -m harness.way_out PORT SOCKET COMMAND…
"""

import fcntl
import signal
import socket
import struct
import subprocess
import sys

import anyio
from anyio.abc import ByteStream

from harness.network import accepting, on_port, splice

SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def main(port: str, path: str, *command: str) -> int:
    async def forward(client: ByteStream) -> None:
        await splice(client, await anyio.connect_unix(path))

    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with accepting(on_port(int(port)), forward), subprocess.Popen(command) as process:
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        return process.wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
