"""The state of a switch for the whole process, which any thread may set, for good or for a block.

The latest request that still stands decides. A block's request ends with the block, whichever other
blocks have begun or ended since.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Setting = TypeVar("Setting")


class Block:
    """What a request gives. Used in a `with` statement, it ends the request."""

    def __init__(self, end: Callable[["Block"], None]) -> None:
        self._end, self.is_open = end, False

    def __enter__(self) -> None:
        self.is_open = True

    def __exit__(self, *exception: object) -> None:
        self.is_open = False
        self._end(self)


@dataclass
class _Request:
    setting: Any  # None for off
    thread: int
    block: "weakref.ref[Block]"  # which is gone once nobody can end the request

    @property
    def is_open(self) -> bool:
        block = self.block()
        return block is not None and block.is_open


class Switch(Generic[Setting]):
    """Applies the setting of the latest request that stands.

    Args:
        install: Applies a setting, and puts how to undo that on the stack.
        restart: Called when the switch goes from off to on.
        tidy: Called whenever no setting is applied, for what `install` does not undo at once.
    """

    def __init__(
        self,
        install: Callable[[Setting, ExitStack], None],
        restart: Callable[[], None],
        tidy: Callable[[], None] = lambda: None,
    ) -> None:
        self.setting: Setting | None = None
        self._default: Setting | None = None
        self._install, self._restart, self._tidy = install, restart, tidy
        self._requests: list[_Request] = []
        self._installed, self._lock = ExitStack(), threading.Lock()

    def request(self, setting: Setting | None) -> Block:
        block = Block(self._end)
        with self._lock:
            self._apply(setting)
            self._forget_overridden()
            self._requests.append(_Request(setting, threading.get_ident(), weakref.ref(block)))
        return block

    def set_default(self, setting: Setting) -> None:
        """For the launcher. Every request counts as later, even one that has been made already."""
        with self._lock:
            if not self._requests:
                self._apply(setting)
            self._default = setting

    def _forget_overridden(self) -> None:
        """Of two lasting requests in a row from one thread, the first can never count again."""
        last = self._requests[-2:]
        if len(last) == 2 and last[0].thread == last[1].thread and not any(r.block() for r in last):
            del self._requests[-2]

    def _end(self, block: Block) -> None:
        """It also undoes the lasting requests that its own thread made within it."""
        with self._lock:
            blocks = [request.block() for request in self._requests]
            if block not in blocks:
                return
            start = blocks.index(block)
            own, *later = self._requests[start:]
            self._requests[start:] = [r for r in later if r.is_open or r.thread != own.thread]
            self._apply(self._requests[-1].setting if self._requests else self._default)

    def _apply(self, setting: Setting | None) -> None:
        if setting is not None and setting == self.setting:
            return
        was_off, self.setting = self.setting is None, None
        self._installed.close()
        self._tidy()
        if setting is not None:
            if was_off:
                self._restart()
            with ExitStack() as undo:
                self._install(setting, undo)
                self._installed = undo.pop_all()
            self.setting = setting
