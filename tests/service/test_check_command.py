"""opverify check and devices, here and against a server."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from opverify import Tensor, load_cases
from opverify.service.cli import main
from tests.support import NO_DRIVER, SEEDS, f32, i64, node, opverify, write_cases

NASTY = "<script>alert(1)</script> | [x](y) \x1b[31m & `z`"


def pad(name, expected):
    return node("Pad", f32([1]), i64([1, 0])).model_copy(
        update={"name": name, "expected": [Tensor.from_numpy(f32(expected))]}
    )


def check(*arguments):
    return main(["check", *map(str, arguments)])


def statuses(file):
    return [(result["op"], result["name"], result["status"]) for result in json.loads(file.read_text())["results"]]


def test_remote_gives_the_local_verdicts_without_a_driver(server, tmp_path):
    mixed = write_cases(
        tmp_path / "mixed.json", pad("good", [0, 1]), pad("bad", [1, 1]), node("TfIdfVectorizer"), node("Pad")
    )
    assert check(SEEDS, mixed, "--json", tmp_path / "local.json") == 2
    remote = opverify("check", SEEDS, mixed, "--server", server.url, "--json", tmp_path / "remote.json", **NO_DRIVER)
    assert remote.returncode == 2
    assert statuses(tmp_path / "remote.json") == statuses(tmp_path / "local.json")
    assert [status for *_, status in statuses(tmp_path / "local.json")] == ["pass"] * 333 + [
        "error",
        "unsupported",
        "error",
    ]
    link = remote.stdout.split("run: ")[1].strip()
    assert link.startswith(f"{server.url}/#/runs/")
    assert server.get(link.replace("/#/", "/v1/")).json()["state"] == "done"


def test_exit_statuses(tmp_path, capsys):
    assert check("--op", "Pad") == 0
    assert check(write_cases(tmp_path / "bad.json", pad("bad", [1, 1]))) == 1
    assert "`expected` disagrees with the oracle" in capsys.readouterr().out
    assert check("--op", "Pad", "--match", "no such name") == 1
    assert check(tmp_path / "missing.json") == 2
    assert "missing.json" in capsys.readouterr().out
    assert check("--device", "tpu") == check("--with", "nothing") == check("--server", "gpu-box") == 2


def test_strict_refuses_ambiguous(tmp_path):
    (tmp_path / "kernel.py").write_text("import numpy as np\ndef pool(x): return np.nanmax(x, 2, keepdims=True)")
    arguments = (
        write_cases(tmp_path / "nan.json", node("GlobalMaxPool", f32([[[1, "nan"]]]))),
        "--with",
        f"python:{tmp_path}/kernel.py:pool",
    )
    assert (check(*arguments), check(*arguments, "--strict")) == (0, 1)


def test_a_baseline_fails_only_on_regressions(tmp_path, capsys):
    file, baseline = tmp_path / "cases.json", tmp_path / "baseline.json"
    assert check(write_cases(file, pad("a", [0, 1]), pad("b", [1, 1]), pad("c", [1, 1])), "--json", baseline) == 1
    write_cases(file, pad("a", [0, 1]), pad("b", [0, 1]), pad("c", [1, 1]))
    assert check(file, "--baseline", baseline, "--junit", tmp_path / "out.xml") == 0
    assert "fixed: 1\n    Pad b" in capsys.readouterr().out
    assert ElementTree.parse(tmp_path / "out.xml").find("testsuite").get("skipped") == "1"
    assert check(write_cases(file, pad("a", [1, 1]), pad("c", [1, 1])), "--baseline", baseline) == 1
    assert check(file, "--baseline", file) == 2


def test_a_name_stays_text_in_every_report(tmp_path, capsys):
    reports = {kind: tmp_path / "new" / f"report.{kind}" for kind in ("json", "junit", "markdown")}
    flags = [part for kind, file in reports.items() for part in (f"--{kind}", file)]
    assert check(write_cases(tmp_path / "nasty.json", pad(NASTY, [1, 1])), *flags) == 1
    escaped = NASTY.replace("\x1b", "\\x1b")
    assert escaped in capsys.readouterr().out
    assert statuses(reports["json"]) == [("Pad", NASTY, "error")]
    assert ElementTree.parse(reports["junit"]).find("testsuite/testcase").get("name") == escaped
    assert (
        r"&lt;script&gt;alert(1)&lt;/script&gt; \| \[x\](y) \\x1b\[31m &amp; \`z\`" in reports["markdown"].read_text()
    )


def test_time_is_printed(capsys):
    assert check("--op", "Pad", "--time") == 0
    assert capsys.readouterr().out.count("GB/s") == len(load_cases(op="Pad"))


def test_a_store_that_cannot_be_used_does_not_stop_a_check(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert check("--op", "Pad", "--data-dir", tmp_path / "file" / "below") == 0
    assert "not being stored" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["devices", "check"])
def test_without_an_adapter_it_says_how_to_get_one(command):
    finished = opverify(command, **NO_DRIVER)
    assert finished.returncode == 1
    assert "mesa-vulkan-drivers" in finished.stderr


def test_devices(capsys):
    assert main(["devices"]) == 0
    assert capsys.readouterr().out.startswith("gpu0 ")


def test_a_case_past_the_clients_limits_is_not_judged_on_the_servers_kernels(server, tmp_path, monkeypatch):
    (tmp_path / "zeros.py").write_text("def f(x, pads, **attributes): return x * 0")
    monkeypatch.setenv("OPVERIFY_MAX_ELEMENTS", "1")
    cases = write_cases(tmp_path / "case.json", pad("good", [0, 1]))
    assert check(cases, "--with", f"python:{tmp_path}/zeros.py:f", "--server", server.url) == 2


def test_what_a_kernel_folder_refuses_is_filed_beside_what_it_runs(tmp_path):
    assert main(["init", "Pad", str(tmp_path / "mine")]) == 0
    unusual = node("Pad", np.ones(2, np.float64), i64([1, 1]))
    cases = write_cases(tmp_path / "cases.json", pad("good", [0, 1]), unusual, node("Pad", f32([1]), i64([1])))
    assert check(cases, "--with", tmp_path / "mine", "--json", tmp_path / "report.json") == 2
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [result["status"] for result in results] == ["pass", "unsupported", "error"]
    assert len({result["device"] for result in results}) == 1


@pytest.mark.parametrize("setting", ["max_rank", "max_nesting"])
def test_a_lowered_limit_is_named(setting, tmp_path, monkeypatch, capsys):
    file = write_cases(tmp_path / "case.json", node("Relu", f32([[[1]]])))
    assert check(file) == 0
    monkeypatch.setenv(f"OPVERIFY_{setting.upper()}", "2")
    assert check(file) != 0
    assert f"({setting})" in capsys.readouterr().out
