"""Plans grid_sample, spatial_transformer and their gradients on cuDNN's sampler."""

from contextlib import ExitStack
from math import prod

from ..._core.device import Device
from ..._core.images import image_order
from ..._core.layout import Layout
from ..._core.program import NULL, Buffer, Program
from ..._cudnn.descriptors import SpatialTransformerDescriptor, TensorDescriptor
from ..._cudnn.steps import CudnnCall, one_and_zero
from ..._planning.copy import read_as, written_as
from ..affine_grid import cudnn as affine_grid
from ..affine_grid import cudnn_limits as limits
from .problem import Sampling

MAX_BACKWARD_CHANNELS = 1024


def plan(problem: Sampling, device: Device) -> Program | str:
    if reason := _reason(problem):
        return reason
    program = Program(device)
    if problem.y.layout.size == 0:
        return program.zero([problem.dx, problem.dsource])
    if problem.backward and not (problem.dx or problem.dsource):
        return program
    with ExitStack() as unwind:
        sampler = _Sampler(problem, program, unwind)
        if problem.backward:
            sampler.add_backward()
        else:
            sampler.add_forward()
        unwind.pop_all()  # the steps own the descriptors from here
    return program


def _reason(problem: Sampling) -> str | None:
    x, source, y = problem.x.layout, problem.source.layout, problem.y.layout
    needs = {
        "mode='linear'": problem.mode == "linear",
        "padding_mode='zeros' and fill=0": set(problem.padding) == {"zeros"} and problem.fill == 0,
        "coords='normalized'": problem.coords == "normalized",
        "indexing='xy'": problem.indexing == "xy",
        "its own rule for non-finite coordinates": not problem.like_pytorch,
        "an affine theta": not problem.is_perspective,
        "a grid with two point axes": len(problem.points) == 2,
        "coordinates of the image's type": source.dtype == x.dtype,
        "equal batch sizes": x.shape[0] == source.shape[0],
        f"at most {MAX_BACKWARD_CHANNELS} channels for gradients": (
            not problem.backward or problem.channels <= MAX_BACKWARD_CHANNELS
        ),
    }
    grid_elements = 2 * problem.batch * prod(problem.points)
    return (
        limits.common_reason(problem.rank, problem.align_corners, x.dtype)
        or next((f"cuDNN needs {need}" for need, met in needs.items() if not met), None)
        or (limits.NOT_DETERMINISTIC if problem.backward and problem.deterministic else None)
        or (limits.generator_reason(problem.batch, problem.points) if problem.is_matrix else None)
        or limits.size_reason(problem.batch, max(x.size, y.size, grid_elements))
    )


class _Sampler:
    """The packed layouts and the descriptors that both directions use."""

    def __init__(self, problem: Sampling, program: Program, unwind: ExitStack) -> None:
        self.problem, self.program = problem, program
        x = problem.x.layout
        dtype = limits.working_type(x.dtype) if problem.backward or problem.is_matrix else x.dtype
        order = image_order(x)
        self.x = Layout.dense(x.shape, dtype, order)
        self.y = Layout.dense(problem.y.layout.shape, dtype, order)
        self.grid = Layout.dense((problem.batch, *problem.points, 2), dtype)
        self.one, self.zero = one_and_zero(dtype)
        self.descriptor = unwind.enter_context(SpatialTransformerDescriptor(self.y.shape, dtype))
        self.x_descriptor = unwind.enter_context(TensorDescriptor(self.x))
        self.y_descriptor = unwind.enter_context(TensorDescriptor(self.y))

    def _packed_grid(self) -> Buffer:
        if not self.problem.is_matrix:
            return read_as(self.program, self.problem.source, self.grid)
        grid = self.program.allocate(self.grid)
        affine_grid.add_forward(self.program, self.problem.source, grid)
        return grid

    def add_forward(self) -> None:
        x, grid = read_as(self.program, self.problem.x, self.x), self._packed_grid()
        with written_as(self.program, self.problem.y, self.y) as y:
            inputs = (self.descriptor, self.one, self.x_descriptor, x, grid)
            outputs = (self.zero, self.y_descriptor, y)
            self.program.steps.append(CudnnCall("cudnnSpatialTfSamplerForward", *inputs, *outputs))

    def add_backward(self) -> None:
        """cuDNN always reads x and writes both gradients, so scratch stands in for absent ones."""
        problem, program = self.problem, self.program
        if problem.x.slot == NULL:
            x = program.allocate(self.x)
            program.zero([x])
        else:
            x = read_as(program, problem.x, self.x)
        dy, grid = read_as(program, problem.y, self.y), self._packed_grid()
        wanted_dgrid = None if problem.is_matrix else problem.dsource
        with (
            written_as(program, problem.dx or program.allocate(self.x), self.x) as dx,
            written_as(program, wanted_dgrid or program.allocate(self.grid), self.grid) as dgrid,
        ):
            of_x = (self.one, self.x_descriptor, x, self.zero, self.x_descriptor, dx)
            of_grid = (self.one, self.y_descriptor, dy, grid, self.zero, dgrid)
            step = CudnnCall("cudnnSpatialTfSamplerBackward", self.descriptor, *of_x, *of_grid)
            program.steps.append(step)
        if problem.is_matrix and problem.dsource:
            affine_grid.add_backward(program, problem.dsource, dgrid)
