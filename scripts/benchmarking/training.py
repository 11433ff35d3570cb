"""Through cudnn_ops.torch: whole training steps, and large calls beside the same ones on CuPy."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType

import cupy
import torch
import torch.nn.functional as F
from torch import Tensor

import cudnn_ops as ops
import cudnn_ops.torch as layer

from .rows import Calls, Row, Target, relative_error
from .sampler import FEATURES, smooth

VOLUMES = (2, 1, 160, 192, 224)
SQUARINGS = 7
PLANES = (4, 3, 32, 256, 256)  # scenes, planes, channels, height, width
POINTS = 393216  # per scene
STEP_TARGET = Target(peer=1.8)
LAYER_TARGET = Target(peer=1 / 1.05)
GRADIENT_TOLERANCE = 5e-2  # both sides are float32, and may take either side of a kink

Warp = Callable[[Tensor, Tensor], Tensor]


def rows() -> Iterator[Row]:
    for form, target in (
        ("flow", STEP_TARGET),
        ("channels-last flow", STEP_TARGET),
        ("unchanged code", Target(peer=1)),
    ):
        yield Row(f"training step: 3-D registration, {form}", target, partial(registration, form))
    yield Row("training step: tri-plane lookup", STEP_TARGET, tri_plane)
    for name, prepare in LARGE_CALLS.items():
        yield Row(f"torch layer: {name}", LAYER_TARGET, partial(_beside_cupy, prepare))


class Step:
    """Forward, backward and an Adam update. `loss` takes the parameters."""

    def __init__(self, loss: Callable[..., Tensor], *initial: Tensor) -> None:
        self.loss, self.parameters = loss, [t.clone().requires_grad_() for t in initial]
        # The rate is tiny, so that every timed step samples at nearly the same places.
        self.optimizer = torch.optim.Adam(self.parameters, lr=1e-6, fused=True)

    def __call__(self) -> None:
        self.optimizer.zero_grad()
        self.loss(*self.parameters).backward()
        self.optimizer.step()

    def gradient(self) -> Tensor:
        return torch.autograd.grad(self.loss(*self.parameters), self.parameters[0])[0]


def registration(form: str, compiled: bool) -> Calls:
    """A velocity field in voxels is integrated by scaling and squaring, then warps a volume."""
    torch.manual_seed(0)
    batch, _, *size = VOLUMES
    moving, fixed = (
        F.interpolate(torch.randn(batch, 1, 20, 24, 28, device="cuda"), size, mode="trilinear")
        for _ in range(2)
    )
    identity = F.affine_grid(torch.eye(3, 4, device="cuda")[None], (1, 1, *size), False)
    voxel = 2 / torch.tensor(size[::-1], device="cuda")
    velocity = ((smooth(VOLUMES) - identity) / voxel).movedim(-1, 1).contiguous()

    def by_grid(module: ModuleType, x: Tensor, flow: Tensor) -> Tensor:
        grid = torch.addcmul(identity, flow.movedim(1, -1), voxel)
        return module.grid_sample(x, grid, align_corners=False)

    def by_flow(x: Tensor, flow: Tensor) -> Tensor:
        return layer.grid_sample(x, flow.movedim(1, -1), coords="flow")

    def loss(warp: Warp, moving: Tensor, fixed: Tensor, velocity: Tensor) -> Tensor:
        flow = velocity / 2**SQUARINGS
        for _ in range(SQUARINGS):
            flow = flow + warp(flow, flow)
        return F.mse_loss(warp(moving, flow), fixed)

    stock = Step(partial(loss, partial(by_grid, F), moving, fixed), velocity)
    is_last = form == "channels-last flow"
    if is_last:
        warp = partial(layer.grid_sample, coords="flow", channels_last=True)
        volumes = [volume.movedim(1, -1).contiguous() for volume in (moving, fixed, velocity)]
    else:
        warp = by_flow if form == "flow" else partial(by_grid, layer)
        volumes = [moving, fixed, velocity]
    ours = Step(partial(loss, warp, *volumes[:2]), volumes[2])

    def check() -> float:
        got = ours.gradient().movedim(-1, 1) if is_last else ours.gradient()
        return relative_error(got, stock.gradient().double(), GRADIENT_TOLERANCE)

    return Calls(ours, check, None, {"eager": stock})


def tri_plane(compiled: bool) -> Calls:
    """Each point sums its features from three planes, and a linear layer decodes them."""
    torch.manual_seed(0)
    scenes, _, channels, *_ = PLANES
    points = 2 * torch.rand(scenes, POINTS, 3, device="cuda") - 1
    targets = torch.randn(scenes, 4, POINTS, device="cuda")
    initial = torch.randn(PLANES, device="cuda"), torch.randn(4, channels, device="cuda") / channels

    def loss(module: ModuleType, planes: Tensor, decoder: Tensor) -> Tensor:
        grid = torch.stack([points[..., :2], points[..., ::2], points[..., 1:]], 1)
        features = module.grid_sample(
            planes.flatten(0, 1), grid.view(-1, 1, POINTS, 2), align_corners=False
        )
        summed = features.view(scenes, 3, channels, POINTS).sum(1)
        return F.mse_loss(torch.bmm(decoder.expand(scenes, -1, -1), summed), targets)

    ours, stock = (Step(partial(loss, module), *initial) for module in (layer, F))

    def check() -> float:
        return relative_error(ours.gradient(), stock.gradient().double(), GRADIENT_TOLERANCE)

    return Calls(ours, check, None, {"eager": stock})


Pair = tuple[Callable[[], object], Callable[[], object]]  # through the layer, and on CuPy arrays


def _forward(ours: Callable, theirs: Callable, *tensors: Tensor, **keywords: object) -> Pair:
    arrays = map(cupy.from_dlpack, tensors)
    return partial(ours, *tensors, **keywords), partial(theirs, *arrays, **keywords)


def _backward(ours: Callable, theirs: Callable, *tensors: Tensor, **keywords: object) -> Pair:
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    y = ours(*leaves, **keywords)
    dy = torch.randn_like(y)
    return (
        partial(torch.autograd.grad, y, leaves, dy, retain_graph=True),
        partial(theirs, *map(cupy.from_dlpack, (dy, *tensors)), **keywords),
    )


def _warp(pair: Callable[..., Pair], theirs: Callable) -> Pair:
    return pair(layer.grid_sample, theirs, torch.randn(FEATURES, device="cuda"), smooth(FEATURES))


def _upsample(pair: Callable[..., Pair], theirs: Callable, groups: int) -> Pair:
    x, w = (torch.randn(s, device="cuda") for s in ((16, 64, 128, 128), (64, 64 // groups, 4, 4)))
    options = {"stride": 2, "padding": 1, "groups": groups, "allow_tf32": True}
    return pair(layer.conv_transpose2d, theirs, x, w, **options)


def _rearrange(ours: Callable, theirs: Callable) -> Pair:
    return _forward(ours, theirs, torch.randn(FEATURES, device="cuda"))


LARGE_CALLS = {
    "feature warp, forward": partial(_warp, _forward, ops.grid_sample),
    "feature warp, backward": partial(_warp, _backward, ops.grid_sample_backward),
    "transposed convolution, forward": partial(_upsample, _forward, ops.conv_transpose, 1),
    "depthwise, forward": partial(_upsample, _forward, ops.conv_transpose, 64),
    "depthwise, backward": partial(_upsample, _backward, ops.conv_transpose_backward, 64),
    "pixel shuffle": partial(
        _rearrange,
        partial(layer.pixel_shuffle, upscale_factor=2),
        partial(ops.depth_to_space, block=2, order="CRD"),
    ),
    "nearest resize": partial(
        _rearrange, partial(layer.interpolate, scale_factor=2), partial(ops.resize_nearest, scale=2)
    ),
}


def _beside_cupy(prepare: Callable[[], Pair], compiled: bool) -> Calls:
    torch.manual_seed(0)
    ours, on_cupy = prepare()

    def check() -> float:
        got, want = (r if isinstance(r, tuple) else (r,) for r in (ours(), on_cupy()))
        pairs = zip(got, (array for array in want if array is not None), strict=True)
        return max(relative_error(a, torch.from_dlpack(b).double(), 1e-3) for a, b in pairs)

    return Calls(ours, check, None, {"CuPy arrays": on_cupy})
