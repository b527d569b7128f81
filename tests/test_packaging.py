"""The wheel works on its own."""

import os
import subprocess
import sys
import zipfile

from opverify import load_cases
from tests.support import ROOT


def test_the_wheel_holds_every_file_and_checks_its_fixtures(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = set(archive.namelist())
    for folder, prefix in (("opverify", ""), ("oracle", ""), ("gpu", ""), ("service", ""), ("fixtures", "opverify/")):
        files = [file for file in (ROOT / folder).rglob("*.*") if "__pycache__" not in file.parts]
        assert {prefix + file.relative_to(ROOT).as_posix() for file in files} <= packed

    script = "import sys, service.cli as cli; print(cli.__file__); sys.exit(cli.main(['check', '--op', 'Pad']))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    finished = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert finished.stdout.startswith(str(tmp_path / "site"))
    count = len(load_cases(op="Pad"))
    assert f"{count} checked: {count} pass" in finished.stdout
