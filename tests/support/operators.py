"""One small call for every operator, backend and route, at any batch and width."""

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from arrays import values

import cudnn_ops as ops


class Call(NamedTuple):
    name: str
    function: Callable
    shapes: Callable  # from the batch and the width
    keywords: dict
    dtype: type = np.float32

    def arrays(self, seed=0, batch=2, width=8):
        random = np.random.default_rng(seed)
        return [values(random, shape, self.dtype) for shape in self.shapes(batch, width)]

    def __call__(self, arrays, **keywords):
        """The results that are not None. NumPy arrays run on the reference."""
        keywords = self.keywords | keywords
        if isinstance(arrays[0], np.ndarray):
            keywords["backend"] = "auto"
        results = self.function(*arrays, **keywords)
        return tuple(r for r in results if r is not None) if type(results) is tuple else (results,)

    @property
    def is_forward(self):
        return not self.function.__name__.endswith("_backward")


CALLS = []


def add(
    function,
    shapes,
    /,
    result=None,
    label="",
    backends=("native", "cudnn"),
    dtype=np.float32,
    backward=None,
    **keywords,
):
    """With the `result`'s shape, it adds the gradient too."""
    for backend in backends:
        own = {**keywords, "backend": backend}
        name = " ".join(filter(None, (function.__name__, label, backend)))
        CALLS.append(Call(name, function, shapes, own, dtype))
        if result:
            backward = backward or getattr(ops, f"{function.__name__}_backward")
            both = lambda n, w: [result(n, w), *shapes(n, w)]  # noqa: E731
            CALLS.append(Call(f"{name} backward", backward, both, own, dtype))


def image(channels, height=3, times=1):
    return lambda n, w: (n, channels, height, times * w)


def with_(first, *others):
    return lambda n, w: [
        first(n, w),
        *(other(n, w) if callable(other) else other for other in others),
    ]


ALIGNED, NATIVE = {"align_corners": True}, {"backends": ("native",)}
grid, theta = lambda n, w: (n, 3, w, 2), lambda n, w: (n, 2, 3)
add(ops.grid_sample, with_(image(3), grid), image(3), **ALIGNED)
add(
    ops.grid_sample,
    with_(lambda n, w: (1, 3, 3, w), grid),
    image(3),
    "sorted",
    deterministic=True,
    **NATIVE,
)
add(ops.spatial_transformer, with_(image(3), theta), image(3), dtype=np.float16, **ALIGNED)
add(
    ops.spatial_transformer,
    with_(image(3), theta),
    image(3),
    "serial",
    deterministic=True,
    **NATIVE,
)
add(ops.affine_grid, with_(theta), lambda n, w: (n, 3, 5, 2), size=(3, 5), **ALIGNED)
add(
    ops.conv_transpose,
    with_(image(4), (4, 1, 4, 4), (4,)),
    image(4, 6, 2),
    "depthwise",
    stride=2,
    padding=1,
    groups=4,
    **NATIVE,
)
add(
    ops.conv_transpose,
    with_(image(4), (4, 3, 3, 3), (3,)),
    image(3, 6, 2),
    "dense",
    ("cudnn",),
    stride=2,
    padding="same",
)
add(
    ops.conv_transpose,
    with_(image(4), (4, 3, 4, 4), (3,)),
    None,
    "overlap-add",
    stride=2,
    padding=1,
    **NATIVE,
)
add(
    ops.conv_transpose,
    with_(image(4, times=4), (4, 2, 1, 2), (2,)),
    image(2, 3, 8),
    "patches",
    dtype=np.float16,
    stride=(1, 2),
    **NATIVE,
)
add(ops.conv, with_(image(4), (4, 1, 3, 3), (4,)), image(4), padding=1, groups=4)
add(ops.space_to_depth, with_(image(3, 4, 2)), block=2, **NATIVE)
add(ops.depth_to_space, with_(image(8)), block=2, **NATIVE)
add(ops.resize_nearest, with_(image(3, 2, 2)), image(3, 3, 3), scale=1.5, **NATIVE)
add(ops.resize, with_(image(3, 2, 2)), image(3, 3, 3), scale=1.5, antialias=True, **NATIVE)


def with_shapes_last(function):
    """As a keyword, so that the arrays come first as in every other operator."""
    parameters = dict(inspect.signature(function).parameters)
    shapes = parameters.pop("shapes").replace(kind=inspect.Parameter.KEYWORD_ONLY)

    @functools.wraps(function)
    def reordered(*arrays, **keywords):
        return function(**dict(zip(parameters, arrays, strict=False)), **keywords)

    reordered.__signature__ = inspect.Signature([*parameters.values(), shapes])
    return reordered


for deterministic in (False, True):
    add(
        with_shapes_last(ops.deformable_attention),
        lambda n, w: [(n, 10, 2, 4), (n, w, 2, 2, 3, 2), (n, w, 2, 2, 3)],
        lambda n, w: (n, w, 8),
        "sorted" * deterministic,
        backward=with_shapes_last(ops.deformable_attention_backward),
        shapes=((2, 3), (2, 2)),
        deterministic=deterministic,
        **NATIVE,
    )
