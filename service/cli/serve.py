"""opverify serve."""

import contextlib
import os
import secrets
import socket
import sys
import threading
from argparse import Namespace

import uvicorn

from opverify.errors import OpverifyError
from opverify.service.api.app import create_app
from opverify.service.api.guard import is_loopback
from opverify.service.settings import Settings


def run(options: Namespace) -> int:
    settings = Settings.from_flags(vars(options))
    # Behind a proxy the address is loopback, but the allowed names show that others can reach the server.
    is_exposed = not all(map(is_loopback, {settings.host, *settings.allowed_host_names}))
    if is_exposed and not settings.token:
        settings.token = _stored_token(settings)
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as problem:
        raise OpverifyError(f"cannot listen on {settings.host}:{settings.port}: {problem.strerror}") from None
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    config = uvicorn.Config(
        create_app(settings),
        log_level="warning",
        access_log=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    if options.private:
        threading.Thread(target=_stop_when_input_ends, args=(server,), daemon=True).start()
    print(url if options.private else f"opverify is at {url} (API reference: {url}/docs)", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
    return 0


def _stored_token(settings: Settings) -> str:
    """Made once and kept, so that a restart does not lock the clients out."""
    file = settings.data_dir / "token"
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    if not (token := file.read_text().strip()):
        file.write_text(token := secrets.token_urlsafe(24))
    print(f"OPVERIFY_TOKEN is not set, so the token is {token} (kept in {file})", flush=True)
    return token


def _stop_when_input_ends(server: uvicorn.Server) -> None:
    os.read(sys.stdin.fileno(), 1)
    server.should_exit = True
