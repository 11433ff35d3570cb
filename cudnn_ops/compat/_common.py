"""The common keywords, as types. The ported operators pass them on."""

from collections.abc import Collection
from typing import TypedDict

from .._layout import Array


class Keywords(TypedDict, total=False):
    backend: str
    deterministic: bool
    channels_last: bool


class ForwardKeywords(Keywords, total=False):
    out: Array


class BackwardKeywords(Keywords, total=False):
    wrt: str | Collection[str] | None
