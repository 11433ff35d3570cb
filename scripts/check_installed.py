#!/usr/bin/env python3
"""Checks an installed cudnn_ops against this checkout, then runs the demo on it.

The demo takes the GPU if there is one, and then compiles kernels from the installed sources.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import cudnn_ops
from cudnn_ops._runtime import sources

ROOT = Path(__file__).resolve().parents[1]
GPU_CALL = """
import cudnn_ops
class OnGpu:
    __cuda_array_interface__ = {"shape": (1, 1, 2, 2), "typestr": "<f4", "data": (0, False)}
cudnn_ops.space_to_depth(OnGpu(), 2)
"""
# Python's arguments, and a pattern for the last line that it prints where no extra is installed.
OPTIONAL_PARTS = (
    (["-c", "import cudnn_ops.torch"], "extra 'torch'"),
    (["-c", "import cudnn_ops.jax"], "extra 'jax'"),
    (["-c", "import cudnn_ops.dask"], "extra 'dask'"),
    ([str(ROOT / "scripts/demo.py")], "extra 'demo'"),
    ([str(ROOT / "examples/deskew.py"), "out.zarr"], "extra 'dask'"),
    ([str(ROOT / "examples/train_autoencoder.py")], "extra 'torch'"),
    (["-c", GPU_CALL], "SetupError: .* extra 'cu1[23]'"),
)


def files(folder: Path, *patterns: str) -> set[Path]:
    return {path.relative_to(folder) for pattern in patterns for path in folder.glob(pattern)}


def check_extras_are_named() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for arguments, pattern in OPTIONAL_PARTS:
            command = [sys.executable, *arguments]
            done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
            if not done.returncode or not re.search(f"{pattern}.*$", done.stderr):
                sys.exit(f"{command} should fail with {pattern!r}, but said:\n{done.stderr}")
    print(f"With no extra, {len(OPTIONAL_PARTS)} uses of optional parts say what to install.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--bare", action="store_true", help="no extra is installed: check the errors that say so"
    )
    options = parser.parse_args()
    package = Path(cudnn_ops.__file__).resolve().parent
    if package == ROOT / "cudnn_ops":
        sys.exit(f"cudnn_ops was imported from the checkout, {package}, and not from an install.")
    if options.bare:
        check_extras_are_named()
        return 0
    expected = files(ROOT / "cudnn_ops", "**/*.py") | files(ROOT, "native/*/*.cu*")
    if lacking := (expected | {Path("py.typed")}) - files(package, "**/*"):
        sys.exit(f"{package} lacks {', '.join(sorted(map(str, lacking)))}.")
    if sources.folder() != package / "native":
        sys.exit(f"The CUDA sources come from {sources.folder()}, outside {package}.")
    kernels = [sources.text(str(path)) for path in files(sources.folder(), "*/*.cu")]
    print(f"{package} has py.typed, and {len(kernels)} CUDA sources with headers.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        launcher = [str(Path(sys.executable).with_name("cudnn-ops")), "run"]
        demo = [*launcher, str(ROOT / "scripts/demo.py"), "--output", f"{folder}/demo.png"]
        return subprocess.run(demo).returncode


if __name__ == "__main__":
    sys.exit(main())
