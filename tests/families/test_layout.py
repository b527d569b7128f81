"""A family has one name: in the oracle, the kernels, the fixtures, the tests, the benchmarks and the docs."""

import pkgutil
from collections import Counter
from importlib import import_module

import pytest

from benchmarks import families, plain, planted
from opverify import load_cases
from opverify.gpu.codegen.registry import find_kernel
from opverify.oracle import ops
from opverify.oracle.core.operator import operators
from opverify.service.catalog import catalog
from tests.support import ROOT

FAMILIES = [module.name for module in pkgutil.iter_modules(ops.__path__)]
FAMILY_OF = {info.name: info.family for info in catalog()}


def family_modules(package, shared=()):
    """Each module under `package`, after the family that its path names. Only those in `shared` may name none."""
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        family = module.name.removeprefix(f"{package.__name__}.").partition(".")[0]
        if family not in shared:
            assert family in FAMILIES, module.name
            yield family, import_module(module.name)


def strays(names, family):
    return sorted({op for op in names if FAMILY_OF[op] != family})


def test_the_server_names_each_operators_family(server):
    served = {info["name"]: info["family"] for info in server.get("/v1/ops").json()["ops"]}
    assert set(served.values()) == set(FAMILIES)
    assert (served["Conv"], served["Pad"]) == ("products", "resampling")


def test_each_kernel_lies_in_its_operators_family():
    for op, kind in operators().items():
        if kernel := find_kernel(kind):
            assert kernel.add_passes.__module__.startswith(f"opverify.gpu.kernels.{FAMILY_OF[op]}."), op


@pytest.mark.parametrize("file", sorted((ROOT / "fixtures").rglob("*.json")), ids=lambda file: file.name)
def test_a_file_of_fixtures_holds_one_family(file):
    assert strays((case.op for case in load_cases(file)), file.stem) == []


def test_benchmark_rows_lie_in_their_family():
    for family, module in family_modules(families):
        fixed = module.fixed_rows(for_cpu=True) if hasattr(module, "fixed_rows") else []
        rows = [case for table in ("rows", "language_rows", "float16_rows") for case in getattr(module, table, list)()]
        assert strays((case.op for case in [*rows, *fixed]), family) == []


def test_plain_operators_lie_in_their_family():
    for family, module in family_modules(plain, shared=["call", "sums"]):
        assert strays(module.IMPLEMENTATIONS, family) == []


def test_planted_faults_lie_in_their_family():
    for family, module in family_modules(planted, shared=["common", "numpy_kernel", "ordinary", "starter"]):
        assert strays((fault.op for fault in getattr(module, "FAULTS", [])), family) == []


def test_the_faults_of_peers_lie_in_their_family():
    for family, module in family_modules(import_module("tests.known"), shared=["conditions", "hugging_face"]):
        assert strays((fault.example.op for fault in getattr(module, "PEER_FAULTS", [])), family) == []


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_has_its_tests_and_its_page(family):
    assert (ROOT / "tests" / "families" / f"test_{family}.py").is_file()
    assert (ROOT / "docs" / "bounds" / f"{family}.md").is_file()


def test_no_two_wgsl_templates_share_a_name():
    """The loader finds a template by its bare name, and would silently take the first of two."""
    counts = Counter(file.name for file in (ROOT / "gpu").rglob("*.wgsl"))
    assert [name for name, count in counts.items() if count > 1] == []
