#!/usr/bin/env python3
"""Rewrites the tables of docs/performance.md, and the README's chart, from a full benchmark run."""

import argparse
import json
from pathlib import Path

from reporting.chart import chart
from reporting.tables import page

DOCS = Path(__file__).resolve().parents[1] / "docs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, nargs="?", default=DOCS / "benchmark.json")
    path = parser.parse_args().json
    try:
        results = json.loads(path.read_text())
        text, picture = page((DOCS / "performance.md").read_text(), results), chart(results)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"{path} must be the JSON of a full run of scripts/benchmark.py ({error!r})")
    (DOCS / "performance.md").write_text(text)
    (DOCS / "speed.svg").write_text(picture, encoding="utf-8")
    (DOCS / "benchmark.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
