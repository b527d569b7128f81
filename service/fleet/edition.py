"""What must be the same on a server and its hosts."""

import hashlib
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from opverify.version import __version__

_PACKAGES = ("types", "spec", "formats", "oracle", "gpu", "service")
_SOURCE_SUFFIXES = (".py", ".wgsl")


@cache
def edition() -> str:
    """The sources count too: two checkouts may bear one version number, and yet judge differently."""
    digest = hashlib.sha256()
    for package in _PACKAGES:
        folder = Path(import_module(f"opverify.{package}").__path__[0])
        sources = [file for file in folder.rglob("*") if file.suffix in _SOURCE_SUFFIXES]
        # Sorted as text and read as text, so that Windows' order of paths and its line ends make no difference.
        for file in sorted(sources, key=Path.as_posix):
            digest.update(file.read_text(encoding="utf-8").encode())
    return f"opverify {__version__} (sources {digest.hexdigest()[:8]}) with distributed {version('distributed')}"


def mismatch(of_host: str, of_server: str) -> str | None:
    """Why the host is refused, if it is."""
    if of_host == of_server:
        return None
    return f"the host has {of_host}, and the server has {of_server}; install the same on both"
