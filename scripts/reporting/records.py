"""Reads the records of a benchmark run. A pair of times in one is ours, and then the other's."""

import re
from collections import defaultdict
from typing import Any

Record = dict[str, Any]

# The first that matches a workload's name takes it. What it matches is left out of the label.
FAMILIES = {
    "other grids": r"(?=(image|features|bfloat16 features), )",
    "depthwise": r"depthwise ",
    "depthwise transposed": r"conv depthwise ",
    "dense": r"conv ",
    "deformable": r"deform ",
    "shuffles": r"shuffle ",
    "resize": r"resize ",
    "attention": r"attention ",
    "filtered": r"filtered ",
    "segmentation": r"fused ",
    "filters": r"ndimage (?=gaussian|uniform)",
    "ndimage": r"ndimage ",
    "training": r"training step: ",
    "layer": r"torch layer: ",
    "sampling": r"",
}
PEERS = {"eager": "PyTorch", "compile": "`torch.compile`", "cupyx": "CuPy"}
PACKAGES = {  # whose names are written otherwise than pip has them
    "torch": "PyTorch",
    "cudnn": "cuDNN",
    "cupy": "CuPy",
    "jax": "JAX",
    "scipy": "SciPy",
    "monai": "MONAI",
    "kornia": "Kornia",
    "nnunetv2": "nnU-Net",
}


def cards(results: Record) -> str:
    """As in "H100", from the driver's "NVIDIA H100 80GB HBM3"."""
    names = results["machine"]["gpus"]
    return " or ".join(re.sub(r"^NVIDIA |[ -]\d+GB.*", "", name) for name in names)


def released(results: Record, package: str) -> str:
    """A package's name and release, as in "PyTorch 2.11"."""
    release = results["machine"]["releases"].get(package, "(release not recorded)")
    return f"{PACKAGES.get(package, package)} {'.'.join(release.split('.')[:2])}"


def unchanged_models(results: Record) -> list[Record]:
    """Those that run with no edit, under PyTorch's default settings."""
    models = results["whole models"]
    return [r for r in models if not re.search("deterministic|fused loss", r["name"])]


def families(results: Record) -> dict[str, list[Record]]:
    """The workloads of each family, with their labels for names."""
    found = defaultdict(list)
    for record in results["workloads"]:
        for family, pattern in FAMILIES.items():
            if match := re.match(pattern, record["name"]):
                found[family].append(record | {"name": record["name"][match.end() :]})
                break
    return dict(found)


def best_peer(record: Record) -> str:
    return min(record["peers"], key=record["peers"].get)


def peer_name(peer: str) -> str:
    return PEERS.get(peer, peer)


def speed_up(record: Record) -> float:
    """Of a workload or a model, or of any other record with one time for each side."""
    if "wall" in record:
        return gain(record["wall"])
    if "peers" in record:
        return record["peers"][best_peer(record)] / record["ours"]
    return record["peer" if "peer" in record else "eager"] / record["ours"]


def gain(pair: list[float]) -> float:
    return pair[1] / pair[0]
