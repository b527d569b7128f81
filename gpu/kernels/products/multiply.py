"""Chooses the kernel for a Product."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.kernels.products.dot import multiply_directly
from opverify.gpu.kernels.products.matrix import multiply_in_tiles
from opverify.gpu.kernels.products.product import Product, total_length
from opverify.gpu.kernels.products.thin import is_thin, multiply_thin
from opverify.gpu.kernels.products.unfold import repays_unfolding, unfolded

_FEWEST_TILED = 4
"""A product with fewer rows, columns or terms reuses too little to gain from tiles."""


def multiply(build: Builder, product: Product) -> None:
    """The factors are both floats or both integers. Integers of up to 32 bits may differ in their dtype."""
    shortest = min(total_length(spans) for spans in (product.rows, product.columns, product.inner))
    if product.taps is not None:
        # Only the tiled kernel can read a convolution's windows.
        multiply_in_tiles(build, unfolded(build, product) if repays_unfolding(build, product) else product)
    elif "b" not in product.tensors or product.tensors["y"].itemsize == 8:
        multiply_directly(build, product)
    elif thin := next(filter(is_thin, (product, product.swapped())), None):
        multiply_thin(build, thin)
    elif shortest >= _FEWEST_TILED:
        multiply_in_tiles(build, product)
    else:
        multiply_directly(build, product)
