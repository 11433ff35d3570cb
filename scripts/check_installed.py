#!/usr/bin/env python3
"""Checks an installed cudnn_ops against this checkout, then runs the demo on it.

The demo takes the GPU if there is one, and then compiles kernels from the installed sources.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import cudnn_ops
from cudnn_ops._runtime import sources

ROOT = Path(__file__).resolve().parents[1]


def files(folder: Path, *patterns: str) -> set[Path]:
    return {path.relative_to(folder) for pattern in patterns for path in folder.glob(pattern)}


def main() -> int:
    package = Path(cudnn_ops.__file__).resolve().parent
    if package == ROOT / "cudnn_ops":
        sys.exit(f"cudnn_ops was imported from the checkout, {package}, and not from an install.")
    expected = files(ROOT / "cudnn_ops", "**/*.py") | files(ROOT, "native/*/*.cu*")
    if lacking := (expected | {Path("py.typed")}) - files(package, "**/*"):
        sys.exit(f"{package} lacks {', '.join(sorted(map(str, lacking)))}.")
    if sources.folder() != package / "native":
        sys.exit(f"The CUDA sources come from {sources.folder()}, outside {package}.")
    kernels = [sources.text(str(path)) for path in files(sources.folder(), "*/*.cu")]
    print(f"{package} has py.typed, and {len(kernels)} CUDA sources with headers.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        demo = [sys.executable, str(ROOT / "scripts/demo.py"), "--output", f"{folder}/demo.png"]
        return subprocess.run(demo).returncode


if __name__ == "__main__":
    sys.exit(main())
