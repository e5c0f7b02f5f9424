"""Past a limit the refusal comes before the work: each runs under a cap on memory and on processor time."""

import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from helpers import PROJECT, assert_close

import warpcli
from warpcli.runtime import limits

PICTURE = np.arange(25, dtype=np.float32).reshape(5, 5)
CAPPED = (
    "from resource import *; setrlimit(RLIMIT_AS, (2**30, 2**30)); setrlimit(RLIMIT_CPU, (20, 20)); "
    "from warpcli.cli.main import run; run()"
)


@pytest.fixture(autouse=True)
def in_a_folder_with_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", PICTURE)


def refusal(line):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on memory")
    # CUDA reserves more addresses than the cap allows.
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", CAPPED, *line.split()]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ran.returncode == 2, ran.stderr
    assert not list(Path().glob("out*"))
    return ran.stderr


def huge(name, start):
    """Make a file of twice the cap, which takes no room on the disk."""
    Path(name).write_text(start)
    os.truncate(name, 2**31)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "line", "limit"),
    [
        ("1 0 0\n", "apply in.npy out.npy -t pixel:huge.txt", "20,000,000"),
        ("nxforms = 1\n", "info huge.txt", "20,000,000"),
        ("#Insight Transform File V1.0\n", "apply in.npy out.npy -t huge.txt", "500,000,000"),
        ('(Transform "BSplineTransform")\n', "apply in.npy out.npy -t huge.txt", "500,000,000"),
        ("version: 1\n", "run huge.txt", "1,000,000"),
        ("input,output\n", "batch --manifest huge.txt", "of memory"),
    ],
)
def test_a_huge_text_file_is_refused_unread(start, line, limit):
    huge("huge.txt", start)
    message = refusal(line)
    assert "huge.txt" in message
    assert limit in message


@pytest.mark.slow
@pytest.mark.parametrize(("piece", "count"), [("1,", 200_000), ("1", 400_000)])
def test_a_long_line_that_is_no_matrix_is_refused_after_one_look(piece, count):
    Path("long.txt").write_text(piece * count + "x")
    assert "not a finite number" in refusal("apply in.npy out.npy -t pixel:long.txt")


def test_an_itk_file_may_be_larger_than_a_file_of_matrices():
    Path("shift.tfm").write_text(
        "#Insight Transform File V1.0\nTransform: TranslationTransform_double_2_2\nParameters: 1 0\n"
        f"FixedParameters:\n#{' ' * limits.MOST_MATRIX_BYTES}\n"
    )
    assert_close(warpcli.apply(PICTURE, ["shift.tfm"]).data[:, :-1], PICTURE[:, 1:])


@pytest.mark.slow
def test_the_longest_chain_is_applied():
    turned = warpcli.apply(PICTURE, [f"rotate:{90 / limits.MOST_LINKS}"] * limits.MOST_LINKS)
    assert_close(turned.data, np.rot90(PICTURE), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("line", ["apply in.npy out.npy", "batch in.npy --out-dir out"])
def test_a_longer_chain_is_refused_before_any_link_is_read(line):
    assert "1,000" in refusal(line + " -t absent.mat" * 1001)


@pytest.mark.slow
def test_the_initial_transforms_of_elastix_have_the_limit_of_a_chain():
    for at in range(1001):
        Path(f"{at}.txt").write_text(
            f'(Transform "TranslationTransform")\n(InitialTransformParametersFileName "{at + 1}.txt")\n'
        )
    assert "over 1,000 links" in refusal("apply in.npy out.npy -t 0.txt")


@pytest.mark.slow
def test_too_many_jobs_are_refused_before_they_are_planned():
    values = list(range(2000))
    Path("many.yaml").write_text(
        f"version: 1\nsteps:\n  turn:\n    foreach: {{a: {values}, b: {values}}}\n"
        "    input: in.npy\n    output: out/{a}_{b}.npy\n"
    )
    assert "2,000,000 jobs" in refusal("run many.yaml")


@pytest.mark.slow
def test_aliases_that_multiply_are_refused_before_they_are_written_out():
    lines = [f"a{at + 1}: &a{at + 1} [{', '.join([f'*a{at}'] * 10)}]" for at in range(12)]
    Path("aliases.yaml").write_text("\n".join(["a0: &a0 [x]", *lines]))
    assert "1,000,000 characters" in refusal("run aliases.yaml")


@pytest.mark.slow
def test_a_picture_that_would_not_fit_in_memory_is_refused_from_its_header():
    PIL.Image.new("RGB", (4, 4)).save("vast.png")
    data = bytearray(Path("vast.png").read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("vast.png").write_bytes(data)
    assert "vast.png, whose header says 60000" in refusal("apply vast.png out.png --shape 10,10")


@pytest.mark.slow
def test_an_output_that_would_not_fit_in_memory_is_refused():
    PIL.Image.new("RGB", (4, 4)).save("small.png")
    assert "of memory" in refusal("apply small.png out.jpg --shape 60000,60000")


def test_the_manual_states_every_limit():
    manual = (PROJECT / "docs/large-volumes.md").read_text()
    for name, value in vars(limits).items():
        assert not name.isupper() or f"| {value:,} " in manual, name
