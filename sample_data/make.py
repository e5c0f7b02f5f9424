"""Write every file of this folder: `python sample_data/make.py`.

Nothing here comes from warpcli, so the files can judge it. The head is a formula in RAS millimetres,
evaluated anew on each grid: no volume is an interpolated copy of another.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from uuid import UUID

import nibabel as nib
import numpy as np
import pydicom
import SimpleITK as sitk
import tifffile
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

HERE = Path(__file__).resolve().parent
LPS_FROM_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

# Pictures

CARD_SIZE = (400, 300)
PHOTO_SIZE = (560, 420)
# Where the card's corner pixels lie in each photo (top left, then clockwise), and the table's colour.
PHOTOS = {
    "desk": ([(130, 80), (440, 70), (520, 350), (45, 365)], (150, 110, 70)),
    "wall": ([(70, 40), (470, 115), (480, 320), (60, 385)], (120, 135, 150)),
    "floor": ([(190, 30), (520, 150), (400, 395), (40, 230)], (85, 110, 80)),
}
FOCAL_LENGTH, LENS_CENTRE, LENS_COEFFICIENTS = 520, (281.5, 208), (-0.24, 0.08, 0.001, -0.0005)


def draw_card() -> Image.Image:
    """Return a test card in which any flip, turn or stretch shows."""
    zoom = 4  # Pillow's shapes have hard edges, so draw large and shrink.
    width, height = CARD_SIZE
    card = Image.new("RGB", (width * zoom, height * zoom), "#f4f1e8")
    pen = ImageDraw.Draw(card)

    def at(*numbers: float) -> list[float]:
        return [number * zoom for number in numbers]

    def write(x: float, y: float, text: str, size: int, colour: str) -> None:
        pen.text(at(x, y), text, fill=colour, font=ImageFont.load_default(size * zoom), anchor="mm")

    for step in range(25, width, 25):
        pen.line(at(step, 0, step, height), fill="#b4b4b4", width=zoom)
        pen.line(at(0, step, width, step), fill="#b4b4b4", width=zoom)
    pen.ellipse(at(75, 25, 325, 275), outline="#202020", width=3 * zoom)
    for n, colour in enumerate(["red", "orange", "yellow", "lime", "cyan", "blue", "magenta"]):
        pen.rectangle(at(112.5 + 25 * n, 175, 137.5 + 25 * n, 205), fill=colour)
        pen.rectangle(at(112.5 + 25 * n, 205, 137.5 + 25 * n, 225), fill=(round(42.5 * n),) * 3)
    pen.polygon(at(200, 40, 232, 78, 212, 78, 212, 110, 188, 110, 188, 78, 168, 78), fill="#d02020")
    write(200, 138, "warpcli", 54, "#202020")
    corners = [(0, 0, "#d02020"), (350, 0, "#208830"), (350, 250, "#2050c8"), (0, 250, "#d89000")]
    for number, (x, y, colour) in enumerate(corners, start=1):
        pen.rectangle(at(x, y, x + 50, y + 50), fill=colour)
        write(x + 25, y + 25, str(number), 34, "white")
    pen.rectangle([0, 0, width * zoom - 1, height * zoom - 1], outline="#202020", width=2 * zoom)
    return card.reduce(zoom)


def homography(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the 3x3 matrix that takes four points to four others."""
    rows = []
    for (x, y), (u, v) in zip(starts, ends, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(np.array(rows, float), ends.ravel()), 1).reshape(3, 3)


def through_lens(ideal: np.ndarray) -> np.ndarray:
    """Return where the lens of `CAMERA` shows these `[(x, y), ...]` pixels, by Brown's model."""
    (cx, cy), (k1, k2, p1, p2) = LENS_CENTRE, LENS_COEFFICIENTS
    x, y = (ideal[0] - cx) / FOCAL_LENGTH, (ideal[1] - cy) / FOCAL_LENGTH
    r2 = x**2 + y**2
    radial = 1 + k1 * r2 + k2 * r2**2
    u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)
    v = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y**2)
    return np.array([u * FOCAL_LENGTH + cx, v * FOCAL_LENGTH + cy])


def photograph(
    card: np.ndarray, card_from_photo: np.ndarray, table: tuple[int, int, int], has_lens: bool = False
) -> np.ndarray:
    """Return the card as a camera sees it; each pixel averages four points of its area."""
    y, x = np.indices(PHOTO_SIZE[::-1], dtype=float)
    photo = np.zeros((*x.shape, 3))
    for dx, dy in product((-0.25, 0.25), repeat=2):
        ideal = seen = np.array([x + dx, y + dy])
        # The bending's slope is below a third, so each pass gains a factor of three.
        for _ in range(10 * has_lens):
            ideal = ideal + seen - through_lens(ideal)
        u, v, w = np.tensordot(card_from_photo, [*ideal, np.ones_like(x)], 1)
        for channel, colour in enumerate(table):
            photo[..., channel] += ndimage.map_coordinates(
                card[..., channel], [v / w, u / w], float, order=1, mode="grid-constant", cval=colour
            )
    return np.rint(photo / 4).astype(np.uint8)


def swirl() -> np.ndarray:
    """Return `[y, x, (dx, dy)]` pixel displacements that twist the card's middle and fade at its circle."""
    width, height = CARD_SIZE
    y, x = np.indices((height, width), dtype=float)
    offset = (x - (width - 1) / 2) + 1j * (y - (height - 1) / 2)
    angle = 1.4 * np.clip(1 - np.abs(offset) / 150, 0, None) ** 2
    moved = offset * np.exp(1j * angle) - offset
    return np.stack([moved.real, moved.imag], axis=-1).astype(np.float16)


def write_pictures() -> None:
    card = draw_card()
    card.save(HERE / "card.png", optimize=True)
    np.save(HERE / "swirl.npy", swirl())
    (HERE / "theta.txt").write_text(
        "# theta of torch's affine_grid: output to input, in [-1, 1]\n1.2 -0.25 0.1\n0.4 1.2 0\n"
    )
    right, bottom = np.subtract(CARD_SIZE, 1)
    flat = np.array([(0, 0), (right, 0), (right, bottom), (0, bottom)])
    folder = HERE / "photos"
    folder.mkdir(exist_ok=True)
    for name, (corners, table) in PHOTOS.items():
        card_from_photo = homography(np.array(corners), flat)
        photo = photograph(np.asarray(card), card_from_photo, table)
        Image.fromarray(photo).save(folder / f"{name}.jpg", quality=88)
        header = f"pixel matrix: {name}.jpg to the flat card of {right + 1} x {bottom + 1}"
        np.savetxt(folder / f"{name}_homography.txt", card_from_photo, fmt="%.10g", header=header)


CAMERA = """%YAML:1.0
---
image_width: {}
image_height: {}
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ {focal}., 0., {centre[0]}, 0., {focal}., {centre[1]}., 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ {}, {}, {}, {}, 0. ]
"""
KEYPOINTS = {
    "digit_1": (25, 25),
    "digit_2": (375, 25),
    "digit_3": (375, 275),
    "digit_4": (25, 275),
    "arrow_tip": (200, 40),
}


def save_keypoints(path: Path, places: np.ndarray) -> None:
    rows = [f"{name},{x:.3f},{y:.3f}" for name, x, y in zip(KEYPOINTS, *places, strict=True)]
    path.write_text("\n".join(["name,x,y", *rows]) + "\n")


def write_lens_and_keypoints() -> None:
    """The calibration, each photo again as that lens bends it, and the keypoints in both."""
    folder, bent, card = HERE / "photos", HERE / "wide_angle", np.asarray(draw_card())
    bent.mkdir(exist_ok=True)
    camera = CAMERA.format(*PHOTO_SIZE, *LENS_COEFFICIENTS, focal=FOCAL_LENGTH, centre=LENS_CENTRE)
    (folder / "camera.yml").write_text(camera)
    for name, (_, table) in PHOTOS.items():
        card_from_photo = np.loadtxt(folder / f"{name}_homography.txt")
        photo = photograph(card, card_from_photo, table, has_lens=True)
        Image.fromarray(photo).save(bent / f"{name}.jpg", quality=88)
        rays = np.linalg.solve(card_from_photo, np.array([(*place, 1) for place in KEYPOINTS.values()]).T)
        save_keypoints(folder / f"{name}_keypoints.csv", rays[:2] / rays[2])
        save_keypoints(bent / f"{name}_keypoints.csv", through_lens(rays[:2] / rays[2]))


# A microscope's stack

# x, y and z in samples. Both dyes show every bead.
BEADS = [(18, 16, 2), (46, 14, 3), (31, 30, 2), (16, 44, 3), (47, 43, 2)]
DRIFT = [(0, 0), (1.5, -0.5), (3.25, 1), (4.5, 2.75)]
# The second dye's picture is 3% larger, and shifted.
SEEN_BY_DYE = np.array([[[1, 0, 0], [0, 1, 0], [0, 0, 1]], [[1.03, 0, 0.75], [0, 1.03, -2.25], [0, 0, 1]]])


def write_stack() -> None:
    """Beads on a drifting stage in two colours, with the corrections of both faults."""
    z, y, x = np.indices((6, 60, 68), dtype=float)
    stack = np.zeros((len(DRIFT), len(SEEN_BY_DYE), *x.shape))
    corrections = np.linalg.inv(SEEN_BY_DYE)
    for (frame, (dx, dy)), (dye, matrix) in product(enumerate(DRIFT), enumerate(corrections)):
        u, v, _ = np.tensordot(matrix, [x, y, np.ones_like(x)], 1)
        for bx, by, bz in BEADS:
            stack[frame, dye] += 1000 * np.exp(-((u - dx - bx) ** 2 + (v - dy - by) ** 2) / 6 - (z - bz) ** 2)
    (folder := HERE / "stack").mkdir(exist_ok=True)
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 0.5}
    # A fixed UUID, so that the file is the same each time.
    metadata = {"axes": "TCZYX", "Channel": {"Name": ["green", "red"]}, "UUID": str(UUID(int=1)), **sizes}
    samples = np.rint(stack).astype(np.uint16)
    tifffile.imwrite(folder / "beads.ome.tif", samples, compression="zlib", metadata=metadata)
    np.savetxt(folder / "drift.csv", 0.0 - np.array(DRIFT), "%g", ",", header="x,y", comments="")
    np.save(folder / "dyes.npy", corrections[:, :2])


# The head

SCALP, SKULL, EYE, CEREBELLUM, STEM = 1, 2, 3, 4, 5
# The right side's label is 10 above the left's.
CORTEX, WHITE, VENTRICLE, MARKER = 11, 12, 13, 14
T1_CONTRAST = {
    SCALP: 75, SKULL: 20, EYE: 190, CEREBELLUM: 125, STEM: 150,
    CORTEX: 95, WHITE: 165, VENTRICLE: 35, MARKER: 250,
}  # fmt: skip
BOLD_CONTRAST = {
    SCALP: 160, SKULL: 40, EYE: 880, CEREBELLUM: 720, STEM: 560,
    CORTEX: 760, WHITE: 520, VENTRICLE: 1000, MARKER: 1280,
}  # fmt: skip
LANDMARKS = {
    "nose": (0, 86, -34),
    "left_eye": (-27, 60, -24),
    "right_eye": (27, 60, -24),
    "letter_corner": (-41, -16, 20),
    "ball": (33, -2, 20),
    "cerebellum": (0, -44, -34),
}


def head(points: np.ndarray) -> np.ndarray:
    """Return the label at each point of the template's space, `[..., (x, y, z)]` in RAS mm."""
    x, y, z = np.moveaxis(points, -1, 0)
    side = np.abs(x)

    def radius(centre: tuple[float, ...], half: tuple[float, ...], across: np.ndarray = x) -> np.ndarray:
        return np.sqrt(sum(((p - c) / h) ** 2 for p, c, h in zip((across, y, z), centre, half, strict=True)))

    labels = np.zeros(x.shape, np.uint8)
    right = np.where(x > 0, 10, 0).astype(np.uint8)

    def paint(where: np.ndarray, label: int | np.ndarray) -> None:
        np.copyto(labels, label, where=where, casting="unsafe")

    vault = radius((0, -4, 10), (72, 86, 66))
    paint((vault < 1) | (radius((0, 14, -32), (54, 64, 46)) < 1), SCALP)
    paint((radius((0, 78, -32), (10, 16, 16)) < 1) | (radius((70, -4, -14), (8, 12, 18), side) < 1), SCALP)
    paint((vault < 0.92) & (z > -18), SKULL)
    paint(radius((27, 60, -24), (11, 11, 11), side) < 1, EYE)
    paint(radius((0, -44, -32), (36, 22, 16)) < 1, CEREBELLUM)
    paint(radius((0, -14, -36), (10, 11, 34)) < 1, STEM)
    brain = (vault < 0.85) & (z > -14) & (side > 1.5)
    folds = 0.05 * np.sin(9 * np.arctan2(y + 4, side)) * np.cos((z - 20) / 8)
    paint(brain, CORTEX + right)
    paint(brain & (vault < 0.73 + folds) & (side > 5) & (z > -9), WHITE + right)
    paint(radius((11, -2, 16), (5, 26, 11), side) < 1, VENTRICLE + right)
    # Seen from above with the nose up, the left hemisphere holds a letter L and the right a ball.
    upright = (np.abs(x + 41) < 4) & (y > -20) & (y < 20)
    foot = (np.abs(y + 16) < 4) & (x > -45) & (x < -21)
    paint((upright | foot) & (np.abs(z - 20) < 12), MARKER)
    paint(radius(LANDMARKS["ball"], (10, 10, 10)) < 1, MARKER + 10)
    return labels


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, int, int]
    world_from_index: np.ndarray

    def points(self, offset: tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
        return move(self.world_from_index, np.moveaxis(np.indices(self.shape), 0, -1) + offset)


def move(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def affine(degrees=(0, 0, 0), shift=(0, 0, 0), scale=(1, 1, 1)) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scale
    matrix[:3, 3] = shift
    return matrix


def grid(shape, spacing, codes="RAS", degrees=(0, 0, 0), centre=(0, 0, 0)) -> Grid:
    """Return a grid stored in the order `codes`, tilted by `degrees`, with its middle at `centre`."""
    axes = np.eye(4)
    for column, (code, step) in enumerate(zip(codes, spacing, strict=True)):
        axis, backwards = divmod("RLAPSI".index(code), 2)
        axes[:3, column] = np.eye(3)[axis] * (-step if backwards else step)
    return Grid(shape, affine(degrees, centre) @ axes @ affine(shift=(1 - np.array(shape)) / 2))


TEMPLATE = grid((68, 82, 70), (2.5, 2.5, 2.5))
BOLD = grid((44, 52, 34), (4, 4, 4.5), "LAS", (-8, 0, 4), (6, -8, 12))
BOLD_TR = 2.0
# Degrees and millimetres for each frame: far more than a real head moves, so that it shows.
MOTION = [
    ((0, 0, 0), (0, 0, 0)),
    ((2, 0, 3), (2, -1, 0)),
    ((5, -2, 7), (4, -2, 2)),
    ((3, -4, 2), (1, 3, 4)),
    ((-2, -1, -5), (-4, 4, 1)),
    ((-5, 3, -8), (-6, 1, -3)),
]


@dataclass(frozen=True)
class Subject:
    """A head whose point `subject_from_warped (x + displacement(x))` is the template's point `x`."""

    name: str
    grid: Grid
    subject_from_warped: np.ndarray
    bulges: list[tuple[tuple[int, int, int], tuple[int, int, int]]]  # A centre and its push, in mm.

    def displacement(self, points: np.ndarray) -> np.ndarray:
        total = np.zeros_like(points)
        for centre, push in self.bulges:
            total += np.exp(-np.sum((points - centre) ** 2, axis=-1, keepdims=True) / (2 * 28**2)) * push
        return total

    def unwarp(self, warped: np.ndarray) -> np.ndarray:
        # The displacement's slope is below a quarter, so each pass gains a factor of four or more.
        points = warped
        for _ in range(6):
            points = warped - self.displacement(points)
        return points

    def from_template(self, points: np.ndarray) -> np.ndarray:
        return move(self.subject_from_warped, points + self.displacement(points))

    def head(self, points: np.ndarray, subject_from_scanner: np.ndarray | None = None) -> np.ndarray:
        if subject_from_scanner is not None:
            points = move(subject_from_scanner, points)
        return head(self.unwarp(move(np.linalg.inv(self.subject_from_warped), points)))


SUBJECTS = [
    Subject(
        "01",
        grid((72, 86, 66), (2.4, 2.4, 2.8), "RAS", (-6, 3, -5), (6, -8, 5)),
        affine((10, -4, 12), (6, -9, 5), (0.94, 1.0, 0.95)),
        [((-45, 20, 25), (-7, 4, 3)), ((35, -45, 15), (-5, 7, -3)), ((10, 50, 30), (4, -3, 6))],
    ),
    Subject(
        "02",
        grid((84, 72, 64), (2.5, 2.5, 2.9), "PIL", (5, -4, 6), (-8, 12, -6)),
        affine((-8, 7, -14), (-8, 12, -6), (1.03, 0.93, 1.0)),
        [((45, 15, 20), (-7, -5, 2)), ((-25, -50, 20), (-4, -6, 5)), ((0, 20, 55), (3, 4, -7))],
    ),
]


def scan(labels_at: Callable[[np.ndarray], np.ndarray], on: Grid, contrast: dict[int, int]) -> np.ndarray:
    """Return the mean brightness of eight points in each voxel, which softens edges as a scanner does."""
    brightness = np.zeros(MARKER + 11)
    for label, value in contrast.items():
        brightness[[label, label + 10] if label >= CORTEX else label] = value
    offsets = product((-0.25, 0.25), repeat=3)
    return np.rint(np.mean([brightness[labels_at(on.points(offset))] for offset in offsets], axis=0))


def save_volume(path: Path, data: np.ndarray, on: Grid, is_labels: bool = False) -> None:
    image = nib.Nifti1Image(data, on.world_from_index)
    image.set_qform(on.world_from_index, "scanner")
    image.set_sform(on.world_from_index, "scanner")
    image.header.set_xyzt_units("mm", "sec")
    if is_labels:
        image.header.set_intent("label")
    if data.ndim == 4:
        image.header.set_zooms((*image.header.get_zooms()[:3], BOLD_TR))
    nib.save(image, path)


def itk_affine(matrix: np.ndarray, centre: tuple[float, float, float]) -> sitk.AffineTransform:
    """Return a RAS matrix as ITK holds it: in LPS, and about a centre."""
    lps = LPS_FROM_RAS @ matrix @ LPS_FROM_RAS
    translation = move(lps, np.array(centre)) - centre
    return sitk.AffineTransform(lps[:3, :3].ravel().tolist(), translation.tolist(), centre)


def save_field(path: Path, displacements: np.ndarray) -> None:
    """Write RAS displacements on the template's grid, as ANTs does."""
    # Steps of 1/16 mm are a fortieth of a voxel and compress well. Adding 0 removes negative zeros.
    lps = np.rint(displacements * [-16, -16, 16]) / 16 + 0.0
    field = sitk.GetImageFromArray(lps.transpose(2, 1, 0, 3).astype(np.float32), isVector=True)
    field.CopyInformation(sitk.ReadImage(HERE / "template.nii.gz"))
    sitk.WriteImage(field, path)


def write_subject(subject: Subject, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    on = subject.grid
    save_volume(folder / "T1w.nii.gz", scan(subject.head, on, T1_CONTRAST).astype(np.int16), on)
    save_volume(folder / "labels.nii.gz", subject.head(on.points()), on, is_labels=True)
    sitk.WriteTransform(itk_affine(subject.subject_from_warped, (0, 4, 10)), folder / "0GenericAffine.mat")
    points = TEMPLATE.points()
    save_field(folder / "1Warp.nii.gz", subject.displacement(points))
    save_field(folder / "1InverseWarp.nii.gz", subject.unwarp(points) - points)


def write_series(subject: Subject, folder: Path) -> None:
    frames, lines = [], ["#Insight Transform File V1.0"]
    for n, (degrees, shift) in enumerate(MOTION):
        frame_from_still = affine(degrees, shift)
        moved_head = partial(subject.head, subject_from_scanner=np.linalg.inv(frame_from_still))
        frames.append(scan(moved_head, BOLD, BOLD_CONTRAST))
        # SimpleITK writes single transforms and composites, but not the plain list that fMRIPrep does.
        parameters = itk_affine(frame_from_still, (0, 0, 0)).GetParameters()
        lines += [
            f"#Transform {n}",
            "Transform: AffineTransform_double_3_3",
            "Parameters: " + " ".join(f"{value + 0.0:.9g}" for value in parameters),
            "FixedParameters: 0 0 0",
        ]
    save_volume(folder / "bold.nii.gz", np.stack(frames, axis=-1).astype(np.int16), BOLD)
    (folder / "motion.txt").write_text("\n".join(lines) + "\n")


def off_resonance(points: np.ndarray) -> np.ndarray:
    """The field in Hz at points of the still head: a hump above the sinuses, and a dip at the back."""
    humps = [((0, 50, -10), 70), ((10, -70, 10), -40)]
    return sum(hz * np.exp(-np.sum((points - at) ** 2, axis=-1) / (2 * 25**2)) for at, hz in humps)


def write_distortion(subject: Subject, folder: Path) -> None:
    """A field map, the series and its first frame as that distorts them, and sidecars that say how."""
    readout, coarse = 0.04, grid((36, 40, 32), (6, 6, 6), centre=(6, -8, 12))
    per_hertz = -readout * BOLD.world_from_index[:3, 1]

    def distorted_head(seen: np.ndarray, still_from_frame: np.ndarray) -> np.ndarray:
        # The shift's slope is below a third, so each pass gains a factor of three.
        points = seen
        for _ in range(6):
            points = seen - off_resonance(move(still_from_frame, points))[..., None] * per_hertz
        return subject.head(points, still_from_frame)

    hertz = np.rint(off_resonance(coarse.points()) * 8) / 8 + 0.0
    save_volume(folder / "fieldmap.nii.gz", hertz.astype(np.float32), coarse)
    heads = [partial(distorted_head, still_from_frame=np.linalg.inv(affine(*motion))) for motion in MOTION]
    series = np.stack([scan(frame, BOLD, BOLD_CONTRAST) for frame in heads], axis=-1).astype(np.int16)
    save_volume(folder / "epi.nii.gz", series, BOLD)
    save_volume(folder / "sbref.nii.gz", series[..., 0], BOLD)
    sidecar = {"RepetitionTime": BOLD_TR, "PhaseEncodingDirection": "j-", "TotalReadoutTime": readout}
    for name in ("bold", "epi", "sbref"):
        (folder / f"{name}.json").write_text(json.dumps(sidecar, indent=2) + "\n")


def write_velocity(subject: Subject, folder: Path) -> None:
    """A twist about the third axis, as a network gives it: at half the size, and in its own voxels."""
    shape = np.array(subject.grid.shape) // 2
    i, j, k = np.indices(shape) - (shape[:, None, None, None] - 1) / 2
    # A turn keeps the radius, so this velocity integrates to a turn by the same angle.
    angle = 0.6 * np.clip(1 - (i**2 + j**2 + k**2) / 15**2, 0, None) ** 2
    vectors = np.rint(np.stack([-j * angle, i * angle, 0 * k], axis=-1) * 256) / 256 + 0.0
    nib.save(nib.Nifti1Image(vectors.astype(np.float32), np.eye(4)), folder / "velocity.nii.gz")


def write_volumes() -> None:
    save_volume(HERE / "template.nii.gz", scan(head, TEMPLATE, T1_CONTRAST).astype(np.int16), TEMPLATE)
    save_volume(HERE / "atlas.nii.gz", head(TEMPLATE.points()), TEMPLATE, is_labels=True)
    for subject in SUBJECTS:
        write_subject(subject, HERE / "subjects" / f"sub-{subject.name}")
    (HERE / "subjects.csv").write_text("sub\n" + "".join(f"{subject.name}\n" for subject in SUBJECTS))
    first = SUBJECTS[0]
    write_series(first, HERE / "subjects" / f"sub-{first.name}")
    rows = ["name,x,y,z"]
    for name, point in LANDMARKS.items():
        rows.append(",".join([name, *(f"{mm:.2f}" for mm in first.from_template(np.array(point, float)))]))
    (HERE / "landmarks.csv").write_text("\n".join(rows) + "\n")


def write_surface(subject: Subject, folder: Path) -> None:
    """A sphere of 6 mm within the ball of the right hemisphere."""
    height = np.linspace(-1, 1, 402)[1:-1]
    around = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(len(height)))
    sphere = np.column_stack([around.real, around.imag, height])
    triangles = ConvexHull(sphere).simplices
    inward = np.linalg.det(sphere[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    vertices = subject.from_template(6 * sphere + LANDMARKS["ball"]).astype(np.float32)
    meta = {"AnatomicalStructurePrimary": "Other", "GeometricType": "Anatomical"}
    arrays = [
        nib.gifti.GiftiDataArray(vertices, "pointset", meta=meta),
        nib.gifti.GiftiDataArray(triangles.astype(np.int32), "triangle"),
    ]
    nib.save(nib.GiftiImage(darrays=arrays), folder / "ball.surf.gii")


def write_tracts(subject: Subject, folder: Path) -> None:
    """Arches from one hemisphere to the other, each of which has one y in the template."""
    x = np.linspace(-40, 40, 41)
    arches = [np.column_stack([x, np.full_like(x, y), 45 - x**2 / 80]) for y in range(-30, 31, 2)]
    tracts = nib.streamlines.Tractogram(map(subject.from_template, arches), affine_to_rasmm=np.eye(4))
    nib.streamlines.save(tracts, folder / "tracts.tck")


# CT

CT = grid((54, 66, 26), (3, 3, 6), "LPS", centre=(0, 4, 0))
# Stored values: Hounsfield units plus 1024.
CT_CONTRAST = {
    0: 24, SCALP: 1064, SKULL: 2024, EYE: 1034, CEREBELLUM: 1060, STEM: 1052,
    CORTEX: 1064, WHITE: 1050, VENTRICLE: 1029, MARKER: 1324,
}  # fmt: skip


def write_ct() -> None:
    """The template's head as a DICOM series, and a mask of its brain on the same grid."""
    (folder := HERE / "ct").mkdir(exist_ok=True)
    stored, lps = scan(head, CT, CT_CONTRAST).astype(np.uint16), LPS_FROM_RAS @ CT.world_from_index
    for z in range(CT.shape[2]):
        file, number = pydicom.Dataset(), CT.shape[2] - z
        file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.CTImageStorage, f"2.25.{7100 + number}"
        file.StudyInstanceUID, file.SeriesInstanceUID = "2.25.7001", "2.25.7002"
        file.FrameOfReferenceUID, file.ImageType = "2.25.7003", ["ORIGINAL", "PRIMARY", "AXIAL"]
        file.PatientName, file.Modality, file.SeriesNumber, file.InstanceNumber = "Phantom", "CT", 2, number
        file.ImagePositionPatient = move(lps, np.array([0, 0, z])).tolist()
        file.ImageOrientationPatient, file.PixelSpacing, file.SliceThickness = [1, 0, 0, 0, 1, 0], [3, 3], 6
        file.RescaleSlope, file.RescaleIntercept = 1, -1024
        file.set_pixel_data(stored[:, :, z].T.copy(), "MONOCHROME2", 12, generate_instance_uid=False)
        file.save_as(folder / f"IM{number:04}.dcm", enforce_file_format=True)
    brain = head(CT.points()) >= CEREBELLUM
    save_volume(HERE / "ct_mask.nii.gz", brain.astype(np.uint8), CT, is_labels=True)


def write_voxels():
    """A thin spherical shell on a lattice of 16, as a sparse network sees a surface."""
    voxels = np.argwhere(np.abs(np.linalg.norm(np.indices((16, 16, 16)) - 7.5, axis=0) - 6) < 0.5)
    rows = np.pad(voxels, [(0, 0), (1, 0)])
    np.savetxt(HERE / "voxels.csv", rows, "%d", ",", header="batch,x,y,z", comments="")


def write_sections() -> None:
    """Two sections of the template, one turned and stretched as on a slide, and landmarks that align them."""
    volume = nib.load(HERE / "template.nii.gz").get_fdata()
    plane = ndimage.zoom(volume[:, ::-1, volume.shape[2] * 3 // 5].T, 2, order=1)
    rng, size = np.random.default_rng(0), np.array(plane.shape[::-1])
    target = (np.array(list(product((0.25, 0.5, 0.75), (0.2, 0.4, 0.6, 0.8)))) * size).round()
    turn = Rotation.from_euler("z", 12, degrees=True).as_matrix()[:2, :2]
    source = ((target - size / 2) @ turn + size / 2 + rng.normal(0, 2, target.shape)).round(2)
    # Each pixel of the moving section shows the point that the spline takes there.
    spline, pixels = RBFInterpolator(target, source), np.indices(plane.shape)[::-1].reshape(2, -1).T
    shown = pixels.astype(float)
    for _ in range(40):
        shown -= spline(shown) - pixels
    moving = ndimage.map_coordinates(plane, shown.T[::-1], order=1).reshape(plane.shape)
    folder = HERE / "sections"
    folder.mkdir(exist_ok=True)
    for name, section in (("fixed", plane), ("moving", moving)):
        grey = np.rint(section * 255 / plane.max()).astype(np.uint8)
        Image.fromarray(grey).save(folder / f"{name}.png", optimize=True)
    header = "source_x,source_y,target_x,target_y"
    np.savetxt(folder / "pairs.csv", np.hstack([source, target]), "%g", ",", header=header, comments="")


if __name__ == "__main__":
    write_pictures()
    write_lens_and_keypoints()
    write_stack()
    write_volumes()
    write_sections()
    write_ct()
    write_voxels()
    write_surface(SUBJECTS[0], HERE / "subjects" / "sub-01")
    write_tracts(SUBJECTS[0], HERE / "subjects" / "sub-01")
    write_distortion(SUBJECTS[0], HERE / "subjects" / "sub-01")
    write_velocity(SUBJECTS[0], HERE / "subjects" / "sub-01")
