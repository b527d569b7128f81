"""opverify serve."""

import contextlib
import logging
import os
import secrets
import socket
import sys
import threading
from argparse import Namespace

import uvicorn

from opverify.errors import OpverifyError
from opverify.service.api.app import create_app
from opverify.service.api.context import Context
from opverify.service.loopback import is_loopback
from opverify.service.settings import Settings

_BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_SECONDS = 2
_TOKEN_BYTES = 24


def run(options: Namespace) -> int:
    settings = Settings.from_flags(vars(options))
    if options.private:
        # It shares the user's data folder and settings, but lives only as long as one script.
        settings.resume, settings.fleet, settings.cluster = False, None, None
    # Behind a proxy the address is loopback, but the allowed names show that others can reach the server.
    is_exposed = not all(map(is_loopback, {settings.host, *settings.allowed_host_names}))
    if is_exposed and not settings.token:
        settings.token = _stored_token(settings)
    listener = _listen(settings.host, settings.port)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    _show_log()
    # Made here and not by uvicorn, so that a fleet which cannot start is one line and not a traceback.
    context = Context(settings)
    if context.dispatcher.address:
        print(f"the fleet is at {context.dispatcher.address}", flush=True)
    config = uvicorn.Config(
        create_app(settings, context),
        log_level="warning",
        access_log=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    if options.private:
        threading.Thread(target=_stop_when_input_ends, args=(server,), daemon=True).start()
    print(url if options.private else f"opverify is at {url} (API reference: {url}/docs)", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
    return 0


def _show_log() -> None:
    """Hosts that join, leave or are refused."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log = logging.getLogger("opverify")
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def _listen(host: str, port: int) -> socket.socket:
    """Opened before uvicorn starts, so that the port which 0 picks is known in time to be printed."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as problem:
        raise OpverifyError(f"cannot listen on {host}:{port}: {problem.strerror}") from None


def _stored_token(settings: Settings) -> str:
    """Made once and kept, so that a restart does not lock the clients out."""
    file = settings.data_dir / "token"
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    token = file.read_text().strip()
    if not token:
        token = secrets.token_urlsafe(_TOKEN_BYTES)
        file.write_text(token)
    print(f"OPVERIFY_TOKEN is not set, so the token is {token} (kept in {file})", flush=True)
    return token


def _stop_when_input_ends(server: uvicorn.Server) -> None:
    os.read(sys.stdin.fileno(), 1)
    server.should_exit = True
