"""A server to measure, on a free loopback port, and a client light enough not to be what is measured."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opverify.types import wire


class Connection:
    def __init__(self, url: str) -> None:
        self._http = http.client.HTTPConnection(url.removeprefix("http://"), timeout=600)

    def call(self, method: str, path: str, body: bytes | None = None, kind: str = wire.JSON) -> tuple[int, Any]:
        self._http.request(method, path, body, {"Content-Type": kind})
        response = self._http.getresponse()
        return response.status, json.loads(response.read() or "null")

    def verify(self, body: bytes, kind: str = wire.JSON) -> None:
        """Only verified work is timed."""
        _, verdict = self.call("POST", "/v1/verify?outputs=false", body, kind)
        if verdict.get("status") != "pass":
            raise SystemExit(f"a case did not pass: {verdict}")


@dataclass
class Server:
    url: str
    pid: int
    environment: dict[str, str]

    def connect(self) -> Connection:
        return Connection(self.url)

    def peak_bytes(self) -> int:
        return memory_of(self.pid, "VmHWM")


def memory_of(pid: int, field: str = "VmRSS") -> int:
    """Linux only."""
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


@contextmanager
def serving(**settings: object) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        given = {f"OPVERIFY_{name.upper()}": str(value) for name, value in (settings | {"data_dir": folder}).items()}
        environment = os.environ | given
        command = [sys.executable, "-m", "opverify", "serve", "--port", "0", "--private"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        ) as process:
            assert process.stdout
            yield Server(process.stdout.readline().strip(), process.pid, environment)
