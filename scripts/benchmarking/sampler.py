"""The sampler's workloads: linear, zero padding, align_corners=False (True for cuDNN)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cupy
import cupyx.scipy.ndimage
import torch
import torch.nn.functional as F

import cudnn_ops as ops

from .rows import Calls, Row, Target, as_channels_last, relative_error, stock_forms

Shape = tuple[int, ...]

# Against float64. A float32 position on an axis of 1024 pixels is itself only good to 6e-5.
TOLERANCE = {torch.float32: 2e-4, torch.float16: 1e-3, torch.bfloat16: 8e-3}
KINK_PIXELS = 1e-3


def smooth(shape: Shape) -> torch.Tensor:
    """The identity plus an 8x8(x8) field of N(0, 0.04) offsets, upsampled linearly."""
    batch, rank = shape[0], len(shape) - 2
    field = 0.04 * torch.randn(batch, rank, *[8] * rank, device="cuda")
    mode = "bilinear" if rank == 2 else "trilinear"
    offsets = F.interpolate(field, shape[2:], mode=mode, align_corners=True)
    identity = torch.eye(rank, rank + 1, device="cuda").expand(batch, -1, -1)
    return (F.affine_grid(identity, shape, False) + offsets.movedim(1, -1)).contiguous()


def scattered(points: Shape, shape: Shape) -> torch.Tensor:
    return 2 * torch.rand(shape[0], *points, len(shape) - 2, device="cuda") - 1


def windows(shape: Shape) -> torch.Tensor:
    """One 9x9 window of whole-pixel steps per image, centred anywhere in it."""
    steps = torch.arange(-4.0, 5.0, device="cuda")
    pixel = 2 / torch.tensor([shape[3], shape[2]], device="cuda")
    return (
        scattered((1, 1), shape)
        + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1) * pixel
    )


def turned(shape: Shape) -> torch.Tensor:
    """12 degrees about the first axis's direction in 3-D, at scale 0.92."""
    rank, angle = len(shape) - 2, math.radians(12)
    theta = torch.eye(rank, rank + 1)
    theta[:2, :2] = torch.tensor(
        [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
    )
    return (0.92 * theta).repeat(shape[0], 1, 1).cuda()


def oblique(shape: Shape) -> torch.Tensor:
    """A volume turned by 10 to 20 degrees about each axis."""
    turn = torch.tensor([[0, -0.3, 0.2], [0.3, 0, -0.25], [-0.2, 0.25, 0]]).matrix_exp()
    return F.pad(turn, (0, 1)).repeat(shape[0], 1, 1).cuda()


def everywhere(shape: Shape) -> torch.Tensor:
    return scattered(shape[2:], shape)


def mapped(matrix: list[list[float]], shape: Shape) -> torch.Tensor:
    """The grid of a linear map, moved a little so that its points miss the pixels' centres."""
    theta = torch.tensor([[*row, 0.6 / shape[-1]] for row in matrix], device="cuda")
    return F.affine_grid(theta.expand(shape[0], -1, -1), shape, False)


@dataclass(frozen=True)
class Workload:
    name: str
    shape: Shape
    coordinates: Callable[[Shape], torch.Tensor]
    forward: Target
    backward: Target | None
    dtype: torch.dtype = torch.float32
    channels_last: bool = False
    reads_all_of_x: bool = True
    mode: str = "bilinear"


FEATURES = (16, 64, 256, 256)
WORKLOADS = [
    Workload("image warp", (16, 3, 1024, 1024), smooth, Target(floor=1.3), Target(peer=1.4)),
    Workload("feature warp", FEATURES, smooth, Target(floor=1.4), Target(peer=2)),
    Workload(
        "feature warp, float16 channels-last",
        FEATURES,
        smooth,
        Target(floor=1.3),
        Target(peer=3.5),
        torch.float16,
        True,
    ),
    Workload(
        "feature warp, bfloat16",
        FEATURES,
        smooth,
        Target(floor=1.54),
        Target(peer=2 / 1.1),
        torch.bfloat16,
    ),
    Workload(
        "RAFT lookup",
        (28160, 1, 55, 128),
        windows,
        Target(peer=1),
        Target(peer=1),
        reads_all_of_x=False,
    ),
    Workload(
        "deformable attention",
        (16, 32, 100, 167),
        partial(scattered, (22223, 4)),
        Target(peer=3.8),
        Target(peer=6.5),
    ),
    Workload(
        "tri-plane",
        (12, 32, 256, 256),
        partial(scattered, (1, 393216)),
        Target(peer=4),
        Target(peer=7.5),
    ),
    Workload(
        "volume registration", (2, 3, 160, 192, 224), smooth, Target(peer=1.8), Target(peer=1.6)
    ),
    Workload("3-D features", (2, 32, 96, 96, 96), smooth, Target(peer=1.6), Target(peer=2.2)),
    Workload("spatial transformer", (32, 3, 512, 512), turned, Target(floor=1.4), Target(floor=4)),
    Workload("volume rotation", (1, 1, 256, 256, 256), turned, Target(peer=2.2), None),
]


# The kernels are tuned for smooth grids and linear sampling, and must not lose on anything else.
NO_SLOWER = Target(peer=1)
GRIDS = {
    "scattered": everywhere,
    "quarter turn": partial(mapped, [[0, -1], [1, 0]]),
    "16x zoom": partial(mapped, [[1 / 16, 0], [0, 1 / 16]]),
    "one pixel": partial(mapped, [[0, 0], [0, 0]]),
}
OTHERS = [
    Workload(f"{kind}, {name}", shape, grid, NO_SLOWER, NO_SLOWER, reads_all_of_x=False, mode=mode)
    for kind, shape in (("image", (4, 3, 1024, 1024)), ("features", (4, 64, 256, 256)))
    for name, grid, mode in (
        *((name, grid, "bilinear") for name, grid in GRIDS.items()),
        ("nearest", smooth, "nearest"),
        ("cubic", smooth, "bicubic"),
    )
] + [
    Workload(
        f"bfloat16 features, {name}",
        (4, 64, 256, 256),
        grid,
        NO_SLOWER,
        NO_SLOWER,
        torch.bfloat16,
        reads_all_of_x=False,
    )
    for name, grid in GRIDS.items()
]
DETERMINISTIC = Target(peer=1 / 1.5)
DETERMINISTIC_FLOORS = {
    "image warp": 3.8,
    "deformable attention": 12,
    "tri-plane": 14,
    "volume registration": 5.5,
    "spatial transformer": 4,
}


def rows() -> Iterator[Row]:
    for workload in WORKLOADS + OTHERS:
        yield Row(f"{workload.name}: forward", workload.forward, partial(forward, workload))
        if workload.backward:
            yield Row(f"{workload.name}: backward", workload.backward, partial(backward, workload))
    for workload in WORKLOADS:
        if workload.backward:
            prepare = partial(backward, workload, deterministic=True)
            floors = DETERMINISTIC_FLOORS.get(workload.name)
            target = Target(floor=floors) if floors else DETERMINISTIC
            yield Row(f"{workload.name}: deterministic backward", target, prepare)
    yield Row("volume registration, as a flow: forward", Target(peer=3), flow_warp)
    yield Row("perspective warp, uint8 channels-last: forward", Target(floor=3.5), perspective_warp)
    yield Row("cubic volume rotation, oblique: forward", Target(floor=7), cubic_rotation)


def _is_matrix(coordinates: torch.Tensor) -> bool:
    return coordinates.ndim == 3


def _grid(x: torch.Tensor, coordinates: torch.Tensor) -> torch.Tensor:
    return F.affine_grid(coordinates, x.shape, False) if _is_matrix(coordinates) else coordinates


def _with_torch(x: torch.Tensor, coordinates: torch.Tensor, mode: str = "bilinear") -> torch.Tensor:
    return F.grid_sample(x, _grid(x, coordinates), mode, align_corners=False)


def _with_cudnn(x: torch.Tensor, coordinates: torch.Tensor) -> torch.Tensor:
    if _is_matrix(coordinates):
        coordinates = torch.cudnn_affine_grid_generator(coordinates, *x.shape)
    return torch.cudnn_grid_sampler(x, coordinates)


def _with_cupy(x: torch.Tensor, theta: torch.Tensor, **options: object) -> Callable[[], object]:
    """For one cubic volume, whose matrix in pixels is theta's, about the centre."""
    volume, matrix = cupy.from_dlpack(x[0, 0]), theta[0, :, :3].flip(0, 1)
    centre = torch.full((3,), (x.shape[-1] - 1) / 2, device="cuda")
    affine = cupy.from_dlpack(torch.column_stack([matrix, centre - matrix @ centre]))
    return lambda: cupyx.scipy.ndimage.affine_transform(volume, affine, **options)


def _peers(workload: Workload) -> dict[str, Callable[..., torch.Tensor]]:
    has_cudnn = (len(workload.shape), workload.mode) == (
        4,
        "bilinear",
    ) and workload.dtype != torch.bfloat16
    eager = partial(_with_torch, mode=workload.mode)
    return {"eager": eager} | ({"cuDNN": _with_cudnn} if has_cudnn else {})


def _positions(x: torch.Tensor, coordinates: torch.Tensor) -> torch.Tensor:
    sizes = torch.tensor(x.shape[:1:-1], device="cuda")
    return ((_grid(x, coordinates.double()) + 1) * sizes - 1) / 2


def _is_near_whole(positions: torch.Tensor) -> torch.Tensor:
    return (positions - positions.round()).abs() <= KINK_PIXELS


def _random(workload: Workload, shape: Shape) -> torch.Tensor:
    values = torch.randn(shape, dtype=workload.dtype, device="cuda")
    return as_channels_last(values) if workload.channels_last else values


def _inputs(workload: Workload) -> tuple[torch.Tensor, torch.Tensor, Shape]:
    torch.manual_seed(0)
    x, coordinates = _random(workload, workload.shape), workload.coordinates(workload.shape)
    if workload.mode == "nearest":  # next to a tie, float32 and float64 may rightly differ
        coordinates += _is_near_whole(_positions(x, coordinates) + 0.5) * (0.1 / x.shape[-1])
    points = x.shape[2:] if _is_matrix(coordinates) else coordinates.shape[1:-1]
    return x, coordinates, (*x.shape[:2], *points)


def forward(workload: Workload, compiled: bool) -> Calls:
    x, coordinates, y_shape = _inputs(workload)
    function = ops.spatial_transformer if _is_matrix(coordinates) else ops.grid_sample
    ours = partial(function, cupy.from_dlpack(x), cupy.from_dlpack(coordinates), mode=workload.mode)

    def check() -> float:
        want = _with_torch(x.double(), coordinates.double(), workload.mode)
        return relative_error(ours(), want, TOLERANCE[x.dtype])

    functions = _peers(workload)
    functions |= stock_forms(functions["eager"], compiled)
    peers = {name: partial(f, x, coordinates.to(x.dtype)) for name, f in functions.items()}
    if _is_matrix(coordinates) and x.shape[:2] == (1, 1):
        for mode in ("grid-constant", "constant"):  # the second differs within a pixel of the edge
            peers[f"CuPy {mode}"] = _with_cupy(x, coordinates, order=1, mode=mode)
    nbytes = x.nbytes + coordinates.nbytes + math.prod(y_shape) * x.itemsize
    return Calls(ours, check, nbytes if workload.reads_all_of_x else None, peers)


def backward(workload: Workload, compiled: bool, deterministic: bool = False) -> Calls:
    x, coordinates, y_shape = _inputs(workload)
    dy = _random(workload, y_shape)
    # The slope jumps at whole positions, so next to one float32 and float64 may rightly differ.
    dy *= ~_is_near_whole(_positions(x, coordinates)).any(-1)[:, None]
    function = (
        ops.spatial_transformer_backward if _is_matrix(coordinates) else ops.grid_sample_backward
    )
    arrays = map(cupy.from_dlpack, (dy, x, coordinates))
    ours = partial(function, *arrays, mode=workload.mode, deterministic=deterministic)

    def gradients(f: Callable[..., torch.Tensor], dtype: torch.dtype) -> Callable[[], tuple]:
        leaves = [t.detach().to(dtype).requires_grad_() for t in (x, coordinates)]
        return partial(torch.autograd.grad, f(*leaves), leaves, dy.to(dtype), retain_graph=True)

    def check() -> float:
        pairs = zip(ours(), gradients(_peers(workload)["eager"], torch.float64)(), strict=True)
        return max(relative_error(got, want, TOLERANCE[x.dtype]) for got, want in pairs)

    peers = {name: gradients(f, x.dtype) for name, f in _peers(workload).items()}
    nbytes = dy.nbytes + 2 * (x.nbytes + coordinates.nbytes)
    return Calls(ours, check, nbytes if workload.reads_all_of_x else None, peers)


def flow_warp(compiled: bool) -> Calls:
    """The flow is stored channels-first. The peer is eager: it adds, normalises and samples."""
    workload = next(w for w in WORKLOADS if w.name == "volume registration")
    x, grid, _ = _inputs(workload)
    sizes = torch.tensor(x.shape[:1:-1], device="cuda")
    axes = (torch.arange(n, device="cuda") for n in x.shape[2:])
    sites = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1).float()
    flow = (((grid + 1) * sizes - 1) / 2 - sites).movedim(-1, 1).contiguous().movedim(1, -1)
    ours = partial(ops.grid_sample, cupy.from_dlpack(x), cupy.from_dlpack(flow), coords="flow")

    def peer(x: torch.Tensor, flow: torch.Tensor) -> torch.Tensor:
        scale = 2 / sizes.to(x.dtype)
        return _with_torch(x, torch.addcmul(scale / 2 - 1, sites + flow, scale))

    def check() -> float:
        return relative_error(ours(), peer(x.double(), flow.double()), TOLERANCE[x.dtype])

    return Calls(ours, check, 2 * x.nbytes + flow.nbytes, {"eager": partial(peer, x, flow)})


def perspective_warp(compiled: bool) -> Calls:
    """The peer is eager, and goes through float32 with a grid that it does not have to build."""
    torch.manual_seed(0)
    x = torch.randint(256, (32, 1080, 1920, 3), dtype=torch.uint8, device="cuda")
    theta = torch.tensor([[0.92, -0.08, 0.02], [0.1, 0.9, -0.03], [0.06, 0.04, 1]], device="cuda")
    theta = theta + 0.01 * torch.randn(len(x), 3, 3, device="cuda")
    ours = partial(
        ops.spatial_transformer, cupy.from_dlpack(x), cupy.from_dlpack(theta), channels_last=True
    )
    shape, matrices = x.movedim(-1, 1).shape, theta.double()
    grid = F.affine_grid(matrices[:, :2], shape, False) / F.affine_grid(
        matrices[:, [2, 2]], shape, False
    )

    def peer(grid: torch.Tensor) -> torch.Tensor:
        return _with_torch(x.movedim(-1, 1).to(grid.dtype), grid).round_().byte().movedim(1, -1)

    def check() -> float:  # float32 positions make a value round the other way here and there
        return relative_error(ours(), peer(grid).double(), 2e-3)

    return Calls(ours, check, 2 * x.nbytes, {"eager": partial(peer, grid.float())})


def cubic_rotation(compiled: bool) -> Calls:
    """PyTorch has no cubic sampler for volumes. The peer is CuPy's spline, unfiltered."""
    torch.manual_seed(0)
    x = torch.randn(1, 1, 512, 512, 512, device="cuda")
    theta = oblique(x.shape)
    ours = partial(ops.spatial_transformer, *map(cupy.from_dlpack, (x, theta)), mode="cubic")

    def check() -> float:  # at some of the points, against the NumPy reference
        some = (slice(None), *[slice(3, None, 17)] * 3)
        grid = F.affine_grid(theta.double(), x.shape, False)[some].cpu().numpy()
        want = ops.grid_sample(x.cpu().numpy(), grid, mode="cubic")
        got = torch.from_dlpack(ours())[:, 0][some]
        return relative_error(got, torch.from_numpy(want)[:, 0].cuda(), TOLERANCE[x.dtype])

    peer = _with_cupy(x, theta, order=3, mode="grid-constant", prefilter=False)
    return Calls(ours, check, 2 * x.nbytes, {"CuPy": peer})
