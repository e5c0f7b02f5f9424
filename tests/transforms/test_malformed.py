"""Every parser, fed damaged copies of valid files, gives a result or a refusal that names a file."""

import gzip
import re
import shutil

import pytest
from helpers import STORED_FILES

import warpcli

STORED = STORED_FILES
VALID = {
    "itk": ["affine.mat", "affine.tfm", "composite.h5", "spline.tfm", "warp.nii.gz"],
    "fsl": ["flirt.mat", "field.nii", "coefficients.nii"],
    "freesurfer": ["ras.lta", "voxel.lta", "warp.nii"],
    "afni": ["motion.aff12.1D"],
    "niftyreg": ["affine.txt", "cpp.nii.gz", "def.nii.gz", "cpp_matrices.nii.gz"],
    "mrtrix": ["linear.txt", "warp.nii.gz"],
    "spm": ["y_moving.nii"],
    "elastix": ["3d-euler-zyx/TransformParameters.0.txt", "3d-affine-add-spline/TransformParameters.1.txt"],
    "x5": ["fslpy_field.x5", "fslpy_linear.x5", "nitransforms_chain.x5", "nitransforms_linear.x5"],
}
WORDS = [b"", b"0", b"-1", b"nan", b"1e999", b"1e30", b"99999999999", b"x", b'"', b"(", b"\n", b"1 1"]


def mutated(rng, content):
    at = int(rng.integers(len(content)))
    if rng.random() < 0.15:
        return content[:at]
    if b"\0" in content:
        damaged = bytearray(content)
        # Half of the damage goes to the header, where a byte decides the most.
        for place in rng.integers(min(len(content), 400) if rng.random() < 0.5 else len(content), size=3):
            damaged[place] = rng.choice([0, 1, 127, 128, 255, rng.integers(256)])
        return bytes(damaged)
    pieces = re.split(rb"(\n)" if rng.random() < 0.3 else rb"([\s()]+)", content)
    at = int(rng.integers(len(pieces)))
    pieces[at] = pieces[at] * 2 if rng.random() < 0.2 else WORDS[rng.integers(len(WORDS))]
    return b"".join(pieces)


@pytest.mark.slow
@pytest.mark.filterwarnings("error", "ignore::warpcli.WarpWarning")
@pytest.mark.parametrize(("tool", "name"), [(tool, name) for tool, names in VALID.items() for name in names])
def test_a_damaged_file_gives_a_transform_or_a_refusal(rng, tmp_path, tool, name):
    valid = STORED / tool / name
    shutil.copytree(valid.parent, tmp_path / "copy")
    content = gzip.decompress(valid.read_bytes()) if name.endswith(".gz") else valid.read_bytes()
    image = STORED / "afni/series.nii.gz" if tool == "afni" else STORED / "itk/moving.nii.gz"
    path, refusals = tmp_path / "copy" / valid.name.removesuffix(".gz"), []

    def attempt(text):
        warpcli.apply(image, text, reference=image, engine="fused", threads=1)

    path.write_bytes(content)
    attempt(f"{tool}:{path}")
    for trial in range(60):
        # A new file, since the last may still be mapped.
        path.unlink()
        path.write_bytes(mutated(rng, content))
        try:
            attempt(f"{tool}:{path}" if trial % 4 else str(path))
        except warpcli.InputError as refusal:
            refusals.append(refusal)
    assert refusals
    assert [str(each) for each in refusals if str(tmp_path) not in each.message or not each.hint] == []


@pytest.mark.parametrize("command", ["info", "run"])
def test_a_name_too_long_for_the_disk_does_not_exist(cli, command):
    refused = cli(command, "x" * 300 + ".nii")
    assert (refused.exit_code, "does not exist" in refused.stderr) == (2, True)


def test_a_folder_in_place_of_an_image_points_to_batch(tmp_path):
    with pytest.raises(warpcli.InputError, match=r"is a folder.*warpcli batch"):
        warpcli.apply(tmp_path)
