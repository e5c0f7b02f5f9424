"""The whole command, start-up and files included."""

import os
import shlex
import subprocess
import sys
from functools import partial

import data
import nibabel as nib
import numpy as np
import tifffile
from contest import WARPCLI, Contest, Process, close
from data import OUT
from nibabel.affines import from_matvec

_OPENCV = """
import sys, cv2
picture = cv2.imread(sys.argv[1])
height, width = picture.shape[:2]
turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 17, 1)
cv2.imwrite(sys.argv[2], cv2.warpAffine(picture, turn, (width, height)))
"""
_DRIFT = """
import sys, cv2, numpy, tifffile
stack, shifts = tifffile.imread(sys.argv[1]), numpy.loadtxt(sys.argv[2])
out = numpy.empty_like(stack)
for plane, result, (x, y) in zip(stack, out, shifts):
    cv2.warpAffine(plane, numpy.array([[1, 0, x], [0, 1, y]]), plane.shape[::-1], result)
tifffile.imwrite(sys.argv[3], out, imagej=True, metadata={"axes": "ZYX"})
"""
_SERIES = """
import sys, SimpleITK as sitk
reader = sitk.ImageSeriesReader()
reader.SetFileNames(reader.GetGDCMSeriesFileNames(sys.argv[1]))
sitk.WriteImage(sitk.Resample(reader.Execute(), sitk.ReadTransform(sys.argv[2])), sys.argv[3])
"""
_NIBABEL = """
import sys, nibabel
from nibabel.processing import conform
head = nibabel.load(sys.argv[1])
nibabel.save(conform(head, (256, 256, 256), (1, 1, 1), orientation="LIA"), sys.argv[2])
"""


def _ours(device, image, *options, extension="nii.gz"):
    output = OUT / f"warpcli.{extension}"
    return Process("warpcli", [*WARPCLI, "apply", image, output, *options, "--device", device], output)


def _ants(image, reference, transforms, *options):
    output = OUT / "ants.nii.gz"
    words = ["antsApplyTransforms", "-d", 3, "--float", "-i", image, "-r", reference, "-o", output, *options]
    return Process("ANTs", words + [word for each in transforms[::-1] for word in ("-t", each)], output)


def affine(mm, device):
    head, matrix, mrtrix, niftyreg = data.head(mm), data.ras_matrix(), OUT / "mr.nii.gz", OUT / "reg.nii.gz"
    linear = ["-linear", matrix, "-template", head, "-interp", "linear", "-oversample", 1]
    resample = ["-ref", head, "-flo", head, "-trans", matrix, "-inter", 1, "-res", niftyreg]
    peers = [
        Process("MRtrix", ["mrtransform", head, mrtrix, *linear, "-quiet"], mrtrix),
        _ants(head, head, [data.itk_matrix()]),
        Process("NiftyReg", ["reg_resample", *resample], niftyreg),
    ]
    ours = _ours(device, head, "-t", data.itk_matrix(), "-p", "cutoff")
    # NiftyReg's edge blends.
    return Contest(ours, peers, close(0.05, 0.93, data.load))


def chain(image, interp, theirs, device, mm=1):
    image, reference, transforms = image(), data.head(mm), [data.itk_matrix(), data.field()]
    options = ["-t", transforms[0], "-t", transforms[1], "-r", reference, "-i", interp, "-p", "cutoff"]
    peer = _ants(image, reference, transforms, *theirs)
    return Contest(_ours(device, image, *options), [peer], close(0.05, load=data.load))


def spline(device):
    """Beside warpcli's own job on the same map as a dense field."""
    head, output = data.head(1), OUT / "dense.nii.gz"
    dense = [*WARPCLI, "apply", head, output, "-t", data.spline_field(), "--device", device]
    ours = _ours(device, head, "-t", f"landmarks:{data.landmark_pairs()}")
    return Contest(ours, [Process("its dense field", dense, output)], close(1, load=data.load))


def conform(image, device):
    head, output = image(), OUT / "nibabel.nii.gz"
    peer = Process("nibabel", [sys.executable, "-c", _NIBABEL, head, output], output, needs="nibabel")
    # nibabel's defaults: a cubic B-spline that mirrors the image, and 0 outside.
    grid = "--orient", "LIA", "--spacing", 1, "--canvas", "256,256,256"
    return Contest(_ours(device, head, *grid, "-i", "bspline", "-p", "cutoff"), [peer], _same_in_the_world)


def _same_in_the_world(ours, theirs):
    """The two give an odd voxel of the canvas to different sides, so they are compared where they meet."""
    a, b = nib.load(ours), nib.load(theirs)
    assert a.shape == b.shape
    b_from_a = np.linalg.inv(b.affine) @ a.affine
    shift = b_from_a[:3, 3].round()
    assert np.allclose(b_from_a, from_matvec(np.eye(3), shift), atol=1e-3)
    close(0.05, 0.99)(np.roll(data.load(ours), shift.astype(int), (0, 1, 2)), data.load(theirs))


def as_ants(image, interpolation, device, plain=False):
    """ANTs' own arguments, and so its float64, through a launcher: beside ANTs, or the plain command."""
    os.environ["WARPCLI_DEVICE"] = device
    subprocess.run([*WARPCLI, "as", "--link", OUT / "bin"], check=True, capture_output=True)
    words = ["-d", 3, "-i", image(), "-r", data.head(1), "-t", data.field(), "-t", data.itk_matrix()]
    words += ["-n", interpolation, "-o"]
    ours, theirs = OUT / "warpcli.nii.gz", OUT / "ants.nii.gz"
    peer = Process("ANTs", ["antsApplyTransforms", *words, theirs], theirs)
    if plain:
        dry_run = [*WARPCLI, "as", "--dry-run", *map(str, peer.words)]
        printed = shlex.split(subprocess.check_output(dry_run, text=True), comments=True)
        peer = Process("`warpcli apply`", [*WARPCLI, *printed[1:]], theirs)
    launcher = Process("warpcli", [OUT / "bin" / "antsApplyTransforms", *words, ours], ours)
    return Contest(launcher, [peer], close(0.05, load=data.load))


def photograph(extension, device):
    picture, opencv, vips = data.photograph(extension), OUT / f"cv.{extension}", OUT / f"vips.{extension}"
    cos, sin, centre = np.cos(np.radians(17)), np.sin(np.radians(17)), (1999.5, 1499.5)
    turn = [f"{cos} {sin} {-sin} {cos}", "--oarea", "0 0 4000 3000"]
    turn += ["--idx", -centre[0], "--idy", -centre[1], "--odx", centre[0], "--ody", centre[1]]
    saved = f"{vips}[Q=95]" if extension == "jpg" else f"{vips}[compression=1]"
    peers = [
        Process("OpenCV", [sys.executable, "-c", _OPENCV, picture, opencv], opencv, needs="cv2"),
        Process("libvips", ["vips", "affine", picture, saved, *turn], vips),
    ]
    ours = _ours(device, picture, "-t", "rotate:17", extension=extension)
    return Contest(ours, peers, close(8 if extension == "jpg" else 1, 0.99, data.load))


def drift(device):
    stack, shifts, opencv = data.drifting_stack(), data.drift(), OUT / "cv.tif"
    peer = Process(
        "tifffile and OpenCV", [sys.executable, "-c", _DRIFT, stack, shifts, opencv], opencv, needs="cv2"
    )
    ours = _ours(device, stack, "-t", f"translate:{shifts},per=slice", "--compression", 0, extension="tif")
    return Contest(ours, [peer], close(1, 0.99, lambda path: tifffile.imread(path, key=range(0, 200, 20))))


def ct(device):
    series, matrix, itk = data.ct_series(), data.itk_matrix(), OUT / "itk.nii"
    peer = Process("SimpleITK", [sys.executable, "-c", _SERIES, series, matrix, itk], itk, needs="SimpleITK")
    ours = _ours(device, series, "-t", matrix, "-p", "cutoff", extension="nii")
    # ITK truncates where warpcli rounds.
    return Contest(ours, [peer], close(1, load=data.load), most_runs=3)


_HEAD = partial(data.head, 1)
JOBS = {
    "1 mm, affine, linear": partial(affine, 1),
    "1 mm, affine + field, linear": partial(chain, _HEAD, "linear", []),
    "1 mm, affine + field, `bspline`": partial(chain, _HEAD, "bspline", ["-n", "BSpline"]),
    "100 labels, affine + field, `label`": partial(chain, data.atlas, "label", ["-n", "GenericLabel"]),
    "60 frames of 3 mm onto 2 mm, affine + field": partial(chain, data.series, "linear", ["-e", 3], mm=2),
    "`as` ANTs, affine + field, `Linear`": partial(as_ants, _HEAD, "Linear"),
    "`as` ANTs, affine + field, `LanczosWindowedSinc`": partial(as_ants, _HEAD, "LanczosWindowedSinc"),
    "`as` ANTs, affine + field, `GenericLabel`": partial(as_ants, data.atlas, "GenericLabel"),
    "a launcher, affine + field, `Linear`": partial(as_ants, _HEAD, "Linear", plain=True),
    "1 mm, thin-plate spline of 200 landmarks": spline,
    "2 mm, affine, linear": partial(affine, 2),
    "300 DICOM slices of 512², affine, to `.nii`": ct,
    "drift of 200 planes of 1024², uint16 TIFF": drift,
    "1 mm conformed to 256³, whole voxels": partial(conform, _HEAD),
    "1 x 1 x 1.2 mm conformed to 256³, `bspline`": partial(conform, data.thick_head),
    "12 megapixels turned, PNG": partial(photograph, "png"),
    "12 megapixels turned, JPEG": partial(photograph, "jpg"),
}
