"""Runs Python in a fresh process, which can import the package and the tests."""

import subprocess
import sys
from pathlib import Path

import cudnn_ops


def start(program):
    paths = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    root = Path(cudnn_ops.__file__).parents[1]
    command = [sys.executable, "-c", paths + program]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True)


def output(process):
    """Waits for it, and requires that it succeeded."""
    text = process.communicate()[0]
    assert process.returncode == 0
    return text.strip()
