"""Turn elastix's transforms into pull maps in RAS mm."""

from dataclasses import replace

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike, as_map, merged
from warpcli.geometry.matrices import LPS_FROM_RAS, RAS_FROM_LPS, Array, affine, inverse
from warpcli.transforms.link import Ends, Link, ReadContext
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.elastix.parameter_files import FIELD_HINT, Parameters, read_with_initials
from warpcli.transforms.tools.itk.transform_types import grid_of, linear_map, spline_map

# ITK's name for each linear type.
_LINEAR = {
    "TranslationTransform": "TranslationTransform",
    "EulerTransform": "Euler{}DTransform",
    "SimilarityTransform": "Similarity{}DTransform",
    "AffineTransform": "AffineTransform",
}
_SPLINES = ("BSplineTransform", "RecursiveBSplineTransform")


def read(spec: Transform, context: ReadContext) -> Link:
    files = read_with_initials(spec.file())
    ndim = _dimension(files)
    in_lps: list[MapLike] = []
    for file in reversed(files):
        part = _own_map(file, ndim, spec, context)
        added = in_lps and file.choice("HowToCombineTransforms", ("Compose", "Add")) == "Add"
        in_lps = [_added(in_lps, part, file)] if added else [*in_lps, part]
    target = _grid(files[0], "", ndim, context)
    directed = files[0].choice("UseDirectionCosines", ("true", "false")) == "true"

    def maps(ends: Ends) -> list[MapLike]:
        if directed:
            return [LPS_FROM_RAS, *in_lps, RAS_FROM_LPS]
        return [_undirected_from_ras(target), *in_lps, inverse(_undirected_from_ras(ends.certain("source")))]

    kinds = [file.word("Transform") for file in reversed(files)]
    options = {"outside"} if set(kinds) & set(_SPLINES) else ()
    link = Link("elastix", " and ".join(kinds), maps, ndim, target=target, options=options, fill=_fill(files))
    return replace(link, includes=[file.path for file in files[1:]])


def _fill(files: list[Parameters]) -> tuple[str, float] | None:
    """transformix takes it from the file that it is given, and not from the initial ones."""
    key = "DefaultPixelValue"
    try:
        return key, float(files[0].word(key, "0"))
    except ValueError:
        # The map does not depend on this line.
        return None


def _dimension(files: list[Parameters]) -> int:
    # A file of settings lacks this key, and should hear that before anything else.
    files[0].word("TransformParameters")
    ndim = str(len(files[0].numbers("Size")))
    for file in files:
        for key in ("FixedImageDimension", "MovingImageDimension"):
            if ndim not in ("2", "3") or file.setting(key, ndim) != ndim:
                raise InputError(
                    f"{file.path} has the {key} {file.word(key, ndim)[:20]}, and the Size of "
                    f"{files[0].path} has {ndim} axes.",
                    hint="warpcli reads transforms that are all 2D or all 3D.",
                )
    return int(ndim)


def _grid(file: Parameters, prefix: str, ndim: int, context: ReadContext) -> Grid:
    sizes, origin, spacing = (file.numbers(prefix + key, ndim) for key in ("Size", "Origin", "Spacing"))
    # Unlike ITK's files, these list a direction by columns.
    direction = file.numbers(f"{prefix}Direction", ndim * ndim, np.eye(ndim)).reshape(ndim, ndim).T
    with np.errstate(all="ignore"):
        first = origin + direction * spacing @ file.numbers(f"{prefix}Index", ndim, np.zeros(ndim))
    numbers = np.concatenate([sizes, first, spacing, direction.ravel()])
    return grid_of(numbers, ndim, context, f"The grid of {file.where(f'{prefix}Size')}")


def _own_map(file: Parameters, ndim: int, spec: Transform, context: ReadContext) -> MapLike:
    """A file's transform, without its initial one."""
    kind, name = file.word("Transform"), str(file.path)
    if kind not in (*_LINEAR, *_SPLINES):
        raise InputError(f"{name} holds a {kind[:60]}, which warpcli does not implement.", hint=FIELD_HINT)
    file.choice("UseBinaryFormatForTransformationParameters", ("false",))
    p = file.numbers("TransformParameters")
    if kind in _SPLINES:
        file.choice("BSplineTransformSplineOrder", ("3",))
        file.choice("UseCyclicTransform", ("false",))
        return spline_map(p, _grid(file, "Grid", ndim, context), spec.outside, name)
    fixed = np.empty(0) if kind == "TranslationTransform" else file.numbers("CenterOfRotationPoint", ndim)
    if kind == "EulerTransform" and ndim == 3:
        fixed = np.append(fixed, file.choice("ComputeZYX", ("false", "true")) == "true")
    return linear_map(_LINEAR[kind].format(ndim), ndim, p, fixed, name)


def _added(initial: list[MapLike], own: MapLike, file: Parameters) -> MapLike:
    """`own(y) + initial(y) - y`, which is one map as long as only one term is curved."""
    linear, *others = sorted([*merged(initial), as_map(own)], key=lambda term: term.as_matrix is None)
    if linear.as_matrix is None or len(others) > 1:
        where = file.where("HowToCombineTransforms")
        raise InputError(f"{where}: warpcli does not implement Add with two B-splines.", hint=FIELD_HINT)
    extra = linear.as_matrix - np.eye(4)
    if spline := others[0].as_lookup:
        return replace(spline, matrix=spline.matrix + extra, beyond=spline.beyond + extra)
    total: Array = extra + np.asarray(others[0].as_matrix)
    inverse(total, f"The sum of {file.path} and its initial transform")
    return total


def _undirected_from_ras(grid: Grid) -> Array:
    """Without UseDirectionCosines, an image keeps its origin and spacing, and its axes run along LPS."""
    origin = (LPS_FROM_RAS @ grid.world_from_index)[:3, 3]
    return np.asarray(affine(grid.spacing, origin) @ grid.index_from_world)
