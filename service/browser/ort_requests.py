"""Models as the page's onnxruntime-web takes them: in pieces, so that each weight is downloaded once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

import onnx

from opverify.caching import cached_property
from opverify.errors import NoKernel, Unsupported
from opverify.formats.onnx_model import fed_inputs
from opverify.service.browser.content import Content, digest_of
from opverify.service.browser.messages import tensor_for_page
from opverify.service.model.graphs import all_tensors
from opverify.service.workers.executors.onnxruntime import own_model
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType

Placement = Literal["provider", "cpu", "any"]
"""Where nodes may run. With "any" they go to the provider if it has a kernel, as in an application."""
_SMALLEST_PIECE = 1024
_DTYPES = frozenset(
    {"float16", "float32", "float64", "bool", "int4", "uint4"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)


@dataclass(frozen=True)
class WebModel:
    graph: Content
    files: dict[str, Content]
    """Its external data."""

    @classmethod
    def of(cls, proto: onnx.ModelProto, folder: Path = Path()) -> Self:
        """`folder` holds the external data."""
        serialised = proto.SerializeToString()
        cuts, spans = [0], defaultdict[str, list[int]](list)
        for tensor in all_tensors(proto.graph):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                entries = {entry.key: entry.value for entry in tensor.external_data}
                offset = int(entries.get("offset", 0))
                spans[entries["location"]] += [offset, offset + int(entries.get("length", 0))]
            elif len(weight := tensor.raw_data) > _SMALLEST_PIECE and (start := serialised.find(weight, cuts[-1])) >= 0:
                cuts += [start, start + len(weight)]
        files = {name: _cut((folder / name).read_bytes(), places) for name, places in spans.items()}
        return cls(_cut(serialised, cuts), files)

    @cached_property
    def digest(self) -> str:
        return digest_of("".join(name for each in [self.graph, *self.files.values()] for name in each.digests).encode())

    def request(self, feeds: dict[str, Any], placement: Placement, optimise: bool = False) -> dict[str, Any]:
        """`feeds` are tensors as the page takes them."""
        return {
            "key": f"{self.digest} {optimise}",
            "model": self.graph,
            "files": [{"path": name, "data": content} for name, content in self.files.items()],
            "feeds": list(feeds.items()),
            "placement": placement,
            "optimise": optimise,
        }


def node_request(
    case: Case, outputs: list[TensorType], placement: Placement, earlier: Mapping[int, Any] = {}
) -> dict[str, Any]:
    """`earlier` has what takes the place of the inputs at some positions."""
    for output in outputs:
        _check_dtype(output.dtype)
    replaced = {f"input{position}": reference for position, reference in earlier.items()}
    arrays = {name: tensor.numpy() for name, tensor in fed_inputs(case).items() if name not in replaced}
    return WebModel.of(own_model(case, outputs)).request(feeds_for_page(arrays) | replaced, placement)


def feeds_for_page(arrays: dict[str, Array]) -> dict[str, Any]:
    for array in arrays.values():
        if not hasattr(array, "dtype"):
            raise Unsupported("onnxruntime-web takes no sequences")
        _check_dtype(array.dtype.name)
    return {name: tensor_for_page(array) for name, array in arrays.items()}


def _check_dtype(dtype: str) -> None:
    if dtype not in _DTYPES:
        raise NoKernel(f"onnxruntime-web has no {dtype} tensors")


def _cut(content: bytes, places: list[int]) -> Content:
    edges = sorted({0, *places, len(content)})
    return Content.of(*(content[start:end] for start, end in pairwise(edges)))
