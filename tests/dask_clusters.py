"""A Dask cluster for tests: its workers are threads of this process, and it listens on loopback only."""

import pytest


def cluster_in_process(workers, threads, **scheduler):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", **scheduler},
    )
