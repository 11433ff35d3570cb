#!/usr/bin/env python3
"""Rewrites the generated parts of the README and the docs.

The figures come from a full benchmark run, and the function index from the docstrings. The index
needs PyTorch, JAX and Dask.
"""

import argparse
import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from reporting import index, overview, tables  # noqa: E402
from reporting.chart import chart  # noqa: E402
from reporting.markdown import filled  # noqa: E402
from reporting.records import Record  # noqa: E402

PUBLISHED = ROOT / "docs/benchmark.json"
PAGES = "README.md", "docs/performance.md", "docs/measurements.md", "docs/functions.md"


def parts(results: Record) -> dict[str, str]:
    return overview.parts(results) | tables.parts(results) | index.parts()


def files(results: Record) -> dict[Path, str]:
    """What each file should hold."""
    made, pages = parts(results), [ROOT / page for page in PAGES]
    texts = {page: filled(page.read_text(encoding="utf-8"), made) for page in pages}
    return texts | {ROOT / "docs/speed.svg": chart(results), PUBLISHED: json.dumps(results) + "\n"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "json", type=Path, nargs="?", default=PUBLISHED, help="by default, the published run"
    )
    path = parser.parse_args().json
    try:
        texts = files(json.loads(path.read_text()))
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"{path} must be the JSON of a full run of scripts/benchmark.py ({error!r})")
    for file, text in texts.items():
        file.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
