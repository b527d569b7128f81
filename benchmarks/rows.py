"""The workloads: fifteen fixed rows, and shapes drawn from a seed."""

import math
import pkgutil
import random
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks import families
from opverify.errors import LimitExceeded
from opverify.oracle.core.operator import resolve
from opverify.oracle.generation.generator import int64s
from opverify.types.case import Case
from opverify.types.dtypes import Array


def noise(shape: Sequence[int], dtype: str = "float32", seed: int = 1, **ends: float) -> dict[str, Any]:
    return {"dtype": dtype, "shape": list(shape), "generate": {"kind": "random", "seed": seed, **ends}}


def case(name: str, op: str, inputs: Sequence[Any], opset: int = 19, **attributes: Any) -> Case:
    return Case.model_validate({"name": name, "op": op, "opset": opset, "attributes": attributes, "inputs": inputs})


def _resize(name: str, shape: list[int], last: list[int], dtype: str = "float32", **attributes: Any) -> Case:
    sizes = int64s(shape[: -len(last)] + last)
    return case(name, "Resize", [noise(shape, dtype), None, None, sizes], **attributes)


def _pad(name: str, shape: list[int], amounts: list[int], mode: str, dtype: str = "float32") -> Case:
    return case(name, "Pad", [noise(shape, dtype), int64s(amounts * 2)], mode=mode)


def _pooled_indices(shape: list[int], stride: int) -> Array:
    """As MaxPool gives them: each points into its own window."""
    source, indices = np.random.default_rng(1), np.zeros(shape, np.int64)
    for axis, position in enumerate(np.indices(shape, sparse=True)):
        step = 1 if axis < 2 else stride
        indices = indices * shape[axis] * step + position * step + (source.integers(0, step, shape) if axis > 1 else 0)
    return indices


def _unpool(name: str, shape: list[int], stride: int, dtype: str = "float32") -> Case:
    window = [stride] * (len(shape) - 2)
    inputs = [noise(shape, dtype), _pooled_indices(shape, stride)]
    return case(name, "MaxUnpool", inputs, kernel_shape=window, strides=window)


def fixed_rows(for_cpu: bool = False) -> Iterator[Case]:
    """`for_cpu` cuts each row to batch 1 and at most 8 channels."""

    def cut(*shape: int) -> list[int]:
        return [1, min(shape[1], 8), *shape[2:]] if for_cpu else list(shape)

    floor: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    corners: dict[str, Any] = {"coordinate_transformation_mode": "align_corners"}
    pillow: dict[str, Any] = {"mode": "cubic", "antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    yield _resize("nearest2x", cut(8, 256, 80, 80), [160, 160], **floor)
    yield _resize("linear2x", cut(4, 64, 256, 256), [512, 512], mode="linear")
    yield _resize("linear2x_f16", cut(4, 64, 256, 256), [512, 512], "float16", mode="linear")
    yield _resize("linear_align", cut(8, 21, 65, 65), [513, 513], mode="linear", **corners)
    yield _resize("linear_down", cut(8, 3, 1080, 1920), [640, 640], mode="linear")
    yield _resize("cubic2x", cut(2, 3, 1080, 1920), [2160, 3840], mode="cubic")
    yield _resize("aa_linear", cut(8, 3, 1080, 1920), [224, 224], mode="linear", antialias=1)
    yield _resize("aa_cubic", cut(8, 3, 1080, 1920), [224, 224], **pillow)
    yield _resize("trilinear", cut(1, 32, 64, 64, 64), [128, 128, 128], mode="linear")
    yield _pad("pad_reflect", [8, 64, 256, 256], [0, 0, 3, 3], "reflect")
    yield _pad("pad_const_f16", [8, 64, 256, 256], [0, 0, 1, 1], "constant", "float16")
    yield case("gmp_7x7", "GlobalMaxPool", [noise([256, 2048, 7, 7])])
    yield case("gmp_256", "GlobalMaxPool", [noise([8, 64, 256, 256])])
    yield case("gmp_few", "GlobalMaxPool", [noise([1, 3, 4096, 4096])])
    yield _unpool("unpool", [8, 64, 128, 128], 2)


def family_rows() -> Iterator[tuple[str, Case]]:
    for module in pkgutil.iter_modules(families.__path__):
        for each in import_module(f"{families.__name__}.{module.name}").rows():
            yield module.name, each


def drawn_rows(seed: int, count: int = 40) -> Iterator[Case]:
    """Odd widths, channels last, uint8, ranks 3 and 5, extreme ratios, tiny and huge planes; 160 MB or more each."""
    generator = random.Random(seed)
    while count:
        state = generator.getstate()
        try:
            one = resolve(_draw(generator, batch=1)).nbytes
        except LimitExceeded:
            continue
        generator.setstate(state)
        count -= 1
        yield _draw(generator, math.ceil((160 << 20) / one))


def _draw(generator: random.Random, batch: int) -> Case:
    op = generator.choice(["Resize"] * 5 + ["Pad"] * 2 + ["GlobalMaxPool"] * 2 + ["MaxUnpool"])
    dtype = generator.choice(["float32"] * 4 + ["float16"] * 2 + ["uint8"] * (op in ("Resize", "Pad")))
    plane = generator.choice(["usual", "usual", "usual", "tiny", "huge", "rank3", "rank5"])
    ranges = {"usual": (50, 400), "tiny": (5, 16), "huge": (1500, 2500), "rank3": (2000, 40000), "rank5": (20, 70)}
    spatial = [generator.randint(*ranges[plane]) for _ in range({"rank3": 1, "rank5": 3}.get(plane, 2))]
    channels = generator.choice([1, 3] if plane == "huge" else [3, 4, 16, 21, 64])
    is_last = op in ("Resize", "Pad") and generator.random() < 0.3

    def arrange(outer: int, middle: int, lengths: list[int]) -> list[int]:
        return [outer, *lengths, middle] if is_last else [outer, middle, *lengths]

    shape = arrange(batch, channels, spatial)
    name = f"{dtype} {'x'.join(map(str, shape))}"
    if op == "GlobalMaxPool":
        return case(f"gmp {name}", op, [noise(shape, dtype)])
    if op == "MaxUnpool":
        return _unpool(f"unpool {name}", shape, 2, dtype)
    if op == "Pad":
        mode = generator.choice(["constant", "reflect", "edge", "wrap"])
        return _pad(f"pad {mode} {name}", shape, arrange(0, 0, [generator.randint(1, 4) for _ in spatial]), mode, dtype)
    mode = generator.choice(["nearest", "linear", "linear", "cubic"])
    ratio = generator.choice([2, 2, 1.5, 0.5, 0.7, 3] + [12, 0.08] * (plane in ("usual", "rank3")))
    # Without antialias a strong reduction reads only some of its input, and bytes per second would flatter it.
    antialias = int(mode != "nearest" and ratio < 0.5)
    ratio = max(ratio, 0.5) if mode == "nearest" else ratio
    sizes = arrange(batch, channels, [max(round(length * ratio), 1) for length in spatial])
    name = f"{mode}{' aa' * antialias} x{ratio} {name}"
    return case(name, op, [noise(shape, dtype), None, None, int64s(sizes)], mode=mode, antialias=antialias)
