"""The table `MOCOparams.csv` of `antsMotionCorr`: two metrics and then one transform's parameters a row."""

from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.io.text import parse_numbers, read_text
from warpcli.runtime.limits import MOST_MATRIX_BYTES
from warpcli.transforms.tools.itk.file_formats import Entry

_METRICS = 2
_NEAR_IDENTITY = 0.4
# By the images' dimension and the number of parameters.
_TYPES = {
    (3, 6): "Euler3DTransform",
    (3, 12): "AffineTransform",
    (2, 3): "Euler2DTransform",
    (2, 6): "AffineTransform",
}


def read_motion_table(path: Path, ndim: int | None) -> list[Entry]:
    """Return each frame's transform. Six parameters are rigid in 3D, and an affine in 2D."""
    lines = enumerate(read_text(path, MOST_MATRIX_BYTES).replace(";", ",").splitlines(), 1)
    (_, header), *rows = [(number, line) for number, line in lines if line.strip(", \t")]
    count = header.count("MOCOparam")
    ndim = {3: 2, 12: 3}.get(count, ndim or 3)
    if (ndim, count) not in _TYPES or not rows:
        raise InputError(
            f"{path} has {len(rows)} rows of {count} parameters.",
            hint="Expected a row for each frame, of 6 (Rigid) or 12 (Affine), or of 3 or 6 in 2D.",
        )
    parameters = []
    for number, line in rows:
        numbers = parse_numbers(line, f"{path}, line {number}")
        if len(numbers) != _METRICS + count:
            raise InputError(
                f"{path}, line {number} has {len(numbers)} numbers, under {_METRICS + count} columns.",
                hint="If the file is cut short, make it again. Write 0.5, not 0,5.",
            )
        parameters.append(np.array(numbers[_METRICS:]))
    # A 2D series with one slice is a 3D job. As angles, an identity would tilt every frame by 57 degrees.
    if count == 6 and np.abs(np.array(parameters)[:, :4] - (1, 0, 0, 1)).max() < _NEAR_IDENTITY:
        ndim = 2
    # The file holds no centre, and antsMotionCorr turns about the origin.
    return [Entry(f"{_TYPES[ndim, count]}_double_{ndim}_{ndim}", row, np.zeros(ndim)) for row in parameters]
