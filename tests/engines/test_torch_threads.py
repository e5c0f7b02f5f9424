"""`threads` holds while the torch engine works, and the caller's own count is back afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import warpcli
from warpcli.engines.torch import engine as torch_engine
from warpcli.engines.torch.thread_limit import thread_limit

USUAL, LIMIT = 3, 1
PICTURE = np.arange(400, dtype=np.float32).reshape(20, 20)


def on_a_new_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def counts():
    """This thread's count, and the one that a new thread starts with."""
    return torch.get_num_threads(), on_a_new_thread(torch.get_num_threads)


def warp(operation=warpcli.apply, transform="rotate:10", threads=LIMIT, **options):
    return operation(PICTURE, [transform], engine="torch", device="cpu", threads=threads, **options).data


@pytest.fixture(autouse=True)
def usual_count():
    before = torch.get_num_threads()
    torch.set_num_threads(USUAL)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def seen(monkeypatch):
    """The counts in force whenever the engine makes a tensor of an array."""
    found, from_numpy = set(), torch.from_numpy

    def spy(array):
        found.add(torch.get_num_threads())
        return from_numpy(array)

    monkeypatch.setattr(torch, "from_numpy", spy)
    return found


@pytest.mark.parametrize("call", [lambda work: work(), on_a_new_thread], ids=["here", "new thread"])
@pytest.mark.parametrize(
    "job",
    [{}, {"interp": "nearest"}, {"interp": "bspline", "transform": "scale:2"}, {"operation": warpcli.splat}],
    ids=["grid_sample", "taps", "filters", "scatter"],
)
def test_threads_holds_during_a_call_and_not_after_it(seen, call, job):
    call(lambda: warp(**job))
    assert seen == {LIMIT}
    assert counts() == (USUAL, USUAL)


def test_without_threads_the_callers_count_holds(seen):
    warp(threads=None)
    assert seen == {USUAL}


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_call_that_fails_puts_the_count_back(monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(torch_engine, "locate", fail)
    with pytest.raises(error):
        warp(interp="nearest")
    assert counts() == (USUAL, USUAL)


@pytest.mark.parametrize("threads", [None, LIMIT, 2])
def test_a_thread_that_starts_under_anothers_limit_and_ends_last_does_not_keep_it(threads):
    started, may_end = threading.Event(), threading.Event()

    def work():
        with thread_limit(threads):
            started.set()
            assert may_end.wait(30)
            during = torch.get_num_threads()
        return during, torch.get_num_threads()

    with ThreadPoolExecutor(1) as pool:
        with thread_limit(LIMIT):
            other = pool.submit(work)
            assert started.wait(30)
        may_end.set()
        assert other.result() == (threads or USUAL, USUAL)
    assert counts() == (USUAL, USUAL)
