"""Takes over another library's Python functions, however and whenever they were imported.

A function keeps its identity, signature and source, and only its code is replaced. So it also
pickles as before.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .imports import Watch

# By the function's full name. An entry is never removed, since another thread may be about to ask.
# The table hangs on `sys`, which is there even after a test has put `sys.modules` back.
stand_ins: dict[str, Callable[..., Any]] = vars(sys).setdefault("_cudnn_ops_stand_ins", {})

_SHORTCUT = "if not ({condition}): return {stock}({parameters})"
_FORWARDING = """
def forward({parameters}):
    {shortcut}
    import sys as _cudnn_ops
    return _cudnn_ops._cudnn_ops_stand_ins[{key!r}]({keywords})
"""


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def in_each_module(
    is_wanted: Callable[[str], object],
    take_over: Callable[[ExitStack, ModuleType], None],
    undo: ExitStack,
) -> None:
    """Calls `take_over` on those modules, now or once they are imported, until `undo` closes."""
    later = undo.enter_context(ExitStack())  # since by then, the entries of `undo` have been moved
    watch = Watch(is_wanted, functools.partial(take_over, later))
    undo.callback(watch.close)
    watch.open()


def own_function(member: Any, package: str) -> FunctionType | None:
    """The plain function under any decorators, unless the program has put another in its place."""
    function = inspect.unwrap(member)
    if not isinstance(function, FunctionType) or function.__closure__:
        return None
    code, home = function.__code__, function.__globals__.get("__name__", "")
    has_names = not code.co_posonlyargcount and not code.co_flags & (
        inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    )
    is_free = "_cudnn_ops" not in code.co_varnames
    return function if has_names and is_free and f"{home}.".startswith(f"{package}.") else None


def copied(function: Any, scope: dict[str, Any] | None = None) -> FunctionType:
    """The function as it is now, with those globals or else its own."""
    code = function.__code__.replace()  # torch.compile keeps graphs by code object
    own = function.__globals__ if scope is None else scope
    copy = FunctionType(code, own, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def copied_with_their_modules(functions: Collection[FunctionType]) -> dict[Any, FunctionType]:
    """A copy of each. The copies call copies of their modules' other functions."""
    scopes = {}
    for key, home in {id(own.__globals__): own.__globals__ for own in functions}.items():
        scope = scopes[key] = dict(home)
        for name, member in home.items():
            if isinstance(member, FunctionType) and member.__globals__ is home:
                scope[name] = copied(member, scope)
    return {own: copied(own, scopes[id(own.__globals__)]) for own in functions}


def taken_over(
    function: FunctionType, stand_in: Callable[..., Any], only_if: str = ""
) -> AbstractContextManager[None]:
    """Meanwhile, `stand_in` gets the function's calls, with every argument as a keyword.

    `only_if` is an expression in positional parameters. Other calls go straight to a copy of the
    function, at a third of the cost. That stays in its module, for any thread about to call it.
    """
    key = f"{function.__globals__['__name__']}.{function.__qualname__}"
    stand_ins[key] = stand_in
    if only_if and _copys_name(key) not in function.__globals__:
        function.__globals__[_copys_name(key)] = copied(function)
    return replaced(function, "__code__", _forwarding(function.__code__, key, only_if))


def _copys_name(key: str) -> str:
    return "_cudnn_ops_" + key.replace(".", "_")


@functools.cache  # torch.compile would take each new code object for a new function
def _forwarding(code: CodeType, key: str, only_if: str) -> CodeType:
    """It claims the place of `code` in the source, which `inspect` and TorchScript read."""
    names, first = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], code.co_argcount
    parameters = ", ".join((*names[:first], "*", *names[first:]) if names[first:] else names)
    shortcut = _SHORTCUT.format(condition=only_if, stock=_copys_name(key), parameters=parameters)
    source = _FORWARDING.format(
        parameters=parameters,
        shortcut=shortcut if only_if else "",
        key=key,
        keywords=", ".join(f"{name}={name}" for name in names),
    )
    scope: dict[str, FunctionType] = {}
    exec(compile(source, code.co_filename, "exec"), scope)
    return scope["forward"].__code__.replace(
        co_name=code.co_name, co_qualname=code.co_qualname, co_firstlineno=code.co_firstlineno
    )
