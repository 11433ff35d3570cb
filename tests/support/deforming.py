"""Seeded deformable layers, and their results from PyTorch's own operators."""

import itertools

import numpy as np
from cases.deformable import arguments

NAMES = "x", "offset", "w", "bias", "mask"


def random_layer(seed, rank, dtype="f8"):
    """The five arrays, of which the last two may be None, and the geometry."""
    random = np.random.default_rng([seed, rank])

    def per_axis(*choices):
        return tuple(random.choice(choices, rank).tolist())

    kernel = per_axis(1, 2, 3, 3, *[5] * (rank == 2))
    geometry = {
        "stride": per_axis(1, 1, 2, 3),
        "padding": per_axis(0, 1, 2),
        "dilation": per_axis(1, 1, 2),
    }
    size = np.multiply(kernel, geometry["dilation"]) + random.integers(0, 40 // rank**2, rank)
    groups = random.choice([1, 1, 2, 3], 2).tolist()
    shape = random.integers(1, 4), np.lcm(*groups) * random.choice([1, 2, 3, 8]), *size
    outputs, spread = groups[0] * random.integers(1, 9), random.choice([0, 0.3, 2, 6])
    x, offset, w, *others = arguments(
        random, shape, outputs, kernel, groups, (dtype,) * 5, spread, **geometry
    )
    return [x, offset, w, *[own if random.random() < 0.7 else None for own in others]], geometry


def by_grid_sample(x, offset, w, bias=None, stride=1, padding=0, dilation=1, mask=None):
    """For tensors of any rank: one call of `grid_sample` for each kernel element."""
    import torch

    (batch, channels, *size), kernel, out = x.shape, w.shape[2:], offset.shape[2:]
    rank, elements = len(size), list(itertools.product(*map(range, kernel)))
    stride, padding, dilation = (
        np.broadcast_to(own, rank).tolist() for own in (stride, padding, dilation)
    )
    moves = offset.reshape(-1, len(elements), rank, *out)
    planes = x.reshape(len(moves), -1, *size)
    outputs = torch.meshgrid(*[torch.arange(n, device=x.device) for n in out], indexing="ij")
    columns = []
    for k, element in enumerate(elements):
        plain = [
            outputs[a] * stride[a] + element[a] * dilation[a] - padding[a] for a in range(rank)
        ]
        grid = [(2 * (plain[a] + moves[:, k, a]) + 1) / size[a] - 1 for a in reversed(range(rank))]
        samples = torch.nn.functional.grid_sample(
            planes, torch.stack(grid, -1), align_corners=False
        )
        factor = 1 if mask is None else mask.reshape(len(moves), -1, 1, *out)[:, k]
        columns.append((samples * factor).reshape(batch, channels, *out))
    convolve = getattr(torch.nn.functional, f"conv{rank}d")
    flat = w.reshape(len(w), -1, *[1] * rank)
    return convolve(
        torch.stack(columns, 2).flatten(1, 2), flat, bias, groups=channels // w.shape[1]
    )
