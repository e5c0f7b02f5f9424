"""What the header of a volume of any family says about the field that it may hold."""

from pathlib import Path
from typing import NamedTuple

from warpcli.io.image import ReadOptions
from warpcli.io.image_files import open_image, require_family
from warpcli.io.read_errors import reading
from warpcli.runtime.context import dropping_warnings


class VolumeMarks(NamedTuple):
    """In NIfTI's terms. What a family has no place for is empty."""

    shape: tuple[int, ...]
    """(x, y, z[, frames[, channels]])."""
    intent: int = 0
    intent_name: bytes = b""
    description: bytes = b""
    extensions: tuple[tuple[int, bytes], ...] = ()
    """The code and the content of each header extension."""


def volume_marks(path: Path) -> VolumeMarks:
    """Read no samples, and give no warnings: those are for whoever goes on to use the volume."""
    if (read_header := require_family(path).read_header) is None:
        with dropping_warnings():
            image = open_image(path, ReadOptions(grid_only=True))
        axes = 5 if image.channels > 1 else 4 if image.frames > 1 else 3
        return VolumeMarks((*image.grid.shape, image.frames, image.channels)[:axes], image.meaning.intent)
    header = read_header(path)
    with reading(path, "a NIfTI volume" if "intent_code" in header else "an MGH volume"):
        shape = tuple(map(int, header.get_data_shape()))
        if "intent_code" not in header:
            return VolumeMarks(shape)
        name, description = (header[key].item().partition(b"\0")[0] for key in ("intent_name", "descrip"))
        extensions = tuple((extension.get_code(), extension.content) for extension in header.extensions)
        return VolumeMarks(shape, int(header["intent_code"]), name, description, extensions)
