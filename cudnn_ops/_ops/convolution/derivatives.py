"""Derivatives of every order are made of a convolution and its backward operator."""

from collections.abc import Callable, Sequence

from ..._core.differentiation import ArrayLibrary, Gradients, add
from ..._core.layout import Array


def second_gradients(
    xp: ArrayLibrary,
    forward: Callable[[Array, Array], Array],
    backward: Callable[[Sequence[int], Array, Array, Array], Gradients],
    needs: Sequence[int],
    arrays: Sequence[Array],
    upstream: Gradients,
    channels_last: bool = False,
) -> Gradients:
    """The gradients of <dx, vx> + <dw, vw> + <dbias, vbias> by dy, x and w.

    `forward` takes x and w. `backward` takes which gradients are wanted, and then dy, x and w.
    """
    (dy, x, w), (vx, vw, vbias) = arrays, upstream
    ddy = dx = dw = None
    if needs[0]:
        if vbias is not None:
            later_axes = 0 if channels_last else dy.ndim - 2
            ddy = xp.broadcast_to(vbias.reshape(-1, *[1] * later_axes), dy.shape)
        if vx is not None:
            ddy = add(ddy, forward(vx, w))
        if vw is not None:
            ddy = add(ddy, forward(x, vw))
    wanted = (needs[1] and vw is not None, needs[2] and vx is not None, False)
    if any(wanted):
        dx, dw, _ = backward(wanted, dy, x if vx is None else vx, w if vw is None else vw)
    return ddy, dx, dw
