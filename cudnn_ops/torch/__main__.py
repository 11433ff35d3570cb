"""Runs a Python script or module with the switch on, so that its spatial calls run here."""

import argparse
import builtins
import runpy
import sys
from pathlib import Path
from types import ModuleType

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
    if not options.m and not Path(program).is_file():
        parser.error(f"there is no script {program}")
    try:
        enable(options.only and options.only.split(","))
    except ValueError as error:
        parser.error(str(error))
    try:
        _run(program, options.m)
    finally:
        if options.report:
            print(report(), file=sys.stderr)


def _run(program: str, is_module: bool) -> None:
    """Unlike with runpy's public functions, it stays `__main__` for threads and exit handlers."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    if is_module:
        runpy._run_module_as_main(program)  # type: ignore[attr-defined]
        return
    script = Path(program).absolute()
    if not sys.flags.safe_path:  # in place of the working directory
        sys.path[0] = str(script.resolve().parent)
    module.__file__ = str(script)
    exec(compile(script.read_bytes(), script, "exec"), vars(module))


if __name__ == "__main__":
    main()
