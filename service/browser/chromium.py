"""Finds this machine's Chromium, and says how to start it."""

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
_FLAGS = (
    "--headless",
    "--enable-unsafe-webgpu",
    # Cases that crash the GPU process must not switch WebGPU off for the next ones.
    "--disable-gpu-process-crash-limit",
    "--disable-domain-blocking-for-3d-apis",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-extensions",
    "--disable-breakpad",
    # Nobody sees the window, and its toolbar alone would take a second of processor time.
    "--window-size=200,200",
    "--disable-gpu-compositing",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,SpareRendererForSitePerProcess",
    # The browser talks to this process and to nothing else.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


def find_chromium() -> Path | None:
    """The program that CHROMIUM names, or else the first Chromium, Chrome or Edge that is installed."""
    named = os.environ.get("CHROMIUM")
    found = filter(None, map(shutil.which, [named] if named else _PROGRAMS))
    return next(map(Path, found), None)


def headless_command(program: Path, further_flags: str) -> list[str]:
    # Chromium refuses to start its sandbox as root.
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    return [str(program), *_FLAGS, *as_root, *further_flags.split()]
