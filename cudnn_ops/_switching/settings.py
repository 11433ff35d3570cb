"""What a program, or the launcher, can ask of a switch."""

from collections.abc import Collection, Iterable
from typing import NamedTuple


class Setting(NamedTuple):
    functions: frozenset[str]
    always: bool = False

    @classmethod
    def of(
        cls, only: str | Iterable[str] | None, always: bool, known: Collection[str]
    ) -> "Setting":
        """From the arguments of `enable`."""
        from .._core import checks  # which a process under the launcher has no need to import

        if only is not None and not isinstance(only, Iterable):
            raise TypeError(f"only must be a function's name, or several; got {only!r}")
        names = known if only is None else [only] if isinstance(only, str) else only
        functions = frozenset(checks.choice("only", name, known) for name in names)
        return cls(functions, checks.flag("always", always))
