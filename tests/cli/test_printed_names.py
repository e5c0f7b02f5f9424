"""A file's name cannot forge a line of the log, or steer the terminal."""

import sys

import numpy as np
import pytest

NAME, SPELLED = "a\nError: forged\x1b]0;title\x07\x9b", r"a\nError: forged\x1b]0;title\x07\x9b"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such names")
@pytest.mark.parametrize(
    "arguments",
    [
        ["apply", f"{NAME}.npy", f"{NAME}2.npy"],
        ["apply", f"{NAME}-missing.npy", "b.npy"],
        ["apply", "a.npy", "b.npy", f"{NAME}.npy"],
        ["info", f"{NAME}.npy"],
        ["batch", ".", "--out-dir", "out", "--dry-run"],
        pytest.param(["batch", ".", "--out-dir", "out", "-t", "rotate:1,2,3"], marks=pytest.mark.slow),
    ],
)
def test_control_characters_are_spelled_out(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    np.save(f"{NAME}.npy", np.ones((8, 9), np.uint8))
    printed = cli(*arguments).output
    assert SPELLED in printed
    assert "\nError: forged" not in printed
    assert printed.replace("\n", "").isprintable()
