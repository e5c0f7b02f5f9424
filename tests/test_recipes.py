"""Each recipe of the manual runs in a shell as it is written, under --strict, and gives the right result.

The answers are the formulas from which sample_data/make.py drew the files.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import tifffile
from helpers import PROJECT, indices, scipy_at, volume_at, world_points
from numpy.testing import assert_allclose
from PIL import Image

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="needs sh")]

SAMPLES = PROJECT / "sample_data"
SUBJECT = SAMPLES / "subjects" / "sub-01"
OPENING, *SECTIONS = (PROJECT / "docs" / "recipes.md").read_text(encoding="utf-8").split("\n## ")
CHECKS = {}


def checks(*recipes):
    """Register a check for a section's title, and for any pipelines that do the same job."""

    def register(check):
        CHECKS.update(dict.fromkeys(recipes, check))
        return check

    return register


def shell_blocks(text):
    return "".join(re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


SCRIPTS = {section.partition("\n")[0]: shell_blocks(OPENING + section) for section in SECTIONS}


@pytest.fixture(scope="module")
def truth():
    return SimpleNamespace(**runpy.run_path(str(SAMPLES / "make.py")))


def centres(image):
    return world_points(image.shape[:3], image.affine)


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def grey(path):
    return np.asarray(Image.open(path).convert("L"), float)


def table(path):
    return np.genfromtxt(path, delimiter=",", skip_header=1)[:, 1:]


def assert_subjects_labels(path, subject):
    found, drawn = nib.load(path), nib.load(SAMPLES / "subjects" / subject / "labels.nii.gz")
    assert_allclose(found.affine, drawn.affine, atol=1e-4)
    found, drawn = found.get_fdata(), drawn.get_fdata()
    assert set(np.unique(found)) == set(np.unique(drawn))
    assert (found == drawn)[drawn > 0].mean() > 0.9


def assert_is_the_template(path):
    found, template = nib.load(path), nib.load(SAMPLES / "template.nii.gz")
    assert_allclose(found.affine, template.affine, atol=1e-4)
    assert correlation(found.get_fdata(), template.get_fdata()) > 0.98


@checks("An atlas back to a subject")
def atlas(out, truth):
    assert_subjects_labels(out / "atlas.nii.gz", "sub-01")


@checks("A BOLD series through motion, a field map and a template's warp", "bold_with_field_map.yaml")
def bold(out, truth):
    [path] = out.glob("*bold.nii.gz")
    series = nib.load(path)
    assert_allclose(series.header.get_zooms(), (4, 4, 4.5, truth.BOLD_TR))
    drawn = truth.scan(truth.head, truth.Grid(series.shape[:3], series.affine), truth.BOLD_CONTRAST)
    [covered] = [nib.load(other).get_fdata() > 0 for other in out.glob("*.nii.gz") if other != path]
    # The field is strongest here, so that a series which it did not correct falls short.
    forehead = np.linalg.norm(centres(series) - (0, 50, -10), axis=-1) < 35
    assert series.shape[3] == len(truth.MOTION) and covered[forehead].mean() > 0.8
    for frame in np.moveaxis(series.get_fdata(), 3, 0):
        assert correlation(frame[covered], drawn[covered]) > 0.97
        assert correlation(frame[covered & forehead], drawn[covered & forehead]) > 0.93


@checks("A DICOM CT to 1 mm RAS, cropped to a mask")
def ct(out, truth):
    found, mask = nib.load(out / "ct.nii.gz"), nib.load(SAMPLES / "ct_mask.nii.gz")
    assert_allclose(found.affine[:3, :3], np.eye(3))
    brain, places = centres(mask)[mask.get_fdata() > 0], centres(found)
    assert_allclose([places[0, 0, 0], places[-1, -1, -1]], [brain.min(0) - 5, brain.max(0) + 5], atol=0.501)
    hounsfield = nib.Nifti1Image(truth.scan(truth.head, truth.CT, truth.CT_CONTRAST) - 1024, mask.affine)
    some = np.s_[::2, ::2, ::2]
    assert_allclose(found.get_fdata()[some], volume_at(hounsfield, places[some], fill=-1000), atol=1.1)


@checks("A surface and a tractogram to a template")
def surface_and_tracts(out, truth):
    vertices, triangles = nib.load(out / "ball.surf.gii").agg_data()
    assert_allclose(np.linalg.norm(vertices - truth.LANDMARKS["ball"], axis=1), np.full(400, 6), atol=0.1)
    assert np.array_equal(triangles, nib.load(SUBJECT / "ball.surf.gii").agg_data("triangle"))
    x, y = np.meshgrid(np.linspace(-40, 40, 41), range(-30, 31, 2))
    arches = np.stack([x, y, 45 - x**2 / 80], axis=-1)
    assert_allclose(list(nib.streamlines.load(out / "tracts.tck").streamlines), arches, atol=0.1)


@checks("anatomy_to_template.yaml")
def anatomy(out, truth):
    surface_and_tracts(out, truth)
    assert_is_the_template(out / "T1w.nii.gz")
    assert_allclose(table(out / "landmarks.csv"), list(truth.LANDMARKS.values()), atol=0.1)


@checks("A stack's drift and chromatic shift")
def stack(out, truth):
    with tifffile.TiffFile(out / "beads.ome.tif") as file:
        found, axes, notes = file.asarray().astype(float), file.series[0].axes, file.ome_metadata
    assert (axes, found.shape) == ("TCZYX", (4, 2, 6, 60, 68))
    assert 'Name="red"' in notes and 'PhysicalSizeX="0.2"' in notes
    offsets = np.indices((11, 11)) - 5
    for x, y, z in truth.BEADS:
        around = found[:, :, z, y - 5 : y + 6, x - 5 : x + 6]
        # The links in the other order would leave 0.13 pixel.
        centroids = np.einsum("tcyx,ayx->tca", around, offsets) / around.sum(axis=(2, 3))[..., None]
        assert np.abs(centroids).max() < 0.07
        assert_allclose(around[..., 5, 5], np.full((4, 2), 1000), atol=20)


@checks("Sections aligned by landmarks")
def sections(out, truth):
    assert correlation(grey(out / "section.png"), grey(SAMPLES / "sections/fixed.png")) > 0.995


@checks("Photos undistorted and rectified, with their keypoints")
def photos(out, truth):
    for place in truth.PHOTOS:
        assert correlation(grey(out / f"undistort_photos/{place}.png"), grey(SAMPLES / "card.png")) > 0.95
        found = table(out / f"undistort_photos/{place}_keypoints.csv")
        assert_allclose(found, list(truth.KEYPOINTS.values()), atol=0.01)


@checks("A network's velocity field on a NIfTI")
def velocity(out, truth):
    found, scan = nib.load(out / "twisted.nii.gz"), nib.load(SUBJECT / "T1w.nii.gz")
    assert_allclose(found.affine, scan.affine, atol=1e-4)
    middle = (np.array(scan.shape) - 1) / 2
    offsets = indices(scan.shape) - middle
    angle = 0.6 * np.clip(1 - np.sum(offsets**2, axis=-1) / 30**2, 0, None) ** 2
    turned = (offsets[..., 0] + 1j * offsets[..., 1]) * np.exp(1j * angle)
    expected = scipy_at(scan.get_fdata(), np.stack([turned.real, turned.imag, offsets[..., 2]], -1) + middle)
    assert np.abs(found.get_fdata() - expected)[angle > 0].mean() < 0.5
    assert np.abs(scan.get_fdata() - expected)[angle > 0].mean() > 5


@checks("An ANTs script, unchanged")
def ants_script(out, truth):
    for subject in ("sub-01", "sub-02"):
        assert_is_the_template(out / f"ants/{subject}_T1w.nii.gz")
        assert_subjects_labels(out / f"ants/{subject}_atlas.nii.gz", subject)


@checks("A whole study")
def study(out, truth):
    for subject in ("sub-01", "sub-02"):
        assert_is_the_template(out / f"study/{subject}.nii.gz")
        assert f"out/study/{subject}.nii.gz" in (out / "study.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("recipe", SCRIPTS | CHECKS)
def test_a_recipe_gives_the_right_result(recipe, truth, tmp_path):
    for folder in ("sample_data", "configs"):
        shutil.copytree(PROJECT / folder, tmp_path / folder)
    program = shlex.join([sys.executable, "-m", "warpcli"])
    # `as` has no --strict, so its warnings are looked for below.
    strictly = f'warpcli() {{ if [ "$1" = as ]; then {program} "$@"; else {program} "$@" --strict; fi; }}\n'
    is_pipeline = recipe.endswith(".yaml")
    script = f"warpcli run configs/{recipe} --set out=../out" if is_pipeline else SCRIPTS[recipe]
    paths = os.pathsep.join(str(Path(folder).resolve()) for folder in sys.path)
    ran = subprocess.run(
        ["sh", "-ec", strictly + script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": paths, "WARPCLI_DEVICE": "cpu"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0 and "Warning" not in ran.stderr, ran.stderr
    CHECKS[recipe](tmp_path / "out", truth)
