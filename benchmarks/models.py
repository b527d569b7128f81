"""Times `opverify model` on real models: python -m benchmarks.models FOLDER [NAME ...]

FOLDER keeps the variants that are made of the Hub's models. A further NAME is FOLDER/NAME.onnx.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.measure import header, row
from benchmarks.model_zoo import CHECKED, model_file
from opverify.service.model.stored import data_file_of
from opverify.service.reports.model import percent

_LOOK_EVERY_SECONDS = 0.25


def _run(arguments: list[str]) -> tuple[int, float, float, int]:
    """The exit status, the seconds, the processor seconds, and the most bytes held at once. Workers count too."""
    started, worked, peak = time.perf_counter(), _processor_seconds(), 0
    command = psutil.Popen([sys.executable, "-m", "opverify", "model", *arguments], stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.NoSuchProcess):
            # The proportional size counts a library that several processes map just once.
            peak = max(peak, sum(each.memory_full_info().pss for each in [command, *command.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            status = command.wait(_LOOK_EVERY_SECONDS) or 0
            return status, time.perf_counter() - started, _processor_seconds() - worked, peak


def _processor_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=CHECKED)
    parser.add_argument("--with", dest="candidates", nargs="+", default=["onnxruntime:cpu", "builtin"])
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=LENGTH")
    options = parser.parse_args()
    header("model", "MB", "candidate", "exit", "cause", "nodes", "no oracle", "error", "s", "processor s", "peak MB")
    for name in options.names:
        file = model_file(name, options.folder)
        megabytes = sum(each.stat().st_size for each in (file, data_file_of(file)) if each.exists()) / 1e6
        for candidate in options.candidates:
            with tempfile.TemporaryDirectory() as scratch:
                written = Path(scratch, "report.json")
                flags = ["--with", candidate, "--json", str(written), "--data-dir", scratch, "--out", scratch]
                status, *seconds, peak = _run([str(file), *flags, *(f"--dim={each}" for each in options.dim)])
                report = json.loads(written.read_text())["model"]
            counts = report["counts"]["checked"], report["counts"]["without_oracle"]
            error = percent(float(report["outputs"][0]["relative_error"]))
            row(name, megabytes, candidate, status, report["cause"], *counts, error, *seconds, peak / 1e6)


if __name__ == "__main__":
    main()
