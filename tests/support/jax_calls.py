"""A small call of each JAX function, and the array functions' answers to it."""

from typing import NamedTuple

import numpy as np
from arrays import values

import cudnn_ops as ops

LEVELS = ((2, 3), (1, 2))
INVERSES = {"space_to_depth": "depth_to_space", "depth_to_space": "space_to_depth"}


class Call(NamedTuple):
    name: str
    shapes: dict  # of the array arguments, which are passed by name
    keywords: dict
    dtype: str = "f8"  # of x

    def arrays(self, seed=0, leading=()):
        random = np.random.default_rng(seed)

        def draw(name, shape):
            array = values(random, leading + shape, self.dtype if name == "x" else "f8")
            if name == "theta":
                return np.eye(*shape[-2:]) + 0.1 * array
            return {"grid": 0.6 * array, "locations": 0.5 + 0.3 * array}.get(name, array)

        return [draw(*pair) for pair in self.shapes.items()]

    def on(self, module):
        function = getattr(module, self.name)
        return lambda *arrays: function(**self._named(arrays), **self.keywords)

    def upstream(self, seed=1, leading=()):
        y = self.on(ops)(*self.arrays())
        return values(np.random.default_rng(seed), leading + y.shape, y.dtype)

    def cotangents(self, dy, *arrays):
        """JAX's are the conjugates of the array functions'."""
        if self.name in INVERSES:
            return (getattr(ops, INVERSES[self.name])(dy, **self.keywords),)
        backward = getattr(ops, f"{self.name}_backward")
        gradients = backward(dy.conj(), **self._named(arrays), **self.keywords)
        gradients = gradients if isinstance(gradients, tuple) else (gradients,)
        return tuple(gradient.conj() for gradient in gradients[: len(arrays)])

    def _named(self, arrays):
        return dict(zip(self.shapes, arrays, strict=True))


CALLS = {
    "sampler": Call("grid_sample", {"x": (2, 2, 4, 5), "grid": (2, 3, 2, 2)}, {"fill": 2}),
    "sampler of one volume": Call(
        "grid_sample",
        {"x": (1, 3, 4, 5, 2), "grid": (2, 3, 3)},
        {"mode": "cubic", "padding_mode": ["border", "wrap", "zeros"], "channels_last": True},
    ),
    "complex sampler": Call(
        "grid_sample", {"x": (1, 2, 4, 5), "grid": (1, 3, 2)}, {"fill": 1j}, dtype="c16"
    ),
    "transformer": Call(
        "spatial_transformer", {"x": (2, 2, 4, 5), "theta": (2, 2, 3)}, {"size": (2, 2, 3, 2)}
    ),
    "one perspective": Call(
        "spatial_transformer",
        {"x": (2, 4, 5, 3), "theta": (3, 3)},
        {"mode": "bspline", "channels_last": True},
    ),
    "affine grid": Call("affine_grid", {"theta": (2, 2, 3)}, {"size": (2, 1, 3, 4)}),
    "convolution": Call(
        "conv_transpose",
        {"x": (2, 4, 3, 2), "w": (4, 3, 3, 2), "bias": (6,)},
        {"stride": 2, "padding": [(1, 0), 0], "groups": 2},
    ),
    "convolution, channels last": Call(
        "conv_transpose",
        {"x": (2, 4, 2), "w": (2, 3, 2), "bias": (3,)},
        {"stride": 2, "channels_last": True},
    ),
    "to depth": Call("space_to_depth", {"x": (2, 3, 4, 2)}, {"block": 2}),
    "to space": Call("depth_to_space", {"x": (2, 6, 2, 2)}, {"block": [3, 1], "order": "CRD"}),
    "resize": Call("resize", {"x": (2, 2, 7, 4)}, {"size": (3, 6), "antialias": True}),
    "nearest": Call("resize_nearest", {"x": (2, 3, 2)}, {"scale": 1.7, "channels_last": True}),
    "attention": Call(
        "deformable_attention",
        {"value": (2, 8, 2, 3), "locations": (2, 3, 2, 2, 2, 2), "weights": (2, 3, 2, 2, 2)},
        {"shapes": LEVELS},
    ),
}
