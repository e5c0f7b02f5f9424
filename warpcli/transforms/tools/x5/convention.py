"""Turn X5 files into pull maps in RAS mm, and back."""

from dataclasses import replace

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.matrices import Array, inverse
from warpcli.io.atomic_writes import replacing
from warpcli.io.hdf5 import create_hdf5, open_hdf5, write_dataset
from warpcli.transforms.export import Export
from warpcli.transforms.files.fields import field_link
from warpcli.transforms.files.matrices import matrix_link
from warpcli.transforms.link import Link, ReadContext
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.x5.hdf5_groups import Group, as_text

_TYPES = ("linear", "nonlinear")
_DISPLACEMENTS, _POSITIONS = "displacements", "deformations"


def read(spec: Transform, context: ReadContext) -> Link:
    path = spec.file()
    with open_hdf5(path, "an X5 file") as file:
        root = Group(path, file)
        root.choice("Format", ["X5"])
        version = as_text(root.attribute("Version"))
        layout = {"0": _fslpy, "1": _nitransforms}.get(version.partition(".")[0])
        if layout is None:
            raise root.refuse("Version", f"is '{version[:40]}', not 1 or 0.1.0")
        return layout(spec, root)


def _field_link(spec: Transform, field: Array, grid: Grid, absolute: bool, edge: str) -> Link:
    # Both writers' own resampling leaves the field at its last voxel centre.
    return field_link(replace(spec, outside=spec.outside or edge), field, grid, absolute=absolute, margin=0)


def _fslpy(spec: Transform, root: Group) -> Link:
    linear = root.choice("Type", _TYPES) == "linear"
    a, b = (
        space.grid(np.asarray(space.attribute("Size")), "Mapping/Matrix") for space in map(root.group, "AB")
    )
    transform = root.group("Transform")
    transform.choice("Type", ["affine" if linear else "deformation"])
    if linear:
        return replace(matrix_link(spec, [inverse(transform.matrix("Matrix"))]), target=b, source=a)
    absolute = transform.choice("SubType", ["relative", "absolute"]) == "absolute"
    field = transform.field("Matrix")
    grid = Grid.in_world(field.shape[2::-1], transform.matrix("Mapping/Matrix"))
    # Both kinds go from A to B, so for a field, which pulls, A is the target.
    return replace(_field_link(spec, field, grid, absolute, "fill"), target=a, source=b)


def _nitransforms(spec: Transform, root: Group) -> Link:
    names, entries = _chosen_entries(spec, root), root.group("TransformGroup")
    read = {name: _entry(spec, entries.group(name)) for name in dict.fromkeys(names)}
    # A point meets the first entry first.
    parts = [read[name] for name in names]
    return replace(
        parts[0],
        kind=parts[0].kind if len(parts) == 1 else f"chain of {len(parts)} transforms",
        maps=lambda ends: [each for part in parts for each in part.maps(ends)],
        options={"key"}.union(*(part.options for part in parts)),
    )


def _chosen_entries(spec: Transform, root: Group) -> list[str]:
    """The entries of the file's one chain or, if it has none, its one entry; `key` picks among several."""
    chained = "TransformChain" in root.node
    group = root.group("TransformChain" if chained else "TransformGroup")
    what = "chain" if chained else "entry"
    choices = {name: group.text(name) if chained else name for name in group.node}
    if not choices:
        raise root.refuse(group.node.name[1:], "is empty")
    # Saving to a file that exists adds a chain to it, so the first may well be a stale one.
    key = spec.key or (next(iter(choices)) if len(set(choices.values())) == 1 else None)
    if key not in choices:
        raise InputError(
            f"{root.path} does not say which {what} is meant: {group.node.name} holds {', '.join(choices)}.",
            hint="Pick one with ,key=NUMBER.",
        )
    return choices[key].split("/")


def _entry(spec: Transform, entry: Group) -> Link:
    if entry.choice("Type", _TYPES) == "linear":
        return replace(matrix_link(spec, entry.matrices("Transform")), target=_domain(entry))
    entry.choice("SubType", ["densefield"])
    absolute = entry.choice("Representation", [_DISPLACEMENTS, _POSITIONS]) == _POSITIONS
    field, grid = entry.field("Transform"), _domain(entry)
    if grid is None or grid.shape != field.shape[2::-1]:
        raise entry.refuse("Domain", f"is not a grid of {show_shape(field.shape[2::-1])}, as its field is")
    return _field_link(spec, field, grid, absolute, "identity")


def _domain(entry: Group) -> Grid | None:
    """The target's grid. A matrix may have none, an empty one, or a surface in its place."""
    if "Domain" not in entry.node:
        return None
    domain = entry.group("Domain")
    if not (domain.numbers("Grid").all() and (sizes := domain.numbers("Size")).any()):
        return None
    if "Coordinates" in domain.node.attrs:
        domain.choice("Coordinates", ["cartesian"])
    return domain.grid(sizes, "Mapping")


def check_export(export: Export) -> None:
    if export.path.suffix.lower() not in (".x5", ".h5", ".hdf5"):
        raise InputError(f"{export.path} would be an X5 file, which is HDF5.", hint="End its name in .x5.")


def write_matrix(export: Export) -> None:
    count = len(export.matrices)
    numbers = np.array(export.matrices if count > 1 else export.matrices[0])
    marks = {"Type": "linear", "SubType": "affine", "Representation": "matrix", "ArrayLength": count}
    _write(export, numbers, export.ends.known("target"), marks)


def write_field(export: Export) -> None:
    vectors = export.vectors(np.eye(4), None if export.absolute else np.eye(4))
    representation = _POSITIONS if export.absolute else _DISPLACEMENTS
    marks = {"Type": "nonlinear", "SubType": "densefield", "Representation": representation, "ArrayLength": 1}
    _write(export, vectors.swapaxes(0, 2), export.ends.target, marks)


def _write(export: Export, numbers: Array, target: Grid | None, marks: dict[str, object]) -> None:
    with replacing(export.path, export.options.overwrite) as partial, create_hdf5(partial) as file:
        file.attrs.update(Format="X5", Version=np.uint16(1))
        entry = file.create_group("TransformGroup/0")
        entry.attrs.update(marks)
        write_dataset(entry, "Transform", numbers)
        entry["DimensionKinds"] = np.array([b"space", b"space", b"space", b"vector"])
        if target:
            domain = entry.create_group("Domain")
            domain.attrs["Coordinates"] = "cartesian"
            domain.update(Grid=np.uint8(1), Size=np.array(target.shape), Mapping=target.world_from_index)
