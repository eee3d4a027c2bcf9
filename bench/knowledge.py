#!/usr/bin/env python3
"""Measures the knowledge base through Core's HTTP API. docs/knowledge.md describes the method.

Each measurement starts its own Core, on SQLite in a temporary folder, and prints lines of JSON.
Needs Linux, for CPU times.
"""

import argparse
import gzip
import http.client
import json
import math
import os
import random
import statistics
import subprocess
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

BASE = "/api/kb-manager/knowledge-bases/measured"
DIMENSIONS = 384

Json = dict[str, Any]


class Core:
    def __init__(self, mesh: str, folder: Path) -> None:
        self.mesh, self.folder = mesh, folder
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("MESH_")}
        self.env["MESH_DATA"] = str(folder / "data")
        self.start()

    def start(self) -> None:
        # In a session of its own, as a service is, so that priorities rank only its own threads.
        serve = [self.mesh, "serve", "--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            serve, env=self.env, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self.process.stdout
        url = next(
            word
            for line in self.process.stdout
            for word in line.split()
            if word.startswith(b"http://")
        )
        self.address = url.decode().split("/")[2]
        self.token = (self.folder / "data" / "admin.token").read_text().strip()
        self.connection = http.client.HTTPConnection(self.address)

    def stop(self) -> None:
        self.connection.close()
        self.process.terminate()
        self.process.wait()

    def run(self, *arguments: str) -> None:
        subprocess.run([self.mesh, *arguments], env=self.env, check=True, stdout=subprocess.DEVNULL)

    def ask(self, method: str, path: str, body: object = None) -> Any:
        encoded = None if body is None else json.dumps(body).encode()
        self.connection.request(method, path, encoded, {"Authorization": f"Bearer {self.token}"})
        response = self.connection.getresponse()
        answer = json.load(response)
        if response.status >= 300:
            raise SystemExit(f"{method} {path}: {answer}")
        return answer

    def search(self, query: str, limit: int) -> Any:
        call = {
            "address": "knowledge.search_knowledge_base",
            "arguments": {"query": query, "limit": limit},
        }
        return self.ask("POST", "/api/tools/call", call)["structuredContent"]

    def await_vectors(self) -> Any:
        while (stats := self.ask("GET", f"{BASE}/stats"))["lexicalOnly"]:
            time.sleep(1)
        return stats

    def cpu(self) -> float:
        """Seconds, over all threads. This is the id that Linux gives a process's CPU clock."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def resident_mib(self) -> int:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") >> 20

    @contextmanager
    def timed(self, what: str) -> Iterator[Json]:
        figures: Json = {"what": what}
        wall, cpu = time.monotonic(), self.cpu()
        yield figures
        report(
            figures | {"wallSeconds": time.monotonic() - wall, "coreCpuSeconds": self.cpu() - cpu}
        )


@contextmanager
def fresh_core(mesh: str, embeddings: str) -> Iterator[Core]:
    with tempfile.TemporaryDirectory() as folder:
        core = Core(mesh, Path(folder))
        try:
            core.run("settings", "set", "search.embeddings", embeddings)
            core.run("kb", "create", "measured", "--grant-group", "admins")
            yield core
        finally:
            core.stop()


def report(figures: Json) -> None:
    rounded = {
        key: round(value, 4) if isinstance(value, float) else value
        for key, value in figures.items()
    }
    print(json.dumps(rounded), flush=True)


def ndcg(core: Core, queries: list[Json]) -> float:
    """Of the first ten documents among the passages that are found."""
    total = 0.0
    for query in queries:
        found = list(
            dict.fromkeys(hit["sourceUri"] for hit in core.search(query["text"], 50)["results"])
        )
        gain = sum(
            1 / math.log2(rank + 2) for rank, id in enumerate(found[:10]) if id in query["right"]
        )
        total += gain / sum(1 / math.log2(rank + 2) for rank in range(min(10, len(query["right"]))))
    return total / len(queries)


def latency(core: Core, queries: list[Json]) -> Json:
    walls, cpus = [], []
    for query in queries:
        wall, cpu = time.monotonic(), core.cpu()
        found = core.search(query["text"], 10)
        walls.append(time.monotonic() - wall)
        cpus.append(core.cpu() - cpu)
        assert "lexicalOnly" not in found, found
    return {
        "wallMsMedian": statistics.median(walls) * 1000,
        "coreCpuMsMedian": statistics.median(cpus) * 1000,
        "coreCpuMsP99": statistics.quantiles(cpus, n=100)[-1] * 1000,
        "residentMiB": core.resident_mib(),
    }


def post_each(core: Core, data: Json) -> None:
    for one in data["documents"]:
        core.ask(
            "POST",
            f"{BASE}/documents",
            {"title": one["title"], "sourceUri": one["id"], "content": one["text"]},
        )


def is_searchable(core: Core, data: Json) -> bool:
    """The last document, by its title."""
    title = data["documents"][-1]["title"]
    return any(hit["title"] == title.strip() for hit in core.search(title, 10)["results"])


def ingest(options: argparse.Namespace, data: Json) -> None:
    with fresh_core(options.mesh, options.embeddings) as core:
        files = core.folder / "files"
        files.mkdir()
        for number, one in enumerate(data["documents"]):
            (files / f"{number:07}.md").write_text(f"# {one['title']}\n\n{one['text']}\n")
        for what in ["mesh kb add, until searchable", "the same, with nothing changed"]:
            with core.timed(what):
                core.run("kb", "add", "measured", str(files))
                assert is_searchable(core, data)
    with (
        fresh_core(options.mesh, options.embeddings) as core,
        core.timed("a POST for each, until searchable"),
    ):
        post_each(core, data)
        assert is_searchable(core, data)


def quality(options: argparse.Namespace, data: Json) -> None:
    with fresh_core(options.mesh, "none") as core:
        post_each(core, data)
        report({"what": "words alone", "ndcgAt10": ndcg(core, data["queries"])})
        with core.timed("embedding") as figures:
            core.run("settings", "set", "search.embeddings", options.embeddings)
            figures["passages"] = core.await_vectors()["chunkCount"]
        report(
            {"what": "joined", "ndcgAt10": ndcg(core, data["queries"])}
            | latency(core, data["queries"])
        )


class Synthetic(BaseHTTPRequestHandler):
    """An embeddings endpoint that gives each text one of a few random vectors."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    vectors = tuple(
        json.dumps(random.Random(seed).choices(range(-9, 10), k=DIMENSIONS)) for seed in range(1024)
    )

    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        chosen = (self.vectors[zlib.crc32(text.encode()) % len(self.vectors)] for text in texts)
        items = ",".join(
            f'{{"index":{at},"embedding":{vector}}}' for at, vector in enumerate(chosen)
        )
        body = f'{{"data":[{items}]}}'.encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def scale(options: argparse.Namespace, data: Json) -> None:
    endpoint = ThreadingHTTPServer(("127.0.0.1", 0), Synthetic)
    threading.Thread(target=endpoint.serve_forever, daemon=True).start()
    sections = [f"# {one['title']}\n\n{one['text']}\n\n" for one in data["documents"]]
    with fresh_core(options.mesh, f"http://127.0.0.1:{endpoint.server_port}/v1") as core:
        added = 0
        for passages in options.passages:
            while core.ask("GET", f"{BASE}/stats")["chunkCount"] < passages:
                text = "".join(sections[at % len(sections)] for at in range(added, added + 500))
                document = {
                    "title": f"From {added}",
                    "contentType": "text/markdown",
                    "content": text,
                }
                core.ask("PATCH", f"{BASE}/documents", [document])
                added += 500
            stats = core.await_vectors()
            report(
                {"what": "search", "passages": stats["chunkCount"]} | latency(core, data["queries"])
            )
            core.stop()
            core.start()
            with core.timed("after a restart, until all is in memory"):
                core.await_vectors()


def main() -> None:
    measurements = {"ingest": ingest, "quality": quality, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("data", type=Path, help="JSON with documents and queries, gzipped or not")
    parser.add_argument("--mesh", default="target/release/mesh", help="the binary")
    parser.add_argument("--embeddings", default="hub", help="the setting search.embeddings")
    parser.add_argument(
        "--passages", type=int, nargs="+", default=[100_000, 1_000_000], help="for scale"
    )
    options = parser.parse_args()
    raw = options.data.read_bytes()
    measurements[options.measurement](
        options, json.loads(gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw)
    )


if __name__ == "__main__":
    main()
