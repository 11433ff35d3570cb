"""Plans a matrix product around a fault of cuBLAS.

cuBLAS may split a long sum over several blocks, a whole number of tiles for each. Its tensor-core
kernels then lose the terms after the last whole tile, if those are fewer than the blocks. Releases
12.8 to 13.2 do so on Hopper and Blackwell (facebookexperimental/triton#2767).
"""

from math import prod

from .._core.program import MatrixProduct

TILE_BYTES = 128  # along the sum
LEFT_SUM_AXIS, RIGHT_SUM_AXIS = 2, 1


def product_steps(product: MatrixProduct) -> list[MatrixProduct]:
    """Terms that could be lost get a product of their own, which rounds the result once more."""
    depth, tail = product.left.layout.shape[LEFT_SUM_AXIS], _terms_at_risk(product)
    if not tail:
        return [product]
    return [
        _some_terms(product, 0, depth - tail),
        _some_terms(product, depth - tail, tail)._replace(accumulates=True),
    ]


def _terms_at_risk(product: MatrixProduct) -> int:
    """Each block of a split sum takes at least one tile, and puts its results in the workspace."""
    left, result = product.left.layout, product.result.layout
    if left.dtype.itemsize > 2 and not product.tf32:
        return 0
    tiles, tail = divmod(left.shape[LEFT_SUM_AXIS], TILE_BYTES // left.dtype.itemsize)
    that_fit = product.workspace.layout.nbytes // (prod(result.shape[1:]) * result.dtype.itemsize)
    return tail if tail < min(tiles, that_fit) else 0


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
