"""`fieldmap:`, judged by its formula on SciPy: the chain's position, and then a shift along a voxel axis."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from dicom_files import ras_from_index, write_series
from helpers import (
    assert_close,
    indices,
    move,
    nifti,
    noise,
    random_affine,
    random_matrix,
    random_volume,
    saved,
    scipy_at,
    smooth_field,
    volume_at,
    world_points,
)

import warpcli
from warpcli import InputError, Transform

SIDECAR = {"PhaseEncodingDirection": "j-", "TotalReadoutTime": 0.04}

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.fixture
def hertz(rng):
    shape = (13, 12, 14)
    image = nifti(smooth_field(rng, shape, 25)[..., 0], random_affine(rng, shape))
    saved(image, "hz.nii.gz")
    return image


@pytest.fixture
def epi(rng):
    image = random_volume(rng)
    saved(image, "epi.nii.gz")
    Path("epi.json").write_text(json.dumps(SIDECAR))
    return image


def voxels_read(scan, hertz, points, scan_from_map=None, axis=1, seconds=-0.04):
    in_scan = points if scan_from_map is None else move(scan_from_map, points)
    shifts = seconds * volume_at(hertz, points, mode="nearest")
    return move(np.linalg.inv(scan.affine), in_scan) + shifts[..., None] * np.eye(3)[axis]


def corrected(scan, hertz, **encoding):
    return scipy_at(
        scan.get_fdata(), voxels_read(scan, hertz, world_points(scan.shape, scan.affine), **encoding)
    )


@pytest.mark.parametrize("direction", ["i", "i-", "j", "j-", "k", "k-"])
def test_the_position_read_shifts_along_the_inputs_own_axis(engine, epi, hertz, direction):
    result = warpcli.apply("epi.nii.gz", f"fieldmap:hz.nii.gz,pe={direction},readout=0.03", **engine)
    seconds = -0.03 if "-" in direction else 0.03
    assert_close(result.data, corrected(epi, hertz, axis="ijk".index(direction[0]), seconds=seconds))
    assert_close(result.affine, epi.affine)


@pytest.mark.parametrize("memory", [None, "1M"])
def test_the_axis_does_not_turn_with_the_head(engine, rng, hertz, memory):
    series = nifti(noise(rng, (9, 11, 10, 3)), random_affine(rng, (9, 11, 10)))
    motion, onwards = np.stack([random_matrix(rng, bend=0.3) for _ in range(3)]), random_matrix(rng)
    target = random_volume(rng, (8, 9, 7))
    warp = smooth_field(rng, target.shape)
    chain = [
        Transform("world", motion),
        Transform("fieldmap", hertz, pe="j-", readout=0.04),
        Transform("world", onwards),
        Transform("world", nifti(warp, target.affine)),
    ]
    result = warpcli.apply(series, chain, memory=memory, **engine)
    points = move(np.linalg.inv(onwards), world_points(target.shape, target.affine) + warp)
    for frame, matrix in enumerate(motion):
        read = voxels_read(series, hertz, points, np.linalg.inv(matrix))
        assert_close(result.data[..., frame], scipy_at(series.dataobj[..., frame], read))


def test_a_map_larger_than_the_budget_is_read_in_windows(engine, rng, epi):
    shape = (70, 72, 68)
    affine = np.diag([0.2, 0.2, 0.2, 1]) @ random_affine(rng, shape)
    hertz = nifti(smooth_field(rng, shape, 25)[..., 0].astype(np.int16), affine)
    result = warpcli.apply("epi.nii.gz", f"fieldmap:{saved(hertz, 'fine.nii.gz')}", memory="1M", **engine)
    assert_close(result.data, corrected(epi, hertz))


@pytest.mark.parametrize(
    ("options", "encoding"),
    [("", {}), (",pe=k", {"axis": 2, "seconds": 0.04}), (",readout=0.01", {"seconds": -0.01})],
)
def test_the_sidecar_gives_what_the_options_do_not(epi, hertz, options, encoding):
    Path("epi.json").write_text(json.dumps(SIDECAR, indent=2), "utf-8-sig", newline="\r\n")
    result = warpcli.apply("epi.nii.gz", f"fieldmap:hz.nii.gz{options}")
    assert_close(result.data, corrected(epi, hertz, **encoding))


def test_a_dry_run_and_info_say_what_the_sidecar_gave(cli, epi, hertz):
    words = "along j- with a readout of 0.04 s"
    assert words in cli("apply", "epi.nii.gz", "o.nii", "-t", "fieldmap:hz.nii.gz", "--dry-run").stdout
    assert words in cli("info", "fieldmap:hz.nii.gz,source=epi.nii.gz").stdout
    assert "needs the scan's pe= and readout=" in cli("info", "fieldmap:hz.nii.gz").stdout


@pytest.mark.slow
def test_each_input_of_a_batch_has_its_own_sidecar_and_resuming_watches_it(epi, hertz):
    saved(epi, "other.nii.gz")
    for direction, axis in (("i", 0), ("k", 2)):
        Path("other.json").write_text(
            json.dumps(SIDECAR | {"PhaseEncodingDirection": direction}, indent=axis)
        )
        warpcli.batch(
            ["epi.nii.gz", "other.nii.gz"], "fieldmap:hz.nii.gz", out_dir="out", resume=True, jobs=1
        )
        assert_close(nib.load("out/epi.nii.gz").get_fdata(), corrected(epi, hertz))
        assert_close(nib.load("out/other.nii.gz").get_fdata(), corrected(epi, hertz, axis=axis, seconds=0.04))


def test_modulate_is_the_true_determinant_under_rotation(engine, rng):
    scan, turn = nifti(np.ones((9, 11, 10), np.float32), random_affine(rng, (9, 11, 10))), random_matrix(rng)
    slope, wide = np.array([2.0, -3, 1]), np.diag([9.0, 9, 9, 1]) @ random_affine(rng, (9, 9, 9))
    hertz = nifti(world_points((9, 9, 9), wide) @ slope, wide)
    chain = [Transform("world", turn), Transform("fieldmap", hertz, pe="i", readout=0.03, modulate=True)]
    result = warpcli.apply(scan, chain, padding="border", **engine)
    assert_close(result.data, np.full(scan.shape, 1 + 0.03 * slope @ turn[:3, :3] @ scan.affine[:3, 0]))


def test_modulate_differs_by_frame_and_leaves_out_the_links_that_follow(rng):
    series = nifti(np.ones((9, 11, 10, 3), np.float32), random_affine(rng, (9, 11, 10)))
    motion = np.stack([random_matrix(rng) for _ in range(3)])
    slope, wide = np.array([2.0, -3, 1]), np.diag([9.0, 9, 9, 1]) @ random_affine(rng, (9, 9, 9))
    link = Transform(
        "fieldmap", nifti(world_points((9, 9, 9), wide) @ slope, wide), pe="k", readout=0.03, modulate=True
    )
    result = warpcli.apply(series, [Transform("world", motion), link, "scale:1.3"], padding="border")
    factors = 1 + 0.03 * slope @ motion[:, :3, :3] @ series.affine[:3, 2]
    assert_close(result.data, np.broadcast_to(factors, series.shape))


def test_points_move_out_of_the_scan_and_back_into_it(engine, rng, epi, hertz):
    matrix, points = random_matrix(rng), rng.uniform(-5, 5, (20, 3))
    seen = move(epi.affine, voxels_read(epi, hertz, points, np.linalg.inv(matrix)))
    chain = [Transform("world", matrix), "fieldmap:hz.nii.gz"]
    assert_close(warpcli.points(seen, chain, source="epi.nii.gz", **engine).data, points, 5e-3)
    back = ["fieldmap:hz.nii.gz,invert", Transform("world", matrix, invert=True)]
    assert_close(warpcli.points(points, back, target="epi.nii.gz", **engine).data, seen)


def test_inverted_it_distorts_an_image_onto_the_reference_or_its_own_grid(rng, epi, hertz):
    wide = np.diag([9.0, 9, 9, 1]) @ random_affine(rng, (9, 9, 9))
    ramps = nifti(world_points((9, 9, 9), wide), wide)
    read = warpcli.apply(ramps, "fieldmap:hz.nii.gz,invert", reference="epi.nii.gz").data
    assert_close(voxels_read(epi, hertz, read), indices(epi.shape), 2e-3)
    assert_close(warpcli.apply("epi.nii.gz", "fieldmap:hz.nii.gz,invert").data, volume_at(epi, read), 2e-3)


def test_convert_writes_the_shifts_as_a_field(epi, hertz):
    warpcli.convert("shifts.nii", "fieldmap:hz.nii.gz", to="pixel", source="epi.nii.gz")
    read = voxels_read(epi, hertz, world_points(epi.shape, epi.affine))
    assert_close(nib.load("shifts.nii").get_fdata().reshape(read.shape), read - indices(epi.shape))


def test_a_jacobian_does_not_take_its_own_grid_for_the_scans(refused, epi, hertz):
    refused("jacobian j.nii -t fieldmap:hz.nii.gz,pe=j,readout=0.03 -r hz.nii.gz", "with --source")


def test_it_hands_the_scans_grid_on_to_a_flirt_matrix(rng, epi, hertz):
    np.savetxt("identity.mat", np.eye(4))
    result = warpcli.apply("epi.nii.gz", ["fieldmap:hz.nii.gz", "fsl:identity.mat"], reference=epi)
    assert_close(result.data, corrected(epi, hertz))


def test_a_tensor_goes_through_it_under_autograd(rng, hertz):
    image, link = torch.rand(1, 1, 5, 6, 7), "fieldmap:hz.nii.gz,pe=j,readout=0.03"
    expected = warpcli.nn.warp(image, link).numpy()
    assert_close(warpcli.nn.warp(image.requires_grad_(), link).detach().numpy(), expected)


def test_the_sample_scan_is_straightened(sample_data):
    folder = sample_data / "subjects" / "sub-01"
    truth, seen = nib.load(folder / "bold.nii.gz").dataobj[..., 0], nib.load(folder / "sbref.nii.gz")
    result = warpcli.apply(folder / "sbref.nii.gz", f"fieldmap:{folder}/fieldmap.nii.gz", strict=True)
    assert np.square(result.data - 1.0 * truth).mean() < np.square(seen.get_fdata() - truth).mean() / 4


def test_a_map_that_lies_elsewhere_draws_a_warning(epi, hertz):
    affine = hertz.affine.copy()
    affine[:3, 3] += 200
    with pytest.raises(InputError, match="does not overlap"):
        warpcli.apply("epi.nii.gz", Transform("fieldmap", nifti(hertz.get_fdata(), affine)), strict=True)


@pytest.mark.parametrize(
    ("links", "files", "words"),
    [
        ("-t world:warp.nii -t fieldmap:hz.nii.gz", {}, "Only linear links may come before"),
        ("-t fieldmap:hz.nii.gz,invert -t world:warp.nii -r epi.nii.gz", {}, "may come after"),
        ("-t fieldmap:hz.nii.gz -t fieldmap:hz.nii.gz", {}, "Only linear links"),
        ("-t rotate:9 -t fieldmap:hz.nii.gz,invert,pe=j,readout=0.1", {}, "Name the scan with -r"),
        ("-t fieldmap:warp.nii", {}, "one real number"),
        ("-t fieldmap:bare.npy", {}, "where it lies"),
        ("-t fieldmap:1,2", {}, "where it lies"),
        ("-t fieldmap:hz.nii.gz,pe=y", {}, "pe cannot be 'y'"),
        ("-t fieldmap:hz.nii.gz,readout=35", {}, "not in ms"),
        ("-t fieldmap:hz.nii.gz,readout=nan", {}, "in seconds"),
        ("-t fieldmap:hz.nii.gz,velocity", {}, "means nothing"),
        ("-t fieldmap:hz.nii.gz", {"epi.json": '{"TotalReadoutTime": 0.04}'}, "no PhaseEncodingDirection"),
        ("-t fieldmap:hz.nii.gz,pe=j", {"epi.json": '{"TotalReadoutTime": true}'}, "TotalReadoutTime in"),
        ("-t fieldmap:hz.nii.gz,readout=0.1", {"epi.json": '{"PhaseEncodingDirection": []}'}, "one of i, i-"),
        ("-t fieldmap:hz.nii.gz", {"epi.json": "[1]"}, "BIDS sidecar"),
        ("-t fieldmap:hz.nii.gz", {"epi.json": "{"}, "BIDS sidecar"),
        ("-t fieldmap:hz.nii.gz", {"hz.json": '{"Units": "rad/s"}'}, "read in Hz"),
        ("-t fieldmap:hz.nii.gz,invert -r hz.nii.gz", {}, "no sidecar hz.json"),
        ("-t world:two.npy -t fieldmap:hz.nii.gz", {}, "two.npy"),
    ],
)
def test_what_would_be_a_guess_is_refused(refused, rng, epi, hertz, links, files, words):
    saved(nifti(smooth_field(rng, epi.shape), epi.affine), "warp.nii")
    np.save("bare.npy", hertz.get_fdata())
    np.save("two.npy", np.stack([np.eye(4)] * 2))
    for name, text in files.items():
        Path(name).write_text(text)
    refused(f"apply epi.nii.gz out.nii {links}", words)


def test_a_sidecars_direction_beside_dicom_warns_since_it_is_for_the_converted_copy():
    write_series("epi")
    Path("epi.json").write_text(json.dumps(SIDECAR))
    saved(nifti(np.ones((10, 12, 5), np.float32), ras_from_index()), "hz.nii")
    with pytest.raises(InputError, match=r"epi\.json.*dcm2niix.*pe="):
        warpcli.apply("epi", "fieldmap:hz.nii", strict=True)
    assert not warpcli.apply("epi", "fieldmap:hz.nii,pe=j").warnings
