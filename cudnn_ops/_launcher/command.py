"""Runs a script, a module or any program, with the switches on in every Python under it."""

import argparse
import os
import shutil
import signal
import sys
from collections.abc import Collection
from typing import NoReturn

from .._switching.names import OF_PYTORCH
from .inside import NAMES_VARIABLE

NOT_RUNNABLE, NOT_FOUND = 126, 127  # exit statuses, as a shell's


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", metavar="NAMES", help="some functions, separated by commas")
    parser.add_argument("--report", action="store_true", help="print a report at the end")
    parser.add_argument("-m", action="store_true", help="the command is a module's name")
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, help="a script or a program, and its arguments"
    )


def run(
    parser: argparse.ArgumentParser, options: argparse.Namespace, known: Collection[str]
) -> NoReturn:
    """`known` are the functions that may be taken."""
    chosen = known if options.only is None else [name.strip() for name in options.only.split(",")]
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"--only takes some of {', '.join(known)}; got {unknown[0]!r}")
    words = options.command[options.command[:1] == ["--"] :]
    if not words:
        parser.error("name a script or a program to run")
    if not (start := [*_python(), "-m", words[0]] if options.m else _resolved(words[0])):
        parser.exit(NOT_FOUND, f"{parser.prog}: there is no script or program {words[0]}\n")
    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.getenv("PYTHONPATH")]))
    os.environ.update({NAMES_VARIABLE: ",".join(chosen), "CUDNN_OPS_PREFIX": sys.prefix})
    if options.report:
        from .reporting import leave_a_reporter  # whose imports would slow every other run

        leave_a_reporter()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(start[0], [*start, *words[1:]])
    except OSError as error:
        parser.exit(NOT_RUNNABLE, f"{parser.prog}: {words[0]} cannot be run: {error.strerror}\n")


def _resolved(name: str) -> list[str] | None:
    """A file is a Python script, unless it is a program and its name does not say otherwise."""
    is_file = os.path.isfile(name)
    if shutil.which(name) and not (is_file and name.endswith(".py")):
        return [name]
    return [*_python(), name] if is_file else None


def _python() -> list[str]:
    """This Python, with its options, such as torchrun's -u, unless they would hide the switches."""
    *options, last = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv)] or [""]
    is_passed_on = last == "-m" and not (sys.flags.ignore_environment or sys.flags.no_site)
    return [sys.executable, *(options[1:] if is_passed_on else ())]


def run_for_pytorch() -> NoReturn:
    parser = argparse.ArgumentParser(
        prog="python -m cudnn_ops.torch", description=f"{__doc__} It takes only PyTorch's calls."
    )
    add_arguments(parser)
    run(parser, parser.parse_args(), OF_PYTORCH)
