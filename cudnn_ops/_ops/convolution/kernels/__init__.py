"""Plans convolutions on this package's kernels, and says where they beat cuDNN's."""

from ...._core.device import Device
from ...._core.program import Program
from ..problem import Convolution
from . import dense, depthwise


def plan(problem: Convolution, device: Device) -> Program | str:
    return (depthwise.plan if problem.is_depthwise else dense.plan)(problem, device)


def backend_order(problem: Convolution, device: Device) -> tuple[str, ...]:
    is_preferred = depthwise.is_preferred if problem.is_depthwise else dense.is_preferred
    return ("native", "cudnn") if is_preferred(problem, device) else ("cudnn", "native")
