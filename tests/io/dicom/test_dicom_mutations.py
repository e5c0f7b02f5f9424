"""A damaged header is refused, or gives the same image, or the one that it now states. Seeds are fixed.

For a longer run: `MUTATIONS=5000 pytest tests/io/dicom/test_dicom_mutations.py`.
"""

import io
import os
import warnings

import numpy as np
import pydicom
import pytest
from dicom_files import PATIENT, SYNTAXES, samples, write_enhanced, write_series
from helpers import assert_close

import warpcli

# Other values of these make another sound file, which nothing can tell from the first.
FREE = "RescaleSlope RescaleIntercept BitsStored HighBit PixelRepresentation"
FREE_IF_SHARED = "PixelSpacing ImageOrientationPatient"


def mutated(rng, sound, end):
    # No change may reach the samples.
    data, at = bytearray(sound), int(rng.integers(128, end - 3))
    match rng.integers(5):
        case 0:
            data[at] ^= 1 << rng.integers(8)
        case 1:
            data[at] = rng.choice(list(b"0123456789-.\\e \0\xff"))
        case 2:
            data[at : at + 4] = rng.choice([0, 0x7FFFFFF0, 0xFFFFFFFF, 200]).astype("<u4").tobytes()
        case 3:
            del data[at : at + rng.integers(1, 9)]
        case 4:
            del data[at:]
    return bytes(data)


def stated(data, keywords):
    """The values of these attributes at any depth, as pydicom reads them."""
    found = []

    def collect(dataset):
        for tag in list(dataset.keys()):
            keyword = pydicom.datadict.keyword_for_tag(tag)
            if keyword in keywords:
                found.append(dataset.get_item(tag).value)
            elif keyword.endswith("Sequence") and isinstance(dataset[tag].value, pydicom.Sequence):
                for item in dataset[tag].value:
                    collect(item)

    with warnings.catch_warnings(action="ignore"):
        collect(pydicom.dcmread(io.BytesIO(data), force=True, stop_before_pixels=True))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("enhanced", [False, True], ids=["series", "enhanced"])
@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_a_damaged_header_gives_no_wrong_image_and_names_no_patient(tmp_path, capfd, syntax, enhanced):
    if enhanced:
        write_enhanced(path := tmp_path / "enhanced.dcm", samples(), [3, 0, 4, 1, 2], syntax=syntax)
    else:
        # At the end, where its loss would leave no gap.
        path = write_series(tmp_path, samples()[:3], syntax=syntax)[-1]
    sound, right = path.read_bytes(), warpcli.apply(tmp_path)
    with path.open("rb") as file:
        pydicom.dcmread(file, stop_before_pixels=True)
        end = file.tell() + (28 if syntax.is_compressed else 8)
    free = f"{FREE} {FREE_IF_SHARED if enhanced else ''}".split()
    rng, refusals = np.random.default_rng(SYNTAXES.index(syntax)), []
    for _ in range(int(os.environ.get("MUTATIONS", 40))):
        path.write_bytes(data := mutated(rng, sound, end))
        try:
            with warnings.catch_warnings(action="error"):
                warnings.simplefilter("ignore", warpcli.WarpWarning)
                result = warpcli.apply(tmp_path, device="cpu")
        except warpcli.InputError as error:
            refusals.append(str(error))
            continue
        now, before = stated(data, free), stated(sound, free)
        if len(now) != len(before) or now == before:
            assert_close(result.data, right.data, atol=0)
            assert_close(result.grid.world_from_index, right.grid.world_from_index, atol=0.06)
    said = "".join([*refusals, *capfd.readouterr()])
    assert refusals
    assert not [detail for detail in PATIENT.values() if detail[:6] in said]
