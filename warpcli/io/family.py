"""The record that describes one family of image files."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from warpcli.io.image import Image, OpenedImage, ReadOptions, WriteOptions

# NIfTI's intents, which stand for the same in every family.
TENSOR_INTENT, DISPLACEMENT_INTENT, VECTOR_INTENT = 1005, 1006, 1007
LABEL_INTENTS = (1002, 1003)
PLACE_AND_SIZE = ("place", "voxel_size", "png_scale")
"""What `Family.keeps` returns for a header that holds any voxel-to-world matrix."""


class Family(NamedTuple):
    """All that the rest of warpcli knows about a family of image files. `io/registry.py` lists them."""

    extensions: tuple[str, ...]
    """In lower case, with at most two points each."""
    read: "Callable[[Path, ReadOptions], OpenedImage]"
    """Reads the header, and leaves the samples to the image's reader."""
    write: "Callable[[Path, Image, WriteOptions], None] | None"
    """Pulls the samples from the image, and writes through `atomic_writes.replacing`; or None."""
    check: "Callable[[Path, Image], None]" = lambda path, image: None
    """Refuses an image that the family cannot hold, without reading its samples."""
    describe: "Callable[[Path, ReadOptions], dict[str, Any]]" = lambda path, options: {}
    """Returns what `info` says of a file besides its grid and its type."""
    keeps: "Callable[[Path, Image], Collection[str]]" = lambda path, image: ()
    """Returns the names, from `io/losses.py`, of what `write` keeps. Whatever else was found is a warning."""
    read_header: Callable[[Path], Any] | None = None
    """Returns nibabel's header as it is stored, for NIfTI and MGH."""
    fields_of: str = ""
    """For other volumes, the tool whose fields they hold. `-t` then needs no FORMAT."""
    check_beside: "Callable[[Path, Image, Sequence[Path]], None] | None" = None
    """Warns of a file beside a job's input that bears on it, and is not among the given transform files."""
    start_reading: Callable[[Path], None] | None = None
    """Starts decoding a command's input on another core, before the command's own imports."""
    uncompressed: tuple[str, ...] = ()
    """The suffixes of files that take as much disk as their samples take memory."""
    with_quality: tuple[str, ...] = ()
    """The extensions of the files that `--quality` changes."""
    with_compression: tuple[str, ...] = ()
    """Likewise for `--compression`."""
    holds_bare_arrays: bool = False
    """Whether a file may leave its axes unnamed, for `--ndim` and `--channels` to settle."""
    holds_only_values: bool = False
    """Whether nobody expects more of such a file, so that what it leaves out is only a note."""
    holds_transforms: bool = False
    """Whether a file of this family may be a transform, and not an image."""
    holds_floats: bool = True
    holds_scaling: bool = False
    """Whether it can store values under a slope and an intercept."""
    holds_voxel_size: bool = False
    written_whole: bool = False
    """Whether writing needs the whole image in memory."""
    extra: str = ""
    """The extra of warpcli's that it needs."""
    package: str = ""
    """The package that the extra brings, if that has another name."""
    is_store: bool = False
    """Whether it is a folder of chunks, which has levels and can be written in any order."""
