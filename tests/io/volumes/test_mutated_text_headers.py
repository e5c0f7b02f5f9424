"""Seeded damage to NRRD, MetaImage and MRtrix headers. `MUTATIONS=5000` makes a longer run."""

import contextlib
import os
import re

import numpy as np
import pytest
from helpers import STORED_FILES, nifti, random_affine

import warpcli

MUTATIONS = int(os.environ.get("MUTATIONS", "40"))
WORDS = [
    b"",
    b"0",
    b"-1",
    b"1",
    b"2",
    b"nan",
    b"inf",
    b"1e308",
    b"1e-320",
    b"99999999999999999999",
    b"none",
    b"LIST",
    b"\xff",
    b"%d 1 9999999999 1",
    b".",
]
# These say how to read the same bytes, so another value that fits them is another sound file.
REINTERPRETING = re.compile(rb"(?i)layout|type|endian|MSB|scaling|file: \.|kinds|Segment|space directions")


def mutated(rng, header):
    """Return the header with one change, and the line that was hit."""
    lines = header.splitlines(keepends=True)
    line = lines[at := rng.integers(len(lines))]
    words = list(re.finditer(rb"[\w.+-]+", line)) or [re.match(b"", line)]
    word, byte = words[rng.integers(len(words))], rng.integers(len(line))
    lines[at] = [
        b"",
        line * 2,
        line[:byte] + bytes([rng.integers(256)]) + line[byte + 1 :],
        line[:byte] + line[byte + 1 :],
        *[line[: word.start()] + WORDS[rng.integers(len(WORDS))] + line[word.end() :]] * 3,
    ][rng.integers(7)]
    return b"".join(lines), line


@pytest.mark.slow
@pytest.mark.parametrize("compression", [0, 1])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.seg.nrrd", "a.mha", "a.mhd", "a.mif"])
def test_a_damaged_header_is_refused_or_warned_of_or_gives_the_same_samples(rng, tmp_path, name, compression):
    path = tmp_path / name
    volume = nifti(rng.integers(1, 99, (5, 4, 3, 2), np.int16), random_affine(rng, (5, 4, 3)))
    source = STORED_FILES / "mif" / "flipped.mif" if compression and "seg" not in name else volume
    warpcli.apply(source, [], path, compression=compression)
    sound = path.read_bytes()
    if "seg" in name:
        sound = sound.replace(
            b"\n\n", b"\nSegment0_Layer:=1\nSegment0_LabelValue:=7\nSegment0_Name:=a\n\n", 1
        )
        path.write_bytes(sound)
    expected = warpcli.apply(path, interp="nearest").data
    end = found.end() if (found := re.search(rb"\n\n|LOCAL\n|END\n", sound)) else len(sound)
    refusals = 0
    for _ in range(MUTATIONS):
        header, line = mutated(rng, sound[:end])
        # A .mif says where its samples start.
        path.write_bytes(
            header + sound[end:]
            if name != "a.mif"
            else (header + bytes(99))[: len(sound) - expected.nbytes] + sound[-expected.nbytes :]
        )
        with contextlib.suppress(warpcli.WarpError):
            warpcli.info(path)
        try:
            result = warpcli.apply(path, [], tmp_path / f"out-{name}", interp="nearest", overwrite=True)
        except warpcli.WarpError:
            refusals += 1
            continue
        doubted = any(warning.endswith("[damage]") for warning in result.warnings)
        assert doubted or REINTERPRETING.search(line) or np.array_equal(result.data, expected), header.decode(
            "latin-1"
        )
    assert 0 < refusals < MUTATIONS
