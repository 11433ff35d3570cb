"""The function index: each public name, with the first line of its docstring."""

import importlib
import inspect
import re
from collections.abc import Iterator

from cudnn_ops import compat

from .markdown import Row, table

FRONTS = "", ".torch", ".jax", ".ndimage", ".dask"
MODULES = [
    *(f"cudnn_ops{front}" for front in FRONTS),
    *(f"cudnn_ops.compat.{port}" for port in compat.__all__),
]

# A name links to the page of the first pattern that is found in its dotted path.
PAGES = {
    r"cupyx_cudnn\.install": "porting.md#code-that-you-cannot-change",
    r"cupyx_cudnn": "porting.md#convolutions",
    **{rf"compat\.{port}": f"porting.md#{port}" for port in compat.__all__},
    r"\.(enable|disable|report)$": "launcher.md#turning-a-switch-on-from-python",
    r"Error$": "rules.md#errors",
    r"\.ndimage\.": "ndimage.md",
    r"\.dask\.": "dask.md",
    r"attention": "attention.md",
    r"deform_conv": "deformable.md",
    r"resize_(cross_entropy|argmax|labels)": "segmentation.md",
    r"\.torch\.": "torch.md#functions",
    r"\.jax\.": "jax.md",
    r"grid|spatial_transformer": "sampling.md",
    r"resize": "resize.md",
    r"conv": "convolution.md",
    r"depth": "shuffles.md",
}


def parts() -> dict[str, str]:
    return {module: table(_rows(module)) for module in MODULES}


def _rows(module_name: str) -> Iterator[Row]:
    module = importlib.import_module(module_name)
    for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(module, name)
        if not inspect.ismodule(member):
            link = f"[`{name}`]({_page(f'{module_name}.{name}')})"
            yield {"name": link, "what it is": _summary(member)}


def _page(path: str) -> str:
    for pattern, page in PAGES.items():
        if re.search(pattern, path):
            return page
    raise LookupError(f"no pattern of PAGES in {__file__} says which page describes {path}")


def _summary(member: object) -> str:
    if not callable(member):
        return f"The constant {member}."
    return member.__doc__.partition("\n")[0].replace("``", "`")
