"""Write this folder's files with elastix and transformix 5.0.1: `python make.py`.

elastix lays out each transform without optimising it; seeded parameters then replace its own, so that every
one of them moves the image. Each case is a folder, with transformix's result for its last file.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from itk_answers import write_image  # noqa: E402

SETTINGS = """
(Registration "MultiResolutionRegistration")
(FixedImagePyramid "FixedSmoothingImagePyramid")
(MovingImagePyramid "MovingSmoothingImagePyramid")
(Metric "AdvancedMeanSquares")
(Optimizer "StandardGradientDescent")
(ImageSampler "Full")
(Interpolator "LinearInterpolator")
(ResampleInterpolator "FinalBSplineInterpolator")
(NumberOfResolutions 1)
(MaximumNumberOfIterations 1)
(SP_a 0)
(CheckNumberOfSamples "false")
(FinalGridSpacingInPhysicalUnits 15)
(WriteResultImage "false")
(ResultImageFormat "nii.gz")
(ResultImagePixelType "float")
"""
ADD = '(HowToCombineTransforms "Add")'
# Without their directions the images lie apart, so their centres are brought together.
UNDIRECTED = '(UseDirectionCosines "false")\n(AutomaticTransformInitialization "true")'
CASES = {
    "3d-translation": ["Translation"],
    "3d-euler-zyx": ['Euler (ComputeZYX "true")'],
    "3d-euler-affine-spline": ["Euler", "Affine", "BSpline"],
    "3d-spline-spline": ["RecursiveBSpline", "BSpline"],
    "3d-affine-add-spline": ["Affine", f"BSpline {ADD}"],
    "3d-euler-spline-add-affine": ["Euler", "BSpline", f"Affine {ADD}"],
    "3d-undirected": [f"Affine {UNDIRECTED}", f"BSpline {UNDIRECTED}"],
    "2d-euler-add-translation": ["Euler", f"Translation {ADD}"],
    "2d-affine-spline": ["Affine", "BSpline"],
    "2d-undirected": [f"Euler {UNDIRECTED}"],
}


def disturb(rng, path, kind, ndim):
    text = path.read_text()
    line = re.search(r"\(TransformParameters (.*)\)", text)
    p = np.array(line[1].split(), float)
    reach = np.full(len(p), 2.0 if "Spline" in kind else 0.12)
    if "Spline" not in kind:
        reach[-ndim:] = 1.5
    numbers = " ".join(f"{value:.3g}" for value in p + rng.uniform(-reach, reach))
    path.write_text(text.replace(line[0], f"(TransformParameters {numbers})"))


def make(rng, case, stages):
    ndim, folder = int(case[0]), Path(case)
    moving, arguments = HERE / f"moving{ndim}.nii.gz", []
    folder.mkdir()
    for n, stage in enumerate(stages):
        kind, _, extra = stage.partition(" ")
        Path(f"{n}.txt").write_text(f'{SETTINGS}(Transform "{kind}Transform")\n{extra}\n')
        arguments += ["-p", f"{n}.txt"]
    subprocess.run(["elastix", "-f", f"fixed{ndim}.nii", "-m", moving, "-out", case, *arguments], check=True)
    files = sorted(folder.glob("TransformParameters.*"))
    for path, stage in zip(files, stages, strict=True):
        disturb(rng, path, stage.partition(" ")[0], ndim)
    subprocess.run(["transformix", "-in", moving, "-tp", files[-1], "-out", case], check=True)
    (HERE / case).mkdir(exist_ok=True)
    for path in [*files, folder / "result.nii.gz"]:
        shutil.copy(path, HERE / case)


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for ndim, moving, fixed in ((2, (14, 17), (16, 12)), (3, (9, 11, 10), (8, 7, 9))):
            write_image(rng, HERE / f"moving{ndim}.nii.gz", rng.integers(1, 100, moving, np.uint8), ndim, 1)
            write_image(rng, f"fixed{ndim}.nii", rng.integers(1, 100, fixed, np.uint8), ndim, -1)
        for case, stages in CASES.items():
            make(rng, case, stages)


if __name__ == "__main__":
    main()
