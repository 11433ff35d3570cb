#!/usr/bin/env python3
"""Draws the manual's pictures of padding modes, corner conventions and resize filters."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import cudnn_ops as ops

PHOTO = Path(__file__).with_name("coffee.jpg")
DOCS = Path(__file__).resolve().parents[1] / "docs"
INK, GREY, BLUE, ORANGE = "#1f2328", "#59636e", "#0b5cad", "#d9480f"
CHECKERS = ("#eef2f6", "#d9e1ea")
MARGIN, GAP = 24, 16
INPUT_PIXELS, SAMPLES, CELL = 4, 6, 72  # per axis; CELL is the drawn size of an input pixel
PANEL, DETAIL, SHRUNK = 160, 10, 40  # the sides of a resize panel, and of the small images

Pixels = NDArray[np.uint8]  # (1, H, W, 3)
Panels = dict[str, Pixels]  # by caption


def label(canvas: Image.Image, x: int, y: int, text: str, size: int = 15, ink: str = INK) -> None:
    """Writes text centred on (x, y)."""
    ImageDraw.Draw(canvas).text((x, y), text, ink, ImageFont.load_default(size), anchor="mm")


def frame(canvas: Image.Image, x: int, y: int, side: int, ink: str) -> None:
    ImageDraw.Draw(canvas).rectangle((x - 1, y - 1, x + side, y + side), outline=ink, width=2)


def dot(canvas: Image.Image, x: int, y: int, radius: int, ink: str) -> None:
    """A disc with a smooth edge, centred on the corner between four pixels."""
    offsets = np.arange(-radius, radius) + 0.5
    cover = np.clip(radius + 0.25 - np.hypot(offsets, offsets[:, None]), 0, 1)
    canvas.paste(ink, (x - radius, y - radius), Image.fromarray((255 * cover).astype(np.uint8)))


def cup(size: int) -> Pixels:
    """The square of the photograph that holds the cup, shrunk to `size`."""
    square = np.asarray(Image.open(PHOTO))[None, 5:345, 115:455]
    return ops.resize(square, size, mode="area", channels_last=True)


def paste_row(canvas: Image.Image, top: int, panels: Panels) -> None:
    for column, (caption, pixels) in enumerate(panels.items()):
        side = pixels.shape[1]
        left = MARGIN + column * (side + GAP)
        canvas.paste(Image.fromarray(pixels[0]), (left, top))
        label(canvas, left + side // 2, top + side + 18, caption)


def padded(image: Pixels, padding_mode: str) -> Pixels:
    """Samples from -2.5 to 2.5, where the image itself spans -1 to 1."""
    side, theta = image.shape[1] * 5 // 2, 2.5 * np.eye(2, 3)
    return ops.spatial_transformer(
        image, theta, (side, side), padding_mode=padding_mode, channels_last=True
    )


def padding_modes() -> Image.Image:
    inner, side, top = 80, 200, 56
    image = cup(inner)
    panels = {f'"{m}"': padded(image, m) for m in ("zeros", "border", "reflection", "wrap")}
    canvas = Image.new("RGB", (2 * MARGIN + 4 * side + 3 * GAP, top + side + 44), "white")
    title = "padding_mode: what the sampler reads outside the input (the white square)"
    label(canvas, canvas.width // 2, 28, title, 18)
    paste_row(canvas, top, panels)
    inset = (side - inner) // 2
    for column in range(len(panels)):
        frame(canvas, MARGIN + column * (side + GAP) + inset, top + inset, inner, "white")
    return canvas


def drawn_offsets(coordinates: NDArray[np.float64], align_corners: bool) -> list[int]:
    """Where the sampler puts normalized coordinates, measured by sampling a ramp at 0 and 1/2."""
    ramp = CELL * (np.arange(INPUT_PIXELS) + 0.5).reshape(1, 1, 1, -1)
    probes = np.array([[[0.0, 0.0], [0.5, 0.0]]])
    zero, half = ops.grid_sample(ramp, probes, align_corners=align_corners)[0, 0]
    return [round(zero + 2 * (half - zero) * coordinate) for coordinate in coordinates]


def draw_input_pixels(canvas: Image.Image, left: int, top: int) -> None:
    for row, column in itertools.product(range(INPUT_PIXELS), repeat=2):
        x, y = left + column * CELL, top + row * CELL
        canvas.paste(CHECKERS[(row + column) % 2], (x, y, x + CELL, y + CELL))


def draw_convention(canvas: Image.Image, left: int, top: int, align_corners: bool) -> None:
    side = INPUT_PIXELS * CELL
    draw_input_pixels(canvas, left, top)
    low, high = drawn_offsets(np.array([-1.0, 1.0]), align_corners)
    frame(canvas, left + low, top + low, high - low, BLUE)
    for text, offset in (("-1", low), ("1", high)):
        x, y = left + offset, top + offset
        canvas.paste(BLUE, (x - 1, top + high, x + 1, top + side + 8))
        canvas.paste(BLUE, (left - 8, y - 1, left + low, y + 1))
        label(canvas, x, top + side + 22, text, 17, BLUE)
        label(canvas, left - 22, y, text, 17, BLUE)
    grid = ops.affine_grid(np.eye(2, 3)[None], (SAMPLES, SAMPLES), align_corners=align_corners)
    for x, y in itertools.product(drawn_offsets(grid[0, 0, :, 0], align_corners), repeat=2):
        dot(canvas, left + x, top + y, 6, ORANGE)
    where = "centres" if align_corners else "outer edges"
    label(canvas, left + side // 2, top - 52, f"align_corners={align_corners}", 18)
    label(canvas, left + side // 2, top - 26, f"-1 and 1 are the edge pixels' {where}", 15, GREY)


def corner_conventions() -> Image.Image:
    canvas = Image.new("RGB", (820, 462), "white")
    draw_convention(canvas, 76, 80, align_corners=False)
    draw_convention(canvas, 476, 80, align_corners=True)
    y = 434
    canvas.paste(CHECKERS[1], (84, y - 8, 100, y + 8))
    label(canvas, 166, y, f"{INPUT_PIXELS} x {INPUT_PIXELS} input pixels")
    frame(canvas, 272, y - 7, 14, BLUE)
    label(canvas, 364, y, "coordinates -1 to 1")
    dot(canvas, 478, y, 6, ORANGE)
    label(canvas, 618, y, f"{SAMPLES} x {SAMPLES} samples of an identity transform")
    return canvas


def as_colour(grey: NDArray[np.uint8]) -> Pixels:
    return grey[None, ..., None].repeat(3, -1)


def shapes() -> Pixels:
    """A block, a diagonal and a single pixel, in greys that leave room for a filter's overshoot."""
    image = np.full((DETAIL, DETAIL), 70, np.uint8)
    image[1:4, 5:9] = image[7, 8] = 200
    image[range(3, 9), range(6)] = 200
    return as_colour(image)


def rings() -> Pixels:
    """A zone plate: rings that get finer outwards, and so show any aliasing."""
    offsets = np.arange(PANEL) - (PANEL - 1) / 2
    phase = 0.5 * np.pi * (offsets**2 + offsets[:, None] ** 2) / PANEL
    return as_colour(np.rint(127.5 + 127.5 * np.cos(phase)).astype(np.uint8))


def resized(image: Pixels, size: int, mode: str, antialias: bool = False) -> Pixels:
    if mode == "resize_nearest":
        return ops.resize_nearest(image, size, channels_last=True)
    return ops.resize(image, size, mode=mode, antialias=antialias, channels_last=True)


def filtered(image: Pixels, size: int, modes: tuple[str, ...], antialias: bool = False) -> Panels:
    """Each mode's result, with its pixels repeated to fill a panel."""
    panels = {}
    for mode in modes:
        caption = mode if mode == "resize_nearest" else f'"{mode}"'
        panels[caption] = resized(resized(image, size, mode, antialias), PANEL, "resize_nearest")
    return panels


def filter_rows() -> dict[str, Panels]:
    detail, plate = shapes(), rings()
    small = np.full((1, PANEL, PANEL, 3), 255, np.uint8)
    middle = slice((PANEL - DETAIL) // 2, (PANEL + DETAIL) // 2)
    small[:, middle, middle] = detail
    plain = ("resize_nearest", "linear", "cubic")
    enlarged = filtered(detail, PANEL, (*plain, "lanczos"))
    aliased = filtered(plate, SHRUNK, plain)
    smooth = filtered(plate, SHRUNK, ("area", "linear", "cubic", "lanczos"), antialias=True)
    shrinking = f"Shrinking from {PANEL} to {SHRUNK} pixels"
    return {
        f"Enlarging from {DETAIL} to {PANEL} pixels": {"input": small, **enlarged},
        f"{shrinking} with antialias=False: false rings appear": {"input": plate, **aliased},
        f"{shrinking} with antialias=True: fine rings fade to grey": {"input": plate, **smooth},
    }


def resize_filters() -> Image.Image:
    rows, height = filter_rows(), PANEL + 88
    canvas = Image.new("RGB", (2 * MARGIN + 5 * PANEL + 4 * GAP, len(rows) * height + 8), "white")
    for row, (title, panels) in enumerate(rows.items()):
        label(canvas, canvas.width // 2, row * height + 28, title, 18)
        paste_row(canvas, row * height + 52, panels)
    return canvas.convert("L")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DOCS, help="default: docs/")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for draw in (padding_modes, corner_conventions, resize_filters):
        path = folder / f"{draw.__name__}.png"
        draw().save(path, optimize=True)
        print(path)


if __name__ == "__main__":
    main()
