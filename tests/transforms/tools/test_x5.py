"""X5 in both layouts, written by nitransforms and fslpy and judged by their own maps."""

import shutil

import h5py
import nitransforms as nt
import numpy as np
import pytest
from fsl.data.image import Image
from fsl.transform import nonlinear, x5
from helpers import (
    STORED_FILES,
    assert_close,
    homogeneous,
    move,
    nifti,
    random_matrix,
    random_volume,
    smooth_field,
    volume_at,
    world_points,
)

import warpcli
from warpcli import InputError

STORED = STORED_FILES / "x5"
CHAIN, FIELD = "nitransforms_chain.x5", "/TransformGroup/0"


@pytest.fixture(params=[1, -1])
def pair(request, rng):
    return random_volume(rng, (10, 12, 11), request.param), random_volume(rng, (7, 9, 8), -request.param)


def points_of(image):
    return world_points(image.shape, image.affine)


def mapped(transform, image):
    return transform.map(points_of(image).reshape(-1, 3)).reshape(*image.shape, 3)


def vectors_on(rng, fixed, absolute):
    return nifti(smooth_field(rng, fixed.shape) + absolute * points_of(fixed), fixed.affine)


def test_nitransforms_matrix_pulls_and_lends_its_domain(engine, rng, tmp_path, pair):
    moving, fixed = pair
    affine = nt.Affine(random_matrix(rng), reference=fixed)
    affine.to_filename(tmp_path / "a.x5")
    result = warpcli.apply(moving, [tmp_path / "a.x5"], **engine)
    assert_close(result.data, volume_at(moving, mapped(affine, fixed)))
    assert_close(result.affine, fixed.affine)


def test_nitransforms_matrices_serve_a_frame_each(rng, tmp_path):
    moving, matrices = random_volume(rng), [random_matrix(rng) for _ in range(3)]
    nt.LinearTransformsMapping(matrices, reference=moving).to_filename(tmp_path / "motion.x5")
    series = nifti(np.stack([moving.get_fdata()] * 3, -1), moving.affine)
    expected = np.stack([volume_at(moving, move(matrix, points_of(moving))) for matrix in matrices], -1)
    assert_close(warpcli.apply(series, [tmp_path / "motion.x5"]).data, expected)


@pytest.mark.parametrize("absolute", [False, True])
def test_a_point_meets_the_first_entry_of_a_chain_first(engine, rng, tmp_path, pair, absolute):
    moving, fixed = pair
    field = nt.DenseFieldTransform(vectors_on(rng, fixed, absolute), is_deltas=not absolute)
    chain = nt.TransformChain([field, *(nt.Affine(random_matrix(rng), reference=moving) for _ in "ab")])
    chain.to_filename(tmp_path / "chain.x5")
    result = warpcli.apply(moving, [tmp_path / "chain.x5"], **engine)
    assert_close(result.data, volume_at(moving, mapped(chain, fixed)))


def test_past_its_last_node_nitransforms_field_moves_nothing(rng, pair):
    moving, _ = pair
    field, affine = nt.TransformChain.from_filename(STORED / CHAIN).transforms
    slab = nifti(np.zeros((1, 7, 6)), field.reference.affine @ homogeneous(np.eye(3), (-0.25, 0, 0)))
    result = warpcli.apply(moving, [STORED / CHAIN], reference=slab)
    assert_close(result.data, volume_at(moving, mapped(nt.TransformChain([field, affine]), slab)))


def test_among_several_chains_key_must_pick_one(rng, tmp_path):
    moving, path = random_volume(rng), tmp_path / "chains.x5"
    chains = [nt.TransformChain([nt.Affine(random_matrix(rng), reference=moving)]) for _ in "ab"]
    for chain in chains:
        chain.to_filename(path)
    with pytest.raises(InputError, match="key="):
        warpcli.apply(moving, [path])
    assert_close(warpcli.apply(moving, [f"{path},key=1"]).data, volume_at(moving, mapped(chains[1], moving)))


@pytest.mark.parametrize("invert", [False, True])
def test_fslpys_matrix_pushes_and_lends_either_grid(engine, rng, tmp_path, pair, invert):
    matrix, path = random_matrix(rng), tmp_path / "a.x5"
    x5.writeLinearX5(path, matrix, *map(Image, pair))
    start, end = pair[::-1] if invert else pair
    result = warpcli.apply(start, [warpcli.Transform(None, path, invert=invert)], **engine)
    pull = matrix if invert else np.linalg.inv(matrix)
    assert_close(result.data, volume_at(start, move(pull, points_of(end))))


@pytest.mark.parametrize("kind", ["relative", "absolute"])
def test_fslpys_field_applies_as_in_fslpy(engine, rng, tmp_path, pair, kind):
    moving, fixed = pair
    spaces = {"srcSpace": "world", "refSpace": "world", "defType": kind}
    field = nonlinear.DeformationField(
        vectors_on(rng, fixed, kind == "absolute"), *map(Image, pair), **spaces
    )
    x5.writeNonLinearX5(tmp_path / "warp.x5", field)
    expected = nonlinear.applyDeformation(Image(moving), field, order=1, mode="grid-constant", cval=0)
    assert_close(warpcli.apply(moving, [tmp_path / "warp.x5"], **engine).data, expected)


@pytest.mark.parametrize(
    ("name", "group", "key", "value", "words"),
    [
        (CHAIN, FIELD, "SubType", "bspline", "SubType .* 'bspline'"),
        (CHAIN, FIELD, "Representation", "velocities", "'velocities'"),
        (CHAIN, FIELD, "Type", "composite", "'composite'"),
        (CHAIN, "/", "Version", 2, "Version"),
        (CHAIN, FIELD, "Domain", None, "Domain .* 5x7x6"),
        (CHAIN, FIELD, "Domain/Size", [5, 6, 7], "Domain .* 5x7x6"),
        (CHAIN, FIELD, "Transform", np.zeros((5, 7, 2)), "X,Y,Z,3"),
        (CHAIN, "/", "TransformChain/0", "0/7", "TransformGroup/7 .* missing"),
        (CHAIN, "/", "TransformChain", None, "which entry"),
        ("nitransforms_linear.x5", FIELD, "Transform", np.diag([1.0, 1, 0, 1]), "singular"),
        ("nitransforms_linear.x5", FIELD, "Transform", np.full((4, 4), np.nan), "NaN"),
        ("fslpy_linear.x5", "/A", "Size", [4, 0, 4], "A/Size"),
        ("fslpy_linear.x5", "/Transform", "Matrix", "text", "no numbers"),
        ("fslpy_field.x5", "/Transform", "SubType", "coefficient", "'coefficient'"),
    ],
)
def test_what_is_not_read_is_refused_by_its_key(rng, tmp_path, name, group, key, value, words):
    path = shutil.copy(STORED / name, tmp_path)
    with h5py.File(path, "r+") as file:
        holder = file[group].attrs if key in file[group].attrs else file[group]
        del holder[key]
        if value is not None:
            holder[key] = value
    with pytest.raises(InputError, match=words):
        warpcli.apply(random_volume(rng), [path])


def test_a_size_that_is_only_claimed_is_refused(rng, tmp_path):
    path = shutil.copy(STORED / "fslpy_field.x5", tmp_path)
    with h5py.File(path, "r+") as file:
        del file["Transform/Matrix"]
        file.create_dataset("Transform/Matrix", (9000, 9000, 9000, 3), "f4", chunks=True)
    with pytest.raises(InputError, match="not stored"):
        warpcli.apply(random_volume(rng), [path])


@pytest.mark.parametrize(
    ("mark", "offset", "damage", "words"),
    [(b"GCOL", 16, bytes(16), "strings are damaged"), (b"Version\0", 9, b"\x2f", "Version")],
    ids=["endless-heap", "unknown-string-type"],
)
def test_damage_that_would_hang_or_crash_hdf5_is_refused(rng, tmp_path, mark, offset, damage, words):
    content = bytearray((STORED / "fslpy_linear.x5").read_bytes())
    at = content.index(mark) + offset
    content[at : at + len(damage)] = damage
    (tmp_path / "damaged.x5").write_bytes(content)
    with pytest.raises(InputError, match=words):
        warpcli.apply(random_volume(rng), [f"x5:{tmp_path / 'damaged.x5'}"])


@pytest.mark.parametrize("count", [1, 3])
def test_nitransforms_reads_the_matrices_written(rng, tmp_path, count):
    fixed, path = random_volume(rng), tmp_path / "out.x5"
    matrices = np.squeeze([random_matrix(rng) for _ in range(count)])
    warpcli.convert(path, [warpcli.Transform("world", matrices)], to="x5", target=fixed)
    read = nt.linear.load(path, fmt="X5")
    assert_close(read.matrix, np.linalg.inv(matrices), 1e-12)
    assert_close(read.reference.affine, fixed.affine)


def test_a_matrix_is_written_and_read_back_with_no_grid(rng, tmp_path):
    moving, matrix, path = random_volume(rng), random_matrix(rng), tmp_path / "out.x5"
    warpcli.convert(path, [warpcli.Transform("world", np.linalg.inv(matrix))], to="x5")
    assert_close(warpcli.apply(moving, [path]).data, volume_at(moving, move(matrix, points_of(moving))))


@pytest.mark.parametrize("absolute", [False, True])
def test_nitransforms_and_warpcli_read_the_field_written(rng, tmp_path, pair, absolute):
    (moving, fixed), matrix, path = pair, random_matrix(rng), tmp_path / "out.x5"
    chain = [warpcli.Transform("world", np.linalg.inv(matrix))]
    warpcli.convert(path, chain, to="x5", target=fixed, field=True, absolute=absolute)
    read, expected = nt.nonlinear.load(path), move(matrix, points_of(fixed))
    assert read.is_deltas != absolute
    assert_close(mapped(read, fixed), expected)
    assert_close(warpcli.apply(moving, [path]).data, volume_at(moving, expected))
