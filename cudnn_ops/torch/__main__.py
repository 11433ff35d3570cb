"""``python -m cudnn_ops.torch``: the launcher, for PyTorch's functions alone."""

import sys

from .._launcher.command import run_for_pytorch

# Python imports the package before it runs this module, and so the package imports this one first.
# That spares the launcher's own process the seconds that importing PyTorch takes.
_is_being_run = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] == __package__

if __name__ == "__main__" or _is_being_run:
    run_for_pytorch()
