"""Every backend against the reference, on the table of cases."""

import pytest
from arrays import assert_close
from backends import Emulated, Gpu, Reference
from cases import ALL, FAMILIES
from emulator import kernels_of

import cudnn_ops as ops

SHARE = 40  # cases whose kernels are compiled together, by one worker
GROUPS = {
    f"{family}{start}": cases[start : start + SHARE]
    for family, cases in FAMILIES.items()
    for start in range(0, len(cases), SHARE)
}


def on(backend):
    return [pytest.param(case, id=case.name) for case in ALL if backend in case.backends]


def test_case_names_are_distinct():
    assert len({case.name for case in ALL}) == len(ALL)


@pytest.mark.parametrize(
    ("group", "case"),
    [
        pytest.param(group, case, id=case.name, marks=pytest.mark.xdist_group(group))
        for group, cases in GROUPS.items()
        for case in cases
        if "native" in case.backends
    ],
)
def test_kernels_on_the_cpu(emulator, group, case):
    if group not in emulator.prepared:
        native = [c for c in GROUPS[group] if "native" in c.backends and c.inputs]
        emulator.build(kernels_of(lambda: [c.run(Reference()) for c in native]))
        emulator.prepared.add(group)
    assert_close(case.run(Emulated(emulator)), case.expected, case.tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("case", on("native"))
def test_kernels(case):
    assert_close(case.run(Gpu("native")), case.expected, case.tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("case", on("cudnn"))
def test_cudnn_agrees_with_the_reference_and_the_kernels(case):
    results = case.run(Gpu("cudnn"))
    assert_close(results, case.expected, case.tolerance)
    assert_close(results, case.run(Gpu("auto")), case.tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["native", "cudnn"])
def test_backends_decline_the_other_cases_with_a_reason(backend):
    for case in ALL:
        if backend not in case.backends:
            with pytest.raises(ops.UnsupportedError, match=f"backend '{backend}': .+"):
                case.run(Gpu(backend))
