"""`identify`, on images that SciPy moved and transforms that numpy wrote, and the score behind it."""

import json
import shlex

import numpy as np
import pytest
from helpers import homogeneous, indices, move, nifti, random_affine, saved, scipy_at, volume_at, world_points
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import warpcli
from warpcli import InputError
from warpcli.analysis.alignment import alignment
from warpcli.io.image_files import open_image

pytestmark = pytest.mark.filterwarnings("error")

PULL = homogeneous(Rotation.from_euler("xyz", (9, -6, 12), degrees=True).as_matrix(), (3, -4, 2))
FLAT_PULL = homogeneous([[0.95, 0.2], [-0.15, 1.05]], (-5, 9))
inv = np.linalg.inv


def texture(rng, shape, sigma=2):
    values = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return (values / values.std()).astype(np.float32)


def fsl_from_world(image):
    scale = np.diag([*image.header.get_zooms(), 1])
    if np.linalg.det(image.affine) > 0:
        scale[0] = -scale[0, 0], 0, 0, scale[0, 0] * (image.shape[0] - 1)
    return scale @ inv(image.affine)


def normalised(sizes, align_corners):
    scale = 2 / (np.array(sizes) - align_corners)
    return homogeneous(np.diag(scale), -scale * (np.array(sizes) - 1) / 2)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def volumes(rng):
    """Oblique, of opposite hands, and with contrasts that do not correlate."""
    moving = nifti(texture(rng, (30, 34, 32)), random_affine(rng, (30, 34, 32), 1))
    affine = random_affine(rng, (26, 28, 24), -1)
    fixed = nifti(np.abs(volume_at(moving, move(PULL, world_points((26, 28, 24), affine)))), affine)
    saved(moving, "moving.nii")
    saved(fixed, "fixed.nii")
    return moving, fixed


@pytest.fixture
def pictures(rng):
    """Each as `[x, y]`."""
    moving = texture(rng, (90, 70)) * 35 + 128
    fixed = 255 - scipy_at(moving, move(FLAT_PULL, indices((80, 64))))
    for name, values in (("moving.png", moving), ("fixed.png", fixed)):
        Image.fromarray(values.T.clip(0, 255).astype(np.uint8)).convert("RGB").save(name)
    return moving, fixed


def identified(file, source="moving.nii", target="fixed.nii", **options):
    return warpcli.identify(file, source=source, target=target, **options).details


def sure_of(*arguments, **options):
    found = identified(*arguments, **options)
    assert found["confident"], found
    return found["candidates"][0]


@pytest.mark.slow
def test_a_flirt_matrix_is_found_on_each_engine(volumes, engine):
    moving, fixed = volumes
    np.savetxt("m.txt", fsl_from_world(fixed) @ inv(PULL) @ inv(fsl_from_world(moving)))
    assert sure_of("m.txt", **engine)["transform"] == "fsl:m.txt,source=moving.nii,target=fixed.nii"


@pytest.mark.slow
def test_the_text_of_an_inverted_reading_gives_apply_the_target(volumes):
    moving, fixed = volumes
    np.savetxt("m.txt", fsl_from_world(moving) @ PULL @ inv(fsl_from_world(fixed)))
    text = sure_of("m.txt")["transform"]
    assert text == "fsl:m.txt,invert,source=fixed.nii,target=moving.nii"
    warped = warpcli.apply("moving.nii", text, reference="fixed.nii")
    np.testing.assert_allclose(np.abs(warped.data), fixed.get_fdata(), atol=1e-3)


@pytest.mark.slow
def test_readings_that_give_one_map_are_one_candidate(volumes):
    np.savetxt("m.txt", PULL)
    best = sure_of("m.txt")
    assert (best["transform"], best["same_as"]) == ("niftyreg:m.txt", ["mrtrix:m.txt", "world:m.txt,invert"])


@pytest.mark.slow
def test_a_matrix_and_images_in_memory_need_no_file(volumes):
    moving, fixed = volumes
    reverse = np.eye(4)[[2, 1, 0, 3]]
    matrix = reverse @ inv(fixed.affine) @ inv(PULL) @ moving.affine @ reverse
    assert sure_of(matrix, moving, fixed)["transform"] == "pixel:<ndarray>,order=zyx"


@pytest.mark.slow
@pytest.mark.parametrize(("reading", "swapped"), [("mrtrix:f.nii", True), ("fsl:f.nii,absolute", False)])
def test_an_unmarked_field_is_found_in_either_direction_without_a_warning(volumes, reading, swapped):
    moving, fixed = volumes
    points = world_points(fixed.shape, fixed.affine)
    fields = {
        "mrtrix:f.nii": move(PULL, points),
        "fsl:f.nii,absolute": move(fsl_from_world(moving) @ PULL, points),
    }
    saved(nifti(fields[reading].astype(np.float32), fixed.affine), "f.nii")
    images = ["moving.nii", "fixed.nii"][:: -1 if swapped else 1]
    text = sure_of("f.nii", *images, strict=True)["transform"]
    assert (",invert" in text) == swapped
    assert text.replace(",invert", "").partition(",source=")[0] == reading


def test_a_file_that_says_what_it_is_still_has_two_directions(sample_data):
    subject = sample_data / "subjects" / "sub-02"
    file = subject / "0GenericAffine.mat"
    found = identified(file, sample_data / "template.nii.gz", subject / "T1w.nii.gz")
    assert found["confident"]
    assert [each["transform"] for each in found["candidates"]] == [f"itk:{file},invert", f"itk:{file}"]


def test_motion_is_judged_on_a_frame_that_moved(sample_data):
    subject = sample_data / "subjects" / "sub-01"
    best = sure_of(subject / "motion.txt", subject / "bold.nii.gz", subject / "bold.nii.gz")
    assert best["transform"] == f"itk:{subject / 'motion.txt'}"


@pytest.mark.slow
def test_a_flow_stored_as_rows_and_columns_is_found(pictures):
    points = indices((80, 64))
    np.save("flow.npy", (move(FLAT_PULL, points) - points).T[::-1])
    text = sure_of("flow.npy", "moving.png", "fixed.png")["transform"]
    assert text == "pixel:flow.npy,source=moving.png,target=fixed.png,order=zyx"


@pytest.mark.slow
@pytest.mark.parametrize("align_corners", [False, True])
def test_align_corners_is_named_beside_the_text(cli, rng, align_corners):
    # Where the sizes differ this much, the two settings are pixels apart.
    moving, theta = texture(rng, (24, 20), 1), homogeneous([[0.8, 0.2], [-0.2, 0.8]], (0.1, 0))
    pull = inv(normalised((24, 20), align_corners)) @ theta @ normalised((90, 80), align_corners)
    np.save("moving.npy", moving.T)
    np.save("fixed.npy", scipy_at(moving, move(pull, indices((90, 80)))).T)
    np.savetxt("t.txt", theta[:2])
    result = cli("identify", "t.txt", "--source", "moving.npy", "--target", "fixed.npy")
    use = "Use: -t theta:t.txt,source=moving.npy,target=fixed.npy" + " --align-corners" * align_corners
    assert result.stdout.splitlines()[-1] == use


@pytest.mark.slow
def test_the_printed_text_survives_a_shell_and_json_is_ranked(cli, pictures):
    np.savetxt("it's a matrix.txt", inv(FLAT_PULL)[:2])
    words = "identify", "it's a matrix.txt", "--source", "moving.png", "--target", "fixed.png"
    use = shlex.split(cli(*words).stdout.splitlines()[-1])[1:]
    assert cli("apply", "moving.png", "out.png", *use).exit_code == 0
    result = np.asarray(Image.open("out.png"))[20:40, 20:60, 0].T
    np.testing.assert_allclose(result, 255 - pictures[1][20:60, 20:40], atol=2)
    candidates = json.loads(cli(*words, "--json").stdout)["candidates"]
    assert candidates[0]["transform"] == use[1]
    scores = [each["score"] for each in candidates]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.slow
def test_the_transform_tells_a_stack_from_channels_and_nan_is_background(rng):
    moving = texture(rng, (24, 26, 28))
    fixed = scipy_at(moving, move(PULL, indices(moving.shape)), fill=np.nan)
    np.save("m.npy", inv(PULL))
    assert sure_of("m.npy", moving.T, fixed.T)["transform"] == "pixel:m.npy"


def test_a_crop_wins_over_readings_that_cover_the_whole_target(rng):
    whole = texture(rng, (200, 180), 4)
    np.savetxt("m.txt", [[1, 0, 120], [0, 1, 30]])
    assert sure_of("m.txt", whole[120:170, 30:90].T, whole.T)["transform"] == "pixel:m.txt"


@pytest.mark.slow
@pytest.mark.parametrize("shift", [3, 55])
def test_a_matrix_from_another_registration_is_never_vouched_for(volumes, shift):
    np.savetxt("m.txt", PULL @ homogeneous(np.eye(3), (shift, 0, 0)))
    found = identified("m.txt")
    assert not found["confident"]
    assert "no reading lines the images up" in found["doubt"]


@pytest.mark.slow
def test_images_that_already_line_up_leave_it_unsure(volumes):
    np.savetxt("m.txt", homogeneous(np.eye(3), (0.01, 0, 0)))
    found = identified("m.txt", "moving.nii", "moving.nii")
    assert not found["confident"]
    assert "no transform at all" in found["doubt"]


def test_two_readings_that_fit_alike_leave_it_unsure(cli, rng):
    # A picture that repeats every 40 pixels looks the same 20 to the left as 20 to the right.
    moving = np.tile(texture(rng, (60, 40)), (1, 4))
    np.save("moving.npy", moving)
    np.save("fixed.npy", np.roll(moving, 20, axis=1))
    result = cli("identify", "1,0,20;0,1,0", "--source", "moving.npy", "--target", "fixed.npy")
    assert result.exit_code == 0
    assert "too much alike" in result.stdout
    assert "Use:" not in result.stdout


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(PULL.T, "Is it transposed"), (FLAT_PULL, "dimensions differ"), (np.ones((2, 5)), "has the shape 2x5")],
)
def test_a_file_that_no_format_reads_is_refused_with_the_reason(volumes, matrix, message):
    np.savetxt("m.txt", matrix)
    with pytest.raises(InputError, match=message):
        identified("m.txt")


def test_missing_and_blank_images_are_refused(volumes):
    np.savetxt("m.txt", PULL)
    with pytest.raises(InputError, match="--target"):
        identified("m.txt", target=None)
    with pytest.raises(InputError, match="blank"):
        identified("m.txt", target=nifti(np.zeros((9, 9, 9), np.float32), np.eye(4)))


def test_the_refusal_of_a_bare_matrix_points_to_identify(cli, volumes):
    np.savetxt("m.txt", PULL)
    result = cli("apply", "moving.nii", "out.nii", "-t", "m.txt")
    assert result.exit_code == 2
    assert "warpcli identify m.txt --source" in result.stderr


def test_alignment_runs_from_unrelated_to_identical_in_any_contrast(rng):
    a, other = rng.random((2, 120, 100))
    sliver = np.where(np.arange(100) < 10, a, np.nan)
    scores = [alignment(open_image(b), open_image(a)) for b in (a, 5 - 3 * a, sliver, other, a * 0)]
    assert scores == pytest.approx([1, 1, 0.1, 0, 0], abs=0.01)


def test_alignment_means_nothing_against_a_flat_reference_or_another_size(rng):
    a = rng.random((40, 30))
    assert alignment(open_image(a), open_image(a * 0)) is None
    assert alignment(open_image(a), open_image(a.T)) is None
