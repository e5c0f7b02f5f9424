"""Write NRRD in LPS, as ITK and 3D Slicer do: channels or layers first, then space, then frames."""

import math
from pathlib import Path

import nrrd
import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import LPS_FROM_RAS
from warpcli.io import stored_values
from warpcli.io.extras import RED_GREEN_BLUE
from warpcli.io.family import PLACE_AND_SIZE
from warpcli.io.image import Image, WriteOptions
from warpcli.io.volumes.nrrd.gradients import gradient_keys
from warpcli.io.volumes.nrrd.slicer_segments import Extents
from warpcli.io.volumes.text_headers.writing import (
    as_header,
    check_for_itk,
    frames_as_channels,
    show_numbers,
    write_with_header,
)

# Six indices of up to ten digits.
_EXTENT_BYTES = 60


def _is_segmentation(path: Path) -> bool:
    return path.name.lower().endswith(".seg.nrrd")


def check(path: Path, image: Image) -> None:
    check_for_itk(path, image)
    if _is_segmentation(path) and (
        image.dtype.kind == "f" or image.grid.ndim != 3 or min(image.frames, image.channels) > 1
    ):
        raise InputError(
            f"{path} can hold only the layers of a label volume, in integers.",
            hint="Pass -i label with an integer --dtype, or write a plain .nrrd.",
        )


def keeps(path: Path, image: Image) -> list[str]:
    rgb = image.meaning.extras.channel_colours == RED_GREEN_BLUE and _channel_kind(image).startswith("RGB")
    kept = [*PLACE_AND_SIZE, "segments", "measurement_frame"]
    return kept + ["channel_colours"] * rgb + ["gradients"] * (not _is_segmentation(path))


def _channel_kind(image: Image) -> str:
    meaning = image.meaning
    if meaning.complex:
        return "complex"
    if (own := meaning.extras.verbatim.get("nrrd kind")) and not own.endswith("color"):
        return str(own).replace("2d-", "2D-").replace("3d-", "3D-")
    if (own or image.dtype == np.uint8) and image.channels == 3 + meaning.alpha and not meaning.intent:
        return str(own or ("rgba-color" if meaning.alpha else "rgb-color")).upper().replace("COLOR", "color")
    return "vector"


def _fields(image: Image, layers: bool) -> dict[str, str]:
    ndim, meaning = image.grid.ndim, image.meaning
    lps_from_index = LPS_FROM_RAS @ image.grid.world_from_index + 0.0
    axes = [
        (size, "domain", nrrd.format_vector(step))
        for size, step in zip(image.grid.sizes, lps_from_index[:ndim].T, strict=False)
    ]
    if image.channels > 1:
        axes.insert(0, (image.channels, "list" if layers else _channel_kind(image), "none"))
    if series := image.frames > 1:
        axes.append((image.frames, "list", "none"))
    sizes, kinds, directions = (" ".join(map(str, column)) for column in zip(*axes, strict=True))
    fields = {
        "type": {"float32": "float", "float64": "double"}.get(image.dtype.name, image.dtype.name),
        "dimension": str(len(axes)),
        **({"space": "left-posterior-superior"} if ndim == 3 else {"space dimension": "2"}),
        "sizes": sizes,
        "space directions": directions,
        "kinds": kinds,
        "endian": "little",
        "space origin": nrrd.format_vector(lps_from_index[:ndim, 3]),
    }
    if series and meaning.time_step:
        fields["spacings"] = show_numbers([*[math.nan] * (len(axes) - 1), meaning.time_step])
    if meaning.extras.gradients or meaning.extras.measurement_frame:
        ras_from_measured = np.reshape(meaning.extras.measurement_frame or LPS_FROM_RAS[:3, :3], (3, 3))
        columns = (LPS_FROM_RAS[:3, :3] @ ras_from_measured + 0.0).T[:ndim, :ndim]
        fields["measurement frame"] = nrrd.format_matrix(columns)
    return fields


def write(path: Path, image: Image, options: WriteOptions) -> None:
    extras = image.meaning.extras
    layers = _is_segmentation(path) or bool(extras.segments)
    image = frames_as_channels(image) if layers else image
    compressed = layers if options.compression is None else options.compression > 0
    fields = _fields(image, layers) | {"encoding": "gzip" if compressed else "raw"}
    keys = gradient_keys(extras.gradients) if extras.gradients and not layers else dict(extras.segments)
    extents = Extents(keys)

    def header(data_file: str | None, size: int, padding: int) -> bytes:
        lines = [
            "NRRD0005",
            f"# Written by warpcli{' ' * padding}",
            *(f"{name}: {value}" for name, value in fields.items()),
            *(f"{key}:={value}" for key, value in (keys | extents.as_keys()).items()),
            f"data file: {data_file}" if data_file else "",
        ]
        return as_header(lines)

    slabs = extents.slabs(image) if extents.segments else image.slabs()
    body = (stored_values.raw_bytes(slab, image.dtype.newbyteorder("<")) for slab in slabs)
    growth = _EXTENT_BYTES * len(extents.segments)
    write_with_header(path, header, body, "gzip" if compressed else None, options, growth)
