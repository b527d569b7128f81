"""The docs are true: ```bash and ```python blocks run, ```json blocks pass, and links lead somewhere.

Every line of a ```text block is among what the page's commands print, with "..." for whatever varies.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from opverify import load_cases
from opverify.service.settings import Settings
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def having(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


def run(command, folder):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "*",
    }
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@having("bash")
def test_commands(page, server, tmp_path):
    script = "\n".join(blocks(page, "bash")).replace("http://localhost:8000", server.url)
    script = re.sub(r"^(.*)  # fails$", r"status=0; \1 || status=$?; [ $status = 1 ]", script, flags=re.MULTILINE)
    printed = run(["bash", "-euc", script], tmp_path)
    assert printed
    for line in "".join(blocks(page, "text")).splitlines():
        assert re.search(".*".join(map(re.escape, line.split("..."))), printed), line


@having("python")
def test_python(page, tmp_path):
    run([sys.executable, "-c", "\n".join(blocks(page, "python"))], tmp_path)


@having("json")
def test_cases(page, on_kernels, tmp_path):
    for block in blocks(page, "json"):
        (tmp_path / "case.json").write_text(block)
        assert [on_kernels(case).status for case in load_cases(tmp_path)] == ["pass"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_table_of_operators_is_current(tmp_path):
    assert (ROOT / "docs" / "operators.md").read_text() == run(
        [sys.executable, "-m", "opverify.service.catalog"], tmp_path
    )


def test_every_setting_is_documented():
    text = (ROOT / "docs" / "deployment.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in text] == []
