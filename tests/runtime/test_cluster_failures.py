"""When a cluster on loopback fails a sound job, the error names the cause and no output appears."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from dask_clusters import cluster_in_process

import warpcli
from warpcli import MachineError

distributed = pytest.importorskip("distributed")
pytest.importorskip("zarr")
pytestmark = pytest.mark.slow


@pytest.fixture
def fails_with(tmp_path, monkeypatch):
    """Write a store on one worker, which is in this process and so meets the test's faults."""
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.ones((8, 9, 10), np.uint8))

    def run(words):
        with pytest.raises(MachineError, match=words):
            warpcli.apply(
                "in.npy", "rotate:0,0,30", "out.zarr", device="cpu", scheduler=cluster.scheduler_address
            )
        assert not Path("out.zarr").exists()

    with cluster_in_process(workers=1, threads=1) as cluster:
        yield run


def on_the_worker(monkeypatch, owner, name, fault):
    """Run `fault` before each call of a function from within a task."""
    real = getattr(owner, name)

    def faulty(*arguments, **options):
        if hasattr(distributed.worker.thread_state, "key"):
            fault()
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, faulty)


def raising(error):
    def fault(*arguments, **options):
        raise error

    return fault


def test_a_worker_that_does_not_see_the_outputs_folder_is_named(fails_with, monkeypatch):
    def hide():
        for folder in Path().glob(".warpcli-partial-*"):
            shutil.rmtree(folder)

    on_the_worker(monkeypatch, distributed, "get_worker", hide)
    fails_with("127.0.0.1.* does not see the folder")


def test_a_worker_that_runs_out_of_memory_is_named(fails_with, monkeypatch):
    on_the_worker(monkeypatch, np, "empty", raising(MemoryError()))
    fails_with("127.0.0.1.* ran out of memory")


def test_a_block_that_dask_gives_up_on_names_its_last_worker(fails_with, monkeypatch):
    killed = distributed.KilledWorker("block", SimpleNamespace(address="the-last-one"), 3)
    on_the_worker(monkeypatch, distributed, "get_worker", raising(killed))
    fails_with("died, the last being the-last-one")


def test_any_other_error_on_a_worker_is_passed_on(fails_with, monkeypatch):
    on_the_worker(monkeypatch, distributed, "get_worker", raising(RuntimeError("out of order")))
    fails_with("worker failed with .*out of order")


def test_a_scheduler_that_stops_answering_is_said_to_be_lost(fails_with, monkeypatch):
    monkeypatch.setattr(distributed.Client, "nthreads", raising(TimeoutError()))
    fails_with("connection to the Dask scheduler was lost")


def test_a_connection_lost_while_a_task_is_sent(fails_with, monkeypatch):
    submit = distributed.Client.submit

    def close_first(client, *arguments, **options):
        client.close()
        return submit(client, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", close_first)
    fails_with("connection to the Dask scheduler was lost")
