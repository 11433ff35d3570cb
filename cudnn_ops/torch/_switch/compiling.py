"""The switch under torch.compile: its types and layouts, and its caches."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.compiler import config

from .. import _private
from .._arguments import looks_channels_last

KEY_TAG = "cache_key_tag"

tag = ""  # names the setting while the switch is on


@contextmanager
def tagged(functions: Iterable[str], always: bool) -> Iterator[None]:
    """The caches on disk know a graph by PyTorch's functions in it, and by this tag.

    Each thread may have a `cache_key_tag` of its own, and a program may set one at any time. So the
    tag is added as that setting is read. The module's class serves no other module.
    """
    global tag
    tag = f"[cudnn_ops {sorted(functions)} {always}]"
    members = {KEY_TAG: property(_read_with_tag), "__setattr__": _set_without_tag}
    for name, member in members.items():
        setattr(type(config), name, member)
    try:
        yield
    finally:
        for name in members:
            delattr(type(config), name)
        tag = ""


def _read_with_tag(module: Any) -> str:
    return f"{module.__getattr__(KEY_TAG)}{tag}"


def _set_without_tag(module: Any, name: str, value: Any) -> None:
    """A program may set what it has read, with more added."""
    own = value.replace(tag, "") if name == KEY_TAG and isinstance(value, str) else value
    super(type(module), module).__setattr__(name, own)


def guard() -> None:
    """Makes the function that is being compiled recompile once the setting changes."""
    _private.guard_on(__name__, "tag")


def run_like(stock: Tensor, run: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
    """Gives the type and the memory format of `stock`, PyTorch's own result, which goes unused.

    They are not those of eager PyTorch, since the compiler takes operators apart before autocast.
    """
    with _private.below_autocast():
        result = run(*[t if t is None else t.to(stock.dtype) for t in tensors])
    is_last = looks_channels_last(stock)
    if looks_channels_last(result) == is_last:
        return result
    last = torch.channels_last if stock.dim() == 4 else torch.channels_last_3d
    return result.contiguous(memory_format=last if is_last else torch.contiguous_format)
