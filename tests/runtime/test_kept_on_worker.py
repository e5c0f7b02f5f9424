"""What a Dask worker keeps between tasks."""

import queue

import pytest

from warpcli.runtime import kept_on_worker as keeping
from warpcli.runtime.dask_cluster import connected
from warpcli.runtime.kept_on_worker import kept_on_worker

distributed = pytest.importorskip("distributed")


@pytest.fixture
def worker():
    class Worker:
        status = distributed.Status.running

    yield Worker
    Worker.status = distributed.Status.closed
    keeping.drop_expired()


def lend(worker, shared, close=id):
    return kept_on_worker(worker, "key", lambda number: [number], shared=shared, close=close)


def test_tasks_at_once_use_one_shared_object(worker):
    with lend(worker, True) as first, lend(worker, True) as second:
        assert first is second


def test_tasks_at_once_each_get_an_unshared_object_and_a_later_task_reuses_it(worker):
    with lend(worker, False) as first, lend(worker, False) as second:
        assert (first, second) == ([0], [1])
    with lend(worker, False) as later:
        assert later is first


@pytest.mark.parametrize("cause", ["idle", "closing"])
def test_an_object_is_closed_but_never_while_a_task_uses_it(worker, monkeypatch, cause):
    closed = queue.SimpleQueue()
    with lend(worker, False, closed.put) as first:
        if cause == "idle":
            monkeypatch.setattr(keeping, "_SECONDS_IDLE", 0)
        else:
            worker.status = distributed.Status.closing
        keeping.drop_expired()
        assert closed.empty()
    assert closed.get(timeout=30) is first
    with lend(worker, False) as later:
        assert later is not first


def keep_something():
    with lend(distributed.get_worker(), True):
        pass


def test_a_local_cluster_leaves_nothing_behind():
    with connected("local", 1) as client:
        client.submit(keep_something).result()
        assert any(key == "key" for _, key, _ in list(keeping._kept))
    assert not any(key == "key" for _, key, _ in list(keeping._kept))
