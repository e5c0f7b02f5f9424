"""FreeSurfer's LTA files and warps, judged by what surfa gave, and by nitransforms."""

import re
import struct
from pathlib import Path

import nibabel as nib
import nitransforms as nt
import numpy as np
import pytest
from helpers import STORED_FILES, assert_close, random_matrix, random_volume

import warpcli
from warpcli import InputError, Transform

STORED = STORED_FILES / "freesurfer"
SOURCE, TARGET = STORED / "source.nii.gz", STORED / "ras_result.nii.gz"
MEANING = struct.pack(">iq", 13, 12)


def assert_as_surfa(name, link, **options):
    """surfa fills by its own rule within a voxel of the edge, so this compares the voxels further in."""
    source, expected = nib.load(SOURCE), nib.load(STORED / f"{name}_result.nii.gz").get_fdata()
    inside = (
        warpcli.apply(nib.Nifti1Image(np.ones(source.shape), source.affine), [link], **options).data > 0.9999
    )
    assert inside.mean() > 0.5
    assert_close(warpcli.apply(SOURCE, [link], **options).data[inside], expected[inside])


def edited(name, folder, pattern, replacement, count=1):
    text, done = re.subn(pattern, replacement, (STORED / name).read_text(), count=count)
    assert done
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("name", ["ras.lta", "voxel.lta", "warp.nii"])
def test_a_file_is_detected_and_moves_an_image_onto_its_target_as_surfa_did(name):
    assert_as_surfa(Path(name).stem, STORED / name)


def test_an_lta_in_voxels_keeps_to_its_own_grids_whatever_the_image_is_stored_like():
    reordered = nib.as_closest_canonical(nib.load(SOURCE)).slicer[::-1]
    links = [STORED / "voxel.lta"]
    assert_close(warpcli.apply(reordered, links).data, warpcli.apply(SOURCE, links).data)


@pytest.mark.parametrize("name", ["ras", "voxel"])
def test_grids_that_are_not_valid_come_from_the_job(tmp_path, name):
    path = edited(f"{name}.lta", tmp_path, "valid = 1", "valid = 0  # volume info invalid", count=2)
    assert_as_surfa(name, path, reference=TARGET)


def test_an_lta_in_voxels_with_no_grid_for_its_target_is_refused(tmp_path):
    with pytest.raises(InputError, match="target=IMAGE"):
        warpcli.apply(SOURCE, [edited("voxel.lta", tmp_path, "valid = 1", "valid = 0", count=2)])


def test_an_lta_reads_with_comments_a_subject_rounding_and_windows_line_ends(tmp_path):
    text = (STORED / "ras.lta").read_text().replace("1.000000000000000e+00\nsrc", "9.999985e-01\nsrc")
    text = f"\ufeff# transform file a.lta\n\n{text}subject bert\nfscale 0.150000\n"
    (tmp_path / "a.lta").write_bytes(text.replace("\n", " \r\n").encode())
    assert_as_surfa("ras", tmp_path / "a.lta")


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r"type +=.*", "type = 21", "LINEAR_COR_TO_COR"),
        (r"type +=.*", "type = 14", "REGISTER_DAT"),
        (r"nxforms +=.*", "nxforms = 2", "nxforms = 2"),
        (r"1 4 4\n.*", "1 4 4\n0 0 0 0", "singular"),
        (r"1 4 4\n.*", "1 4 4\n1 0 0", "line 6"),
        (r"1 4 4\n", "", "1 4 4"),
        (r"cras .*\n", "", "cras"),
        (r"xras .*", "xras = 0 0 0", "singular"),
        (r"volume =.*", "volume = 9 -1 10", "whole voxels"),
        (r"(?s)dst volume.*", "", "cut short"),
    ],
)
def test_other_and_broken_ltas_are_refused_by_name(tmp_path, pattern, replacement, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(SOURCE, [edited("ras.lta", tmp_path, pattern, replacement)])


@pytest.mark.parametrize(
    ("meaning", "spacing", "words"),
    [(1, 1, "displacements in voxels"), (2, 1, "positions"), (3, 2, "every 2")],
)
def test_a_warp_whose_tag_gives_another_meaning_is_refused(tmp_path, meaning, spacing, words):
    tags = [MEANING + struct.pack(">ii", *values) for values in [(3, 1), (meaning, spacing)]]
    (tmp_path / "w.nii").write_bytes((STORED / "warp.nii").read_bytes().replace(*tags))
    with pytest.raises(InputError, match=words):
        warpcli.apply(SOURCE, [tmp_path / "w.nii"])


def test_a_warp_as_mgz_is_refused(tmp_path):
    nib.save(nib.MGHImage(np.zeros((4, 4, 4, 3), np.float32), np.eye(4)), tmp_path / "w.mgz")
    with pytest.raises(InputError, match="mri_warp_convert"):
        warpcli.apply(SOURCE, [f"freesurfer:{tmp_path / 'w.mgz'}"])


@pytest.mark.parametrize("handedness", [1, -1])
def test_nitransforms_reads_a_written_lta_and_its_grids(rng, tmp_path, handedness):
    source, target = random_volume(rng, (9, 8, 7), handedness), random_volume(rng, (6, 7, 9), -handedness)
    matrix, path = random_matrix(rng), tmp_path / "m.lta"
    warpcli.convert(path, [Transform("world", matrix)], to="lta", source=source, target=target)
    lta = nt.io.lta.FSLinearTransformArray.from_filename(path)["xforms"][0]
    assert_close(lta.to_ras(), np.linalg.inv(matrix))
    for side, volume in [("src", source), ("dst", target)]:
        assert_close(nt.io.lta.VolumeGeometry(lta[side]).as_affine(), volume.affine)


def test_a_written_lta_is_detected_and_read_back(tmp_path):
    warpcli.convert(tmp_path / "m.lta", [STORED / "voxel.lta"], to="lta")
    assert_as_surfa("voxel", tmp_path / "m.lta")


def test_an_lta_written_without_grids_says_so(cli, tmp_path):
    run = cli("convert", tmp_path / "m.lta", "-t", "world:1,0,0,2;0,1,0,0;0,0,1,0;0,0,0,1", "--to", "lta")
    assert "--source" in run.stderr
    assert (tmp_path / "m.lta").read_text().count("valid = 0") == 2


def test_a_written_warp_has_surfas_vectors_grids_and_tags(tmp_path):
    warpcli.convert(tmp_path / "w.nii.gz", [STORED / "warp.nii"], to="freesurfer", source=SOURCE)
    ours, theirs = nib.load(tmp_path / "w.nii.gz"), nib.load(STORED / "warp.nii")
    assert_close(ours.get_fdata(), theirs.get_fdata())
    written, expected = (image.header.extensions[0].content for image in (ours, theirs))
    assert written[:16] == expected[:16]
    grids = [np.array(struct.unpack_from(">4i15fi4i15fi", tags, 16)) for tags in (written, expected)]
    assert_close(*grids)
    assert written.partition(MEANING)[2] == expected.partition(MEANING)[2]
    assert_as_surfa("warp", tmp_path / "w.nii.gz")
