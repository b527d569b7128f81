"""A layer's weights on the device, as expert_weights.wgsl reads them."""

from dataclasses import dataclass

from opverify.gpu.codegen.builder import Builder, Scalar, Use
from opverify.gpu.kernels.block_quantised.weights import StoredWeights
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.ops.block_quantised.weights import LEVEL_BITS, middle_level
from opverify.oracle.ops.experts.layer import Layer
from opverify.oracle.ops.experts.quantised_layers import FP4_NUMBERS, Fp4Layer, Fp8Layer, IntegerLayer


@dataclass(frozen=True)
class Weights:
    uses: dict[str, Use]
    uniforms: dict[str, Scalar]
    constants: dict[str, object]


def weights_of(layer: Layer, build: Builder) -> Weights:
    levels = build.input(layer.weights_name)
    if isinstance(layer, IntegerLayer):
        return _integers(layer, build)
    if isinstance(layer, Fp8Layer):
        scales = build.input(layer.scales_name if layer.scales else layer.global_name)
        squares = {"rows_per_scale": layer.rows_per_scale, "scale_rows": ceil_div(layer.rows, layer.rows_per_scale)}
        uses = {"levels": levels.read(), "scales": scales.read()}
        return Weights(uses, {"block": layer.block, "blocks": layer.blocks, **squares}, {"form": "fp8"})
    if isinstance(layer, Fp4Layer):
        uses = {"levels": levels.read(), "numbers": build.table(FP4_NUMBERS).read()}
        uses |= {"scales": build.input(layer.scales_name).read(), "factors": build.input(layer.global_name).read()}
        constants = {"form": "fp4", "block": layer.block, "is_row_major": layer.is_row_major}
        return Weights(uses, {"blocks": layer.blocks}, constants)
    return Weights({"levels": levels.read()}, {}, {"form": "floats"})


def _integers(layer: IntegerLayer, build: Builder) -> Weights:
    levels, scales = build.input(layer.weights_name), build.input(layer.scales_name)
    zeros = build.input(layer.zeros_name) if layer.zeros else None
    if layer.has_blocks and layer.bits in LEVEL_BITS:
        stored = StoredWeights(levels, scales, layer.experts * layer.rows, layer.terms, layer.bits, layer.block, zeros)
        return Weights(stored.uses(), stored.uniforms(), stored.constants() | {"form": "blocks"})
    uses = {"levels": levels.read(), "scales": scales.read()} | ({"zeros": zeros.read()} if zeros else {})
    sizes: dict[str, Scalar] = {"block": layer.block, "blocks": layer.blocks, "row_bytes": layer.stored_shape[-1]}
    sizes["zero_bytes"] = layer.zeros.shape[-1] if layer.zeros else 0
    constants = {"bits": layer.bits, "default_zero": middle_level(layer.bits), "has_blocks": layer.has_blocks}
    return Weights(uses, sizes, constants | {"form": "stream"})
