"""Small calls, which between them take each backend and route."""

from ..._core.function import Sample

TO_DEPTH = [Sample(lambda n, w: {"x": (n, 3, 4, 2 * w)}, {"block": 2})]
TO_SPACE = [Sample(lambda n, w: {"x": (n, 6, 3, w)}, {"block": (3, 1), "order": "CRD"})]
