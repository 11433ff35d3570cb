"""The README's chart: the speed-ups of whole models beside those of single operators."""

import math
from html import escape
from typing import NamedTuple

from .records import Record, cards, released, speed_up, unchanged_models

OPERATORS = {
    "image warp: forward": "image warp",
    "image warp: backward": "image warp, gradients",
    "feature warp: backward": "feature warp, gradients",
    "tri-plane: forward": "tri-plane lookup",
    "volume registration: backward": "3-D warp, gradients",
    "spatial transformer: backward": "spatial transformer, gradients",
    "attention encoder, bfloat16: forward": "deformable attention",
    "attention encoder, bfloat16: backward": "deformable attention, gradients",
    "conv DCGAN, float16: forward": "transposed conv, DCGAN",
    "conv U-Net, float16: with bias": "transposed conv, U-Net",
    "conv depthwise k4, float16: forward": "transposed conv, depthwise",
    "depthwise 3x3 on 128x144x56x56: forward": "depthwise conv, 3x3",
    "depthwise 5x5x5 on 1x32x128x128x128: dw": "depthwise conv, 5x5x5, dw",
    "filtered linear, 8x256x128x128 x2, float32: forward": "linear resize",
    "filtered linear, 8x256x128x128 x2, float32: backward": "linear resize, gradient",
    "filtered cubic, 16x3x384x512 x4, float32: forward": "cubic resize",
    "resize 2, 2x128x16x64x64 float32: forward": "nearest resize",
    "shuffle 2, 32x3x1080x1920 uint8: to depth, DCR": "space-to-depth, uint8",
    "ndimage affine_transform, order 3, 512x512x512 float32": "ndimage.affine_transform, 3-D",
    "ndimage rotate, order 3, 512x512x512 float32": "ndimage.rotate, 3-D",
    "ndimage zoom, order 3, 4096x4096 float32": "ndimage.zoom, 2-D",
}
PEERS = "torch", "torchvision", "cudnn", "cupy", "deformops"
LABEL_WIDTH, PLOT_WIDTH, MARGIN, ROW_HEIGHT, TOP = 205, 205, 30, 20, 68  # in pixels
PANEL_WIDTH = LABEL_WIDTH + PLOT_WIDTH + MARGIN
LEAST_GAIN = 1.05  # below which a bar is grey


class Panel(NamedTuple):
    title: str
    subtitle: str
    ticks: tuple[int, ...]  # on a logarithmic scale
    speed_ups: dict[str, float]

    def place(self, ratio: float) -> float:
        return round(LABEL_WIDTH + PLOT_WIDTH * math.log(ratio) / math.log(self.ticks[-1]), 1)


def chart(results: Record) -> str:
    workloads = {record["name"]: record for record in results["workloads"]}
    models = sorted(unchanged_models(results), key=speed_up, reverse=True)
    panels = [
        Panel(
            "Unchanged PyTorch models",
            "speed-up of one step with enable() and fuse_attention()",
            (1, 2, 4, 8, 16),
            {record["name"].partition(",")[0]: speed_up(record) for record in models},
        ),
        Panel(
            "Single operators on large arrays",
            "speed-up over the fastest of PyTorch, cuDNN, CuPy and deformops",
            (1, 2, 4, 8, 16, 32),
            {label: speed_up(workloads[name]) for name, label in OPERATORS.items()},
        ),
    ]
    peers = ", ".join(released(results, package) for package in PEERS)
    setup = f"On an {cards(results)}, with {peers}"
    bottom = TOP + ROW_HEIGHT * max(len(panel.speed_ups) for panel in panels)
    size = f'width="{PANEL_WIDTH * len(panels) + MARGIN}" height="{bottom + MARGIN}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
        f'<text x="10" y="{bottom + 20}" fill="#666">{escape(setup)}</text>',
    ]
    for i, panel in enumerate(panels):
        lines += [f'<g transform="translate({i * PANEL_WIDTH})">', *_drawn(panel, bottom), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _drawn(panel: Panel, bottom: int) -> list[str]:
    shapes = [
        f'<text x="10" y="20" font-size="14" font-weight="bold">{panel.title}</text>',
        f'<text x="10" y="38" fill="#666">{panel.subtitle}</text>',
    ]
    for tick in panel.ticks:
        shapes += [
            f'<path d="M{panel.place(tick)} {TOP - 4}V{bottom}" stroke="#ddd"/>',
            f'<text x="{panel.place(tick)}" y="{TOP - 9}" text-anchor="middle">{tick}x</text>',
        ]
    for row, (label, ratio) in enumerate(panel.speed_ups.items()):
        y, (left, right) = TOP + row * ROW_HEIGHT, sorted((panel.place(1), panel.place(ratio)))
        colour = "#2a6fb0" if ratio >= LEAST_GAIN else "#999"
        figure = f"{ratio:.{2 if ratio < 2 else 1}f}x"
        shapes += [
            f'<text x="{LABEL_WIDTH - 10}" y="{y + 14}" text-anchor="end">{escape(label)}</text>',
            f'<path d="M{left} {y + 3}H{right}v14H{left}z" fill="{colour}"/>',
            f'<text x="{right + 5:.1f}" y="{y + 14}" font-weight="bold">{figure}</text>',
        ]
    return shapes
