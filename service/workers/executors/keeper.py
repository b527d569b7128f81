"""Runs a long-lived program, so that it ends with its worker."""

import os
import subprocess
from pathlib import Path

_LAST_WORDS = 500


class Keeper:
    def run(self, command: list[str], folder: str) -> str:
        """How it ended. Its temporary files go into `folder`, since a program that is killed leaves them behind."""
        log = Path(folder) / "log"
        with log.open("wb") as output:
            environment = os.environ | {"TMPDIR": folder}
            status = subprocess.call(command, stdout=output, stderr=output, env=environment)
        return f"exit status {status}. {log.read_text(errors='replace')[-_LAST_WORDS:]}".strip()
