"""What the hooks of all operators share.

An offer says how to get the result of one of PyTorch's operators here, or why that cannot be done.
It never raises. It turns away what PyTorch refuses and we accept, so that PyTorch raises its own
error. What we refuse too is found as the call is planned.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _shuffle
from .._autograd import Options, Tensors
from .._op import Op
from .._private import Names
from .._symbolic import is_known, typical_sizes
from .gains import Work

Stock = Callable[[Any, Sequence[Any]], Tensor]  # takes the dispatcher's keys and the arguments

BAD_ARGUMENTS = "PyTorch is to say what is wrong with the arguments"
OTHER_TYPE = "the type is not one that both PyTorch and this package have kernels for"
EMPTY = "a tensor is empty"

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32, torch.float64)
COMMON = (False, "auto")  # every operator's last options: `deterministic` and `backend`
PLANAR = False  # for `innermost`. An operator's Conventions may still make a result channels-last.


class Offer(NamedTuple):
    run: Callable[..., Tensor]  # takes the call's tensors
    work: Work


class Hook(NamedTuple):
    function: str
    offer: Callable[..., Offer | str]  # takes the call's arguments
    tensors: int = 1  # how many of those are tensors or None
    operator: str = ""  # in aten, with its overload; none if its own module catches the calls
    # A quick test, which errs on the side of False. It takes `slowness`, then the arguments.
    is_small: Callable[..., bool] | None = None
    needs: Names | None = None  # besides the private names that every hook needs
    shortened: Callable[[Stock], Stock] = lambda stock: stock  # the way back to PyTorch
    is_repeatable: bool = False  # whether PyTorch's own kernels are deterministic at no cost
    keeps_types: bool = False  # under torch.compile, which takes most other operators apart


def run_op(op: Op, options: Options, *tensors: Tensor) -> Tensor:
    result: Tensor = op(tensors, options)
    return result


def with_gradients_in(innermost: bool, run: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Ours follow the layout of the tensors or of dy, where some of PyTorch's do not."""
    result = run(*tensors)
    if result.grad_fn:
        result.grad_fn.register_hook(partial(_all_laid_out, innermost))
    return result


def _all_laid_out(innermost: bool, gradients: Tensors, upstream: Tensors) -> Tensors:
    return tuple([g if g is None else _laid_out(innermost, g) for g in gradients])


def _laid_out(innermost: bool, image: Tensor) -> Tensor:
    """By a shuffle by 1, which is several times faster than `contiguous`."""
    if (image.movedim(1, -1) if innermost else image).is_contiguous():
        return image
    options = True, (1,) * (image.dim() - 2), "DCR", innermost, *COMMON
    return run_op(_shuffle.rearrange, options, image)


def elements(shape: Sequence[int]) -> int:
    return math.prod(typical_sizes(shape))


def has_zero(shape: Sequence[int]) -> bool:
    return any(is_known(size <= 0) for size in shape)
