"""Holds the process in which Tint runs. It ends with the worker, and so at the worker's deadline.

A process that dies raises no error of opverify's own, so that its worker is replaced.
"""

import json
import subprocess
import tempfile
from base64 import b64encode
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

from opverify.errors import TintUnavailable

_HERE = Path(__file__).parent
_LONGEST_COMPLAINT = 300


class InNode:
    def __init__(self, node: str, dawn: str) -> None:
        # Dawn repeats every error on standard error, which is only of interest if it does not start.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            command = [node, str(_HERE / "tint_in_node.mjs"), dawn]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
            assert self._process.stdout
            if not (greeting := self._process.stdout.readline()):
                log.seek(0)
                complaint = next((line.strip() for line in log if "Error" in line), "no reason was given")
                raise TintUnavailable(f"Tint does not start in Node.js: {complaint[:_LONGEST_COMPLAINT]}")
        self._features = json.loads(greeting)

    def features(self) -> Any:
        return self._features

    def refusal(self, request: dict[str, Any]) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        if reply := self._process.stdout.readline():
            return json.loads(reply)
        raise ChildProcessError(f"Node.js ended with status {self._process.wait()}")


class InChromium:
    """Speaks the DevTools protocol over pipes, so that no port is opened."""

    def __init__(self, folder: str, *command: str) -> None:
        """Chromium's files go into `folder`, which the caller removes."""
        own_folder = tempfile.mkdtemp(dir=folder)
        # Chromium reads descriptor 3 and writes 4, which only a shell can set up for it.
        script = 'export TMPDIR="$0"; exec "$@" --user-data-dir="$0" --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1'
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", script, own_folder, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._unread, self._calls = b"", 0
        self._session: dict[str, str] = {}
        source = b64encode((_HERE / "tint.mjs").read_bytes()).decode()
        try:
            target = self._call("Target.createTarget", url="about:blank")
            self._session = self._call("Target.attachToTarget", **target, flatten=True)
            # WebGPU is only on secure pages, such as a file's.
            (page := Path(own_folder) / "blank.html").touch()
            self._call("Page.navigate", url=page.as_uri())
            self._evaluate(f"""import("data:text/javascript;base64,{source}")
                .then(async (module) => {{ globalThis.compiler = await module.openCompiler(navigator.gpu); }})""")
        except OSError as problem:
            raise TintUnavailable(f"Tint does not start in Chromium: {problem}") from None

    def features(self) -> Any:
        return self._evaluate("compiler.features")

    def refusal(self, request: dict[str, Any]) -> Any:
        return self._evaluate(f"compiler.refusal({json.dumps(request)})")

    def _evaluate(self, expression: str) -> Any:
        reply = self._call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in reply:
            raise ChildProcessError(reply["exceptionDetails"]["text"][:_LONGEST_COMPLAINT])
        return reply["result"].get("value")

    def _call(self, method: str, **parameters: Any) -> Any:
        assert self._process.stdin and isinstance(self._process.stdout, BufferedReader)
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            while b"\0" not in self._unread:
                if not (more := self._process.stdout.read1()):
                    raise ChildProcessError(f"Chromium ended with status {self._process.wait()}")
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            # The other messages are events.
            if (reply := json.loads(text)).get("id") == self._calls:
                if "error" in reply:
                    raise ChildProcessError(reply["error"]["message"])
                return reply["result"]
