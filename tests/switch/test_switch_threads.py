"""The switch's state when several threads set it, or call beside one that does."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from torch_calls import F, ours, torch

from cudnn_ops._switching.nesting import Switch


def is_on():
    return "is on" in ours.report()


def test_overlapping_blocks_keep_it_on_until_the_last_one_ends():
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        first, second = ExitStack(), ExitStack()
        states = []
        for pool, step in (
            (a, lambda: first.enter_context(ours.enable())),
            (b, lambda: second.enter_context(ours.enable())),
            (a, first.close),
            (b, second.close),
        ):
            pool.submit(step).result()
            states.append(is_on())
    assert states == [True, True, True, False]


@pytest.fixture
def switch():
    return Switch(lambda setting, undo: None, restart=lambda: None, tidy=lambda: None)


def test_a_block_undoes_its_own_threads_lasting_requests_and_no_others(switch):
    switch.request("before")
    with switch.request("block"):
        switch.request(None)
        assert switch.setting is None
    assert switch.setting == "before"
    with ThreadPoolExecutor(1) as pool, switch.request("block"):
        pool.submit(switch.request, "elsewhere").result()
    assert switch.setting == "elsewhere"


def test_one_threads_blocks_may_overlap_as_those_of_coroutines_do(switch):
    first, second = ExitStack(), ExitStack()
    first.enter_context(switch.request("first"))
    second.enter_context(switch.request("second"))
    first.close()
    assert switch.setting == "second"
    second.close()
    assert switch.setting is None


def test_lasting_requests_do_not_pile_up(switch):
    for setting in range(100):
        switch.request(setting)
    assert len(switch._requests) <= 2 and switch.setting == 99


def test_a_call_that_is_under_way_outlasts_the_switch():
    class Scale(float):
        def __rmul__(self, size):
            ours.disable()
            return size * float(self)

    with ours.enable():
        y = F.interpolate(torch.ones(1, 1, 4), scale_factor=Scale(2), mode="area")
        assert not is_on()
    assert y.shape == (1, 1, 8)


def test_the_dispatcher_stays_as_it_is_until_the_threads_that_called_it_have_ended():
    def table():
        return torch._C._dispatch_dump("aten::pixel_shuffle")

    ours.disable()
    x, stock = torch.rand(4, 1, 1), table()
    with ThreadPoolExecutor(1) as pool:
        with ours.enable(always=True):
            want, hooked = pool.submit(F.pixel_shuffle, x, 2).result(), table()
        assert table() == hooked != stock
        assert torch.equal(pool.submit(F.pixel_shuffle, x, 2).result(), want)
        assert "pixel_shuffle: 1 taken, 0 left" in ours.report()
    ours.disable()
    assert table() == stock


@pytest.mark.unsanitized
def test_toggling_beside_calling_threads_fails_none_of_their_calls():
    x, grid, done = torch.rand(1, 4, 6, 6), torch.rand(1, 2, 2, 2), threading.Event()

    def calls():
        resized = [F.interpolate(x, 3, mode=mode) for mode in ("area", "nearest", "bilinear")]
        return [*resized, F.grid_sample(x, grid, align_corners=False), F.pixel_shuffle(x, 2)]

    def keep_calling(want):
        count = 0
        while not done.is_set():
            assert all(map(torch.equal, calls(), want))
            count += 1
        return count

    interval = sys.getswitchinterval()
    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(keep_calling, calls()) for _ in range(2)]
        try:
            sys.setswitchinterval(1e-5)
            for _ in range(3000):
                with ours.enable():
                    pass
        finally:
            done.set()
            sys.setswitchinterval(interval)
    assert all(caller.result() > 10 for caller in callers)
