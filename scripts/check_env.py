#!/usr/bin/env python3
"""The same as ``python -m cudnn_ops``, from a checkout that is not installed."""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    runpy.run_module("cudnn_ops", run_name="__main__")
