"""fuse_attention, which puts deformable_attention into a model from `transformers`.

Each of its attention layers leaves the sampling to a core. That is a submodule, an attribute, or a
function of the layer's Python module. Only the core is replaced, and only once it has given the
expected values on a small example. Nothing here imports `transformers`.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from ._attention import deformable_attention

Core = Callable[..., Tensor]

# The parameters of the cores that are known, after `self`.
_OF_SUBMODULE = (
    "value",
    "value_spatial_shapes",
    "value_spatial_shapes_list",
    "level_start_index",
    "sampling_locations",
    "attention_weights",
    "im2col_step",
)
_PLAIN = ("value", "value_spatial_shapes", "sampling_locations", "attention_weights")
_WITH_POINTS = (*_PLAIN, "num_points_list", "method")
_FUNCTIONS = ("multi_scale_deformable_attention", "multi_scale_deformable_attention_v2")
_ATTRIBUTE = "ms_deformable_attn_core"
_EXTENSION = "MultiScaleDeformableAttentionFunction"


def fuse_attention(model: nn.Module) -> int:
    """Makes a `transformers` model's deformable attention layers use `deformable_attention`.

    It changes this model only, in place. Its ``state_dict`` and its outputs' types stay as they
    are, and it can still be copied and saved. CPU tensors keep the model's own code. So does a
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
            f"fuse_attention does not recognise the code of {names}, and leaves it alone. This "
            "release of transformers may differ from the known ones, or a hook replaces `forward`.",
            stacklevel=2,
        )
    return len(layers) - len(unknown)


def _is_stock_layer(module: nn.Module) -> bool:
    """The "discrete" method reads the nearest pixel, which deformable_attention does not."""
    is_theirs = any(kind.__module__.startswith("transformers.") for kind in type(module).__mro__)
    parts = module, getattr(module, "attn", None), getattr(module, _ATTRIBUTE, None)
    methods = getattr(module, "method", None), getattr(module, "decoder_method", None)
    return (
        is_theirs
        and hasattr(module, "sampling_offsets")
        and not any(isinstance(part, _FusedModule | _FusedCore) for part in parts)
        and "discrete" not in methods
    )


def _fuse(layer: nn.Module) -> bool:
    if hasattr(layer, _ATTRIBUTE):
        core = _FusedCore(getattr(layer, _ATTRIBUTE), is_projected=False)
        if is_known := _is_known(core.stock):
            setattr(layer, _ATTRIBUTE, core)
        return is_known
    module: Any = getattr(layer, "attn", layer)
    fused = _fused_class(module.__class__) if "forward" not in vars(module) else None
    if fused:
        module.__class__ = fused
    return fused is not None


class _FusedCore:
    """Stands in for a function that takes the parameters of _PLAIN or _WITH_POINTS."""

    def __init__(self, stock: Core, is_projected: bool = True) -> None:
        self.stock, self.is_projected = stock, is_projected

    def __call__(
        self,
        value: Tensor,
        value_spatial_shapes: Any,
        sampling_locations: Tensor,
        attention_weights: Tensor,
        num_points_list: list[int] | None = None,
        method: str = "default",
    ) -> Tensor:
        arguments = value, value_spatial_shapes, sampling_locations, attention_weights
        if _runs_here(value) and method == "default":
            return _attend(*arguments, num_points_list, self.is_projected)
        return self.stock(
            *arguments, *(() if num_points_list is None else (num_points_list, method))
        )


def _runs_here(value: Tensor) -> bool:
    return value.is_cuda and not torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]


def _attend(
    value: Tensor, shapes: Any, locations: Tensor, weights: Tensor, points: Any, is_projected: bool
) -> Tensor:
    """Under autocast a core gives float32, which a projection would only convert back."""
    y = deformable_attention(value, shapes, locations, weights, points=points)
    if not torch.is_autocast_enabled(value.device.type):
        return y.to(torch.promote_types(y.dtype, weights.dtype))
    return y if is_projected else y.to(torch.promote_types(y.dtype, torch.float32))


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
    def forward(
        self: nn.Module,
        value: Tensor,
        value_spatial_shapes: Tensor,
        value_spatial_shapes_list: Any,
        level_start_index: Tensor,
        sampling_locations: Tensor,
        attention_weights: Tensor,
        im2col_step: int,
    ) -> Any:
        of_points = sampling_locations, attention_weights
        if _runs_here(value):
            return _attend(value, value_spatial_shapes_list, *of_points, None, is_projected=True)
        of_levels = value_spatial_shapes, value_spatial_shapes_list, level_start_index
        return stock.forward(self, value, *of_levels, *of_points, im2col_step)

    return forward if _is_known(functools.partial(stock.forward, None)) else None


def _forward_of_layer(stock: type[nn.Module]) -> Core | None:
    """The layer's own code, with globals of its own in which the core is ours."""
    own = stock.forward
    cores = {
        name: own.__globals__.get(name) for name in _FUNCTIONS if name in own.__code__.co_names
    }
    if _EXTENSION in own.__code__.co_names:  # older releases, which may never call the core
        return None
    if not cores or not all(core and _is_known(core) for core in cores.values()):
        return None
    # With a `__name__`, torch.compile would look the core up in the original module.
    scope = {name: value for name, value in own.__globals__.items() if name != "__name__"}
    scope |= {name: _FusedCore(own.__globals__[name]) for name in cores}
    code = own.__code__.replace()  # compiled graphs are kept by code object
    forward = FunctionType(code, scope, own.__name__, own.__defaults__, own.__closure__)
    forward.__kwdefaults__ = own.__kwdefaults__
    return forward


def _is_known(core: Core) -> bool:
    """Whether it has known parameters, and computes what deformable_attention does."""
    names = tuple(inspect.signature(core).parameters)
    if names not in (_OF_SUBMODULE, _PLAIN, _WITH_POINTS):
        return False
    sizes, points = [(3, 4), (2, 1)], [2, 4] if names == _WITH_POINTS else None
    axes = (2, 5, 2, sum(points)) if points else (2, 5, 2, len(sizes), 3)
    value, locations, weights = map(_example, ((2, 14, 2, 4), (*axes, 2), axes))
    if names == _OF_SUBMODULE:
        shapes, starts = torch.tensor(sizes, device="cpu"), torch.tensor([0, 12], device="cpu")
        arguments: tuple[Any, ...] = value, shapes, sizes, starts, locations, weights, 64
    else:
        arguments = value, sizes, locations, weights, *((points, "default") if points else ())
    want = deformable_attention(value, sizes, locations, weights, points=points)
    try:
        return torch.allclose(core(*arguments), want)
    except Exception:  # whatever it raises, it is not a core that is known
        return False


def _example(shape: tuple[int, ...]) -> Tensor:
    """Values from a little below 0 to a little above 1, with no use of the random generator."""
    indices = torch.arange(torch.Size(shape).numel(), dtype=torch.float64, device="cpu")
    return 0.5 + 0.7 * indices.square().sin().view(shape)
