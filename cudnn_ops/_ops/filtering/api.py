"""The operator behind the filters of `cudnn_ops.ndimage`, which run it once for each axis."""

from ..._core.function import Function
from ..._core.operator import Argument
from . import kernels, problem, reference
from .samples import SAMPLES

# The weights are None for a box. Otherwise they are two dense float64 rows: the exact weights, and
# those to round for float32 sums.
_WEIGHTS = Argument("weights", may_be_none=True, may_be_on_host=True, has_gradient=False)
CORRELATE = Function(
    "correlate1d",
    (Argument("x", has_gradient=False), _WEIGHTS),
    problem.Options,
    describe=(problem.describe,),
    reference=(reference.correlate,),
    backends={"native": kernels.plan},
    samples=SAMPLES,
)
