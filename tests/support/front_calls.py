"""The registry's samples as calls of any front, and the array functions' answers to them."""

import functools
import sys
from typing import NamedTuple

import numpy as np
from arrays import values

import cudnn_ops as ops
from cudnn_ops._core.function import Function, Sample
from cudnn_ops._diagnose.small_calls import SmallCall
from cudnn_ops._ops import FUNCTIONS

INVERSES = {"space_to_depth": "depth_to_space", "depth_to_space": "space_to_depth"}
WIDTH, KEYWORD_ARRAYS = 2, ("mask",)


def in_pytorch(name, rank, keywords):
    """PyTorch's name and keywords for an array function's."""
    if name.startswith("resize") and "scale" in keywords:
        own = {"mode": "bilinear"} if name == "resize" else {}
        renamed = {"scale_factor" if key == "scale" else key: v for key, v in keywords.items()}
        return "interpolate", own | renamed
    return (f"{name}{rank}d" if "conv" in name else name), keywords


class Call(NamedTuple):
    record: Function
    sample: Sample
    dtype: str = "f8"  # of the first array

    @property
    def name(self):
        return self.record.name

    @property
    def keywords(self):
        return self.sample.keywords

    @property
    def shapes(self):
        """Of the arrays that a test may vary. The others are `constants`."""
        shapes = SmallCall(self.name, self.sample, "auto").shapes(width=WIDTH)
        return {name: shape for name, shape in shapes.items() if name not in self.sample.types}

    @property
    def constants(self):
        return {name: self._drawn(0)[name] for name in self.sample.types}

    def _drawn(self, seed):
        dtype = self.sample.dtype if "int" in self.sample.dtype else "f8"
        small = SmallCall(self.name, self.sample._replace(dtype=dtype), "auto")
        return dict(zip(small.shapes(), small.arrays(seed, width=WIDTH), strict=True))

    def arrays(self, seed=0, leading=()):
        if leading:
            items = [self.arrays(100 * seed + i, leading[1:]) for i in range(leading[0])]
            return list(map(np.stack, zip(*items, strict=True)))
        first, *others = map(self._drawn(seed).get, self.shapes)
        return [first if self.dtype == "f8" else first + 1j * np.cos(9 * first), *others]

    def on(self, module):
        """A function of the arrays alone."""
        name, keywords, order = self.name, self.keywords, [a.name for a in self.record.arguments]
        if module.__name__.endswith("torch") and not hasattr(module, name):
            name, keywords = in_pytorch(name, len(self.shapes["x"]) - 2, keywords)
        rest = {key: value for key, value in keywords.items() if key not in order}
        constants = self.constants

        @functools.cache
        def as_tensors(device):
            torch = sys.modules["torch"]
            with torch._C._DisableFuncTorch():
                return {key: torch.tensor(own, device=device) for key, own in constants.items()}

        def function(*arrays, **more):
            is_torch = constants and module.__name__.endswith("torch")
            given = (
                keywords
                | self._named(arrays)
                | (as_tensors(arrays[0].device) if is_torch else constants)
            )
            more |= {key: given.pop(key) for key in KEYWORD_ARRAYS if key in given}
            return getattr(module, name)(
                *[given[key] for key in order if key in given], **rest | more
            )

        return function

    def upstream(self, seed=1, leading=()):
        y = self.on(ops)(*self.arrays())
        return values(np.random.default_rng(seed), leading + y.shape, y.dtype)

    def cotangents(self, dy, *arrays):
        """JAX's are the conjugates of the array functions'."""
        if self.name in INVERSES:
            return (getattr(ops, INVERSES[self.name])(dy, **self.keywords),)
        backward = getattr(ops, f"{self.name}_backward")
        gradients = backward(dy.conj(), **self._named(arrays), **self.constants, **self.keywords)
        gradients = gradients if isinstance(gradients, tuple) else (gradients,)
        return tuple(gradient.conj() for gradient in gradients[: len(arrays)])

    def _named(self, arrays):
        return dict(zip(self.shapes, arrays, strict=True))


# One call of each function that the frameworks have, and of each among them that has a gradient.
EVERY = {own.name: Call(own, own.samples[0]) for own in FUNCTIONS if not own.samples[0].function}
FIRST = {name: call for name, call in EVERY.items() if any(call.record.have_gradients)}


def variant(name, shapes, dtype="f8", **keywords):
    record, sample, _ = FIRST[name]
    return Call(record, sample._replace(shapes=lambda n, w: shapes, keywords=keywords), dtype)


# With those, the calls whose batch axis, channel axis or type needs care.
CALLS = FIRST | {
    "sampler of one volume": variant(
        "grid_sample",
        {"x": (1, 3, 4, 5, 2), "grid": (2, 3, 3)},
        mode="cubic",
        padding_mode=["border", "wrap", "zeros"],
        channels_last=True,
    ),
    "complex sampler": variant(
        "grid_sample", {"x": (1, 2, 4, 5), "grid": (1, 3, 2)}, "c16", fill=1j
    ),
    "size with a batch": variant(
        "spatial_transformer", {"x": (2, 2, 4, 5), "theta": (2, 2, 3)}, size=(2, 2, 3, 2), fill=2
    ),
    "one perspective": variant(
        "spatial_transformer",
        {"x": (2, 4, 5, 3), "theta": (3, 3)},
        mode="bspline",
        channels_last=True,
    ),
    "mean loss": variant(
        "resize_cross_entropy", {"logits": (2, 3, 4, 5), "target": (2, 5, 6)}, channels_last=True
    ),
    "grid size with a batch": variant("affine_grid", {"theta": (2, 2, 3)}, size=(2, 1, 3, 4)),
    "convolution, channels last": variant(
        "conv_transpose",
        {"x": (2, 4, 4), "w": (4, 3, 2), "bias": (6,)},
        stride=2,
        padding=[(1, 0)],
        groups=2,
        channels_last=True,
    ),
}
