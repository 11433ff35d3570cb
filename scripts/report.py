#!/usr/bin/env python3
"""Rewrites the tables of docs/performance.md, and the README's chart, from a benchmark's JSON."""

import argparse
import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

DOCS = Path(__file__).resolve().parents[1] / "docs"

Record = dict[str, Any]

# The first that matches a row's name takes it. What it matches is left out of the row's label.
TABLES = {
    "other grids": r"(?=(image|features|bfloat16 features), )",
    "depthwise": r"conv depthwise ",
    "bias gradient": r"conv (?=.*: dbias)",
    "dense": r"conv ",
    "shuffles": r"shuffle ",
    "resize": r"resize ",
    "attention": r"attention ",
    "filtered": r"filtered ",
    "ndimage": r"ndimage ",
    "training": r"training step: ",
    "layer": r"torch layer: ",
    "sampling": r"",
}

CHARTED = {
    "image warp: forward": "image warp",
    "image warp: backward": "image warp, gradients",
    "feature warp: forward": "feature warp",
    "feature warp: backward": "feature warp, gradients",
    "tri-plane: forward": "tri-plane lookup",
    "tri-plane: backward": "tri-plane lookup, gradients",
    "volume registration: backward": "3-D registration, gradients",
    "spatial transformer: backward": "spatial transformer, gradients",
    "conv DCGAN, float16: with bias": "transposed conv, DCGAN (float16)",
    "conv U-Net, float16: with bias": "transposed conv, U-Net (float16)",
    "conv to RGB, float16: with bias": "transposed conv, to RGB (float16)",
    "conv depthwise k4, float16: forward": "transposed conv, depthwise (float16)",
    "shuffle 2, 32x3x1080x1920 uint8: to depth, DCR": "space-to-depth (uint8)",
    "resize 2, 2x128x16x64x64 float32: forward": "nearest resize",
}
LABEL_WIDTH, PLOT_WIDTH, NOTE_WIDTH, ROW_HEIGHT, TOP = 250, 360, 190, 22, 52
SWEPT_TIMES = ("forward", "backward", "clock")
TICKS = (1, 2, 4, 8, 16, 32)


def best_peer(record: Record) -> float:
    return min(record["peers"].values())


def speed_up(record: Record) -> float:
    return best_peer(record) / record["ours"]


def cell(record: Record) -> str:
    ours = record["ours"]
    floor = f"{ours / record['floor']:.2f}" if record["floor"] else "-"
    text = f"{ours:.{0 if ours >= 100 else 1}f} / {floor} / {speed_up(record):.2f}"
    return marked(text, record)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def workload_table(records: dict[str, Record]) -> str:
    """A row for each workload, and a column for each part of its name after a colon."""
    rows: dict[str, dict[str, Record]] = defaultdict(dict)
    for name, record in records.items():
        label, _, part = name.partition(": ")
        rows[label][part or "result"] = record
    parts = list(dict.fromkeys(part for row in rows.values() for part in row))
    lines = []
    for label, row in rows.items():
        targets = [row[part]["target"] for part in parts if part in row]
        shown = targets[:1] if len(set(targets)) == 1 else targets
        cells = [cell(row[part]) if part in row else "" for part in parts]
        lines.append([label, *cells, ", ".join(shown).replace(" speed-up", "")])
    return markdown([heading("workload", records.values()), *parts, "targets"], lines)


def heading(title: str, records: Iterable[Record]) -> str:
    """With the GPUs of the records that are from a partial run."""
    return ", on ".join([title, *sorted({record["gpu"] for record in records if "gpu" in record})])


def marked(text: str, record: Record) -> str:
    return text if record["met"] else f"**{text}**"


def small_call_table(records: list[Record]) -> str:
    rows = []
    for r in records:
        ratio = f"{r['ours'] / r['eager']:.2f}"
        times = [f"{r['ours']:.1f}", f"{r['eager']:.1f}"]
        rows.append([r["name"], *times, marked(ratio, r), f"{r['limit']}"])
    header = [heading("call, backend", records), "ours", "PyTorch eager", "ratio", "limit"]
    return markdown(header, rows)


def training_call_table(records: list[Record]) -> str:
    rows = []
    for r in records:
        times = ["{:.0f} / {:.0f}".format(*r[side]) for side in ("ours", "eager")]
        ratio = marked(f"{sum(r['ours']) / sum(r['eager']):.2f}", r)
        rows.append([r["name"], *times, ratio, f"{r['limit']}"])
    return markdown([heading("call", records), "ours", "PyTorch eager", "ratio", "limit"], rows)


def new_shape_table(records: list[Record]) -> str:
    rows = [
        [r["name"], marked(f"{r['ours']:.0f}", r), *(f"{r[k]:.0f}" for k in ("eager", "limit"))]
        for r in records
    ]
    return markdown([heading("call", records), "ours", "PyTorch eager", "limit"], rows)


def sweep_table(records: list[Record]) -> str:
    groups = {
        family: [r for r in records if r["family"] == family]
        for family in sorted({r["family"] for r in records})
    }
    rows = []
    for family, own in (groups | {"all": records}).items():
        gains = [[r[part][1] / r[part][0] for r in own] for part in SWEPT_TIMES]
        cells = [f"{statistics.median(gain):.2f} / {min(gain):.2f}" for gain in gains]
        rows.append([family, str(len(own)), *cells, str(sum(not r["met"] for r in own))])
    title = heading(f"seed {records[0]['seed']}", records)
    return markdown([title, "calls", *SWEPT_TIMES, "losses"], rows)


def switch_table(records: list[Record]) -> str:
    rows = []
    for label, is_taken in (("taken", True), ("left to PyTorch", False)):
        own = [r for r in records if r["taken"] == is_taken]
        gains = [r["switch"][1] / r["switch"][0] for r in own]
        extra = statistics.median(r["switch"][0] - r["switch"][1] for r in own)
        cells = f"{statistics.median(gains):.2f}", f"{min(gains):.2f}", f"{extra:+.0f}"
        rows.append([label, str(len(own)), *cells, str(sum(not r["switch met"] for r in own))])
    titles = "calls", "median speed-up", "least", "median change, µs", "over the limit"
    return markdown([heading(f"seed {records[0]['seed']}", records), *titles], rows)


def model_table(records: list[Record]) -> str:
    rows = []
    for r in records:
        cells = [r["name"]]
        for on, off in (r["wall"], r["gpu time"]):
            cells += [f"{off:.1f}", f"{off / on:.2f}"]
        memory = "{1:.1f} to {0:.1f}".format(*r["memory"])
        rows.append([*cells, memory, *reversed(r["repeats"]), marked(r["target"], r)])
    times = "wall, ms", "speed-up", "GPU, ms", "speed-up"
    others = "memory, GiB", "repeats, off", "repeats, on", "target"
    return markdown([heading("model", records), *times, *others], rows)


def lazy_table(records: list[Record]) -> str:
    rows = []
    for r in records:
        gain = marked(f"{r['peer'] / r['ours']:.1f}", r)
        rows.append([r["name"], f"{r['ours']:.2f}", f"{r['peer']:.1f}", gain, str(r["target"])])
    titles = "ours, s", "dask-image, s", "speed-up", "target"
    return markdown([heading("workload", records), *titles], rows)


def start_up_table(records: list[Record]) -> str:
    keys = ("compiled", "compiled_for_other_sizes")
    rows = [[r["name"], f"{r['seconds']:.2f}", *(str(r[key]) for key in keys)] for r in records]
    return markdown(["first call", "seconds", "kernels compiled", "for 3 other sizes"], rows)


SECTIONS = {
    "small calls": small_call_table,
    "start-up": start_up_table,
    "training calls": training_call_table,
    "new shapes": new_shape_table,
    "sweep": sweep_table,
    "whole models": model_table,
    "dask": lazy_table,
}


def tables(results: Record) -> dict[str, str]:
    groups: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in results["workloads"]:
        for table, pattern in TABLES.items():
            if match := re.match(pattern, record["name"]):
                groups[table][record["name"][match.end() :]] = record
                break
    others = {name: make(results[name]) for name, make in SECTIONS.items() if name in results}
    others |= {"switch": switch_table(results["sweep"])} if "sweep" in results else {}
    return {table: workload_table(records) for table, records in groups.items()} | others


def page(text: str, results: Record) -> str:
    """`text` with the table under each `<!-- table: NAME -->` replaced."""
    made = tables(results)
    pattern = r"(<!-- table: (.+) -->\n\n)((\|.*\n)+\n?)?"
    return re.sub(pattern, lambda match: match[1] + made[match[2]] + "\n", text)


def chart(results: Record) -> str:
    """Bars of the speed-up over the best peer, on a logarithmic scale."""
    records = {record["name"]: record for record in results["workloads"]}
    width, bottom = LABEL_WIDTH + PLOT_WIDTH + NOTE_WIDTH, TOP + ROW_HEIGHT * len(CHARTED)

    def place(ratio: float) -> float:
        return round(LABEL_WIDTH + PLOT_WIDTH * math.log(ratio) / math.log(TICKS[-1]), 1)

    gpu = results["machine"]["gpu"]
    title = f"Speed-up over the fastest of PyTorch, torch.compile and cuDNN ({gpu})"
    shapes = [
        f'<rect width="{width}" height="{bottom + 10}" fill="white"/>',
        f'<text x="10" y="20" font-weight="bold">{title}</text>',
    ]
    for tick in TICKS:
        shapes.append(f'<path d="M{place(tick)} {TOP - 4}V{bottom}" stroke="#ddd"/>')
        shapes.append(f'<text x="{place(tick)}" y="{TOP - 9}" text-anchor="middle">{tick}x</text>')
    for i, (name, label) in enumerate(CHARTED.items()):
        record, y = records[name], TOP + i * ROW_HEIGHT
        left, right = sorted((place(1), place(speed_up(record))))
        times = f"{record['ours']:.0f} against {best_peer(record):.0f} µs"
        shapes += [
            f'<text x="{LABEL_WIDTH - 14}" y="{y + 14}" text-anchor="end">{label}</text>',
            f'<path d="M{left} {y + 3}H{right}v14H{left}z" fill="#2a6fb0"/>',
            f'<text x="{right + 6}" y="{y + 14}"><tspan font-weight="bold">{speed_up(record):.1f}x'
            f'</tspan><tspan dx="6" fill="#666">{times}</tspan></text>',
        ]
    size = f'width="{width}" height="{bottom + 10}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


def merged(stored: Record, run: Record) -> Record:
    """A partial run replaces only its own workloads and sections, which then name their GPU."""
    if all(section in run for section in stored):
        return run
    gpu = {"gpu": run["machine"]["gpu"]}
    fresh = {name: [r | gpu for r in own] for name, own in run.items() if name != "machine"}
    records = {record["name"]: record for record in stored["workloads"] + fresh["workloads"]}
    return stored | fresh | {"workloads": list(records.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="?", default=DOCS / "benchmark.json")
    path = parser.parse_args().json
    try:
        results = merged(*(json.loads(own.read_text()) for own in (DOCS / "benchmark.json", path)))
        text, picture = page((DOCS / "performance.md").read_text(), results), chart(results)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"{path} must be the JSON of a run of scripts/benchmark.py ({error!r})")
    (DOCS / "performance.md").write_text(text)
    (DOCS / "speed.svg").write_text(picture, encoding="utf-8")
    (DOCS / "benchmark.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
