"""The tables of docs/performance.md."""

import itertools
import re
import statistics
from collections.abc import Iterable

from .records import Record, best_peer, families, gain, speed_up

Row = dict[str, str]  # by column

PEERS = {"eager": "PyTorch", "compile": "`torch.compile`", "cupyx": "CuPy"}
PYTORCH = "PyTorch, eager or compiled"


def page(text: str, results: Record) -> str:
    """`text` with the table under each `<!-- table: NAME -->` replaced."""
    made = tables(results)
    pattern = r"(<!-- table: (.+) -->\n\n)((\|.*\n)+\n?)?"
    return re.sub(pattern, lambda match: match[1] + made[match[2]] + "\n", text)


def tables(results: Record) -> dict[str, str]:
    rows: dict[str, Iterable[Row]] = {
        "summary": _summary(results),
        "whole models": map(_model, results["whole models"]),
        "repeatability": map(_repeatability, results["whole models"]),
        "scipy programs": map(_program, results["scipy programs"]),
        "dask": (_beside(r, "s", "dask-image") for r in results["dask"]),
        "jax": (_beside(r, "µs", "JAX") for r in results["jax"]),
        "sweep": _sweep(results["sweep"]),
        "switch": _switch(results["sweep"]),
        "small calls": map(_small_call, results["small calls"]),
        "training calls": map(_training_call, results["training calls"]),
        "new shapes": map(_new_shape, results["new shapes"]),
        "start-up": map(_start_up, results["start-up"]),
    }
    workloads = families(results)
    rows |= {family: map(_workload, own) for family, own in workloads.items()}
    rows["depthwise"] = _passes(workloads["depthwise"])
    return {name: _markdown(list(own)) for name, own in rows.items()}


def _markdown(rows: list[Row]) -> str:
    """Columns of numbers are aligned to the right."""
    is_numeric = [all(re.fullmatch(r"[-+\d.]*", row[title]) for row in rows) for title in rows[0]]
    rule = ["---:" if own else "---" for own in is_numeric]
    return "".join(f"| {' | '.join(line)} |\n" for line in [rows[0], rule, *map(dict.values, rows)])


def _number(value: float) -> str:
    """About three digits."""
    return f"{value:.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def _summary(results: Record) -> Iterable[Row]:
    family = families(results)
    samplers = family["sampling"] + family["other grids"]
    repeatable = samplers + family["attention"] + family["deformable"]
    strict = [r for r in repeatable if "deterministic" in r["name"]]
    groups = {
        "[Whole PyTorch models](#whole-models), with the switch": (
            "the switch off",
            results["whole models"],
        ),
        "[Unchanged SciPy programs](#unchanged-scipy-programs), once warm": (
            "no launcher",
            results["scipy programs"],
        ),
        "[Filters](#filters)": ("CuPy", family["filters"]),
        "[SciPy's interpolation](#scipys-interpolation)": ("CuPy", family["ndimage"]),
        "[Volumes on Dask](#dask)": ("dask-image on the CPU", results["dask"]),
        "[Large calls under `jax.jit`](#jax)": (
            "JAX",
            [r for r in results["jax"] if "small call" not in r["name"]],
        ),
        "[Sampling and warping](#sampling)": ("PyTorch, cuDNN or CuPy", samplers),
        "[Deformable attention](#deformable-attention)": ("deformops", family["attention"]),
        "[Deformable convolution](#deformable-convolution)": (
            "torchvision",
            family["deformable"],
        ),
        "Deterministic gradients of those three": ("the same, not deterministic", strict),
        "[Fused loss, argmax and vote](#scores-and-labels)": (PYTORCH, family["segmentation"]),
        "[Depthwise convolution](#depthwise-convolution)": ("PyTorch", family["depthwise"]),
        "[Dense transposed convolution](#dense-transposed-convolution)": (
            "PyTorch",
            family["dense"],
        ),
        "[Depthwise transposed convolution](#depthwise-transposed-convolution)": (
            "PyTorch",
            family["depthwise transposed"],
        ),
        "[Resize with a filter](#resize-with-a-filter)": (PYTORCH, family["filtered"]),
        "[Nearest resize](#nearest-resize)": (PYTORCH, family["resize"]),
        "[Shuffles](#shuffles)": (PYTORCH, family["shuffles"]),
        "[Tiny calls](#small-calls-and-start-up), by the host's time": (
            "PyTorch",
            results["small calls"],
        ),
    }
    for label, (peer, records) in groups.items():
        gains = [speed_up(r) for r in records if records is strict or r not in strict]
        yield {"work": label, "compared with": peer, "cases": str(len(gains))} | {
            "least speed-up": _number(min(gains)),
            "median": _number(statistics.median(gains)),
            "greatest": _number(max(gains)),
        }


def _workload(r: Record) -> Row:
    peer = best_peer(r)
    return {
        "workload": r["name"],
        "ours, µs": _number(r["ours"]),
        "fastest peer": PEERS.get(peer, peer),
        "peer, µs": _number(r["peers"][peer]),
        "speed-up": _number(speed_up(r)),
        "copy, µs": _number(r["floor"]) if r["floor"] else "",
    }


def _passes(records: list[Record]) -> Iterable[Row]:
    """One row for a layer's forward pass and both of its gradients."""
    for name, group in itertools.groupby(records, lambda r: r["name"].partition(":")[0]):
        own = list(group)
        yield {
            "kernel on input": name,
            "ours, µs": " / ".join(_number(r["ours"]) for r in own),
            "PyTorch, µs": " / ".join(_number(r["peers"]["eager"]) for r in own),
            "floor, µs": _number(own[0]["floor"]),
            "slowest pass, in floors": _number(max(r["ours"] / r["floor"] for r in own)),
        }


def _on_and_off(title: str, pair: list[float]) -> Row:
    return {f"{title}, off": _number(pair[1]), f"{title}, on": _number(pair[0])}


def _model(r: Record) -> Row:
    wall = _on_and_off("wall ms", r["wall"]) | {"speed-up": _number(gain(r["wall"]))}
    gpu = _on_and_off("GPU ms", r["gpu time"]) | {"GPU speed-up": _number(gain(r["gpu time"]))}
    return {"model": r["name"]} | wall | gpu


def _repeatability(r: Record) -> Row:
    on, off = (re.sub(r"refused: (\w+)", r"`\1` raises", own) for own in r["repeats"])
    repeats = {"same bits, off": off, "same bits, on": on}
    return {"model": r["name"]} | _on_and_off("GiB", r["memory"]) | repeats


def _program(r: Record) -> Row:
    first = _on_and_off("first run s", r["first"]) | {"speed-up": _number(gain(r["first"]))}
    warm = _on_and_off("warm s", r["wall"]) | {"warm speed-up": _number(gain(r["wall"]))}
    return {"program": r["name"]} | first | warm


def _beside(r: Record, unit: str, peer: str) -> Row:
    times = {f"ours, {unit}": _number(r["ours"]), f"{peer}, {unit}": _number(r["peer"])}
    return {"workload": r["name"]} | times | {"speed-up": _number(speed_up(r))}


def _sweep(records: list[Record]) -> Iterable[Row]:
    for family in [*sorted({r["family"] for r in records}), "all"]:
        own = [r for r in records if family in (r["family"], "all")]
        row = {"operator": family, "calls": str(len(own))}
        for part, title in {"forward": "forward", "backward": "backward", "clock": "wall"}.items():
            gains = [gain(r[part]) for r in own]
            row[f"{title}, median"] = _number(statistics.median(gains))
            row[f"{title}, least"] = _number(min(gains))
        yield row | {"slower on the GPU": str(sum(not r["met"] for r in own))}


def _switch(records: list[Record]) -> Iterable[Row]:
    for label, is_taken in (("taken by the switch", True), ("left to PyTorch", False)):
        pairs = [r["switch"] for r in records if r["taken"] == is_taken]
        yield {
            "calls": label,
            "count": str(len(pairs)),
            "median speed-up": _number(statistics.median(map(gain, pairs))),
            "least speed-up": _number(min(map(gain, pairs))),
            "median change, µs": f"{statistics.median(on - off for on, off in pairs):+.0f}",
        }


def _small_call(r: Record) -> Row:
    return _beside(r | {"peer": r["eager"]}, "µs", "PyTorch")


def _training_call(r: Record) -> Row:
    row = {"call": r["name"]}
    for side, key in (("ours", "ours"), ("PyTorch", "eager")):
        forward, backward = map(_number, r[key])
        row |= {f"{side}, forward µs": forward, f"{side}, backward µs": backward}
    return row | {"speed-up": _number(sum(r["eager"]) / sum(r["ours"]))}


def _new_shape(r: Record) -> Row:
    return {"call": r["name"], "ours, µs": f"{r['ours']:.0f}", "PyTorch, µs": f"{r['eager']:z.0f}"}


def _start_up(r: Record) -> Row:
    return {
        "first call": r["name"],
        "seconds": _number(r["seconds"]),
        "kernels compiled": str(r["compiled"]),
        "compiled for 3 other sizes": str(r["compiled_for_other_sizes"]),
    }
