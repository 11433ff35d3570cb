#!/usr/bin/env python3
"""Warps a picture by a hidden affine transform, and recovers the transform by gradient descent."""

import argparse
import itertools
import logging
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import cudnn_ops as ops

DEFAULT_PHOTO = Path(__file__).with_name("coffee.jpg")
LONGEST_SIDE = 512
MIN_SIDE = 32
PYRAMID = ((32, 150), (64, 80), (128, 50), (256, 30))  # longest side, steps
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
    try:
        import cupy

        return cupy, f"the GPU ({cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()})"
    except (ImportError, RuntimeError):
        return np, "the CPU, since there is no usable GPU (python -m cudnn_ops says why)"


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


def shrink(picture: Image.Image, side: int) -> Image.Image:
    size = [max(round(n * min(side / max(picture.size), 1)), 8) for n in picture.size]
    return picture.resize(size, Image.Resampling.BILINEAR).filter(ImageFilter.GaussianBlur(1))


def recover(xp: ModuleType, photo: Image.Image, warped: Image.Image) -> np.ndarray:
    """Adam on the squared difference, from coarse to fine."""
    theta = np.eye(2, 3, dtype=np.float32)
    options = {"padding_mode": PADDING, "channels_last": True}
    for side, steps in PYRAMID:
        x, target = (to_array(xp, shrink(picture, side)) for picture in (photo, warped))
        mean, square = np.zeros_like(theta), np.zeros_like(theta)
        for step in range(1, steps + 1):
            residual = ops.spatial_transformer(x, theta, **options) - target
            _, dtheta = ops.spatial_transformer_backward(residual, x, theta, wrt="theta", **options)
            gradient = to_host(dtheta)
            mean += 0.3 * (gradient - mean)
            square += 0.05 * (gradient**2 - square)
            rate = 0.4 / side * (1 - step / steps)  # a fifth of a pixel at first
            theta -= rate * mean / (np.sqrt(square / (1 - 0.95**step)) + 1e-12)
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


def unused(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    return next(p for p in itertools.chain([path], numbered) if not p.exists())


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo.sh", description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=DEFAULT_PHOTO)
    parser.add_argument(
        "--output", type=Path, default=Path("demo.png"), help="the PNG; numbered if it exists"
    )
    parser.add_argument("--seed", type=int, default=0, help="chooses the hidden transform")
    options = parser.parse_args()
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"--output must be a file in an existing folder, got {options.output}")
    photo = load(options.photo)
    xp, place = array_library()
    print(f"Running on {place}.", flush=True)
    backends, log = BackendLog(), logging.getLogger("cudnn_ops")
    log.addHandler(backends)
    log.setLevel(logging.DEBUG)

    hidden = hidden_transform(abs(options.seed))
    warped = warp(xp, photo, hidden)
    start = time.perf_counter()
    found = recover(xp, photo, warped)
    seconds = time.perf_counter() - start

    before, after = (corner_error(t, hidden, photo.size) for t in (np.eye(2, 3), found))
    output = unused(options.output)
    side_by_side(
        {
            "target: warped by the hidden transform": warped,
            "before: photo over target": Image.blend(photo, warped, 0.5),
            "after: recovered warp over target": Image.blend(warp(xp, photo, found), warped, 0.5),
        }
    ).save(output, "PNG")
    print(f"hidden     {hidden.astype(float).round(4).tolist()}")
    print(f"recovered  {found.astype(float).round(4).tolist()}")
    print(f"error      {after:.3f} pixels at the worst corner, from {before:.1f}")
    print(f"backend    {', '.join(sorted(backends.names))}")
    print(f"time       {seconds:.2f} s for {sum(steps for _, steps in PYRAMID)} steps")
    print(f"picture    {output}")
    if not after <= MAX_ERROR:
        print("The transform was not recovered. Plain or repetitive pictures give descent no hold.")
    return 0 if after <= MAX_ERROR else 1


if __name__ == "__main__":
    sys.exit(main())
