"""The record that describes one tool's transforms. It loads no numpy, since `--help` reads every record."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from warpcli.io.family import VECTOR_INTENT

if TYPE_CHECKING:
    from warpcli.geometry.grid import Grid
    from warpcli.transforms.export import Export
    from warpcli.transforms.link import Link, ReadContext
    from warpcli.transforms.syntax import Transform

LANDMARK_MODELS = ("tps", "affine", "similarity", "rigid")
"""What `landmark_fits.py` can fit, for the `model=` of tools that keep landmarks."""


class FileMarks(NamedTuple):
    """What the start of a file says about the tool that wrote it. What does not apply is empty."""

    suffix: str = ""
    start: bytes = b""
    """The first few kilobytes, unless it is a volume or an HDF5 file."""
    hdf5_format: Any = None
    """The attribute `Format` of an HDF5 file's root."""
    hdf5_groups: tuple[str, ...] = ()
    intent: int = 0
    """This and the rest are from the header of a volume that has the shape of a field."""
    intent_name: bytes = b""
    five_axes: bool = False
    extensions: tuple[tuple[int, bytes], ...] = ()
    """The code and the content of each header extension."""

    @property
    def is_vector_image(self) -> bool:
        return self.intent == VECTOR_INTENT and self.five_axes

    def has_line(self, pattern: str) -> bool:
        """Whether a line of text starts with this regular expression."""
        text = self.start.decode("utf-8-sig", "replace").replace("\r", "\n")
        return bool(re.search(rf"(?m)^[ \t]*{pattern}", text))

    def has_extension(self, code: int, holding: bytes = b"") -> bool:
        return any(own == code and holding in content for own, content in self.extensions)


class DirectionLayout(NamedTuple):
    """How a tool arranges the components of vectors and tensors in an image: one choice of `--layout`."""

    axes: Literal["ras", "lps", "voxel", "left-handed voxel"]
    tensor_order: Literal["lower triangle", "upper triangle", "diagonal first"]


class UnreadFiles(NamedTuple):
    """A tool's own kind of file that warpcli cannot read. The two texts may hold `{path}`."""

    pattern: str
    """A regular expression that is searched for in the file's name."""
    what: str
    hint: str


class Tool(NamedTuple):
    """All that the rest of warpcli knows about one FORMAT of `-t`. `transforms/registry.py` lists them."""

    name: str
    read: "Callable[[Transform, ReadContext], Link]"
    """Turns the tool's file into pull maps in RAS mm."""
    aliases: tuple[str, ...] = ()
    options: Mapping[str, tuple[str, ...] | None] = {}
    """Options of `-t` that not every tool has, with their values: `()` for any text, None for a flag."""
    inline: Literal["always", "unless a file", ""] = ""
    """Whether what follows `FORMAT:` is the transform itself, even if it does not look like a matrix."""
    edge: str | None = None
    """Its default for `outside=`, the rule beyond a field's edge. None if that depends on the file."""

    # What its numbers mean.
    coordinates: Literal["tool", "world", "samples", "calibrated", "normalised", "centred", "points"] = "tool"
    """`tool` is the world in which another program placed the images, and `world` is warpcli's own.

    `samples` are indices, and `normalised` ones run from -1 to 1. `centred` transforms act about the image's
    centre. `points` are in mm on a volume and in samples on a picture, as in a table of points. `calibrated`
    numbers are in the unit that each image states.
    """
    depends_on_grids: bool = False
    """Whether the same numbers are another map between other images."""
    assumes_mm: bool = False
    """Whether it takes a NIfTI header's numbers for mm, whatever unit the header states."""
    in_store_units: bool = False
    """Whether it takes a Zarr store's scale as it stands, and so counts in the store's unit."""
    placing: Literal["by its forms", "as ITK", "by its voxels", "as SPM"] = "by its forms"
    """How it places an image. A NIfTI with no form is refused unless that is `as ITK` or `by its voxels`."""
    series_keeps_grid: bool = False
    """Whether a transform for each frame leaves a series on its own grid, as motion correction does."""
    layouts: Mapping[str, DirectionLayout] = {}
    """The choices that it adds to `--layout`."""

    # How its files are known.
    recognises: Callable[[FileMarks], bool] = lambda marks: False
    """Whether a file says that this tool wrote it, so that `-t` needs no FORMAT."""
    shares_marks: bool = False
    """Whether other tools' files can bear its marks too, so that those tools are asked first."""
    unread: UnreadFiles | None = None
    also_reads: tuple[str, ...] = ()
    """Other tools whose fields may be given as its own, since it reads them the same way."""
    unmarked_in: tuple[Literal["text", "array", "volume", "store"], ...] = ()
    """The kinds of file that may hold its transforms without saying so. `identify` tries it on those."""
    options_to_try: Mapping[str, Any] = {}
    """Options that an unmarked file may need. `identify` tries it with and without each."""

    # What `convert` can write.
    write_matrix: "Callable[[Export], None] | None" = None
    write_field: "Callable[[Export], None] | None" = None
    check_export: "Callable[[Export], None] | None" = None
    """Refuses an output before the work starts. With None, `export.require_volume_or_text` does."""
    holds: tuple[Literal["2D", "series", "positions", "blanks", "zyx order", "homographies"], ...] = ()
    """What its files can hold besides one 3D affine matrix or displacement field. A blank is NaN."""

    @property
    def foreign(self) -> bool:
        """Whether it works in the world in which another program placed the images."""
        return self.coordinates == "tool"

    @property
    def placer(self) -> str:
        """What messages call the program that places its images."""
        return "ITK" if self.placing == "as ITK" else self.name

    def overlooks_placement(self, grid: "Grid") -> bool:
        """Whether it would open this grid's file, and not read what places it here."""
        opens = self.placing == "as ITK" or (self.foreign and grid.anatomical)
        return bool(grid.placed_by) and opens and self.placing != "as SPM"
