"""Plans a matrix product around a fault of cuBLAS.

cuBLAS may split a long sum over several blocks, a whole number of tiles for each. Its tensor-core
kernels then lose the terms after the last whole tile, if those are fewer than the blocks. Releases
12.8 to 13.2 do so on Hopper and Blackwell (facebookexperimental/triton#2767).
"""

from math import prod

from .._core.layout import DType
from .._core.program import MatrixProduct

TILE_BYTES = 128  # along the sum
LEFT_SUM_AXIS, RIGHT_SUM_AXIS = 2, 1


def terms_at_risk(terms: int, dtype: DType, tf32: bool) -> int:
    """How many at the end of a sum cuBLAS could lose. Each block takes at least one tile."""
    tiles, tail = divmod(terms, TILE_BYTES // dtype.itemsize)
    has_tensor_cores = dtype.itemsize == 2 or (tf32 and dtype.itemsize == 4)
    return tail if has_tensor_cores and tail < tiles else 0


def product_steps(product: MatrixProduct) -> list[MatrixProduct]:
    """Terms that could be lost get a product of their own, which rounds the result once more."""
    left, result = product.left.layout, product.result.layout
    terms = left.shape[LEFT_SUM_AXIS]
    tail = terms_at_risk(terms, left.dtype, product.tf32)
    block_bytes = prod(result.shape[1:]) * result.dtype.itemsize  # of the workspace, in a split sum
    if not tail or (tail + 1) * block_bytes > product.workspace.layout.nbytes:
        return [product]
    return [
        _some_terms(product, 0, terms - tail),
        _some_terms(product, terms - tail, tail)._replace(accumulates=True),
    ]


def _some_terms(product: MatrixProduct, first: int, count: int) -> MatrixProduct:
    left, right, (left_start, right_start, result_start) = *product[:2], product.starts
    return product._replace(
        left=left.cropped(LEFT_SUM_AXIS, count),
        right=right.cropped(RIGHT_SUM_AXIS, count),
        starts=(
            left_start + first * left.layout.strides[LEFT_SUM_AXIS],
            right_start + first * right.layout.strides[RIGHT_SUM_AXIS],
            result_start,
        ),
    )
