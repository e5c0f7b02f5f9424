"""NIfTI-1 and -2, as one file or as an `.hdr`/`.img` pair."""

import io
import itertools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header, Nifti1PairHeader
from nibabel.nifti2 import Nifti2Header, Nifti2PairHeader

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.acquisition import Acquisition
from warpcli.io.atomic_writes import replacing
from warpcli.io.extras import RED_GREEN_BLUE
from warpcli.io.gzip_streams import open_stream, write_stream
from warpcli.io.image import Image, Meaning, Reader, ReadOptions, WriteOptions
from warpcli.io.read_errors import reading
from warpcli.io.volumes.extensions import carried, read_extras
from warpcli.io.volumes.nifti_repairs import header_from, repaired
from warpcli.io.volumes.placement import placed_grid, placement_of, read_placement, write_placement
from warpcli.io.volumes.spm_sidecar import AnalyzeAsNifti, analyze_as_nifti, sidecar_of, warn_of_realignment
from warpcli.io.volumes.voxel_data import VoxelLayout, file_reader, planar_bytes
from warpcli.runtime.read_cache import cached_per_job

_WHAT = "a NIfTI volume"
_LONGEST_SIDE_OF_NIFTI_1 = 32767
_TIME_UNIT_BITS, _SECONDS = 0b111000, 8
_SECONDS_PER_UNIT = {_SECONDS: 1.0, 16: 1e-3, 24: 1e-6}
# What stays true of resampled values. Slice timing, `dim_info`, scaling and extensions do not.
_KEPT_FIELDS = (
    *("intent_code", "intent_name", "intent_p1", "intent_p2", "intent_p3"),
    *("cal_min", "cal_max", "toffset", "descrip", "aux_file"),
)


class Marks(Nifti1Header):
    """A header that marks an output as some tool's field. Its extensions are written as they are."""


def _pair(path: Path) -> tuple[Path, Path]:
    """Return the header's file and the samples' file; both are `path` unless it names half of a pair."""
    end = len(path.name) - (3 if path.name.lower().endswith(".gz") else 0)
    stem, extension, tail = path.name[: end - 3], path.name[end - 3 : end], path.name[end:]
    if extension.lower() not in ("hdr", "img"):
        return path, path

    def named(letters: str) -> Path:
        cased = (new.upper() if old.isupper() else new for old, new in zip(extension, letters, strict=True))
        return path.with_name(stem + "".join(cased) + tail)

    return named("hdr"), named("img")


def _header_class(second_version: bool, paired: bool) -> Any:
    if second_version:
        return Nifti2PairHeader if paired else Nifti2Header
    return Nifti1PairHeader if paired else Nifti1Header


@cached_per_job
def read_header(path: Path) -> Any:
    """Return the header and its extensions as they are stored, with no form or scaling repaired."""
    header_path, samples_path = _pair(path)
    paired = header_path != samples_path
    with reading(header_path, _WHAT), open_stream(header_path) as stream:
        start = stream.read(Nifti2Header.sizeof_hdr)
        second_version = Nifti2Header.may_contain_header(start)
        if not (second_version or Nifti1Header.may_contain_header(start)):
            if paired and len(start) == Nifti1Header.sizeof_hdr:
                return analyze_as_nifti(header_path, start)
            raise ValueError("it does not start with a NIfTI header")
        stream.seek(0)
        return header_from(stream, _header_class(second_version, paired))


def read(path: Path, options: ReadOptions) -> Image:
    header_path, samples_path = _pair(path)
    header = read_header(path)
    with reading(header_path, _WHAT):
        sound = repaired(header)
        if not 0 <= header["dim"][0] <= 7:
            raise ValueError(f"its header claims {header['dim'][0]} axes")
        shape = tuple(header["dim"][1 : header["dim"][0] + 1].tolist())
        slope, intercept = sound.get_slope_inter()
        scaling = None if slope is None else (slope, intercept)
        layout = VoxelLayout.checked(str(path), shape, sound.get_data_dtype(), scaling)
        # An offset of 0 in a single file means "just after the header".
        offset = sound.get_data_offset() or (sound.single_vox_offset if sound.is_single else 0)
    image = described(str(path), header, layout, file_reader(samples_path, offset, layout))
    if options.grid_only:
        warn_of_realignment(path, image, (), first_only=True)
    if isinstance(header, AnalyzeAsNifti):
        return replace(image, grid=replace(image.grid, placed_by=f"SPM's {sidecar_of(path)}"))
    return image


def described(
    name: str, header: Any, layout: VoxelLayout, reader: Reader, matrix: Array | None = None
) -> Image:
    """Return the image that a header describes. `matrix`, if given, replaces its voxel-to-world matrix."""
    signs = tuple(-1 if size < 0 else 1 for size in header["pixdim"][1:4])
    placement = replace(read_placement(name, repaired(header), matrix), pixdim_signs=signs)
    grid = placed_grid(name, layout.shape[:3], placement)
    meaning = Meaning(
        alpha=layout.stored.names == tuple("RGBA"),
        complex=layout.stored.kind == "c",
        intent=int(header["intent_code"]),
        time_step=_time_step(header) if "t" in layout.axes else None,
        header=header,
        acquisition=Acquisition.of_header(header, grid.shape),
        extras=read_extras(header),
    )
    return layout.image(name, grid, reader, meaning)


def _time_step(header: Any) -> float | None:
    unit = _SECONDS_PER_UNIT.get(int(header["xyzt_units"]) & _TIME_UNIT_BITS)
    # Through text, so that float32's 0.72 does not become 0.7200000286.
    step = float(str(header["pixdim"][4]))
    return step * unit if unit and 0 < step < math.inf else None


def _packed_type(image: Image) -> stored_values.DType | None:
    """The complex or colour type that holds all of a voxel's channels, if there is one."""
    if image.meaning.complex:
        return stored_values.complex_type(image)
    source, letters = image.meaning.header, "RGBA" if image.meaning.alpha else "RGB"
    vectors = isinstance(source, Nifti1Header) and not source.get_data_dtype().names
    if (
        image.dtype == np.uint8
        and image.channels == len(letters)
        and not (vectors or image.meaning.extras.segments)
    ):
        return np.dtype([(letter, np.uint8) for letter in letters])
    return None


def check(path: Path, image: Image) -> None:
    if _packed_type(image):
        return
    if image.meaning.complex or image.dtype.kind not in "iuf" or image.dtype == np.float16:
        raise InputError(
            f"{path} cannot hold {'complex ' * image.meaning.complex}{image.dtype} values.",
            hint="Pass --dtype float32.",
        )


def keeps(path: Path, image: Image) -> list[str]:
    rgb = image.meaning.extras.channel_colours == RED_GREEN_BLUE and _packed_type(image) is not None
    return ["place", "voxel_size", "png_scale", "afni_attributes", *["channel_colours"] * rgb]


def _output_header(image: Image, paired: bool) -> Any:
    packed, meaning = _packed_type(image), image.meaning
    shape = (*image.grid.shape, image.frames, image.channels)
    if not packed and (image.channels > 1 or image.axes.endswith("ztc")):
        count = 5
    elif image.frames > 1 or "t" in image.axes:
        count = 4
    else:
        count = image.grid.ndim
    second_version = isinstance(meaning.header, Nifti2Header) or max(shape[:count]) > _LONGEST_SIDE_OF_NIFTI_1
    header = _header_class(second_version, paired)()
    header["dim"][: count + 1] = (count, *shape[:count])
    header.set_data_dtype(packed or image.dtype)
    header.set_data_offset(0 if paired else header.single_vox_offset)

    if isinstance(meaning.header, Nifti1Header):
        for field in _KEPT_FIELDS:
            header[field] = meaning.header[field]
        header["pixdim"][4:] = meaning.header["pixdim"][4:]
        header["xyzt_units"] = int(meaning.header["xyzt_units"]) & _TIME_UNIT_BITS
    if meaning.intent:
        header["intent_code"] = meaning.intent
    if meaning.time_step not in (None, _time_step(header)):
        header["pixdim"][4], header["xyzt_units"] = meaning.time_step, _SECONDS
    write_placement(header, placement_of(image.grid))
    return header


def _extensions(header: Any, meaning: Meaning) -> bytes:
    """The bytes that follow `header`, whose offset of the samples is moved past them."""
    source = meaning.header
    if not (kept := source.extensions if isinstance(source, Marks) else carried(header, meaning.extras)):
        return bytes(4)  # "No extensions follow."
    block = io.BytesIO()
    for extension in kept:
        extension.write_to(block, byteswap=False)
    if header.is_single:
        header.set_data_offset(header.single_vox_offset + block.tell())
    return b"\1\0\0\0" + block.getvalue()


def write(path: Path, image: Image, options: WriteOptions) -> None:
    header_path, samples_path = _pair(path)
    header = _output_header(image, paired=header_path != samples_path)
    header.set_slope_inter(*options.scaling or (1, 0))
    if options.acquisition:
        options.acquisition.write_to(header)
    extensions = _extensions(header, image.meaning)
    start = header.binaryblock + extensions
    body = (stored_values.interleaved_bytes if _packed_type(image) else planar_bytes)(image, image.dtype)
    with replacing(header_path, options.overwrite) as partial:
        if header_path == samples_path:
            write_stream(partial, itertools.chain([start], body), options)
        else:
            write_stream(partial, [start], options)
            with replacing(samples_path, options.overwrite) as partial_samples:
                write_stream(partial_samples, body, options)
