"""The parts of drawn cases that several attention operators have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opverify.oracle.generation.generator import LARGE_ELEMENTS, CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops.rotary.rotation import draw_caches
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape, round_floats
from opverify.types.tensor import Tensor

_PHASES = ("prompt", "decode", "chunk")
"""Several queries without a past, one query after a past, and several after a past."""
_SMALL_WIDTHS = (1, 2, 3, 4, 4, 5, 8, 8, 16)
_MEDIUM_WIDTHS = (8, 12, 16, 20, 32, 40, 64, 80, 96, 128, 192, 256)
_MODEL_WIDTHS = (64, 128, 64, 128, 80, 96)
_MEDIUM_TOKENS = (15, 31, 63, 127)
"""Just short of a tile. A few are added."""
_LONGEST_PROMPT, _LONGEST_CONTEXT = 400, 9000
"""At model size. Longer ones would make a hunt slow, and reach no further path of a kernel."""
_LARGE_TOKENS = 257
_MOST_LISTED = 4096
"""A larger tensor holds a recipe, which keeps its case a small file."""


@dataclass(frozen=True)
class Sizes:
    batch: int
    heads: int
    kv_heads: int
    width: int
    queries: int
    past: int
    """The keys that come before the queries, in a cache or from another sequence."""

    @property
    def total(self) -> int:
        return self.past + self.queries


def draw_sizes(
    generator: CaseGenerator, is_grouped: bool = False, multiple: int = 1, phases: tuple[str, ...] = _PHASES
) -> Sizes:
    """The head size is a `multiple` of some number."""
    batch, kv_heads = generator.pick((1, 1, 2, 3)), generator.pick((1, 2, 2, 3))
    group = generator.pick((1, 2, 2, 3, 4), "group") if is_grouped else 1
    phase = generator.pick(phases, "phase")
    match generator.size:
        case "small":
            width, many, past = (
                generator.pick(_SMALL_WIDTHS),
                generator.pick((2, 3, 5, 9, 17)),
                generator.pick((1, 2, 5, 18)),
            )
        case "medium":
            width, many = generator.pick(_MEDIUM_WIDTHS), generator.pick(_MEDIUM_TOKENS) + generator.integer(0, 4)
            past = generator.pick(_MEDIUM_TOKENS) * generator.pick((1, 4)) + generator.integer(0, 4)
            batch, kv_heads = min(batch, 2), min(kv_heads, 2)
        case "model":
            width, batch, kv_heads = generator.pick(_MODEL_WIDTHS), 1 + (batch > 2), min(kv_heads, 2)
            many = generator.model_length(128, _LONGEST_PROMPT) if phase == "prompt" else generator.integer(2, 20)
            past = generator.model_length(high=_LONGEST_CONTEXT // batch)
        case _:
            width, kv_heads, many, past = 128, 8, _LARGE_TOKENS, _LARGE_TOKENS
            batch = math.ceil(generator.in_turn(LARGE_ELEMENTS) / (kv_heads * group * width * many))
    queries = 1 if phase == "decode" else generator.length(many)
    past = 0 if phase == "prompt" else generator.length(past)
    return Sizes(batch, kv_heads * group, kv_heads, width + -width % multiple, queries, past)


def int32s(values: Any) -> Array:
    return np.asarray(values, np.int32)


def draw_tensors(generator: CaseGenerator, dtype: str, shapes: Sequence[Shape | None]) -> list[Tensor | None]:
    return [None if shape is None else generator.tensor(dtype, shape) for shape in shapes]


def draw_lengths(generator: CaseGenerator, batch: int, lowest: int, highest: int) -> Array:
    """A length for each sequence. The last one is always the highest."""
    lengths = np.full(batch, highest)
    if batch > 1 and generator.flag("ragged"):
        lengths[:-1] = generator.random().integers(min(lowest, highest), highest + 1, batch - 1)
    return lengths


def draw_scale(generator: CaseGenerator, width: int) -> float | None:
    return generator.pick((0.5, 2, 0.3)) / math.sqrt(width) if generator.flag("scale", one_in=3) else None


def draw_softcap(generator: CaseGenerator) -> float | None:
    return generator.pick((1.0, 2.5, 50.0)) if generator.flag("softcap", one_in=4) else None


def draw_window(generator: CaseGenerator, keys: int) -> int:
    """Mostly one that hides some of the keys."""
    return max(keys * generator.pick((4, 1, 7, 9)) // 8, 1)


def noise(generator: CaseGenerator, dtype: str, shape: Shape, mean: float = 0, deviation: float = 1) -> Tensor:
    """For parameters, which have one natural size whatever the data are."""
    recipe = {"kind": "normal", "seed": int(generator.random().integers(256)), "mean": mean, "deviation": deviation}
    tensor = Tensor.model_validate({"dtype": dtype, "shape": shape, "generate": recipe})
    return Tensor.from_numpy(tensor.numpy()) if tensor.size <= _MOST_LISTED else tensor


def draw_bias(generator: CaseGenerator, dtype: str, length: int) -> Tensor | None:
    return generator.tensor(dtype, (length,), among=ORDINARY) if generator.flag("bias") else None


def draw_marks(generator: CaseGenerator, shape: Shape, dtype: str, of_kept: float, of_masked: float) -> Tensor:
    """A mask that keeps about three keys of four. A large one repeats, with a period that no row has."""
    size = math.prod(shape)
    values = np.where(generator.random().random(min(size, _MOST_LISTED - 3)) < 0.75, of_kept, of_masked)
    listed = Tensor.from_numpy(values.astype(NUMPY_DTYPES[dtype]))
    if listed.size == size:
        return Tensor.from_numpy(listed.numpy().reshape(shape))
    cycle = {"kind": "cycle", "values": listed.model_dump()["values"]}
    return Tensor.model_validate({"dtype": dtype, "shape": shape, "generate": cycle})


def draw_addends(generator: CaseGenerator, dtype: str, shape: Shape) -> Tensor:
    """What is added to scores: noise, or a mask in one of the forms that models use."""
    of_masked = generator.pick((None, None, -10000.0, -np.inf))
    if of_masked is None:
        return generator.tensor(dtype, shape, among=("random", "ties", "negative"))
    return draw_marks(generator, shape, dtype, 0, of_masked)


def draw_attention_bias(generator: CaseGenerator, dtype: str, sizes: Sizes, keys: int) -> Tensor | None:
    if not generator.flag("attention_bias", one_in=4):
        return None
    outer = [1 if generator.size == "large" else generator.pick((1, each)) for each in (sizes.batch, sizes.heads)]
    return draw_addends(generator, dtype, (*outer, sizes.queries, keys))


def draw_key_mask(generator: CaseGenerator, sizes: Sizes, keys: int, forms: tuple[str, ...]) -> Tensor | Array | None:
    """A mask of ONNX Runtime's in one of the `forms`, or none."""
    form, batch = generator.pick(("none",) * len(forms) + forms, "mask"), sizes.batch
    shapes = {
        "keys": (batch, keys),
        "queries": (batch, sizes.queries, keys),
        "positions": (batch, 1, keys + 1, keys + 1),
    }
    if form == "positions" and keys > _LONGEST_PROMPT:
        form = "queries"
    if form in shapes:
        return draw_marks(generator, shapes[form], "int32", 1, 0)
    if form == "none":
        return None
    ends = generator.random().integers(keys // 2 + 1, keys + 1, batch)
    if form == "lengths":
        return int32s(ends)
    if form == "ranges":
        return int32s([*ends, *generator.random().integers(0, keys // 2 + 1, batch)])
    return int32s([*ends, *np.arange(batch + 1) * sizes.queries, *np.arange(batch + 1) * keys])


def draw_filter_value(generator: CaseGenerator, mask: object) -> float | None:
    return None if mask is None else generator.pick((None, None, None, -2.0, -1e4, -3e4))


def draw_grouped(generator: CaseGenerator, dtype: str, outer: Shape, sizes: Sizes) -> list[Tensor | None]:
    """The inputs query, key and value, which may be packed into the first."""
    widths = [heads * sizes.width for heads in (sizes.heads, sizes.kv_heads, sizes.kv_heads)]
    if generator.flag("packed", one_in=3):
        return [generator.tensor(dtype, (*outer, sum(widths))), None, None]
    return [generator.tensor(dtype, (*outer, width)) for width in widths]


def draw_rotary(
    generator: CaseGenerator, dtype: str, width: int, rows: int
) -> tuple[list[Tensor | None], dict[str, int]]:
    """The two tables and the attributes. ONNX Runtime turns multiples of 16 channels."""
    if width % 16 or not generator.flag("do_rotary"):
        return [None, None], {}
    turned = 16 * generator.integer(1, width // 16) if generator.flag(one_in=3) else width
    attributes = {"do_rotary": 1, "rotary_interleaved": int(generator.flag("rotary_interleaved"))}
    return [*draw_caches(generator, dtype, (rows + generator.integer(0, 2), turned // 2))], attributes


def draw_sinks(generator: CaseGenerator, dtype: str, sizes: Sizes) -> Tensor | None:
    """Of a size that takes a good part of the weight."""
    return (
        noise(generator, dtype, (sizes.heads,), math.log(sizes.total))
        if generator.flag("head_sink", one_in=5)
        else None
    )


def draw_norms(generator: CaseGenerator, dtype: str, width: int) -> list[Tensor | None]:
    has_norms = generator.flag("qk_norm", one_in=8)
    return [noise(generator, dtype, (width,), 1, 0.3) if has_norms else None for _ in range(2)]


def draw_cache_dtype(generator: CaseGenerator, dtype: str) -> str:
    """The tensors' dtype, or that of codes. uint8 holds two codes of 4 bits."""
    kind = generator.pick(("float",) * 16 + ("int8", "int8", "uint8", "float8_e4m3fn"), "cache")
    return dtype if kind == "float" else kind


def draw_cache(generator: CaseGenerator, dtype: str, shape: Shape) -> Tensor:
    """`shape` counts numbers, not bytes."""
    if dtype == "uint8":
        return generator.tensor(dtype, (*shape[:-1], shape[-1] // 2), among=("wide",))
    return generator.tensor(dtype, shape, among=("random",) if dtype in ("int8", "float8_e4m3fn") else None)


def draw_cache_scales(generator: CaseGenerator, dtype: str, shape: Shape) -> tuple[list[Array | None], dict[str, str]]:
    """For a cache of `dtype`, the scales of keys and values and the attributes. `shape` is that of one per channel."""
    step = {"int8": 1 / 30, "uint8": 1 / 3, "float8_e4m3fn": 1 / 4}.get(dtype)
    if step is None:
        return [None, None], {}
    kind, random = generator.pick(("PER_TENSOR", "PER_CHANNEL"), "quant_type"), generator.random()
    scales = [step * random.uniform(0.7, 1.4, shape if kind == "PER_CHANNEL" else (1,)) for _ in range(2)]
    return [round_floats(each, "float32") for each in scales], {"k_quant_type": kind, "v_quant_type": kind}
