"""What both peers share: the work that the benchmark describes, and the clock."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TEXT = "hello"


@dataclass
class Task:
    id: str
    deps: list[str]
    script: str
    output: str

    def run(self) -> str:
        """Like a Piflow node, it fails unless its command leaves its file."""
        subprocess.run(["sh", "-c", self.script], check=True)
        Path(self.output).stat()
        return self.output


@dataclass
class Graph:
    """Each task comes after its dependencies."""

    tasks: list[Task]
    jobs: int

    def check(self) -> None:
        if not all(Path(task.output).exists() for task in self.tasks):
            sys.exit("a task did not run")


@dataclass
class Calls:
    calls: int
    server: str

    def check(self, made: int, text: str) -> None:
        if (made, text) != (self.calls, TEXT):
            sys.exit(f"{made} calls gave {text!r}")


def load() -> Graph | Calls:
    work = json.loads(Path(sys.argv[1]).read_text())
    if "calls" in work:
        return Calls(**work)
    return Graph([Task(**task) for task in work["tasks"]], work["jobs"])


@contextmanager
def timed() -> Iterator[None]:
    start = time.perf_counter()
    yield
    Path("seconds").write_text(str(time.perf_counter() - start))


class Echo:
    """The least that an MCP client can be, so that a peer does not pay for an SDK."""

    def __init__(self, server: str) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([server], stdin=pipe, stdout=pipe, text=True)
        self.calls = 0
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        self._request(0, "initialize", hello)
        self._send({"method": "notifications/initialized"})

    def call(self, text: str) -> str:
        self.calls += 1
        params = {"name": "echo", "arguments": {"text": text}}
        return str(self._request(self.calls, "tools/call", params)["structuredContent"]["text"])

    def close(self) -> None:
        self._process.communicate()

    def _request(self, number: int, method: str, params: object) -> Any:
        self._send({"id": number, "method": method, "params": params})
        assert self._process.stdout
        return json.loads(self._process.stdout.readline())["result"]

    def _send(self, message: dict[str, object]) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)
