"""Fetches the playground's editor again: the files of prism-code-editor that the dashboard imports, unmodified."""

import re
import shutil
from pathlib import Path

from opverify.service import npm

PACKAGE, VERSION = "prism-code-editor", "5.4.0"
TARGET = Path(__file__).parents[1] / "service" / "dashboard" / "vendor" / PACKAGE
ENTRIES = [
    "index.js",
    "layout.css",
    "extensions/commands/index.js",
    *(f"{folder}/{name}.js" for folder in ("languages", "prism/languages") for name in ("json", "toml", "wgsl")),
]
IMPORT = re.compile(r'^import (?:.* from )?"(\.[^"]+)";$', re.MULTILINE)


def main() -> None:
    package = npm.install(PACKAGE, VERSION).resolve()
    built = package / "dist"
    shutil.rmtree(TARGET, ignore_errors=True)
    waiting = [built / name for name in ENTRIES]
    while waiting:
        source = waiting.pop()
        copy = TARGET / source.relative_to(built)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
            waiting += [(source.parent / name).resolve() for name in IMPORT.findall(source.read_text("utf-8"))]
    shutil.copyfile(package / "LICENSE", TARGET / "LICENSE")


if __name__ == "__main__":
    main()
