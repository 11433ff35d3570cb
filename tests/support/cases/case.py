import functools
import zlib
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
from arrays import values
from backends import Reference

from cudnn_ops._arrays import gpu

BOTH = ("native", "cudnn")

# Limits that let small arrays take the paths of huge ones.
BUSY = {"cudnn_ops._core.device.Device.busy_threads": 1}  # as if any call filled the GPU
WIDE = {
    "cudnn_ops._planning.launches.MAX_INT32_OFFSET": 0,
    "cudnn_ops._planning.launches.MAX_GRID_WIDTH": 3,
}


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    function: str | Callable  # a name within the package, or a function for one that has none
    arguments: Callable  # from a random generator
    keywords: dict = field(default_factory=dict)
    view: Callable | None = None  # of dy, and of `out` in a further forward call
    limits: dict = field(default_factory=dict)
    backward: dict | None = field(default_factory=dict)  # further keywords; None has no gradient
    backends: tuple = ("native",)  # those that must accept it; the others must decline
    tolerance: float | None = None

    @functools.cached_property
    def inputs(self):
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        arguments = self.arguments(random)
        y = Reference().call(self.function, *arguments, **self.keywords)
        dy = values(random, y.shape, y.dtype)
        dy = dy if y.flags.c_contiguous else np.positive(dy, out=np.empty_like(y))
        return arguments, self.view(dy) if self.view else dy

    @functools.cached_property
    def expected(self):
        return self.run(Reference())

    def run(self, backend):
        arguments, dy = self.inputs
        with limited(self.limits):
            results = [backend.call(self.function, *arguments, **self.keywords)]
            if self.view:
                out = self.view(np.zeros(dy.shape, dy.dtype))
                results.append(backend.call(self.function, *arguments, out=out, **self.keywords))
            if self.backward is not None:
                keywords = self.keywords | self.backward
                results.append(
                    backend.call(f"{self.function}_backward", dy, *arguments, **keywords)
                )
        return tuple(results)


@contextmanager
def limited(limits):
    with ExitStack() as patches:
        for name, value in limits.items():
            patches.enter_context(mock.patch(name, value))
        if limits:
            patches.enter_context(mock.patch.object(gpu, "calls", gpu.PlanCache()))
        yield


class Table(list):
    def add(self, name, function, arguments, **fields):
        """Whatever is not a field of Case is a keyword for the function."""
        own = {key: fields.pop(key) for key in Case.__dataclass_fields__ if key in fields}
        self.append(Case(name, function, arguments, keywords=fields, **own))


def same(array):
    return array
