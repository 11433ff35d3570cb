"""``python -m cudnn_ops``: checks the GPU stack, and says how to fix what is wrong with it."""

import argparse
import json
import sys

from ._diagnose import environment


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cudnn_ops", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the report for programs")
    as_json = parser.parse_args().json
    report = environment.report()
    print(json.dumps(report, indent=2) if as_json else environment.render(report))
    return 0 if report["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
