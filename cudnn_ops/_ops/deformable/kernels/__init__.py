"""Plans deformable convolution as columns of samples and matrix products, a part at a time."""

from contextlib import ExitStack

from ...._core.device import Device
from ...._core.images import image_order
from ...._core.layout import Layout
from ...._core.program import Buffer, Program
from ...._planning.channels import add_bias, sum_channels
from ...._planning.copy import read_as, written_as
from ...._planning.launches import MAX_INT32_OFFSET
from ...._runtime import cublas
from ..problem import Deformation
from . import dx as routes
from .columns import sampling
from .layer import Layer, Part, by_pixels, grouped, parts_of
from .products import Products


def plan(problem: Deformation, device: Device) -> Program | str:
    program, y = Program(device), problem.y.layout
    if max(problem.elements * problem.x.layout.shape[1], y.shape[1]) >= MAX_INT32_OFFSET:
        return "a matrix would have 2^31 columns or more"
    if not y.size:
        return program.zero(problem.gradients)
    cublas.library()  # so that a missing one is found before any launch
    dense = y.packed(image_order(y))
    if problem.gradients:
        _add_backward(program, problem, read_as(program, problem.y, dense))
    else:
        with written_as(program, problem.y, dense) as written:
            _add_forward(program, problem, written)
    return program


def _pixels(program: Program, problem: Deformation) -> Buffer:
    x = grouped(problem.x, 1, problem.offset_groups)
    return read_as(program, x, by_pixels(x.layout, x.layout.dtype))


def _parts(layer: Layer, is_sorted: bool = False) -> list[Part]:
    row_bytes = (layer.row_length + layer.problem.y.layout.shape[1]) * layer.column_type.itemsize
    if is_sorted:
        row_bytes += routes.sort_sizes(layer, Part(0, 1, 1))._replace(cells=0).nbytes
    return parts_of(layer.problem, row_bytes)


def _add_forward(program: Program, problem: Deformation, y: Buffer) -> None:
    if problem.x.layout.size:
        layer, x = Layer.prepared(program, problem), _pixels(program, problem)
        parts = _parts(layer)
        products = Products(program, layer, y, parts[0])
        weights = products.weights(is_forward=True)
        for part in parts:
            program.steps.append(sampling(layer, part, x, products.columns))
            products.add_forward(part, weights)
    else:
        program.zero([y])
    if bias := problem.bias:
        like_y = Layout.dense(bias.layout.shape, y.layout.dtype)
        add_bias(program, y, read_as(program, bias, like_y))


def _add_backward(program: Program, problem: Deformation, dy: Buffer) -> None:
    dx, doffset, dw, dbias, dmask = problem.gradients
    if dbias:
        sum_channels(program, dy, dbias)
    if not (problem.x.layout.size and (dx or doffset or dw or dmask)):
        program.zero([doffset, dw, dmask])
        return
    layer = Layer.prepared(program, problem)
    with ExitStack() as stack:
        if dx:
            dx = grouped(dx, 1, problem.offset_groups)
            dx = stack.enter_context(written_as(program, dx, by_pixels(dx.layout, layer.real)))
        if dw:
            dw = layer.bundled(dw)
            dw = stack.enter_context(
                written_as(program, dw, Layout.dense(dw.layout.shape, layer.real))
            )
        _add_parts(program.zero([dx]), layer, dy, dx, dw)


def _add_parts(
    program: Program, layer: Layer, dy: Buffer, dx: Buffer | None, dw: Buffer | None
) -> None:
    """The columns' gradient comes first, and the columns then take its place."""
    problem, (_, doffset, _, _, dmask) = layer.problem, layer.problem.gradients
    parts = _parts(layer, is_sorted=bool(dx) and problem.deterministic)
    products = Products(program, layer, dy, parts[0])
    weights = products.weights(is_forward=False) if dx or doffset or dmask else None
    x = _pixels(program, problem) if dw or doffset or dmask else None
    columns = products.columns
    for part in program.repeated(parts):
        products.add_read(part)
        if weights:
            products.add_dcolumns(part, weights)
        if dx and problem.deterministic:
            routes.add_gather(program, layer, part, columns, dx)
        elif dx:
            program.steps.append(routes.scattering(layer, part, columns, dx, program.device))
        if x:
            program.steps.append(sampling(layer, part, x, columns, bool(dw), doffset, dmask))
        if dw:
            products.add_dw(part, dw)
