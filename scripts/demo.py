#!/usr/bin/env python3
"""Warps a picture by a hidden affine transform, and recovers the transform by gradient descent."""

import argparse
import itertools
import logging
import os
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import cudnn_ops as ops
from cudnn_ops._runtime import stack

try:
    from PIL import Image, ImageDraw, ImageFilter, ImageOps
except ImportError as error:
    sys.exit(
        f"The demo needs Pillow ({error}). "
        "To fix it, install this package's extra 'demo', or: pip install pillow"
    )

DEFAULT_PHOTO = Path(__file__).with_name("coffee.jpg")
LONGEST_SIDE = 512
MIN_SIDE = 32
# Side, blur and steps. A blur does not commute with the warp, so the last level has little.
PYRAMID = ((16, 1, 30), (32, 1, 30), (64, 1, 40), (128, 1, 40), (256, 0.5, 8))
DAMPING = 0.8  # whole steps overshoot, since `curvature` misses the finest detail
MAX_ERROR = 0.5  # pixels, for the transform to count as recovered
PADDING = "reflection"  # leaves no black frame, which would give the answer away
CAPTION_HEIGHT = 20


class BackendLog(logging.Handler):
    """Collects the backends that the library says it chose."""

    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        self.names.add(record.getMessage().rpartition(" ")[2])


def array_library() -> tuple[ModuleType, str]:
    """CuPy if it gets through one step of the descent. A broken stack can raise anything."""
    try:
        cupy = stack.working_cupy()
        x = to_array(cupy, Image.new("RGB", (8, 8)))
        gradient(x, x, np.eye(2, 3, dtype=np.float32))
        return cupy, f"the GPU ({cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()})."
    except Exception as error:
        reason = error.problem if isinstance(error, ops.SetupError) else repr(error)
        return np, f"the CPU: {reason}.\nTo use a GPU, see what python -m cudnn_ops says."


def load(path: Path) -> Image.Image:
    try:
        with Image.open(path) as file:
            photo = ImageOps.exif_transpose(file)
            if photo.mode.startswith(("I", "F")):  # more than 8 bits, which convert() would clip
                values = np.asarray(photo, np.float64)
                photo = Image.fromarray(
                    np.uint8(255 * (values - values.min()) / (np.ptp(values) or 1))
                )
            photo = photo.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read {path} as a picture: {error}")
    photo.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    if min(photo.size) < MIN_SIDE:
        sys.exit(
            f"{path} is too small or too narrow: {photo.size}, where {MIN_SIDE} a side is needed."
        )
    return photo


def to_array(xp: ModuleType, picture: Image.Image) -> Any:
    return xp.asarray(np.asarray(picture, np.float32)[None] / 255)


def to_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def warp(xp: ModuleType, picture: Image.Image, theta: np.ndarray) -> Image.Image:
    warped = ops.spatial_transformer(
        to_array(xp, picture), theta, padding_mode=PADDING, channels_last=True
    )
    return Image.fromarray(np.rint(255 * to_host(warped)[0]).clip(0, 255).astype(np.uint8))


def hidden_transform(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    angle = np.radians(random.uniform(8, 14) * random.choice([-1, 1]))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = rotation @ (0.85 * np.eye(2) + random.uniform(-0.04, 0.04, (2, 2)))
    return np.column_stack([linear, random.uniform(-0.08, 0.08, 2)]).astype(np.float32)


def shrink(picture: Image.Image, side: int, blur: float) -> Image.Image:
    """Towards a square, since theta moves each axis by a share of its length, however short."""
    size = [min(n, side) for n in picture.size]
    return picture.resize(size, Image.Resampling.BILINEAR).filter(ImageFilter.GaussianBlur(blur))


def gradient(x: Any, target: Any, theta: np.ndarray) -> np.ndarray:
    """That of half the squared difference between the warped `x` and `target`, by `theta`."""
    options = {"padding_mode": PADDING, "channels_last": True}
    residual = ops.spatial_transformer(x, theta, **options) - target
    _, dtheta = ops.spatial_transformer_backward(residual, x, theta, wrt="theta", **options)
    return to_host(dtheta)


def curvature(picture: Image.Image) -> np.ndarray:
    """The Gauss-Newton matrix, 6 by 6, of the squared difference from a slightly warped copy."""
    y, x = ((2 * np.arange(n) + 1) / n - 1 for n in (picture.height, picture.width))
    dy, dx = np.gradient(np.asarray(picture) / 255, 2 / y.size, 2 / x.size, axis=(0, 1))
    point = (x[:, None], y[:, None, None], 1)
    jacobian = np.array([(slope * p).ravel() for slope in (dx, dy) for p in point])
    return jacobian @ jacobian.T


def recover(xp: ModuleType, photo: Image.Image, warped: Image.Image) -> np.ndarray:
    """Descends the squared difference, from coarse to fine.

    Each gradient is divided by the curvature. Without that, descent crawls where the picture holds
    some entries of theta far more firmly than others, as a strip or the grain of wood does.
    """
    theta = np.eye(2, 3, dtype=np.float32)
    for side, blur, steps in PYRAMID:
        small, small_target = shrink(photo, side, blur), shrink(warped, side, blur)
        x, target = to_array(xp, small), to_array(xp, small_target)
        inverse = DAMPING * np.linalg.pinv(curvature(small_target))
        for _ in range(steps):
            linear = theta[:, :2]  # from the target's axes, which the curvature has, to the photo's
            step = linear @ (inverse @ (linear.T @ gradient(x, target, theta)).ravel()).reshape(
                2, 3
            )
            theta -= step / max(1, np.abs(step).max() * side)  # half a pixel at most
    return theta


def corner_error(a: np.ndarray, b: np.ndarray, size: tuple[int, int]) -> float:
    """The most pixels by which two transforms disagree anywhere in the picture."""
    corners = np.array([(x, y, 1) for x, y in itertools.product((-1, 1), repeat=2)])
    return float(np.linalg.norm(corners @ (a - b).T * size / 2, axis=1).max())


def side_by_side(panels: dict[str, Image.Image]) -> Image.Image:
    width, height = next(iter(panels.values())).size
    sheet = Image.new("RGB", (width * len(panels), height + CAPTION_HEIGHT), "white")
    for i, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (i * width, CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((i * width + 4, 4), caption, fill="black")
    return sheet


def save(picture: Image.Image, path: Path) -> Path:
    """Writes a new file, numbered if `path` is taken, or exits and leaves none."""
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    created = False
    try:
        if path.exists() and not path.is_file():
            sys.exit(f"Cannot write {path}: it is not a file. Choose another --output.")
        free = next(p for p in itertools.chain([path], numbered) if not os.path.lexists(p))
        with free.open("xb") as file:
            created = True
            picture.save(file, "PNG")
    except OSError as error:
        if created:
            free.unlink()
        sys.exit(f"Cannot write {path}: {error.strerror or error}. Choose another --output.")
    return free


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo.sh", description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=DEFAULT_PHOTO)
    parser.add_argument(
        "--output", type=Path, default=Path("demo.png"), help="the PNG; numbered if it exists"
    )
    parser.add_argument("--seed", type=int, default=0, help="chooses the hidden transform")
    options = parser.parse_args()
    save(Image.new("RGB", (1, 1)), options.output).unlink()  # fails now, not after the work
    photo = load(options.photo)
    xp, place = array_library()
    print(f"Running on {place}", flush=True)
    backends, log = BackendLog(), logging.getLogger("cudnn_ops")
    log.addHandler(backends)
    log.setLevel(logging.DEBUG)

    hidden = hidden_transform(abs(options.seed))
    warped = warp(xp, photo, hidden)
    start = time.perf_counter()
    found = recover(xp, photo, warped)
    seconds = time.perf_counter() - start

    before, after = (corner_error(t, hidden, photo.size) for t in (np.eye(2, 3), found))
    sheet = side_by_side(
        {
            "target: warped by the hidden transform": warped,
            "before: photo over target": Image.blend(photo, warped, 0.5),
            "after: recovered warp over target": Image.blend(warp(xp, photo, found), warped, 0.5),
        }
    )
    output = save(sheet, options.output)
    print(f"hidden     {hidden.astype(float).round(4).tolist()}")
    print(f"recovered  {found.astype(float).round(4).tolist()}")
    print(f"error      {after:.3f} pixels at the worst corner, from {before:.1f}")
    print(f"backend    {', '.join(sorted(backends.names))}")
    print(f"time       {seconds:.2f} s for {sum(steps for *_, steps in PYRAMID)} steps")
    print(f"picture    {output}")
    if not after <= MAX_ERROR:
        print("The transform was not recovered. Plain or repetitive pictures give descent no hold.")
    return 0 if after <= MAX_ERROR else 1


if __name__ == "__main__":
    sys.exit(main())
