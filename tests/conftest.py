"""Fixtures for every test. torch is imported late, since the AddressSanitizer run must not load it."""

import os
import random
import signal
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

pytest.register_assert_rewrite("helpers", "itk_answers")

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A subprocess must import the warpcli under test. `python -c` and `-m` would look in the current folder
# first, and a clone's own package has no compiled kernels.
os.environ["PYTHONSAFEPATH"] = "1"
# The workers share the cores. Threads of torch that spin while they wait make some tests fifty times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

QUICK_CASES = 2
# Each worker holds torch and SimpleITK, and some tests start clusters of their own.
MOST_WORKERS = 8
ENGINES = {
    "fused": {"engine": "fused", "device": "cpu"},
    "torch": {"engine": "torch", "device": "cpu"},
    "cuda": {"engine": "torch", "device": "cuda"},
}


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help=f"leave out the tests marked slow, and run at most {QUICK_CASES} cases of each other test",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes half a second or more, so --quick leaves it out")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Use no workers for one file or one test, which would be done before they had started."""
    if len(config.args) == 1 and not Path(config.args[0]).is_dir():
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores, MOST_WORKERS)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        kept = quick_tier(items)
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = [item for item in items if item in kept]


def quick_tier(items):
    """Return a few cases of each test that is not slow: the same ones every time, shared among engines."""
    tests = defaultdict(lambda: defaultdict(list))
    for item in items:
        engine = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        if not item.get_closest_marker("slow") and engine != "cuda":
            tests[item.nodeid.partition("[")[0]][str(engine)].append(item)
    kept = set()
    for name, engines in tests.items():
        share = max(1, QUICK_CASES // len(engines))
        for engine, cases in engines.items():
            kept.update(random.Random(name + engine).sample(cases, min(share, len(cases))))
    return kept


def forget_devices():
    from warpcli.engines import choose

    for value in vars(choose).values():
        if hasattr(value, "cache_clear"):
            value.cache_clear()


@pytest.fixture
def stand_in_gpu(monkeypatch):
    """Give this process a stand-in CUDA device, even beside a real one, and return its cap and counters."""
    from stand_in_gpu import StandInGpu

    gpu = StandInGpu()
    gpu.install(monkeypatch)
    forget_devices()
    yield gpu
    forget_devices()


@pytest.fixture
def cuda(request):
    """Make `cuda` a device of this process: a real one where there is one, else the stand-in."""
    import torch

    if not torch.cuda.is_available():
        request.getfixturevalue("stand_in_gpu")


@pytest.fixture(params=list(ENGINES))
def engine(request):
    """The keywords that choose one engine on one device."""
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return dict(ENGINES[request.param])


@pytest.fixture
def cli():
    """Run a command line in this process. An exception that would print a traceback fails the test."""
    from warpcli.cli.main import main

    def run(*arguments):
        return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)

    return run


@pytest.fixture
def refused(cli, tmp_path, monkeypatch):
    """Run a line in `tmp_path`, now the current folder. It must fail, say `words` and change no file."""
    monkeypatch.chdir(tmp_path)

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run(line, words, status=2):
        before = files()
        result = cli(*line.split())
        assert result.exit_code == status, result.output
        assert words in " ".join(result.stderr.split())
        assert files() == before

    return run


@pytest.fixture(scope="session")
def sample_data():
    return Path(__file__).resolve().parents[1] / "sample_data"


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
