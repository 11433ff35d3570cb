"""Runs unchanged programs on this package's GPU kernels, and checks the GPU stack."""

import argparse
import sys

from ._launcher import command
from ._switching.names import OF_NDIMAGE, OF_PYTORCH

CHECK = "Checks the GPU stack, and says how to fix what is wrong with it. This is the default."


def main() -> int:
    parser = argparse.ArgumentParser(prog="cudnn-ops", description=__doc__)
    actions = parser.add_subparsers(dest="action")
    running = actions.add_parser("run", help=command.__doc__, description=command.__doc__)
    command.add_arguments(running)
    for own in (parser, actions.add_parser("check", help=CHECK, description=CHECK)):
        own.add_argument(
            "--json",
            action="store_true",
            default=argparse.SUPPRESS,
            help="print the check for programs",
        )
    options = parser.parse_args()
    if options.action == "run":
        command.run(running, options, (*OF_NDIMAGE, *OF_PYTORCH))
    return _check(as_json="json" in options)


def _check(as_json: bool) -> int:
    import json

    from ._diagnose import environment  # which imports every operator

    report = environment.report()
    print(json.dumps(report, indent=2) if as_json else environment.render(report))
    return 0 if report["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
