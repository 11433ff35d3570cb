"""Deformable attention."""

from math import prod

import numpy as np
from arrays import FLOATS, VIEWS, bfloat16, values

from .case import WIDE, Table, same

CASES = Table()
LEVELS = ((5, 7), (3, 4), (1, 2))


def arguments(
    random,
    shapes=LEVELS,
    batch=2,
    queries=9,
    heads=2,
    channels=32,
    points=4,
    types=(np.float32,) * 3,
    spread=0.35,
):
    """`points` is one count, or one for each level. Some of the locations are outside."""
    axes = (len(shapes), points) if isinstance(points, int) else (sum(points),)
    value = values(random, (batch, sum(map(prod, shapes)), heads, channels), types[0])
    locations = random.normal(0.5, spread, (batch, queries, heads, *axes, 2)).astype(types[1])
    return value, shapes, locations, values(random, locations.shape[:-1], types[2])


def attention(name, view=None, limits=None, backward=None, tolerance=None, **sizes):
    def made(random):
        value, shapes, *of_points = arguments(random, **sizes)
        return (view or same)(value), shapes, *map(view or same, of_points)

    keywords = {"points": sizes["points"]} if isinstance(sizes.get("points"), tuple) else {}
    fields = {"view": view, "limits": limits or {}, "backward": backward or {}} | keywords
    CASES.add(f"attention {name}", "deformable_attention", made, tolerance=tolerance, **fields)


SORTED = {"deterministic": True}
for dtype in FLOATS:
    attention(np.dtype(dtype).name, types=(dtype, np.result_type(dtype, np.float32), dtype))
attention("sorted", backward=SORTED)
attention("sorted bfloat16", types=(bfloat16, np.float32, bfloat16), backward=SORTED)
attention("mixed types", types=(np.float64, np.float16, bfloat16), channels=8, backward=SORTED)
attention("float64 locations", types=(np.float32, np.float64, np.float32), tolerance=3e-5)
attention("a query for each pixel", shapes=((19, 14), (9, 7)), queries=329, batch=1, spread=0.2)
attention("a count for each level", points=(3, 0, 6), heads=3)
attention("many levels", shapes=((2, 3), (0, 4), (1, 1)) * 6, queries=42, points=1, batch=1)
attention("odd channels", channels=11, points=3)
attention("odd channels, sorted", channels=11, points=3, backward=SORTED)
attention("many channels", channels=72, heads=1)
attention("hot pixels", queries=700, batch=1, heads=1, channels=8, spread=0.1, backward=SORTED)
attention("wide", limits=WIDE, queries=49, heads=3)
attention("wide, sorted", limits=WIDE, backward=SORTED)
attention("only the value's gradient", backward={"wrt": "value"})
attention("only the weights' gradient", backward={"wrt": "weights"})
attention("no queries", queries=0)
attention("no points", points=0)
attention("no pixels", shapes=((0, 3),))
for view in VIEWS:
    attention(view.__name__, view=view)
