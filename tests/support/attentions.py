"""What deformable attention's tests share: random calls, and the formulation by grid_sample."""

import numpy as np
from cases.attention import arguments


def random_call(seed, types=(np.float64,) * 3):
    """The four arguments, and the keywords."""
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    shapes = [tuple(random.integers(1, 24, 2).tolist()) for _ in range(one_of(1, 2, 3, 4, 9))]
    counts = tuple(random.integers(1, 7, len(shapes)).tolist())
    points = one_of(counts, counts[0], 4)
    sizes = {
        "batch": one_of(1, 2, 3),
        "queries": one_of(1, 37, 300, sum(h * w for h, w in shapes)),
        "heads": one_of(1, 2, 3),
        "channels": one_of(1, 6, 16, 32, 32, 40),
        "spread": one_of(0.05, 0.4),
    }
    value, _, locations, weights = arguments(random, shapes, points=points, types=types, **sizes)
    # Slopes jump at the pixels' centres, so float32 must not round a position across one.
    given = value, shapes, np.round(locations * 2**14) / 2**14, weights
    return given, {"points": points} if points is counts else {}


def by_grid_sample(torch, value, shapes, locations, weights, points=None):
    batch, queries, heads = weights.shape[:3]
    points = points or [weights.shape[-1]] * len(shapes)
    grids = (2 * locations - 1).reshape(batch, queries, heads, -1, 2).transpose(1, 2).flatten(0, 1)
    levels = value.movedim(1, -1).flatten(0, 1).split([h * w for h, w in shapes], -1)
    samples = [
        torch.nn.functional.grid_sample(level.unflatten(-1, size), grid, align_corners=False)
        for level, size, grid in zip(levels, shapes, grids.split(list(points), 2), strict=True)
    ]
    by_head = weights.transpose(1, 2).reshape(batch * heads, 1, queries, -1)
    return (torch.cat(samples, -1) * by_head).sum(-1).view(batch, -1, queries).transpose(1, 2)
