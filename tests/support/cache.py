"""Keeps what compilers make, for other workers and later runs. It is safe to delete."""

import hashlib
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path


def path_for(*inputs):
    """Where the result of these inputs is kept. They must include all that it depends on."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cudnn_ops-tests"
    return root / hashlib.sha256(repr(inputs).encode()).hexdigest()


@contextmanager
def writing(path):
    """Gives a path to write to. The file moves to `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        yield Path(folder) / "draft"
        (Path(folder) / "draft").replace(path)


def text(make, *inputs):
    """What `make()` gives, or gave before for the same inputs."""
    path = path_for(*inputs)
    if not path.exists():
        with writing(path) as draft:
            draft.write_text(make())
    return path.read_text()
