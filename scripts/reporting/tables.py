"""The tables that list a run's records."""

import itertools
import re
import statistics
from collections.abc import Iterable

from .markdown import Row, number, table
from .records import Record, best_peer, families, gain, peer_name, speed_up


def parts(results: Record) -> dict[str, str]:
    rows: dict[str, Iterable[Row]] = {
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
    return {name: table(own) for name, own in rows.items()}


def _workload(r: Record) -> Row:
    peer = best_peer(r)
    return {
        "workload": r["name"],
        "ours, µs": number(r["ours"]),
        "fastest peer": peer_name(peer),
        "peer, µs": number(r["peers"][peer]),
        "speed-up": number(speed_up(r)),
        "copy, µs": number(r["floor"]) if r["floor"] else "",
    }


def _passes(records: list[Record]) -> Iterable[Row]:
    """One row for a layer's forward pass and both of its gradients."""
    for name, group in itertools.groupby(records, lambda r: r["name"].partition(":")[0]):
        own = list(group)
        yield {
            "kernel on input": name,
            "ours, µs": " / ".join(number(r["ours"]) for r in own),
            "PyTorch, µs": " / ".join(number(r["peers"]["eager"]) for r in own),
            "floor, µs": number(own[0]["floor"]),
            "slowest pass, in floors": number(max(r["ours"] / r["floor"] for r in own)),
        }


def _on_and_off(title: str, pair: list[float]) -> Row:
    return {f"{title}, off": number(pair[1]), f"{title}, on": number(pair[0])}


def _model(r: Record) -> Row:
    wall = _on_and_off("wall ms", r["wall"]) | {"speed-up": number(gain(r["wall"]))}
    gpu = _on_and_off("GPU ms", r["gpu time"]) | {"GPU speed-up": number(gain(r["gpu time"]))}
    return {"model": r["name"]} | wall | gpu


def _repeatability(r: Record) -> Row:
    on, off = (re.sub(r"refused: (\w+)", r"`\1` raises", own) for own in r["repeats"])
    repeats = {"same bits, off": off, "same bits, on": on}
    return {"model": r["name"]} | _on_and_off("GiB", r["memory"]) | repeats


def _program(r: Record) -> Row:
    first = _on_and_off("first run s", r["first"]) | {"speed-up": number(gain(r["first"]))}
    warm = _on_and_off("warm s", r["wall"]) | {"warm speed-up": number(gain(r["wall"]))}
    return {"program": r["name"]} | first | warm


def _beside(r: Record, unit: str, peer: str) -> Row:
    times = {f"ours, {unit}": number(r["ours"]), f"{peer}, {unit}": number(r["peer"])}
    return {"workload": r["name"]} | times | {"speed-up": number(speed_up(r))}


def _sweep(records: list[Record]) -> Iterable[Row]:
    for family in [*sorted({r["family"] for r in records}), "all"]:
        own = [r for r in records if family in (r["family"], "all")]
        row = {"operator": family, "calls": str(len(own))}
        for part, title in {"forward": "forward", "backward": "backward", "clock": "wall"}.items():
            gains = [gain(r[part]) for r in own]
            row[f"{title}, median"] = number(statistics.median(gains))
            row[f"{title}, least"] = number(min(gains))
        yield row | {"slower on the GPU": str(sum(not r["met"] for r in own))}


def _switch(records: list[Record]) -> Iterable[Row]:
    for label, is_taken in (("taken by the switch", True), ("left to PyTorch", False)):
        pairs = [r["switch"] for r in records if r["taken"] == is_taken]
        yield {
            "calls": label,
            "count": str(len(pairs)),
            "median speed-up": number(statistics.median(map(gain, pairs))),
            "least speed-up": number(min(map(gain, pairs))),
            "median change, µs": f"{statistics.median(on - off for on, off in pairs):+.0f}",
        }


def _small_call(r: Record) -> Row:
    return _beside(r | {"peer": r["eager"]}, "µs", "PyTorch")


def _training_call(r: Record) -> Row:
    row = {"call": r["name"]}
    for side, key in (("ours", "ours"), ("PyTorch", "eager")):
        forward, backward = map(number, r[key])
        row |= {f"{side}, forward µs": forward, f"{side}, backward µs": backward}
    return row | {"speed-up": number(sum(r["eager"]) / sum(r["ours"]))}


def _new_shape(r: Record) -> Row:
    return {"call": r["name"], "ours, µs": f"{r['ours']:.0f}", "PyTorch, µs": f"{r['eager']:z.0f}"}


def _start_up(r: Record) -> Row:
    return {
        "first call": r["name"],
        "seconds": number(r["seconds"]),
        "kernels compiled": str(r["compiled"]),
        "compiled for 3 other sizes": str(r["compiled_for_other_sizes"]),
    }
