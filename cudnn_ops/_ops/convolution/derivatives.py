"""Derivatives of every order are made of a convolution and its backward operator."""

from ..._core.transforms import Caller, Gradients, Needs, Operands, add


def second(caller: Caller, needs: Needs, arrays: Operands, upstream: Gradients) -> Gradients:
    """The gradients of <dx, vx> + <dw, vw> + <dbias, vbias> by dy, x, w and the bias."""
    (dy, x, w, _), (vx, vw, vbias), xp = arrays, upstream, caller.xp
    ddy = None
    if needs[0]:
        if vbias is not None:
            is_last = caller.options.channels_last and not xp.has_channels_first
            along_channels = vbias.reshape(-1, *[1] * (0 if is_last else dy.ndim - 2))
            ddy = xp.broadcast_to(along_channels, dy.shape)
        if vx is not None:
            ddy = add(ddy, caller.forward(vx, w, None))
        if vw is not None:
            ddy = add(ddy, caller.forward(x, vw, None))
    wanted = (needs[1] and vw is not None, needs[2] and vx is not None, False)
    if not any(wanted):
        return ddy, None, None, None
    return ddy, *caller.backward(wanted, dy, x if vx is None else vx, w if vw is None else vw, None)
