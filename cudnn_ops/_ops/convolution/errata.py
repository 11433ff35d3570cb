"""cuDNN's engines with known faults. Each rule names the report that it comes from."""

from typing import NamedTuple

NO_END = 10**9


class Stack(NamedTuple):
    cudnn: int  # 10000 * major + 100 * minor + patch
    cublas: tuple[int, ...]
    capability: int


class Erratum(NamedTuple):
    tasks: tuple[str, ...]  # keys of cudnn_graph.OPERATIONS
    engine: int  # its CUDNN_ATTR_ENGINE_GLOBAL_INDEX
    cudnn: range = range(NO_END)
    capability: int | None = None  # None is every GPU
    mended_in_cublas: tuple[int, ...] = (NO_END,)
    is_only_unrepeatable: bool = False

    def affects(self, task: str, stack: Stack, deterministic: bool) -> bool:
        return (
            task in self.tasks
            and stack.cudnn in self.cudnn
            and self.capability in (None, stack.capability)
            and stack.cublas < self.mended_in_cublas
            and (deterministic or not self.is_only_unrepeatable)
        )


ERRATA = (
    # Wrong results (pytorch/pytorch#171747 and pytorch/pytorch#163539).
    Erratum(("expand",), 23),
    Erratum(("contract",), 23, cudnn=range(90800, 91500)),
    # Illegal memory accesses, inside cuBLAS (pytorch/pytorch#191701).
    Erratum(("contract",), 58, range(92300, NO_END), 120, mended_in_cublas=(13, 6, 1)),
    Erratum(("expand", "correlate"), 63, range(92300, NO_END), 120, mended_in_cublas=(13, 6, 1)),
    # Not repeatable, though its notes say that it is (pytorch/pytorch#188288).
    Erratum(("contract",), 5, range(92301, 92400), 86, is_only_unrepeatable=True),
)

# For each task, the engine that runs a pointwise layer on cuBLAS. It loses the last terms of some
# long sums, as `_planning/products.py` describes. The indices are those of cuDNN 9.19, where these
# engines lack the note CUBLASLT_DEPENDENCY.
CUBLAS_ENGINES = {"contract": 58, "expand": 63, "correlate": 62}


def barred_engines(task: str, stack: Stack, deterministic: bool) -> set[int]:
    return {rule.engine for rule in ERRATA if rule.affects(task, stack, deterministic)}
