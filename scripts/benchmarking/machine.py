"""What a run was measured on."""

from contextlib import suppress
from importlib import metadata
from typing import Any

import cupy
import torch

# Those that only some parts of the benchmark need.
PACKAGES = (
    "torchvision",
    "deformops",
    "jax",
    "scipy",
    "dask-image",
    "transformers",
    "diffusers",
    "monai",
    "kornia",
    "nnunetv2",
    "TotalSegmentator",
    "nilearn",
    "nibabel",
    "batchgenerators",
    "scikit-image",
)


def describe() -> dict[str, Any]:
    major, rest = divmod(torch.backends.cudnn.version(), 10_000)
    cudnn = f"{major}.{rest // 100}"
    releases = {"torch": torch.__version__, "cudnn": cudnn, "cupy": cupy.__version__}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            releases[package] = metadata.version(package)
    return {"gpus": [torch.cuda.get_device_name()], "releases": releases}
