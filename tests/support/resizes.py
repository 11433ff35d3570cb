"""What the filtered resize's tests share: its filters, random calls, and places to run them."""

import pytest
from backends import Gpu, Reference
from cases.case import limited
from cases.resize import IN_BANDS

FILTERS = {
    "linear": {},
    "linear corners": {"align_corners": True},
    "cubic": {"mode": "cubic"},
    "cubic corners": {"mode": "cubic", "align_corners": True},
    "antialiased linear": {"antialias": True},
    "antialiased cubic": {"mode": "cubic", "antialias": True},
    "lanczos": {"mode": "lanczos"},
    "area": {"mode": "area"},
}
every_filter = pytest.mark.parametrize("options", FILTERS.values(), ids=list(FILTERS))
ON_A_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("gpu", "gpu in bands")]


@pytest.fixture(params=["reference", *ON_A_GPU])
def place(request):
    """As `anywhere` without the emulator. Small arrays also take the kernels of large ones."""
    with limited(IN_BANDS if request.param == "gpu in bands" else {}):
        yield Reference() if request.param == "reference" else Gpu("auto")


def random_sizes(random, rank, longest):
    """The sizes before and after. Each axis has its own kind of ratio."""
    before = [int(random.integers(1, random.choice([4, longest]) + 1)) for _ in range(rank)]
    before = [n + -n % random.choice([1, 8]) for n in before]
    kinds = [(1, n, 2 * n, -(-n // 4), *random.integers(1, 3 * n + 1, 3).tolist()) for n in before]
    return tuple(before), tuple(int(random.choice(own)) for own in kinds)
