"""The launcher puts this folder on PYTHONPATH, so every Python under it runs this file first.

That Python may be of any release, and may lack this package.
"""

import os
import sys

folder, this = os.path.dirname(__file__), sys.modules.pop(__name__)
sys.path[:] = [entry for entry in sys.path if entry != folder]
try:
    import sitecustomize  # noqa: F401 (the one that would have run)
except ImportError as error:
    if __name__ not in str(error):
        raise
finally:
    sys.modules.setdefault(__name__, this)
    # The launcher's own Python may have found the package in the working directory.
    root = os.path.dirname(os.path.dirname(os.path.dirname(folder)))
    if sys.prefix == os.environ.get("CUDNN_OPS_PREFIX") and root not in sys.path:
        sys.path.append(root)
    if sys.version_info >= (3, 11):  # noqa: UP036
        try:
            from cudnn_ops._launcher import inside
        except ImportError:
            pass
        else:
            inside.start()
