"""The operators behind interpolate: one for its nearest modes, and one for those with a filter."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from .._core.complex_numbers import part_type
from .._core.function import Spec
from .._core.layout import type_name
from .._core.operator import Call
from .._ops.nearest import api as nearest_api
from .._ops.resize import api as resize_api
from .._ops.resize import reference
from . import _filter_rules, _nearest_rules
from ._arguments import looks_channels_last
from ._register import register
from ._request import numpy_type
from ._schema import Conventions


def as_pooled(x: Tensor) -> Tensor:
    """PyTorch pools a signal as an image of one row."""
    return x.unsqueeze(2) if x.dim() == 3 else x


def pools_channels_last(x: Tensor) -> bool:
    """It pools a volume into contiguous memory."""
    return x.dim() < 5 and looks_channels_last(as_pooled(x))


def _keeps_channels_innermost(options: Any, x: Tensor) -> bool:
    is_pooled = getattr(options, "mode", None) == "area"
    return pools_channels_last(x) if is_pooled else looks_channels_last(x)


def _with_kernel(call: Call, x: Tensor) -> Call:
    """A program that was exported on the CPU names a CPU kernel, even once it is on a GPU."""
    return call._replace(options=call.options._replace(kernel="cuda")) if x.is_cuda else call


def _with_device_and_type(call: Call, x: Tensor) -> Call:
    dtype = type_name(part_type(numpy_type(x.dtype)))
    return call._replace(options=call.options._replace(is_cuda=x.is_cuda, dtype=dtype))


def _results(options: Any, x: Spec) -> tuple[Spec]:
    return (Spec((*x.shape[:2], *options.size), x.dtype),)


_NEAREST = nearest_api.function(
    "interpolate", _nearest_rules.Options, _nearest_rules.rules, results=_results
)
_FILTERED = resize_api.function(
    "interpolate", _filter_rules.Options, _filter_rules.filters, results=_results
)
_FILTERED = replace(_FILTERED, reference=(_filter_rules.compute, reference.compute))

nearest = register(_NEAREST, Conventions("interpolate", _keeps_channels_innermost, _with_kernel))
filtered = register(
    _FILTERED, Conventions("resize", _keeps_channels_innermost, _with_device_and_type)
)
