"""fuse_attention, which puts deformable_attention into one model.

Each attention layer leaves the sampling to a core. That is a submodule, an attribute, or a function
of the layer's Python module. Only the core is replaced, and only if `_cores` knows it.
"""

import functools
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from .._switching.takeover import copied
from . import _cores
from ._cores import Core

_ATTRIBUTE = "ms_deformable_attn_core"
# A layer that names one of these may never call its core.
_EXTENSIONS = {"MultiScaleDeformableAttentionFunction", "MultiScaleDeformableAttnFunction"}


def fuse_attention(model: nn.Module) -> int:
    """Makes a model's deformable attention layers use `deformable_attention`.

    It knows the layers of `transformers`, Ultralytics and RF-DETR, and others that share their
    code. It changes this model only, in place. Its ``state_dict`` and its outputs' types stay as
    they are, and it can still be copied and saved. CPU tensors keep the model's own code. So does a
    layer that is not recognised, with a warning.

    Returns:
        How many layers it changed.

    >>> fuse_attention(nn.Linear(2, 2))
    0
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    layers = [module for module in model.modules() if _is_stock_layer(module)]
    unknown = [layer for layer in layers if not _fuse(layer)]
    if unknown:
        names = ", ".join(sorted({type(layer).__name__ for layer in unknown}))
        warnings.warn(
            f"fuse_attention does not recognise the code of {names}, and leaves it alone. That "
            "code may differ from the known kinds, or a hook replaces `forward`.",
            stacklevel=2,
        )
    return len(layers) - len(unknown)


def _is_stock_layer(module: nn.Module) -> bool:
    """The "discrete" method reads the nearest pixel, which deformable_attention does not."""
    parts = module, getattr(module, "attn", None), getattr(module, _ATTRIBUTE, None)
    methods = getattr(module, "method", None), getattr(module, "decoder_method", None)
    return (
        hasattr(module, "sampling_offsets")
        and not any(isinstance(part, _FusedModule | _FusedCore) for part in parts)
        and "discrete" not in methods
    )


def _fuse(layer: nn.Module) -> bool:
    if hasattr(layer, _ATTRIBUTE):
        core = _FusedCore(getattr(layer, _ATTRIBUTE), is_projected=False)
        if core.reading:
            setattr(layer, _ATTRIBUTE, core)
        return core.reading is not None
    module: Any = getattr(layer, "attn", layer)
    fused = _fused_class(module.__class__) if "forward" not in vars(module) else None
    if fused:
        module.__class__ = fused
    return fused is not None


class _FusedCore:
    """Stands in for a core."""

    def __init__(self, stock: Core, is_projected: bool = True) -> None:
        self.stock, self.is_projected, self.reading = stock, is_projected, _cores.reading_of(stock)

    def __getstate__(self) -> dict[str, Any]:
        return {"stock": self.stock, "is_projected": self.is_projected}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Another release of the core's library may load it, so the core is checked again."""
        _FusedCore.__init__(self, **state)

    def __call__(self, *arguments: Any, **keywords: Any) -> Tensor:
        if self.reading:
            named = dict(zip(self.reading.parameters, arguments, strict=False)) | keywords
            if _runs_here(named["value"]) and (operands := self.reading.operands(named)):
                return _cores.attend(operands, self.is_projected)
        return self.stock(*arguments, **keywords)


def _runs_here(value: Tensor) -> bool:
    return value.is_cuda and not torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]


class _FusedModule:
    """A base of the classes that `_fused_class` makes, which no module has a name for."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        if stock := vars(type(self)).get("_stock"):  # which a further subclass does not have
            return _new_module, (stock,), self.__getstate__()
        return super().__reduce_ex__(protocol)


def _new_module(stock: Any) -> Any:
    """Saved models name this function, and _FusedCore. Their state is filled in afterwards."""
    return object.__new__(_fused_class(stock) or stock)


@functools.cache
def _fused_class(stock: Any) -> type[nn.Module] | None:
    forward = _forward_of_submodule(stock) or _forward_of_layer(stock)
    members = {"forward": forward, "_stock": stock, "__module__": stock.__module__}
    return type(stock.__name__, (_FusedModule, stock), members) if forward else None


def _forward_of_submodule(stock: type[nn.Module]) -> Core | None:
    core = _FusedCore(stock.forward)

    def forward(self: nn.Module, *arguments: Any, **keywords: Any) -> Tensor:
        return core(self, *arguments, **keywords)

    return forward if core.reading else None


def _forward_of_layer(stock: type[nn.Module]) -> Core | None:
    """The layer's own code, with globals of its own in which the core is ours."""
    own: Any = stock.forward
    called = set(own.__code__.co_names) & own.__globals__.keys()
    cores = {name: _FusedCore(own.__globals__[name]) for name in called & set(_cores.FUNCTIONS)}
    if called & _EXTENSIONS or not cores or not all(core.reading for core in cores.values()):
        return None
    # With a `__name__`, torch.compile would look the core up in the original module.
    scope = {name: value for name, value in own.__globals__.items() if name != "__name__"}
    return copied(own, scope | cores)
