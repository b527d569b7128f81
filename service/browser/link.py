"""--device link: the page in the browser of whoever opens a link."""

import socket
import ssl
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import segno
import trustme

from opverify.errors import InvalidCase, NoBrowser, quote
from opverify.service.browser.page import Page
from opverify.service.loopback import is_loopback
from opverify.service.reports.templating import printable
from opverify.service.settings import Settings

_ALL_INTERFACES = ("0.0.0.0", "::")
_SLACK_SECONDS = 10


class LinkedPage(Page):
    is_remote = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._host, self._port = _address(settings.link_listen)
        self._public = settings.link_url and _public_url(settings.link_url)
        if self._host in _ALL_INTERFACES and not self._public:
            raise InvalidCase("--link-listen", "name the address at which the other device reaches this machine")
        if settings.link_certificate:
            _check_certificate(settings.link_certificate)
        self._folder = tempfile.TemporaryDirectory(prefix="opverify-")
        self._has_mentioned_silence = False

    def close(self, is_done: bool = True) -> None:
        super().close(is_done)
        self._folder.cleanup()

    def _listen(self) -> tuple[socket.socket, dict[str, Any]]:
        is_ipv6 = ":" in self._host
        try:
            listener = socket.create_server(
                (self._host, self._port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
            )
        except OSError as problem:
            raise InvalidCase("--link-listen", f"cannot listen on {self._host}: {problem.strerror}") from None
        certificate = self._settings.link_certificate or self._own_certificate()
        host = f"[{self._host}]" if is_ipv6 else self._host
        self._origin = f"{'https' if certificate else 'http'}://{host}:{listener.getsockname()[1]}"
        return listener, {"ssl_certfile": certificate}

    def _own_certificate(self) -> Path | None:
        """Browsers offer WebGPU only on https or on the machine itself, and the link's secret must not travel bare."""
        if is_loopback(self._host):
            return None
        file = Path(self._folder.name) / "certificate.pem"
        name = urlsplit(self._public).hostname if self._public else None
        trustme.CA().issue_cert(name or self._host).private_key_and_cert_chain_pem.write_to_path(file)
        return file

    def _bring_browser(self, path: str) -> None:
        url = (self._public or self._origin) + path
        _say(f"Open this link on the device to test, within {self._expiry}. Its holder gets the test's code and data.")
        if sys.stderr.encoding.lower().startswith("utf"):
            segno.make_qr(url).terminal(sys.stderr, compact=True, border=2)
        else:
            segno.make_qr(url).terminal(sys.stderr, border=2)
        _say(url)
        if self._public:
            _say(f"Your tunnel or proxy must lead to {self._origin}")
        elif is_loopback(self._host):
            _say("It opens only on this machine. For others add --link-listen THIS.MACHINE'S.ADDRESS, or --link-url.")
        elif not self._settings.link_certificate:
            _say("The browser will warn of the certificate, which was made just now for this link.")

    def _tell(self, news: str) -> None:
        _say(f"opverify: {news}")

    def _check_on_browser(self, seconds_waited: float) -> None:
        if seconds_waited > self._settings.link_expiry:
            why = "its page has sent no result" if self._greeting else "nobody has started the test"
            self._ending = NoBrowser(f"the link has expired: {why} for {self._expiry} (link_expiry)")
        elif self._greeting and seconds_waited > _SLACK_SECONDS and not self._has_mentioned_silence:
            self._tell(f"waiting for {self._greeting.name}; if its page was closed, the same link takes up the work")
            self._has_mentioned_silence = True

    @property
    def _expiry(self) -> str:
        seconds = self._settings.link_expiry
        return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{seconds:g} s"


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _check_certificate(file: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(file, password="")
    except ssl.SSLError:
        raise InvalidCase(str(file), "it must hold a private key without a password, and its certificates") from None


def _address(text: str) -> tuple[str, int]:
    """HOST, HOST:PORT or PORT."""
    try:
        parts = urlsplit(f"//127.0.0.1:{text}" if text.isdecimal() else f"//{text}")
        if parts.hostname and not parts.path:
            return parts.hostname, parts.port or 0
    except ValueError:
        pass
    raise InvalidCase("--link-listen", f"write HOST, HOST:PORT or PORT, not {quote(text)}")


def _public_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        is_secure = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
        if is_secure and parts.hostname and not (parts.query or parts.fragment):
            return text.rstrip("/")
    except ValueError:
        pass
    raise InvalidCase("--link-url", f"browsers offer WebGPU only on https, so write https://NAME, not {quote(text)}")
