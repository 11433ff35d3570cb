"""The programs of scipy_programs.py, each in a fresh process, under the launcher and without it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cudnn_ops

from . import scipy_programs

LAUNCHER = "-m", "cudnn_ops", "run"
RUNS = 3  # of which the last is warm
SHORT_SECONDS = 3  # below which the stock program is run as often, since a first run then differs
TOLERANCE = 1e-5  # of the largest value
MAX_TIES = 1e-3  # the share of values that may differ by more


def run() -> Iterator[dict[str, Any]]:
    for name, program in scipy_programs.PROGRAMS.items():
        with tempfile.TemporaryDirectory() as folder:
            want, got = Path(folder, "want.npz"), Path(folder, "got.npz")
            stock = seconds(name, 1, want)
            if stock[0] < SHORT_SECONDS:
                stock = seconds(name, RUNS, want)
            seconds(name, RUNS - 1, got, *LAUNCHER)  # which fills the kernel cache
            ours = seconds(name, RUNS, got, *LAUNCHER)
            differing = share_that_differs(got, want)
        yield record(name, program.target, ours, stock, differing)


def record(
    name: str, target: float, ours: list[float], stock: list[float], differing: float
) -> dict[str, Any]:
    times = {"first": [ours[0], stock[0]], "wall": [ours[-1], stock[-1]], "differing": differing}
    return {"name": name, **times, "target": target, "met": stock[-1] >= target * ours[-1]}


def seconds(name: str, runs: int, file: Path, *launcher: str) -> list[float]:
    command = sys.executable, *launcher, scipy_programs.__file__, name, str(runs), file
    paths = [str(Path(cudnn_ops.__file__).parents[1]), os.getenv("PYTHONPATH")]
    # The script's own folder has modules with the names of other packages.
    own = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONSAFEPATH": "1"}
    return json.loads(subprocess.check_output(command, env=os.environ | own).splitlines()[-1])


def share_that_differs(got: Path, want: Path) -> float:
    with np.load(got) as ours, np.load(want) as stock:
        share = max(
            np.mean(~(abs(ours[key] - own.astype(float)) <= TOLERANCE * abs(own).max()))
            for key, own in stock.items()
        )
    if share > MAX_TIES:
        raise AssertionError(f"wrong result: {share:.2%} of the values differ")
    return float(share)
