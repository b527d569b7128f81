"""The wheel installs one name and works on its own, from a checkout with or without symbolic links."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from opverify import load_cases
from tests.support import ROOT

LAYERS = ("oracle", "gpu", "service")
COMMAND = "import sys, opverify.service.cli as cli; print(cli.__file__); sys.exit(cli.main(sys.argv[1:]))"


def copy_checkout(folder, has_links):
    for name in ("opverify", *LAYERS, "fixtures"):
        ignored = shutil.ignore_patterns("__pycache__", *(LAYERS if name == "opverify" else ()))
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    for layer in LAYERS:
        link = folder / "opverify" / layer
        if has_links:
            link.symlink_to(f"../{layer}")
        else:
            link.write_text(f"../{layer}")  # What git leaves where it cannot make a link.
    return folder


def build_wheel(checkout, *flags):
    command = [sys.executable, "-m", "build", "--no-isolation", *flags]
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)
    (wheel,) = (checkout / "dist").glob("*.whl")
    return zipfile.ZipFile(wheel)


def python(folder, path, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("has_links", [True, False], ids=["links", "no links"])
@pytest.mark.parametrize("flags", [["--wheel"], []], ids=["directly", "through the sdist"])
def test_the_wheel_holds_every_file_once_and_under_one_name(tmp_path, has_links, flags):
    checkout = copy_checkout(tmp_path, has_links)
    wanted = []
    for folder in ("opverify", *LAYERS, "fixtures"):
        prefix = "" if folder == "opverify" else "opverify/"
        for parent, _, files in os.walk(checkout / folder):
            inside = os.path.relpath(parent, checkout).replace(os.sep, "/")
            wanted += [f"{prefix}{inside}/{file}" for file in files if file not in LAYERS]
    with build_wheel(checkout, *flags) as archive:
        assert sorted(name for name in archive.namelist() if ".dist-info/" not in name) == sorted(wanted)


def test_the_wheel_checks_its_fixtures_beside_a_users_modules_of_the_same_names(tmp_path):
    with build_wheel(copy_checkout(tmp_path / "checkout", has_links=False), "--wheel") as archive:
        archive.extractall(tmp_path / "site")
    project = tmp_path / "project"
    (project / "gpu").mkdir(parents=True)
    (project / "gpu" / "__init__.py").write_text("from numpy import abs as absolute")
    (project / "oracle.py").write_text("raise SystemExit('imported by opverify')")
    (project / "service.py").write_text("raise SystemExit('imported by opverify')")
    (project / "kernel.py").write_text("import gpu\ndef run(x):\n    return gpu.absolute(x)")
    path = [project, tmp_path / "site"]

    finished = python(project, path, "-c", COMMAND, "check", "--op", "Pad")
    assert finished.stdout.startswith(str(tmp_path / "site"))
    count = len(load_cases(op="Pad"))
    assert f"{count} checked: {count} pass" in finished.stdout

    finished = python(project, path, "-c", COMMAND, "check", "--op", "Abs", "--with", "python:kernel:run")
    count = len(load_cases(op="Abs"))
    assert f"{count} checked: {count} pass" in finished.stdout

    script = "import opverify as o\nwith o.Client() as c: print(c.verify(o.load_cases(op='Abs')[0]).status)"
    assert python(project, path, "-c", script).stdout == "pass\n"


def test_a_checkout_without_links_runs_in_place(tmp_path):
    checkout = copy_checkout(tmp_path / "checkout", has_links=False)
    finished = python(tmp_path, [checkout], "-c", COMMAND, "check", "--op", "Abs")
    assert finished.stdout.startswith(str(checkout / "service"))
    assert finished.returncode == 0
