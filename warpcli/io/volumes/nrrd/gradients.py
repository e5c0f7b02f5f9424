"""The gradient table of a diffusion NRRD, in NA-MIC's `DWMRI_` keys."""

import math
import re
from collections.abc import Mapping

import numpy as np

from warpcli.geometry.matrices import LPS_FROM_RAS, Array
from warpcli.io.extras import Gradients
from warpcli.io.volumes.text_headers.reading import numbers_in
from warpcli.io.volumes.text_headers.writing import show_numbers

# MRtrix takes lengths that all lie this near to 1 for rounding, and otherwise scales b by their squares.
_ROUNDING = 0.01


def has_gradients(keys: Mapping[str, str]) -> bool:
    return any(key.startswith(("DWMRI_gradient_", "DWMRI_B-matrix_")) for key in keys)


def read_gradients(keys: Mapping[str, str], frames: int, ras_from_measured: Array) -> Gradients:
    """Return the table; or none, unless there is a b-value and each frame has a gradient."""
    vectors: dict[int, Array] = {}
    for key, text in keys.items():
        if numbered := re.fullmatch(r"DWMRI_gradient_(\d+)", key):
            first, repeats = int(numbered[1]), int(keys.get(f"DWMRI_NEX_{numbered[1]}", 1))
            vectors |= dict.fromkeys(range(first, first + min(repeats, frames)), numbers_in(text, key, 3))
    if "DWMRI_b-value" not in keys or len(vectors) != frames or max(vectors) != frames - 1:
        return ()
    measured = np.array([vectors[frame] for frame in range(frames)])
    # A gradient's squared length is its share of the one b-value.
    b_values = numbers_in(keys["DWMRI_b-value"], "DWMRI_b-value", 1) * np.square(measured).sum(axis=1)
    return tuple(map(tuple, np.column_stack([_unit(measured @ ras_from_measured.T), b_values]).tolist()))


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def gradient_keys(gradients: Gradients) -> dict[str, str]:
    """The keys for a file in LPS, whose measurement frame is the identity."""
    table = np.nan_to_num(gradients)
    squares, b_values = np.square(table[:, :3]).sum(axis=1), table[:, 3].clip(0)
    if any(abs(math.log(square)) > _ROUNDING for square in squares if square):
        b_values = b_values * squares
    most = b_values.max()
    vectors = _unit(table[:, :3]) @ LPS_FROM_RAS[:3, :3] * np.sqrt(b_values / (most or 1))[:, None]
    rows = {f"DWMRI_gradient_{frame:04d}": show_numbers(vector) for frame, vector in enumerate(vectors)}
    return {"modality": "DWMRI", "DWMRI_b-value": show_numbers([most])} | rows
