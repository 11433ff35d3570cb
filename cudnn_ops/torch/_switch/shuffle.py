"""The switch's hooks for pixel_shuffle and pixel_unshuffle."""

from functools import partial

from torch import Tensor

from .. import _shuffle
from . import offers
from .gains import Compiled, Rate, Work
from .offers import BAD_ARGUMENTS, COMMON, FLOATS, OTHER_TYPE, Hook, Offer, elements

SHUFFLE = Rate(3.5, 3.5, Compiled.NEVER)
_LEAST_SHUFFLED = SHUFFLE.least()[0]


def is_small_shuffle(x: Tensor, factor: int) -> bool:
    return x.numel() < _LEAST_SHUFFLED


def shuffle(to_depth: bool, x: Tensor, factor: int) -> Offer | str:
    if x.dim() < 3 or factor < 1:
        return BAD_ARGUMENTS
    if offers.has_zero(x.shape):
        return offers.EMPTY
    if x.is_cpu and x.is_floating_point() and x.dtype not in FLOATS:
        return OTHER_TYPE
    run = partial(_shuffle.pixels, to_depth, factor, COMMON)
    return Offer(run, Work(SHUFFLE, elements(x.shape)))


def _hook(name: str, to_depth: bool) -> Hook:
    offer = partial(shuffle, to_depth)
    return Hook(name, f"{name}.default", offer, is_small=is_small_shuffle)


HOOKS = _hook("pixel_shuffle", to_depth=False), _hook("pixel_unshuffle", to_depth=True)
