"""The process that waits for the command, to print the report of all the processes under it."""

import ctypes
import os
import resource
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from typing import NoReturn

from .._switching import reports

PASSED_ON = {
    signal.Signals[f"SIG{name}"] for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM")
}
PR_SET_PDEATHSIG = 1


def leave_a_reporter() -> None:
    """Forks. It returns in the child, and the parent ends as the child does."""
    folder = os.environ[reports.FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="cudnn_ops-report-")
    watched = {*PASSED_ON, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, it would never come
    if not (child := os.fork()):
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # which cannot be passed on
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    status = _wait(child, watched)
    with suppress(OSError):  # such as a closed terminal, which must not change the exit status
        print(reports.of_all_processes(folder), file=sys.stderr, flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    _end_with(os.waitstatus_to_exitcode(status))


def _wait(child: int, watched: set[signal.Signals]) -> int:
    while True:
        received = signal.sigwaitinfo(watched)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return status
        elif received.si_code <= 0 or (received.si_signo == signal.SIGHUP and _leads_session()):
            # Any other is from the terminal, such as Ctrl-C, and has reached the child too.
            os.kill(child, received.si_signo)


def _leads_session() -> bool:
    return os.getsid(0) == os.getpid()


def _end_with(code: int) -> NoReturn:
    """A negative code is a signal's."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # to keep the child's core dump
        with suppress(OSError):  # for SIGKILL
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        signal.raise_signal(-code)
    os._exit(code)
