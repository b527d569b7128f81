"""The scheduler's address, and the credentials without which it must stay on loopback."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import trustme
from distributed.security import Security

from opverify.errors import OpverifyError, quote
from opverify.service.loopback import is_loopback

_DEFAULT_PORT = 8786
_AUTHORITY, _CERTIFICATE, _KEY = "ca.pem", "cert.pem", "key.pem"
_HOW_TO_GET_CREDENTIALS = "make them with `opverify credentials FOLDER`, and pass --credentials FOLDER"


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    credentials: Path | None

    @classmethod
    def parse(cls, address: str, credentials: Path | None) -> "Endpoint":
        """Refuses an address that would let strangers run code here."""
        try:
            parts = urlsplit(address if "://" in address else f"//{address}")
            host, port = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or parts.scheme not in ("", "tcp", "tls") or parts.path.strip("/"):
            raise OpverifyError(f"write the fleet's address as HOST:PORT, not {quote(address)}")
        if credentials is None and (parts.scheme == "tls" or not is_loopback(host)):
            raise OpverifyError(
                f"{address} needs credentials for mutual TLS, because Dask runs whatever its peers send: "
                + _HOW_TO_GET_CREDENTIALS
            )
        if credentials is not None and parts.scheme == "tcp":
            raise OpverifyError(f"{address} is without TLS, yet credentials are given; write tls:// or leave them out")
        endpoint = cls(host, _DEFAULT_PORT if port is None else port, credentials)
        try:
            endpoint.security().get_listen_args("scheduler")
        except (OSError, ssl.SSLError) as problem:
            files = f"{_AUTHORITY}, {_CERTIFICATE} and {_KEY}"
            raise OpverifyError(
                f"{credentials} holds no usable {files} ({problem}): {_HOW_TO_GET_CREDENTIALS}"
            ) from None
        return endpoint

    @property
    def protocol(self) -> str:
        return "tls" if self.credentials else "tcp"

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.protocol}://{host}:{self.port}"

    def security(self) -> Security:
        if self.credentials is None:
            return Security(require_encryption=False)
        files = {"tls_ca_file": str(self.credentials / _AUTHORITY)}
        for role in ("scheduler", "worker", "client"):
            files[f"tls_{role}_cert"] = str(self.credentials / _CERTIFICATE)
            files[f"tls_{role}_key"] = str(self.credentials / _KEY)
        return Security(require_encryption=True, **files)


def make_credentials(folder: Path) -> None:
    """One certificate serves every member: Dask gives all peers the same rights, whatever their roles."""
    if any((folder / name).exists() for name in (_AUTHORITY, _CERTIFICATE, _KEY)):
        raise OpverifyError(f"{folder} holds credentials already, which a fleet may be using; name a new folder")
    # The authority's own key is not kept, so nobody can make a further certificate that the fleet accepts.
    authority = trustme.CA(organization_name="opverify")
    member = authority.issue_cert("fleet.invalid", organization_name="opverify")
    contents = {_AUTHORITY: authority.cert_pem, _CERTIFICATE: member.cert_chain_pems[0], _KEY: member.private_key_pem}
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, content in contents.items():
        (folder / name).touch(mode=0o600, exist_ok=False)
        (folder / name).write_bytes(content.bytes())
