"""Chooses the kernel for a Product."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.kernels.products.dot import multiply_directly
from opverify.gpu.kernels.products.matrix import multiply_in_tiles
from opverify.gpu.kernels.products.product import Product, sum_dtype, total_length

_FEWEST_TILED = 4
"""A product with fewer rows, columns or terms reuses too little to gain from tiles."""


def multiply(build: Builder, product: Product) -> None:
    shortest = min(total_length(spans) for spans in (product.rows, product.columns, product.inner))
    is_float_product = "b" in product.tensors and sum_dtype(product.tensors["y"]) == "float32"
    # Only the tiled kernel can read a convolution's windows.
    if product.taps is not None or (is_float_product and shortest >= _FEWEST_TILED):
        multiply_in_tiles(build, product)
    else:
        multiply_directly(build, product)
