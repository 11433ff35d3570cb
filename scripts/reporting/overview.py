"""What a whole run comes to: the README's figures, the summary, and the losses."""

import statistics
from collections.abc import Iterator

from .markdown import Row, number, table
from .records import (
    Record,
    best_peer,
    cards,
    families,
    gain,
    peer_name,
    released,
    speed_up,
    unchanged_models,
)

SCIPY_HEADLINES = (
    "nnU-Net, preprocessing a CT of 150x512x512 with 6 labels",
    "TotalSegmentator, to 1.5 mm and back",
    "nilearn, resample_img of 100 volumes",
)
PYTORCH_HEADLINES = (
    "MedNeXt-S k3, training, 128x128x128",
    "MONAI's Warp and LNCC loss, 160x192x224, float32",
    "UperNet ConvNeXt-T, training, 8x512x512",
    "Restormer, 768x768",
)
CLEAR_GAIN = 1.25
CLEAR_LOSS = 0.95  # above which a repeated measurement may well come out the other way


def parts(results: Record) -> dict[str, str]:
    return {
        "headlines": table(_headlines(results)),
        "other models": _other_models(results),
        "summary": table(_summary(results)),
        "releases": _releases(results),
        "losses": table(_losses(results)),
    }


def _headlines(results: Record) -> Iterator[Row]:
    records = {r["name"]: r for r in results["scipy programs"] + results["whole models"]}
    for peer, names in (("scipy", SCIPY_HEADLINES), ("torch", PYTORCH_HEADLINES)):
        for name in names:
            record = records[name]
            first = f", or {gain(record['first']):.1f}x in a first run" if "first" in record else ""
            yield {
                "unchanged program": name,
                "compared with": released(results, peer),
                f"speed-up on an {cards(results)}": f"{speed_up(record):.1f}x{first}",
            }


def _other_models(results: Record) -> str:
    models = unchanged_models(results)
    others = [record for record in models if speed_up(record) < CLEAR_GAIN]
    median, least = statistics.median(map(speed_up, others)), min(others, key=speed_up)
    return (
        f"**Most models gain little.** Of {len(models)} unchanged PyTorch models, "
        f"{len(models) - len(others)} gain {CLEAR_GAIN}x or more. The other {len(others)} spend "
        "little time in these operators, or wait for Python.\n"
        f"Their median is {median:.2f}x, and the least is {speed_up(least):.2f}x "
        f"({least['name']}).\n"
    )


def _releases(results: Record) -> str:
    names = [released(results, package) for package in results["machine"]["releases"]]
    return f"The figures are from an {cards(results)}, with {', '.join(names)}.\n"


def _summary(results: Record) -> Iterator[Row]:
    family = families(results)
    samplers = family["sampling"] + family["other grids"]
    repeatable = samplers + family["attention"] + family["deformable"]
    strict = [r for r in repeatable if "deterministic" in r["name"]]
    large_jax = [r for r in results["jax"] if "small call" not in r["name"]]
    groups = [
        ("Unchanged SciPy programs", "scipy", results["scipy programs"]),
        ("Whole models", "torch", results["whole models"]),
        ("SciPy's interpolation", "cupy", family["ndimage"]),
        ("Filters", "cupy", family["filters"]),
        ("Dask", "dask-image", results["dask"]),
        ("JAX", "jax", large_jax),
        ("Sampling", "torch cudnn cupy", samplers),
        ("Deformable attention", "deformops", family["attention"]),
        ("Deformable convolution", "torchvision deformops", family["deformable"]),
        ("Deterministic gradients of those three", "", strict),
        ("Scores and labels", "torch", family["segmentation"]),
        ("Depthwise convolution", "torch", family["depthwise"]),
        ("Dense transposed convolution", "torch", family["dense"]),
        ("Depthwise transposed convolution", "torch", family["depthwise transposed"]),
        ("Resize with a filter", "torch", family["filtered"]),
        ("Nearest resize", "torch", family["resize"]),
        ("Shuffles", "torch", family["shuffles"]),
        ("Small calls", "torch", results["small calls"]),
    ]
    for heading, packages, records in groups:
        gains = [speed_up(r) for r in records if records is strict or r not in strict]
        peers = ", ".join(released(results, package) for package in packages.split())
        page = "" if "wall" in records[0] else "measurements.md"  # whole programs are on this one
        anchor = heading.lower().replace("'", "").replace(" ", "-")
        yield {
            "work": heading if records is strict else f"[{heading}]({page}#{anchor})",
            "compared with": peers or "the peers' ordinary gradients",
            "cases": str(len(gains)),
            "least speed-up": number(min(gains)),
            "median": number(statistics.median(gains)),
            "greatest": number(max(gains)),
        }


def _losses(results: Record) -> Iterator[Row]:
    compared = [(r, "SciPy") for r in results["scipy programs"]]
    compared += [(r, "PyTorch") for r in results["whole models"]]
    compared += [(r, peer_name(best_peer(r))) for r in results["workloads"]]
    for record, peer in compared:
        if speed_up(record) < CLEAR_LOSS:
            yield {"case": record["name"], "peer": peer, "speed-up": number(speed_up(record))}
