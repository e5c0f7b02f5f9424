"""GIFTI and FreeSurfer surfaces. `tests/stored/points/make.py` has Workbench's part."""

import re
import struct

import nibabel as nib
import numpy as np
import pytest
from helpers import PROJECT, assert_close, homogeneous, move, nifti, saved, world_points
from point_files import MOTION, TRIANGLES, VERTICES, made, transform_file, write_gifti

import warpcli

STORED = PROJECT / "tests/stored/points"
MIRROR = np.diag([-1.0, 1, 1, 1])


def mesh(path):
    return (
        nib.load(path).agg_data(("pointset", "triangle"))
        if ".gii" in path.name
        else nib.freesurfer.read_geometry(path)
    )


def volume_within(vertices, triangles):
    """Negative if the normals point in."""
    return np.linalg.det(vertices[triangles].astype(float)).sum() / 6


def test_a_field_moves_a_surface_as_workbench_does(engine, tmp_path):
    field = f"mrtrix:{STORED / 'warp.nii.gz'},invert"
    warpcli.points(STORED / "left.surf.gii", field, output := tmp_path / "a.surf.gii", strict=True, **engine)
    for ours, theirs in zip(mesh(output), mesh(STORED / "by_warp.surf.gii"), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("stored", ["sampled.func.gii", "reread.func.gii"])
def test_a_series_is_sampled_as_workbench_does_and_reads(stored, engine, tmp_path):
    output = tmp_path / "a.func.gii"
    warpcli.sample(STORED / "series.nii.gz", STORED / "left.surf.gii", output=output, strict=True, **engine)
    ours, theirs = nib.load(output), nib.load(STORED / stored)
    assert_close(np.array(ours.agg_data()), np.array(theirs.agg_data()))
    assert (
        ours.meta["AnatomicalStructurePrimary"] == theirs.meta["AnatomicalStructurePrimary"] == "CortexLeft"
    )


def test_workbench_finds_a_mirrored_surfaces_normals_pointing_out(tmp_path):
    warpcli.points(STORED / "left.surf.gii", transform_file(tmp_path, MIRROR), output := tmp_path / "a.gii")
    vertices, triangles = mesh(output)
    normals = np.transpose(nib.load(STORED / "reread_normals.func.gii").agg_data())
    a, b, c = vertices[triangles].swapaxes(0, 1)
    assert (np.sum(np.cross(b - a, c - a) * normals[triangles[:, 0]], axis=1) > 0).all()
    assert (np.sum(normals * (vertices - vertices.mean(0)), axis=1) > 0).all()


@pytest.mark.parametrize("name", ["a.surf.gii", "lh.pial"])
@pytest.mark.parametrize("links", ["", "m", "mm", "f", "i", "mf"])
def test_normals_point_out_however_a_chain_mirrors(name, links, engine, tmp_path):
    grid = homogeneous(np.eye(3) * 10, -30)
    field = saved(nifti(move(MIRROR, world_points((7, 7, 7), grid)), grid), tmp_path / "mirror.nii")
    named = {"m": transform_file(tmp_path, MIRROR), "f": f"mrtrix:{field}", "i": f"mrtrix:{field},invert"}
    chain = ["translate:1,0,0", *(named[link] for link in links)]
    warpcli.points(made(tmp_path, name), chain, output := tmp_path / f"out-{name}", **engine)
    assert_close(volume_within(*mesh(output)), volume_within(VERTICES, TRIANGLES), 0.1)
    assert np.array_equal(mesh(output)[1], TRIANGLES) == (len(links) % 2 == 0)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.gii", {"encoding": "ASCII"}), ("a.gii", {"encoding": "B64BIN", "ordering": "F"}), ("a.gii.gz", {})],
)
def test_every_encoding_gives_the_same_surface(name, options, tmp_path):
    write_gifti(tmp_path / name, **options)
    vertices, triangles = mesh(
        warpcli.points(tmp_path / name, transform_file(tmp_path), tmp_path / f"b{name}").output
    )
    assert_close(vertices, move(MOTION, VERTICES))
    assert np.array_equal(triangles, TRIANGLES)


def test_external_data_comes_inside_and_is_refused_if_short(refused, tmp_path):
    text = made(tmp_path, "a.surf.gii").read_text().replace("GZipBase64Binary", "ExternalFileBinary", 1)
    (tmp_path / "a.surf.gii").write_text(text := text.replace('FileName=""', 'FileName="a.dat"', 1))
    VERTICES.astype("<f4").tofile(tmp_path / "a.dat")
    result = warpcli.points("a.surf.gii", "translate:1,2,3", tmp_path / "out" / "b.surf.gii")
    assert_close(mesh(result.output)[0], np.add(VERTICES, (1, 2, 3)))
    (tmp_path / "a.surf.gii").write_text(text.replace('Dim0="6"', 'Dim0="60000000000"'))
    refused("points a.surf.gii b.surf.gii -t translate:1,2,3", "too few bytes")


def test_all_of_a_giftis_coordinate_systems_are_kept(tmp_path):
    text = made(tmp_path, "a.surf.gii").read_text()
    system = re.search(r"<(CoordinateSystemTransformMatrix)>.*?</\1>", text, re.DOTALL)[0]
    other = system.replace("1.000000", "1.23456789")
    (tmp_path / "a.surf.gii").write_text(text.replace(system, other + system, 1))
    result = warpcli.points(tmp_path / "a.surf.gii", "translate:1,2,3", tmp_path / "b.surf.gii")
    assert other + system in result.output.read_text()


def test_freesurfers_offset_in_a_gifti_is_not_added_but_warned_of(tmp_path):
    write_gifti(tmp_path / "a.gii", {"VolGeomC_R": "0.000", "VolGeomC_A": "18.5", "VolGeomC_S": "0"})
    result = warpcli.points(tmp_path / "a.gii", transform_file(tmp_path))
    assert_close(result.data, move(MOTION, VERTICES))
    assert "VolGeomC of 0, 18.5, 0" in result.warnings[0]


def test_a_freesurfer_surface_changes_in_nothing_but_its_vertices(tmp_path):
    before = made(tmp_path, "lh.pial").read_bytes()
    after = warpcli.points(tmp_path / "lh.pial", "translate:1,2,3", tmp_path / "lh.moved").output.read_bytes()
    assert (before[:27], before[27 + 72 :]) == (after[:27], after[27 + 72 :])


def test_a_freesurfer_surface_may_say_that_it_is_in_scanner_ras(tmp_path):
    path = made(tmp_path, "lh.pial")
    stored = mesh(path)[0]
    path.write_bytes(path.read_bytes().replace(struct.pack(">3i", 2, 0, 20), struct.pack(">3i", 2, 1, 20)))
    assert_close(warpcli.points(path, transform_file(tmp_path)).data, move(MOTION, stored))


def test_a_freesurfer_surface_that_cannot_be_placed_or_held_is_refused(refused, tmp_path):
    raw = made(tmp_path, "lh.pial").read_bytes()
    for damaged, words in {
        raw[: 27 + 72 + 96]: "no valid footer",
        raw.replace(b"valid = 1", b"valid = 0"): "no valid footer",
        raw[:19] + b"\x7f" + raw[20:]: "vertices and 8 triangles need",
        b"\xff\xff\xff" + raw[3:]: "not a FreeSurfer surface of triangles",
    }.items():
        (tmp_path / "lh.pial").write_bytes(damaged)
        refused("points lh.pial lh.moved -t translate:1,2,3", words)


def test_values_at_vertices_need_a_surface_and_take_its_side(refused, tmp_path):
    saved(nifti(np.full((9, 9, 9), 7, np.int16), homogeneous(np.eye(3) * 5, -20)), tmp_path / "a.nii")
    result = warpcli.sample(
        "a.nii", made(tmp_path, "lh.pial"), output="a.func.gii", interp="nearest", column="<&"
    )
    written = nib.load(result.output)
    assert (written.agg_data().tolist(), written.darrays[0].meta["Name"]) == ([7] * 6, "<&")
    assert written.meta["AnatomicalStructurePrimary"] == "CortexLeft"
    made(tmp_path, "a.tck")
    refused("sample a.nii a.tck b.func.gii", "is no surface")
    refused("points a.func.gii b.gii -t translate:1,2,3", "0 arrays of vertices")


def test_the_sample_surface_is_a_sphere_in_the_template(sample_data):
    subject = sample_data / "subjects/sub-01"
    moved = warpcli.points(
        subject / "ball.surf.gii", [subject / "0GenericAffine.mat", subject / "1Warp.nii.gz"]
    )
    assert_close(np.linalg.norm(moved.data - (33, -2, 20), axis=1), np.full(400, 6.0), 0.06)


def test_info_describes_values_at_vertices(tmp_path):
    arrays = [nib.gifti.GiftiDataArray(np.zeros(7, np.float32)) for _ in range(2)]
    meta = nib.gifti.GiftiMetaData(AnatomicalStructurePrimary="CortexRight")
    nib.save(nib.GiftiImage(darrays=arrays, meta=meta), tmp_path / "a.func.gii")
    (told,) = warpcli.info(tmp_path / "a.func.gii").details["files"]
    assert (told["vertices"], told["arrays"], told["structure"]) == (7, 2, "CortexRight")
