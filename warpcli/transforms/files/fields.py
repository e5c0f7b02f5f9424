"""Read and write fields of vectors in volumes, such as NIfTI files, for the many tools that have them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.matrices import Array, transform
from warpcli.io.field_arrays import as_field
from warpcli.io.image import Computed, Image, Meaning, ReadOptions
from warpcli.io.image_files import require_family, write_image
from warpcli.io.memory_maps import copied_out
from warpcli.runtime.read_cache import once_per_worker
from warpcli.transforms.export import Export
from warpcli.transforms.link import Link, ReadContext, constant_maps
from warpcli.transforms.syntax import Transform


def read_field_volume(path: Path, context: ReadContext) -> tuple[Array, Grid]:
    """Return the vectors as `[z, y, x, component]`, and their grid. Two components make it 2D."""
    # `identify` reads one file in dozens of ways.
    return once_per_worker(("field", path, context.anatomical), lambda: field_of(_open_volume(path), context))


def _open_volume(path: Path) -> Image:
    """Open a field's file. `open_image` would keep its reader, and so its last frame, for the whole job."""
    return require_family(path).read(path, ReadOptions()).with_axes(ReadOptions())


def field_of(image: Image, context: ReadContext) -> tuple[Array, Grid]:
    """As `read_field_volume`, for a volume that is open."""
    grid, components = image.grid, image.frames * image.channels
    if components == 1 and grid.shape[2] == 2:
        field, grid = image.read().transpose(3, 1, 2, 0), grid.flattened()
    elif components == 3 or (components == 2 and grid.shape[2] == 1):
        field = as_field(image)
        grid = grid if components == 3 else grid.flattened()
    else:
        raise InputError(
            f"{image.name} is not a field: it is {show_shape(grid.sizes)}, "
            f"with {components} value(s) a voxel.",
            hint="A field has a vector in each voxel: X,Y,Z,3 or X,Y,Z,1,3, or X,Y,1,1,2 in 2D.",
        )
    # A picture's field is kept in a NIfTI file, but its grid is still a picture's.
    return field, grid if context.anatomical else replace(grid, kind="plain", placement=None)


def read_3d_field_volume(path: Path, context: ReadContext, tool: str) -> tuple[Array, Grid]:
    """As `read_field_volume`, but refuse a 2D field. `tool` is the name for that message."""
    field, grid = read_field_volume(path, context)
    if grid.ndim != 3:
        raise InputError(f"{path} has two components, but a field of {tool} has three.", "Check its format.")
    return field, grid


def field_link(spec: Transform, field: Array, grid: Grid, *, absolute: bool, margin: float = 0.5) -> Link:
    """Return the link of a field in RAS mm: displacements, or with `absolute` positions.

    The rule `outside=` applies from `margin` voxels past the field's outermost voxel centres.
    """
    lookup = Lookup.of(field, grid.index_from_world, outside=spec.outside, absolute=absolute, margin=margin)
    kind = "deformation field" if absolute else "displacement field"
    options = {"outside", "absolute"} if absolute else {"outside"}
    return Link(str(spec.format), kind, constant_maps([lookup]), grid.ndim, target=grid, options=options)


def _some_vectors(field: Array, point_from_index: Array) -> tuple[Array, Array]:
    """Return the finite vectors of a coarse lattice, and the points at which they lie."""
    strides = [max(1, n // 16) for n in field.shape[2::-1]]
    vectors = field[:: strides[2], :: strides[1], :: strides[0]].astype(float)
    nodes = np.moveaxis(np.indices(vectors.shape[:3])[::-1], 0, -1) * strides
    finite = np.isfinite(vectors).all(axis=-1)
    return vectors[finite], transform(point_from_index, nodes[finite])


def _spread(vectors: Array) -> float:
    with np.errstate(all="ignore"):
        return float(vectors.std(axis=0).sum()) if len(vectors) else 0.0


def looks_absolute(field: Array, point_from_index: Array) -> bool:
    """Whether a field varies less as positions than as displacements, which is how FSL tells them apart."""
    vectors, points = _some_vectors(field, point_from_index)
    return _spread(vectors - points) < _spread(vectors)


def looks_relative(field: Array, grid: Grid) -> bool:
    """Whether, as positions, it would gather its grid into under half of its width, however it turns it."""
    vectors, points = _some_vectors(field, grid.world_from_index)
    return _spread(vectors) < _spread(points) / 2


def keeps_shape(field: Array, grid: Grid) -> bool:
    """Whether, as positions, it is much like its grid, turned and at any scale (Procrustes' measure)."""
    vectors, points = (each - each.mean(0) for each in _some_vectors(field, grid.world_from_index))
    agreement = np.linalg.svdvals(vectors.T @ points).sum()
    return bool(agreement > 0.9 * np.linalg.norm(vectors) * np.linalg.norm(points))


def write_field_volume(
    export: Export,
    vectors: Array,
    *,
    five_axes: bool = True,
    extension: tuple[int, bytes] | None = None,
    **header: object,
) -> None:
    """Write `[z, y, x, component]` vectors on the target's grid, as X,Y,Z,1,3 or else X,Y,Z,3.

    `header` sets entries of the NIfTI header, and `extension` is the code and content of a header extension.
    """
    from nibabel.nifti1 import Nifti1Extension

    from warpcli.io.volumes.nifti import Marks

    marks = Marks()  # type: ignore[no-untyped-call]
    if extension:
        marks.extensions.append(Nifti1Extension(*extension))
    for name, value in header.items():
        marks[name] = value
    samples = vectors[None] if five_axes else np.moveaxis(vectors, -1, 0)[..., None]
    image = Image(
        name=str(export.path),
        grid=export.ends.target,
        dtype=vectors.dtype,
        reader=Computed(lambda frame, box: copied_out(samples[frame][box.slices])),
        axes="xyztc" if five_axes else "xyzt",
        frames=len(samples),
        channels=samples.shape[-1],
        meaning=Meaning(intent=int(marks["intent_code"]), header=marks),
    )
    write_image(export.path, image, export.options)
