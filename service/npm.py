"""Packages from npm, kept in the user's cache. The user's own npm fetches them, so its settings apply."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from opverify.errors import RuntimeUnavailable, quote

_EXACT_VERSION = re.compile(r"\d+\.\d+\.\d+(-[\w.-]+)?")
_SECONDS = 600
_LONGEST_COMPLAINT = 500


def installed(name: str, version: str) -> Path | None:
    """The package's folder, if it is in the cache."""
    package = _home(name, version) / "node_modules" / name
    return package if package.is_dir() else None


def install(name: str, version: str) -> Path:
    """The package's folder, fetched unless it is in the cache. None of its install scripts run."""
    home = _home(name, version)
    if not home.is_dir():
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{home}.lock"), tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            # Another process may have fetched it while this one waited.
            if not home.is_dir():
                # Renamed once it is whole, so that an interrupted download leaves nothing that looks installed.
                staged = Path(scratch) / "package"
                flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
                run_npm("install", "--prefix", str(staged), *flags, f"{name}@{version}")
                staged.rename(home)
    return home / "node_modules" / name


def run_npm(*arguments: str) -> str:
    """What npm prints. Raises RuntimeUnavailable if it is missing or fails."""
    npm = shutil.which("npm")
    if npm is None:
        raise RuntimeUnavailable("npm is not installed; it comes with Node.js (Debian and Ubuntu: apt-get install npm)")
    try:
        finished = subprocess.run([npm, *arguments], capture_output=True, text=True, timeout=_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise RuntimeUnavailable(f"npm {arguments[0]} did not finish within {_SECONDS} s") from None
    if finished.returncode != 0:
        raise RuntimeUnavailable(f"npm {arguments[0]} failed: {finished.stderr.strip()[:_LONGEST_COMPLAINT]}")
    return finished.stdout


def _home(name: str, version: str) -> Path:
    # A range or a tag would stay at whatever it meant when it was first fetched.
    if not _EXACT_VERSION.fullmatch(version):
        raise RuntimeUnavailable(f"{quote(version)} is not an exact version of {name}, such as 1.2.3")
    return user_cache_path("opverify") / "npm" / f"{name}@{version}"
