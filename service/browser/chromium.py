"""Finds this machine's Chromium."""

import os
import shutil
from pathlib import Path

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)


def find_chromium() -> Path | None:
    """The program that CHROMIUM names, or else the first Chromium, Chrome or Edge that is installed."""
    named = os.environ.get("CHROMIUM")
    found = filter(None, map(shutil.which, [named] if named else _PROGRAMS))
    return next(map(Path, found), None)
