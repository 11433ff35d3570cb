#!/usr/bin/env python3
"""Checks each workload's result, then times it beside the copy floor and the peers.

Needs a GPU, CuPy, and a CUDA build of PyTorch. Progress goes to standard error, tables to standard
output, and every figure to a JSON file.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

try:
    import cupy
    import torch
except ImportError as error:
    sys.exit(f"The benchmark needs CuPy and PyTorch ({error}). Run: pip install '.[cu13]' torch")

from benchmarking import (
    attention,
    convolution,
    dask_front,
    deformable,
    depthwise,
    filters,
    host_time,
    jax_front,
    launched,
    machine,
    ndimage,
    overheads,
    rearranging,
    resize,
    sampler,
    segmentation,
    sweep,
    timing,
    training,
    whole_models,
)
from benchmarking.rows import Row

Record = dict[str, Any]


def measure(row: Row, compiled: bool) -> Record:
    calls = row.prepare(compiled)
    error = calls.check()
    floor = calls.nbytes and timing.floor_microseconds(calls.nbytes, calls.products)
    ours = timing.gpu_microseconds(calls.ours)
    peers = {name: timing.gpu_microseconds(call) for name, call in calls.peers.items()}
    return {
        "name": row.name,
        "ours": ours,
        "floor": floor,
        "peers": peers,
        "relative_error": error,
        "target": str(row.target),
        "met": row.target.is_met(ours, floor, peers),
    }


def workloads(rows: list[Row], compiled: bool) -> Iterator[Record]:
    for number, row in enumerate(rows, start=1):
        print(f"[{number}/{len(rows)}] {row.name}", file=sys.stderr, flush=True)
        yield measure(row, compiled)


def workload_cells(r: Record) -> dict[str, str]:
    peer, peer_us = min(r["peers"].items(), key=lambda item: item[1])
    return {
        "workload": r["name"],
        "ours, µs": f"{r['ours']:.1f}",
        "floor": f"{r['floor']:.1f}" if r["floor"] else "-",
        "best peer": f"{peer_us:.1f} ({peer})",
        "x floor": f"{r['ours'] / r['floor']:.2f}" if r["floor"] else "-",
        "speed-up": f"{peer_us / r['ours']:.2f}",
        "target": r["target"],
    }


def small_call_cells(r: Record) -> dict[str, str]:
    return {
        "small call, backend": r["name"],
        "ours, µs of host time": f"{r['ours']:.1f}",
        "PyTorch eager": f"{r['eager']:.1f}",
        "ratio": f"{r['ours'] / r['eager']:.2f}",
        "target": f"{r['limit']}",
    }


def first_call_cells(r: Record) -> dict[str, str]:
    return {
        "first call": r["name"],
        "seconds": f"{r['seconds']:.2f}",
        "kernels compiled": str(r["compiled"]),
        "more for 3 other sizes": str(r["compiled_for_other_sizes"]),
    }


def training_call_cells(r: Record) -> dict[str, str]:
    return {
        "training call": r["name"],
        "ours, µs forward / backward": "{:.0f} / {:.0f}".format(*r["ours"]),
        "PyTorch eager": "{:.0f} / {:.0f}".format(*r["eager"]),
        "ratio": f"{sum(r['ours']) / sum(r['eager']):.2f}",
        "target": f"{r['limit']}",
    }


def new_shape_cells(r: Record) -> dict[str, str]:
    columns = {"ours, µs more": "ours", "PyTorch eager": "eager", "target": "limit"}
    return {"new shape": r["name"]} | {title: f"{r[key]:.0f}" for title, key in columns.items()}


def sweep_cells(r: Record) -> dict[str, str]:
    parts = ("forward", "backward", "clock", "switch")
    pairs = {part: "{:.1f} / {:.1f}".format(*r[part]) for part in parts}
    return {"random call; µs, ours / PyTorch eager": r["name"]} | pairs


def model_cells(r: Record) -> dict[str, str]:
    columns = {"wall, ms": "wall", "GPU, ms": "gpu time", "memory, GiB": "memory"}
    pairs = {title: "{:.1f} / {:.1f}".format(*r[key]) for title, key in columns.items()}
    others = {"same bits": " / ".join(r["repeats"]), "target": r["target"]}
    return {"model; switch on / off": r["name"]} | pairs | others


def program_cells(r: Record) -> dict[str, str]:
    columns = {"first run, s": "first", "warm, s": "wall"}
    pairs = {title: "{:.2f} / {:.2f}".format(*r[key]) for title, key in columns.items()}
    return {"program; launcher / stock": r["name"]} | pairs | {"target": f"{r['target']}x"}


def dask_cells(r: Record) -> dict[str, str]:
    times = {"ours, s": f"{r['ours']:.2f}", "dask-image": f"{r['peer']:.2f}"}
    return {"Dask": r["name"]} | times | {"target": f"{r['target']}x"}


def jax_cells(r: Record) -> dict[str, str]:
    times = {"ours, µs": f"{r['ours']:.1f}", "JAX's own": f"{r['peer']:.1f}"}
    return {"JAX": r["name"]} | times | {"target": r["target"]}


CELLS = {
    "workloads": workload_cells,
    "small calls": small_call_cells,
    "start-up": first_call_cells,
    "training calls": training_call_cells,
    "new shapes": new_shape_cells,
    "sweep": sweep_cells,
    "whole models": model_cells,
    "scipy programs": program_cells,
    "dask": dask_cells,
    "jax": jax_cells,
}


def table(section: str, records: list[Record]) -> str:
    rows = [CELLS[section](r) | {"met": "yes" if r["met"] else "no"} for r in records]
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        default="",
        type=re.compile,
        metavar="REGEX",
        help=f"searched in each workload's name, and in these: {', '.join(list(CELLS)[1:])}",
    )
    parser.add_argument(
        "--no-compile",
        action="store_true",
        help="skip the peers that are slow to build: torch.compile, and deformops' convolution",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sweep's random calls")
    parser.add_argument("--json", type=Path, default=Path("benchmark.json"))
    options = parser.parse_args()
    rows = [
        row
        for family in (
            sampler,
            convolution,
            depthwise,
            deformable,
            rearranging,
            resize,
            segmentation,
            attention,
            ndimage,
            filters,
            training,
        )
        for row in family.rows()
        if options.only.search(row.name)
    ]
    extras = {
        "small calls": overheads.small_calls,
        "start-up": overheads.first_calls,
        "training calls": host_time.training_calls,
        "new shapes": host_time.new_shapes,
        "sweep": partial(sweep.run, options.seed),
        "scipy programs": launched.run,
        "dask": dask_front.run,
        "jax": jax_front.run,
        "whole models": whole_models.run,  # last, since its profiler slows what follows
    }
    extras = {name: run for name, run in extras.items() if options.only.search(name)}
    if not rows and not extras:
        parser.error("--only matches nothing")
    if not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    if not torch.cuda.is_available():
        sys.exit("The benchmark needs a GPU and a CUDA build of PyTorch.")

    torch.backends.cudnn.benchmark = True
    setup = machine.describe()
    sections: dict[str, list[Record]] = {}
    for name, run in (
        {"workloads": partial(workloads, rows, not options.no_compile)} | extras
    ).items():
        print(name, file=sys.stderr, flush=True)
        sections[name] = list(run())
        # After each section, so that a failure in a later one loses nothing.
        options.json.write_text(json.dumps({"machine": setup, **sections}, indent=1) + "\n")
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()
    print(*setup["gpus"], *map(" ".join, setup["releases"].items()), sep=", ")
    for name, records in sections.items():
        if records:
            print(f"\n{table(name, records)}")


if __name__ == "__main__":
    main()
