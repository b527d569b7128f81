"""Holds the Node.js process in which Tint runs. It ends with the worker, and so at the worker's deadline."""

import json
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from opverify.errors import TintUnavailable

_SCRIPT = Path(__file__).with_suffix(".mjs")
_LONGEST_COMPLAINT = 300


class TintExecutor:
    def __init__(self, node: str, dawn: str) -> None:
        # Dawn repeats every error on standard error, which is only of interest if it does not start.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            self._process = subprocess.Popen(
                [node, _SCRIPT, dawn], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
            assert self._process.stdout
            if not self._process.stdout.readline():
                log.seek(0)
                complaint = next((line.strip() for line in log if "Error" in line), "Node.js gave no reason")
                raise TintUnavailable(f"Tint does not start: {complaint[:_LONGEST_COMPLAINT]}")

    def refusal(self, request: dict[str, Any]) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        if reply := self._process.stdout.readline():
            return json.loads(reply)
        # Not one of opverify's own errors, so that the worker is replaced.
        raise ChildProcessError(f"it ended with status {self._process.wait()}")
