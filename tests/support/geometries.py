"""Seeded random convolutions."""

from types import SimpleNamespace

import numpy as np
from arrays import FLOATS, innermost, values


def random_convolution(seed, dtype=np.float64, depthwise=False):
    """A valid call, with a dy for it and its explicit (low, high) padding."""
    random = np.random.default_rng(seed)
    rank, transposed = int(random.integers(1, 4)), bool(random.integers(2))

    def per_axis(low, high):
        return random.integers(low, high + 1, rank)

    kernel, stride = per_axis(1, 5), per_axis(1, 4)
    dilation = per_axis(1, 3) if random.integers(3) == 0 else per_axis(1, 1)
    span, coarse = (kernel - 1) * dilation + 1, per_axis(1, 9 - 2 * rank + 2)
    full = (coarse - 1) * stride + span
    low = random.integers(0, np.minimum(full, 5))
    high = (
        random.integers(0, np.minimum(full - low, 5))
        if random.integers(2)
        else np.minimum(low, full - low - 1)
    )
    extra = random.integers(0, np.maximum(stride, dilation) if transposed else stride)
    fine = full - low - high + extra

    groups = int(random.choice([1, 2, 3, 4, 8]))
    inputs, outputs = (
        (1, int(random.choice([1, 1, 1, 2]))) if depthwise else random.integers(1, 5, 2).tolist()
    )
    options = {"stride": stride.tolist(), "dilation": dilation.tolist(), "groups": groups}
    options["padding"] = list(zip(low.tolist(), high.tolist(), strict=True))
    if transposed:
        options["output_padding"] = extra.tolist()
    batch, order = int(random.integers(1, 4)), innermost if random.integers(2) else np.asarray
    w = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    return SimpleNamespace(
        name="conv_transpose" if transposed else "conv",
        x=order(values(random, (batch, groups * inputs, *(coarse if transposed else fine)), dtype)),
        w=values(random, (*w, *kernel), dtype),
        bias=values(random, (groups * outputs,), dtype),
        dy=order(
            values(random, (batch, groups * outputs, *(fine if transposed else coarse)), dtype)
        ),
        options=options,
    )


def random_patches(seed, most_channels=40):
    """The same for a layer whose kernel is its stride, and which tensor cores can run both ways."""
    random = np.random.default_rng(seed)
    dtype, last = FLOATS[seed % 3], seed % 2 == 1
    rank, transposed, batch = int(random.integers(1, 4)), seed % 5 != 0, int(random.integers(1, 4))
    stride = [*random.integers(1, 4, rank - 1).tolist(), 2]
    coarse = [*random.integers(1, 5, rank - 1).tolist(), 4 * int(random.integers(1, 4))]
    step = 8 if last else 1
    inputs, outputs = (step * random.integers(1 + (not last), most_channels // step, 2)).tolist()
    sizes = (coarse, np.multiply(coarse, stride))[:: 1 if transposed else -1]
    order = innermost if last else np.asarray
    return SimpleNamespace(
        name="conv_transpose" if transposed else "conv",
        x=order(values(random, (batch, inputs, *sizes[0]), dtype)),
        w=values(random, (*(inputs, outputs)[:: 1 if transposed else -1], *stride), dtype),
        bias=values(random, (outputs,), dtype),
        dy=order(values(random, (batch, outputs, *sizes[1]), dtype)),
        options={"stride": stride, "allow_tf32": True},
    )


def all_results(backend, call, dtype=None, **keywords):
    """y, dx, dw and dbias."""
    dy, *arrays = (a.astype(dtype or a.dtype) for a in (call.dy, call.x, call.w, call.bias))
    keywords |= call.options
    y = backend.call(call.name, *arrays, **keywords)
    return (y, *backend.call(f"{call.name}_backward", dy, *arrays, **keywords))
