"""Fixtures for every test. torch is imported late, since the AddressSanitizer run must not load it."""

import signal
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

pytest.register_assert_rewrite("helpers")

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ENGINES = {
    "fused": {"engine": "fused", "device": "cpu"},
    "torch": {"engine": "torch", "device": "cpu"},
    "cuda": {"engine": "torch", "device": "cuda"},
}


@pytest.fixture(params=list(ENGINES))
def engine(request):
    """The keywords that choose one engine on one device."""
    if request.param == "cuda":
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
    return dict(ENGINES[request.param])


@pytest.fixture
def cli():
    """Run a command line in this process. An exception that would print a traceback fails the test."""
    from warpcli.cli.main import main

    def run(*arguments):
        return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)

    return run


@pytest.fixture(scope="session")
def sample_data():
    return Path(__file__).resolve().parents[1] / "sample_data"


@pytest.fixture
def rng():
    return np.random.default_rng(0)
