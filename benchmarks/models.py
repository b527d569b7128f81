"""Times `opverify model` on real graphs: python -m benchmarks.models [--minilm FILE.onnx]"""

import json
import math
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.measure import header, row

_GRAPHS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def with_random_weights(name: str, file: Path) -> Path:
    """The onnx package ships these graphs with a ConstantOfShape in place of each weight."""
    model, random = onnx.load(_GRAPHS / f"light_{name}.onnx"), np.random.default_rng(0)
    graph = model.graph
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [each for each in graph.node if each.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]].tolist()
        # Scaled so that activations neither die out nor blow up; positive vectors can serve as variances.
        if len(shape) > 1:
            weights = random.standard_normal(shape) / math.sqrt(math.prod(shape[1:]))
        else:
            weights = random.uniform(0.5, 1, shape)
        graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), node.output[0]))
        graph.node.remove(node)
    # From this version on an initializer need not be an input too.
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, file)
    return file


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--minilm", type=Path, help="onnx/model.onnx of Xenova/all-MiniLM-L6-v2 on huggingface.co")
    parser.add_argument("--with", dest="candidates", nargs="+", default=["onnxruntime:cpu", "builtin"])
    options = parser.parse_args()
    header("model", "candidate", "results", "s")
    with tempfile.TemporaryDirectory() as scratch:
        models = {
            name: [str(with_random_weights(name, Path(scratch, f"{name}.onnx")))]
            for name in ("resnet50", "densenet121")
        }
        if options.minilm:
            models["all-MiniLM-L6-v2"] = [str(options.minilm), "--dim", "batch_size=1", "--dim", "sequence_length=64"]
        report = Path(scratch, "report.json")
        for name, arguments in models.items():
            for candidate in options.candidates:
                flags = ["--with", candidate, "--json", str(report), "--data-dir", scratch, "--out", scratch]
                # A run that fails must not be credited with the report of the one before.
                report.unlink(missing_ok=True)
                started = time.perf_counter()
                finished = subprocess.run(
                    [sys.executable, "-m", "opverify", "model", *arguments, *flags], capture_output=True, text=True
                )
                elapsed = time.perf_counter() - started
                if finished.returncode:
                    print(finished.stdout[-2000:], finished.stderr[-2000:], file=sys.stderr)
                counts = json.loads(report.read_text())["counts"]
                row(name, candidate, ", ".join(f"{count} {status}" for status, count in counts.items()), elapsed)


if __name__ == "__main__":
    main()
