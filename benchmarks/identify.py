"""How often `identify` is right, and how soon. No transform file here is written by warpcli.

python benchmarks/identify.py [--trials N] [--first-seed N] [--only trials|decoys|slabs|slab-decoys|time]
                              [--move MM] [--distortion MM]
"""

import argparse
import statistics
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import data
import nibabel as nib
import numpy as np
import SimpleITK as sitk
from contest import WARPCLI, Process
from fsl.data.image import Image as FslImage
from fsl.transform import flirt
from nilearn import datasets
from nitransforms.linear import Affine
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn.datasets import load_sample_images

import warpcli

LPS = np.diag([-1.0, -1, 1, 1])
BRAIN = np.array([0, -18, 10])


def move(matrix, points):
    moved = points @ matrix[:, :-1].T + matrix[:, -1]
    return moved[..., :-1] / moved[..., -1:]


def square(linear, shift):
    return np.vstack([np.column_stack([linear, shift]), np.eye(len(linear) + 1)[-1]])


def waves(rng, ndim, height, length):
    slopes, phases = rng.normal(0, 2 * np.pi / length / ndim**0.5, (ndim, ndim)), rng.uniform(0, 7, ndim)
    return lambda points: height * np.sin(points @ slopes + phases)


def direction(rng, ndim):
    vector = rng.normal(size=ndim)
    return vector / np.linalg.norm(vector)


@dataclass
class Side:
    """An image's file and grid. Arrays are indexed [x, y, z], and a picture's world is its pixels."""

    path: Path
    shape: tuple
    world: np.ndarray

    @property
    def indices(self):
        return np.moveaxis(np.indices(self.shape, float), 0, -1)

    @property
    def points(self):
        return move(self.world, self.indices)

    def to(self, space):
        """From the world to a convention's coordinates."""
        n, index = np.array(self.shape), np.linalg.inv(self.world)
        if space == "fsl":
            return FslImage(str(self.path)).getAffine("world", "fsl")
        if space in ("theta", "corners"):
            scale = 2 / (n - (space == "corners"))
            return square(np.diag(scale), -scale * (n - 1) / 2) @ index
        return {"pixel": index, "world": np.eye(len(index)), "lps": LPS}[space]


@dataclass
class Scene:
    moving: Side
    fixed: Side
    matrix: np.ndarray
    bend: object

    def pull(self, points):
        return move(self.matrix, points + self.bend(points))

    def matrix_in(self, space):
        return self.moving.to(space) @ self.matrix @ np.linalg.inv(self.fixed.to(space))

    def field_in(self, space, absolute=False):
        points = self.fixed.points
        positions = move(self.moving.to(space), self.pull(points))
        return (positions if absolute else positions - move(self.fixed.to(space), points)).astype(np.float32)


def head_grid(rng, path, centre):
    """Oblique, in any storage order, with voxels of 2 to 3.5 mm. One in five is a slab."""
    spacing, extent = rng.uniform(2, 3.5, 3), rng.uniform(170, 240, 3)
    extent[2] *= 0.35 if rng.random() < 0.2 else 1
    order = rng.permutation(3) if rng.random() < 0.3 else np.arange(3)
    tilt = Rotation.from_rotvec(direction(rng, 3) * rng.uniform(0, 15), degrees=True).as_matrix()
    linear = (tilt * spacing * rng.choice([-1, 1], 3))[:, order]
    shape = (extent / spacing).astype(int)[order]
    return Side(path, tuple(shape), square(linear, centre + rng.uniform(-8, 8, 3) - linear @ (shape - 1) / 2))


def heads(rng, folder):
    centre = np.array([0, -18, 10])
    turn = Rotation.from_rotvec(direction(rng, 3) * rng.uniform(5, 25), degrees=True).as_matrix()
    linear, shift = turn * rng.uniform(0.92, 1.08, 3), direction(rng, 3) * rng.uniform(5, 20)
    moving = head_grid(rng, folder / "moving.nii", centre)
    fixed = head_grid(rng, folder / "fixed.nii", centre - shift)
    volume, world = data.template(2)
    return volume / volume.max(), world, moving, fixed, square(linear, centre - linear @ (centre - shift))


def pictures(rng, folder, perspective):
    scene = load_sample_images().images[rng.integers(2)].mean(axis=-1).T
    moving, fixed = (
        Side(folder / name, tuple(rng.integers((300, 250), (600, 420))), np.eye(3))
        for name in ("moving.png", "fixed.png")
    )
    angle = np.radians(rng.uniform(5, 25)) * rng.choice([-1, 1])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear, shift = turn * rng.uniform(0.85, 1.15, 2), direction(rng, 2) * rng.uniform(5, 40)
    matrix = square(linear, shift + (np.array(moving.shape) - linear @ fixed.shape) / 2)
    matrix[2, :2] = rng.uniform(-2e-4, 2e-4, 2) * perspective
    return scene / 255, square(np.eye(2), np.subtract(moving.shape, scene.shape) / 2), moving, fixed, matrix


CONTRASTS = (
    lambda v: v,
    lambda v: 1 - v,
    lambda v: np.interp(v, (0, 0.1, 0.3, 0.6, 1), (0, 0.1, 1, 0.6, 0.25)),
    lambda v: np.interp(v, (0, 0.4, 0.7, 1), (0.1, 0.2, 0.9, 0.3)),
)


def acquire(rng, side, values):
    """With 3% noise and 10% shading."""
    shading = 1 + waves(rng, len(side.shape), 0.1, 400)(side.points)[..., 0]
    values = values * shading + rng.normal(0, 0.03, values.shape)
    if values.ndim == 2:
        Image.fromarray((values.T * 230).clip(0, 255).astype(np.uint8)).save(side.path)
    else:
        nib.save(nib.Nifti1Image(np.abs(values).astype(np.float32), side.world), side.path)


def make_scene(rng, folder, name):
    flat = name.startswith("picture")
    truth, world, moving, fixed, matrix = (
        pictures(rng, folder, "homography" in name) if flat else heads(rng, folder)
    )
    ndim = len(fixed.shape)
    scene = Scene(moving, fixed, matrix, waves(rng, ndim, 4 * ("field" in name), 200))

    def seen(points):
        return ndimage.map_coordinates(truth, np.moveaxis(move(np.linalg.inv(world), points), -1, 0), order=1)

    # No registration is exact: the images differ by 1 mm or pixel more than the file says.
    error = waves(rng, ndim, 1, 60)(fixed.points)
    acquire(rng, moving, seen(moving.points))
    acquire(rng, fixed, CONTRASTS[rng.integers(len(CONTRASTS))](seen(scene.pull(fixed.points) + error)))
    return scene


@cache
def tissues():
    """A T1, a scalp for it and an EPI, in 2 mm voxels with room around them, and their matrix."""
    loaders = (
        datasets.load_mni152_template,
        datasets.load_mni152_gm_template,
        datasets.load_mni152_wm_template,
    )
    images = [load(1) for load in loaders]
    t1, grey, white = (
        np.pad(ndimage.gaussian_filter(image.get_fdata(dtype=np.float32), 0.7)[::2, ::2, ::2], 12)
        for image in images
    )
    brain = ndimage.binary_fill_holes(t1 > 0.15)
    scalp = np.exp(-(((ndimage.distance_transform_edt(~brain) - 5.5) / 1.5) ** 2))
    # Fluid is brightest in an EPI, and white matter darkest.
    epi = 0.75 * grey + 0.55 * white + (brain - grey - white).clip(0)
    return t1, scalp, epi, images[0].affine @ square(2 * np.eye(3), [-24] * 3)


def small_move(rng, mm):
    """A shift, and a turn of half a degree for each mm."""
    turn = Rotation.from_rotvec(direction(rng, 3) * mm / 2, degrees=True).as_matrix()
    return square(turn, BRAIN - turn @ BRAIN + direction(rng, 3) * mm)


def visit(rng, folder, matrix, distortion):
    """An EPI slab and a T1 of one visit. Half of the slabs are oblique, and half of the T1s stripped."""

    def side(name, shape, spacing, angles, centre):
        linear = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * spacing
        linear[:, 0] *= rng.choice([-1, 1])
        return Side(folder / name, shape, square(linear, centre - linear @ np.subtract(shape, 1) / 2))

    def scan(side, volume, points, bias, noise):
        values = ndimage.map_coordinates(volume, np.moveaxis(move(inv(world), points), -1, 0), order=1)
        values *= np.exp(waves(rng, 3, bias / 2, 300)(points).sum(axis=-1))
        values = np.hypot(values + rng.normal(0, noise, side.shape), rng.normal(0, noise, side.shape))
        nib.save(nib.Nifti1Image(values.astype(np.float32), side.world), side.path)

    t1, scalp, epi, world = tissues()
    angles = rng.uniform((-25, -5, -5), (25, 5, 5)) * rng.integers(2)
    spacing = rng.uniform(3, 3.5, 2)[[0, 0, 1]]
    moving = side("epi.nii", (64, 64, 30), spacing, angles, BRAIN + rng.uniform(-10, 10, 3))
    fixed = side("t1.nii", (88, 120, 112), 2, (0, 0, 0), BRAIN + rng.uniform(-8, 8, 3))
    # The registration is 0.3 mm off, and knows nothing of the distortion along y.
    points = move(small_move(rng, 0.3) @ inv(matrix), moving.points)
    points[..., 1] += waves(rng, 3, distortion, 150)(points)[..., 0]
    # Blur and a faint scalp flatten the score's peak, so that the readings score alike, as on real scans.
    blurred = ndimage.gaussian_filter(epi + scalp * rng.uniform(0, 0.4), rng.uniform(1, 2))
    scan(moving, blurred, points, rng.uniform(0.1, 0.3), rng.uniform(0.02, 0.06))
    scan(fixed, t1 + scalp * rng.integers(2), fixed.points, 0.1, 0.02)
    return Scene(moving, fixed, matrix, np.zeros_like)


def text(folder, matrix):
    np.savetxt(folder / "matrix.txt", matrix, "%.8g")
    return folder / "matrix.txt"


def array(folder, values):
    np.save(folder / "values.npy", values)
    return folder / "values.npy"


def nifti(folder, scene, field, intent=0):
    image = nib.Nifti1Image(field, scene.fixed.world)
    image.header.set_intent(intent)
    nib.save(image, folder / "field.nii")
    return folder / "field.nii"


def by_fslpy(folder, scene):
    images = FslImage(str(scene.moving.path)), FslImage(str(scene.fixed.path))
    return text(folder, flirt.toFlirt(np.linalg.inv(scene.matrix), *images, "world", "world"))


def by_nitransforms(folder, scene, format, name):
    affine = Affine(scene.matrix, reference=scene.fixed.path)
    affine.to_filename(folder / name, fmt=format, moving=scene.moving.path)
    return folder / name


def by_simpleitk(folder, scene):
    matrix = scene.matrix_in("lps")
    sitk.WriteTransform(sitk.AffineTransform(matrix[:3, :3].ravel(), matrix[:3, 3]), folder / "affine.mat")
    return folder / "affine.mat"


def as_afni(folder, scene):
    """AFNI drops each grid's obliquity, and keeps its first voxel."""

    def afni_from_world(side):
        axes = side.world[:3, :3]
        nearest = np.sign(axes) * (np.abs(axes) == np.abs(axes).max(axis=0)) * np.linalg.norm(axes, axis=0)
        return LPS @ square(nearest, side.world[:3, 3]) @ np.linalg.inv(side.world)

    matrix = afni_from_world(scene.moving) @ scene.matrix @ np.linalg.inv(afni_from_world(scene.fixed))
    return text(folder, matrix[:3].reshape(1, 12))


def zyx(matrix):
    order = [*range(len(matrix) - 2, -1, -1), -1]
    return matrix[np.ix_(order, order)]


def as_tensor(field):
    return np.moveaxis(field.T, 0, -1)


inv = np.linalg.inv
WRITERS = {
    "FLIRT": by_fslpy,
    "ITK": by_simpleitk,
    "LTA": lambda f, s: by_nitransforms(f, s, "fs", "affine.lta"),
    "AFNI": as_afni,
    "NiftyReg": lambda f, s: text(f, s.matrix),
    "MRtrix": lambda f, s: text(f, s.matrix[:3]),
    "world": lambda f, s: array(f, inv(s.matrix)),
    "voxel": lambda f, s: text(f, inv(s.matrix_in("pixel"))),
    "voxel, zyx": lambda f, s: text(f, zyx(inv(s.matrix_in("pixel")))),
    "theta": lambda f, s: array(f, s.matrix_in("theta")[None, :3]),
    "theta, zyx, corners": lambda f, s: array(f, zyx(s.matrix_in("corners"))[:3]),
    "ITK field": lambda f, s: nifti(f, s, s.field_in("lps")[:, :, :, None], 1007),
    "FNIRT field": lambda f, s: nifti(f, s, s.field_in("fsl")),
    "FNIRT field, absolute": lambda f, s: nifti(f, s, s.field_in("fsl", True)),
    "MRtrix field": lambda f, s: nifti(f, s, s.field_in("world", True)),
    "world field": lambda f, s: nifti(f, s, s.field_in("world")),
    "voxel field, first": lambda f, s: array(f, np.moveaxis(s.field_in("pixel"), -1, 0)),
    "grid field, zyx": lambda f, s: array(f, s.field_in("theta", True)[None, ..., ::-1]),
    "picture, warpAffine": lambda f, s: text(f, inv(s.matrix)[:2]),
    "picture, homography": lambda f, s: text(f, inv(s.matrix)),
    "picture, theta": lambda f, s: text(f, s.matrix_in("theta")[:2]),
    "picture, rows first": lambda f, s: array(f, zyx(s.matrix)),
    "picture, flow field, zyx": lambda f, s: array(f, s.field_in("pixel").T[::-1]),
    "picture, remap field": lambda f, s: array(f, as_tensor(s.field_in("pixel", True))),
    "picture, grid field, corners": lambda f, s: array(f, as_tensor(s.field_in("corners", True))[None]),
}


def miss(scene, candidate, swapped):
    """How far from the truth `apply` puts the source with this candidate, in mm or pixels."""
    source, target = (scene.fixed, scene.moving) if swapped else (scene.moving, scene.fixed)
    flat = len(source.shape) == 2
    # An image whose values are their own positions shows the map itself.
    ramps = as_tensor(source.points) if flat else nib.Nifti1Image(source.points[:, :, :, None], source.world)
    options = {"align_corners": bool(candidate["align_corners"]), "fill": np.nan, "ndim": len(source.shape)}
    with warnings.catch_warnings(action="ignore", category=warpcli.WarpWarning):
        read = warpcli.apply(ramps, [candidate["transform"]], reference=target.path, **options).data
    read = read.swapaxes(0, 1) if flat else read[:, :, :, 0]
    gaps = scene.pull(read) - target.points if swapped else read - scene.pull(target.points)
    gaps = np.linalg.norm(gaps, axis=-1)
    return np.nanmedian(gaps) if np.isfinite(gaps).any() else np.inf


def trial(seed, decoy):
    """A decoy's file is of a scene with the same grids, but some other misalignment."""
    rng, name = np.random.default_rng(seed), list(WRITERS)[seed % len(WRITERS)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        scene = told = make_scene(rng, folder, name)
        if decoy:
            *_, other = pictures(rng, folder, False) if name.startswith("picture") else heads(rng, folder)
            told = Scene(scene.moving, scene.fixed, other, scene.bend)
        return judged(rng, f"{seed}, {name}", WRITERS[name](folder, told), scene, decoy)


def slab_trial(seed, decoy, mm, distortion):
    """A decoy's file is of another visit, or one of two links, or has been applied to the slab already."""
    names = list(WRITERS)[:11]
    rng, name = np.random.default_rng(seed), names[seed % len(names)]
    told = small_move(rng, mm)
    decoys = {
        "another pair": small_move(rng, mm),
        "one link": told @ small_move(rng, mm / 2),
        "applied": np.eye(4),
    }
    kind = list(decoys)[seed % len(decoys)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        scene = visit(rng, folder, decoys[kind] if decoy else told, distortion)
        file = WRITERS[name](folder, Scene(scene.moving, scene.fixed, told, scene.bend))
        return judged(rng, f"{seed}, {name}" + f", {kind}" * decoy, file, scene, decoy)


def judged(rng, label, file, scene, decoy):
    swapped = rng.random() < 0.4
    source, target = (scene.fixed, scene.moving) if swapped else (scene.moving, scene.fixed)
    found = warpcli.identify(file, source=source.path, target=target.path).details
    best = found["candidates"][0]
    gap = miss(scene, best, swapped)
    # A miss of --align-corners alone is below half a sample, and counts unless identify said it cannot tell.
    right = gap < (1.5 if best["align_corners"] is None else 0.05)
    outcome = f"{'sure' if found['confident'] else 'not sure'} and {'right' if right else 'wrong'}"
    if outcome != ("not sure and wrong" if decoy else "sure and right"):
        scores = [each["score"] for each in found["candidates"][:2]], found["score_without_transform"]
        print(f"  {label}: {outcome}, {gap:.2f} off; {scores} {found['doubt'] or ''}"[:150], flush=True)
    return outcome + ", --align-corners left open" * (found["confident"] and best["align_corners"] is None)


def time_heads():
    with tempfile.TemporaryDirectory() as temporary:
        moved = Path(temporary) / "moved.nii.gz"
        head = sitk.ReadImage(data.head(1))
        for name, file, transform in (
            ("a bare matrix", data.ras_matrix(), sitk.ReadTransform(data.itk_matrix())),
            ("an ITK field", data.field(), None),
        ):
            transform = transform or sitk.DisplacementFieldTransform(
                sitk.ReadImage(file, sitk.sitkVectorFloat64)
            )
            sitk.WriteImage(sitk.Resample(head, transform), moved)
            words = [*WARPCLI, "identify", file, "--source", data.head(1), "--target", moved]
            runs = [Process("identify", words, Path(temporary) / "nothing").run()[0] for _ in range(5)]
            print(f"{name} on 1 mm heads: {statistics.median(runs):.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", choices=("trials", "decoys", "slabs", "slab-decoys", "time"))
    parser.add_argument("--move", type=float, default=4, help="how far a slab lies from its T1, in mm")
    parser.add_argument("--distortion", type=float, default=0, help="the most that a slab is bent, in mm")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.trials)
    slabs = partial(slab_trial, mm=given.move, distortion=given.distortion)
    for part, run in {"trials": trial, "decoys": trial, "slabs": slabs, "slab-decoys": slabs}.items():
        if given.only in (None, part):
            print(f"{part}: {dict(Counter(run(seed, 'decoys' in part) for seed in seeds))}")
    if given.only in (None, "time"):
        time_heads()


if __name__ == "__main__":
    main()
