"""What a file says of its image besides the samples and the grid, in terms that all families share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from warpcli.geometry.matrices import Array

Rgb: TypeAlias = tuple[int, int, int]
Gradients: TypeAlias = tuple[tuple[float, ...], ...]
"""A row for each frame, as in MRtrix: the diffusion gradient's direction in RAS, and b."""

WHITE: Rgb = 255, 255, 255
RED_GREEN_BLUE: tuple[Rgb, ...] = (255, 0, 0), (0, 255, 0), (0, 0, 255)


@dataclass(frozen=True, eq=False)
class Extras:
    """A reader fills in what it finds. `io/losses.py` warns of each that the output does not keep."""

    channel_names: tuple[str, ...] = ()
    channel_colours: tuple[Rgb, ...] = ()
    """Each channel is shown from black to its colour."""
    lookup_tables: tuple[Array, ...] = ()
    """The `(3, 256)` uint8 table through which each channel is shown, where one colour cannot say that."""
    inverted: bool = False
    """The lowest value is shown white."""
    value_curve: Mapping[str, Any] = field(default_factory=dict)
    """ImageJ's entries for a curve from stored values to real ones. A straight line is applied on reading."""
    value_unit: str = ""
    gamma: bool = False
    """`verbatim` has PNG chunks by which the values are not sRGB."""
    no_data: float | None = None
    """The value of cells in which nothing was measured."""
    afni_attributes: bytes = b""
    """Those elements of AFNI's extension that stay true of resampled values."""
    afni_names: bool = False
    """Those name volumes, statistics or labels, and are more than history."""
    plane_labels: tuple[str, ...] = ()
    """ImageJ's label of each plane, in its order, where they do not merely name the channels."""
    label_table: bytearray = field(default_factory=bytearray)
    """FreeSurfer's names and colours of labels, as stored. In a `.mgz` it is filled as the samples end."""
    gradients: Gradients = ()
    """Whoever turns the image must turn these, or drop them with a warning."""
    phase_encoding: bool = False
    """An MRtrix header says along which of its axes the phase was encoded."""
    measurement_frame: tuple[float, ...] = ()
    """Row by row, the 3x3 matrix that takes the components of an NRRD's tensors or vectors to RAS."""
    segments: Mapping[str, str] = field(default_factory=dict)
    """The keys by which 3D Slicer names the labels. The channels are its layers."""
    history: bool = False
    """The header tells how the file was made. No writer keeps that, and the image means the same without."""
    measures_job: bool = False
    """The values tell of a job, as its coverage does, and match its output voxel for voxel."""
    left_behind: tuple[tuple[str, str], ...] = ()
    """What no writer keeps: each in words, with the way out."""
    verbatim: Mapping[str, Any] = field(default_factory=dict)
    """By the name of a format, entries that only it can hold, and without which the image means the same."""


def if_named(names: tuple[str, ...]) -> tuple[str, ...]:
    return names if any(names) else ()


def if_tinted(colours: tuple[Rgb, ...]) -> tuple[Rgb, ...]:
    """White is how a channel with no colour is shown, so all white says nothing."""
    return colours if set(colours) - {WHITE} else ()
