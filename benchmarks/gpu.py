"""The built-in kernels beside ONNX Runtime WebGPU and PyTorch CUDA: python -m benchmarks.gpu"""

import statistics
from argparse import ArgumentParser
from collections.abc import Iterable
from functools import partial

from benchmarks.drawn import drawn_rows
from benchmarks.measure import header, mean, row, seconds
from benchmarks.peers import PeerTime, time_onnxruntime, time_torch
from benchmarks.rows import case, family_rows, fixed_rows, noise
from opverify.gpu.codegen.registry import build_program
from opverify.gpu.runtime.adapters import list_devices
from opverify.gpu.runtime.runner import Runner
from opverify.oracle.core.operator import Operator, resolve
from opverify.oracle.generation.generator import int64s
from opverify.oracle.judging.judge import judge
from opverify.service.workers.gpu_host import make_job, pick_device
from opverify.types.case import Case
from opverify.types.dtypes import Array

# ONNX Runtime is so slow on this row that it would swamp the mean.
_OUTSIDE_THE_MEAN = "gmp_few"
_FAMILY_TABLES = {"families": "rows", "language": "language_rows", "float16": "float16_rows"}
"""For each table, the function that gives its rows in a module of benchmarks/families."""
_TABLES = ["fixed", "drawn", *_FAMILY_TABLES]


class Bench:
    def __init__(self, device: str | None) -> None:
        self.runner = Runner(pick_device(list_devices(), device))
        copy = resolve(case("copy", "Reshape", [noise([1 << 26]), int64s([-1])]))
        self.copy_rate = copy.nbytes / self.kernel_time(copy)
        info = self.runner.info
        print(f"{info.name}, {info.driver}: a copy moves {self.copy_rate / 1e3:,.0f} GB/s")

    def kernel_time(self, operator: Operator) -> float:
        """Microseconds, the median of 20. The output is verified first."""
        with self.runner.load(make_job(operator, build_program(operator, self.runner.info))) as loaded:
            verdict = judge(operator, [each.numpy() for each in loaded.run()])
            if verdict.status != "pass":
                raise SystemExit(f"{operator.node.case.name}: {verdict.status}: {verdict.message}")
            return loaded.time(20)

    def through_host(self, given: Case) -> list[Array]:
        operator = resolve(given)
        with self.runner.load(make_job(operator, build_program(operator, self.runner.info))) as loaded:
            return [each.numpy() for each in loaded.run()]

    def copy_time(self, operator: Operator) -> float:
        """Microseconds that a plain copy of as many bytes takes. MaxUnpool's 64-bit indices count as 32-bit."""
        excess = 4 * operator.node.input(1).size if operator.node.op == "MaxUnpool" else 0
        return (operator.nbytes - excess) / self.copy_rate


def peer_cell(peer: PeerTime | None) -> str:
    if peer is None:
        return "-"
    remark = "" if peer.status == "pass" else f" ({peer.status})"
    return f"{peer.microseconds:,.0f}{remark}"


def fixed_table(bench: Bench, rows: Iterable[Case]) -> None:
    header("row", "opverify, us", "of copy", "ORT WebGPU, us", "torch CUDA, us", "host to host, ms", "ORT host, ms")
    over_ort, over_torch, over_host = [], [], []
    for each in rows:
        operator = resolve(each)
        ours = bench.kernel_time(operator)
        ort, torch = time_onnxruntime(operator, through_host=True), time_torch(operator)
        host = seconds(partial(bench.through_host, each), 3) * 1e3
        share = f"{bench.copy_time(operator) / ours:.0%}"
        row(each.name, ours, share, peer_cell(ort), peer_cell(torch), host, ort and ort.host_ms)
        if ort and ort.host_ms and each.name != _OUTSIDE_THE_MEAN:
            over_ort.append(ort.microseconds / ours)
            over_host.append(ort.host_ms / host)
        if torch:
            over_torch.append(torch.microseconds / ours)
    print(f"\nAgainst ONNX Runtime WebGPU: {mean(over_ort)}; from host to host: {mean(over_host)}")
    print(f"Against PyTorch CUDA: {mean(over_torch)}")


def drawn_table(bench: Bench, seed: int) -> None:
    header(f"shape, seed {seed}", "MB", "us", "of copy")
    shares = []
    for each in drawn_rows(seed):
        operator = resolve(each)
        ours = bench.kernel_time(operator)
        shares.append(bench.copy_time(operator) / ours)
        row(each.name, operator.nbytes / 1e6, ours, f"{shares[-1]:.0%}")
    print(f"\nMedian {statistics.median(shares):.0%} of copy bandwidth, lowest {min(shares):.0%}")


def family_table(bench: Bench, rows: Iterable[tuple[str, Case]]) -> None:
    header("family", "row", "opverify, us", "of copy", "TFLOP/s", "ORT WebGPU, us", "against ORT")
    ratios = []
    for family, each in rows:
        operator = resolve(each)
        ours, ort = bench.kernel_time(operator), time_onnxruntime(operator)
        share, rate = f"{bench.copy_time(operator) / ours:.0%}", 2 * operator.work / ours / 1e6
        if ort:
            ratios.append(ort.microseconds / ours)
        row(family, each.name, ours, share, rate or None, peer_cell(ort), ort and f"{ratios[-1]:.2f}x")
    print(f"\nAgainst ONNX Runtime WebGPU: {mean(ratios)}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=_TABLES, default=_TABLES)
    parser.add_argument("--rows", nargs="+", help="only the rows whose name holds one of these, or of these families")
    parser.add_argument("--seed", type=int, default=20270111, help="of the drawn shapes")
    parser.add_argument("--device")
    options = parser.parse_args()
    bench = Bench(options.device)

    def is_chosen(each: Case, family: str = "") -> bool:
        return any(part == family or part in (each.name or "") for part in options.rows or [""])

    if "fixed" in options.tables:
        fixed_table(bench, filter(is_chosen, fixed_rows()))
    if "drawn" in options.tables:
        drawn_table(bench, options.seed)
    for table, function in _FAMILY_TABLES.items():
        if table in options.tables:
            family_table(bench, ((family, each) for family, each in family_rows(function) if is_chosen(each, family)))


if __name__ == "__main__":
    main()
