"""Runs commands and Python programs in fresh processes, from the project's root."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATH_WITH_ROOT = f"{ROOT}:{os.getenv('PYTHONPATH', '')}"  # for a script in another folder
TEST_FOLDERS = [str(folder) for folder in (ROOT / "tests").iterdir() if folder.is_dir()]


def run(*command, cwd=ROOT, **environment):
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment
    )


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)


def start(program):
    """Does not wait. The program can import the tests."""
    paths = f"import sys; sys.path[:0] = {TEST_FOLDERS}\n"
    command = [sys.executable, "-c", paths + program]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def output(process):
    """Waits for it, and requires that it succeeded."""
    text = process.communicate()[0]
    assert process.returncode == 0
    return text.strip()
