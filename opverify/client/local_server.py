"""The private server behind `Client()`."""

import os
import secrets
import subprocess
import sys
import weakref

from opverify.errors import ServerError

# -P keeps the modules in the user's current folder from shadowing those that the server imports.
_ARGUMENTS = ("-P", "-m", "opverify", "serve", "--host", "127.0.0.1", "--port", "0", "--private")
_STOP_SECONDS = 10


class LocalServer:
    """A child process on a free loopback port. It ends when this process does."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe()
        process = subprocess.Popen(
            [sys.executable, *_ARGUMENTS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OPVERIFY_TOKEN": self.token},
            text=True,
        )
        self.close = weakref.finalize(self, _stop, process)
        assert process.stdout
        self.url = process.stdout.readline().strip()
        if not self.url:
            self.close()
            raise ServerError("the local server did not start; its message is on standard error")


def _stop(process: "subprocess.Popen[str]") -> None:
    try:
        # The end of its standard input is the server's signal to stop.
        process.communicate(timeout=_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.communicate()
