"""Runs a Python script or module with the switch on, so that its spatial calls run here."""

import argparse
import runpy
import sys
from pathlib import Path

from . import enable, report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cudnn_ops.torch", description=__doc__)
    parser.add_argument("--only", metavar="NAMES", help="some functions, separated by commas")
    parser.add_argument("--report", action="store_true", help="print the report at the end")
    parser.add_argument("-m", action="store_true", help="the program is a module's name")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script, and its arguments")
    options = parser.parse_args()
    if not options.program:
        parser.error("name a script to run")
    sys.argv, program = options.program, options.program[0]
    if not options.m and not Path(program).exists():
        parser.error(f"there is no script {program}")
    try:
        enable(options.only and options.only.split(","))
    except ValueError as error:
        parser.error(str(error))
    try:
        if options.m:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            if not sys.flags.safe_path:  # as Python has it, in place of the working directory
                sys.path[0] = str(Path(program).resolve().parent)
            runpy.run_path(program, run_name="__main__")
    finally:
        if options.report:
            print(report(), file=sys.stderr)


if __name__ == "__main__":
    main()
