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
    only_loses_terms: bool = False

    def affects(
        self, task: str, stack: Stack, deterministic: bool, has_terms_at_risk: bool
    ) -> bool:
        return (
            task in self.tasks
            and stack.cudnn in self.cudnn
            and self.capability in (None, stack.capability)
            and stack.cublas < self.mended_in_cublas
            and (deterministic or not self.is_only_unrepeatable)
            and (has_terms_at_risk or not self.only_loses_terms)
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
    # These run a pointwise layer on cuBLAS, and lose the last terms of some long sums, as
    # `_planning/products.py` describes (facebookexperimental/triton#2767). The indices are those
    # of cuDNN 9.19, where these engines lack the note CUBLASLT_DEPENDENCY.
    Erratum(("contract",), 58, only_loses_terms=True),
    Erratum(("expand",), 63, only_loses_terms=True),
    Erratum(("correlate",), 62, only_loses_terms=True),
)


def barred_engines(
    task: str, stack: Stack, deterministic: bool, has_terms_at_risk: bool = False
) -> set[int]:
    call = task, stack, deterministic, has_terms_at_risk
    return {rule.engine for rule in ERRATA if rule.affects(*call)}
