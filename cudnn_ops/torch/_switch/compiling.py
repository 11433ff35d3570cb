"""Keeps torch.compile from reusing a graph that was made under another setting of the switch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torch.compiler import config

from ... import __version__
from .. import _private

tag = ""  # names the setting while the switch is on


@contextmanager
def tagged(functions: Iterable[str], always: bool) -> Iterator[None]:
    """The caches on disk know a graph by PyTorch's functions in it, and by this tag."""
    global tag
    tag = f"[cudnn_ops {__version__} {sorted(functions)} {always}]"
    config.cache_key_tag += tag
    try:
        yield
    finally:
        config.cache_key_tag, tag = config.cache_key_tag.replace(tag, ""), ""


def is_tagged() -> bool:
    """The program may have set its own tag since. In recent releases, each thread has its own."""
    return tag in config.cache_key_tag


def guard() -> None:
    """Makes the function that is being compiled recompile once the setting changes."""
    _private.guard_on(__name__, "tag")
