"""What the ported operators share: the common keywords as types, and the sampler's options."""

from collections.abc import Collection
from typing import Any, TypedDict

from .._core.layout import Array

# Every option is here, so that passing one as a keyword is a TypeError.
SAMPLER: dict[str, Any] = {
    "mode": "linear",
    "padding_mode": "zeros",
    "align_corners": True,
    "coords": "normalized",
    "indexing": "xy",
    "fill": 0,
}


class Keywords(TypedDict, total=False):
    backend: str
    deterministic: bool
    channels_last: bool


class ForwardKeywords(Keywords, total=False):
    out: Array


class BackwardKeywords(Keywords, total=False):
    wrt: str | Collection[str] | None
