"""Every option, declared once. The Python functions take the same options as keywords."""

import os
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypedDict, Union

from warpcli.commands.grid_parsing import axis_codes, crop_ranges, shape_counts, spacing_lengths
from warpcli.commands.parsing import (
    Choice,
    Option,
    TypeName,
    as_given,
    assignment,
    device,
    each,
    file_name,
    file_pair,
    fill_values,
    flag,
    positive,
    several,
    size,
    whole,
    words,
)
from warpcli.runtime.warning_names import NOTES, WARNINGS
from warpcli.transforms.registry import LAYOUTS, WRITABLE
from warpcli.transforms.syntax import Transform

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage
    from numpy.typing import ArrayLike
    from torch import Tensor

FileName: TypeAlias = str | PathLike[str]
ImageLike: TypeAlias = Union[FileName, "ArrayLike", "Tensor", "SpatialImage"]
TransformLike: TypeAlias = FileName | Transform
Transforms: TypeAlias = TransformLike | Sequence[TransformLike]
Numbers: TypeAlias = float | Sequence[float] | str

GROUPS = ("Transforms", "Output grid", "Sampling", "Input", "Output", "Jobs", "Running")
CHAIN, GRID, SAMPLING, AXES, OUTPUT, JOBS, RUNNING = GROUPS

TRANSFORM = Option(
    CHAIN,
    "T",
    as_given,
    "Repeat it in the order the image travels, which is the reverse of ANTs' order. The chain is composed, "
    "and the image interpolated once.",
    short="-t",
    repeats=True,
)
_INTERP = Choice(
    *("nearest", "linear", "cubic", "catmull-rom", "lanczos", "lanczos-itk", "label"),
    *("bspline2", "bspline3", "bspline4", "bspline5", "omoms3", "omoms5", "omoms7"),
    bspline="bspline3",
    bilinear="linear",
    trilinear="linear",
    bicubic="cubic",
    tricubic="cubic",
)
_PADDING = Choice("zeros", "border", "reflection", "symmetric", "reflect", "periodic", "cutoff")
_INTEGERS = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
_DTYPE = TypeName(*_INTEGERS, "float32", "float64")

# fmt: off


class WarningOptions(TypedDict, total=False):
    ignore: Annotated[str | Sequence[str], Option(
        RUNNING, "NAME[,...]", words(Choice(*WARNINGS, *NOTES)),
        "Leave out these warnings. Each ends with its name, as in [labels].", (), words=(*WARNINGS, *NOTES))]


class EngineOptions(WarningOptions, total=False):
    device: Annotated[str, Option(
        RUNNING, "auto|fastest|cpu|cuda[:N]", device,
        "auto is CUDA where torch can use it, else the CPU. fastest is CUDA only for a job that would take "
        "the CPU longer than starting CUDA does.",
        "auto", env="WARPCLI_DEVICE", words=("auto", "fastest", "cpu", "cuda"))]
    engine: Annotated[str, Option(
        RUNNING, "auto|torch|fused", Choice("auto", "torch", "fused"),
        "auto is torch on CUDA, and the compiled kernels on the CPU.", "auto", env="WARPCLI_ENGINE")]
    threads: Annotated[int | None, Option(RUNNING, "N", whole(1, 4096), "Threads; by default one a core.")]
    memory: Annotated[int | str | None, Option(
        RUNNING, "SIZE", size,
        "Memory for samples, as 512M or 8G; a larger image is streamed. By default half of what there is.")]
    strict: Annotated[bool, flag(RUNNING, "Take any warning for an error, and write nothing.")]


class WriteOptions(TypedDict, total=False):
    overwrite: Annotated[bool, flag(OUTPUT, "Replace an existing output.")]
    dry_run: Annotated[bool, flag(RUNNING, "Print the job as it was understood, and write nothing.")]


class CompressOptions(WriteOptions, total=False):
    compression: Annotated[int | None, Option(
        OUTPUT, "N", whole(0, 9), "A lossless format's effort, from 0 to 9; by default a fast one.")]


class EncodeOptions(CompressOptions, total=False):
    quality: Annotated[int, Option(OUTPUT, "N", whole(1, 100), "JPEG's quality.", 95)]
    levels: Annotated[int | None, Option(
        OUTPUT, "N", whole(1, 64), "Levels of an OME-Zarr pyramid; by default down to 256 a side.")]


class NdimOptions(TypedDict, total=False):
    ndim: Annotated[int | None, Option(
        AXES, "2|3", whole(2, 3),
        "How many of an array's axes are space. On a stack or volume, 2 moves each plane within itself.",
        words=("2", "3"))]


class AxesOptions(NdimOptions, total=False):
    channels: Annotated[str | None, Option(
        AXES, "first|last", Choice("first", "last"), "Where an array's channels are; by default last.")]


class InputOptions(AxesOptions, total=False):
    level: Annotated[int, Option(
        AXES, "N", whole(0), "Which level of an OME-Zarr input's pyramid to read; 0 is the finest.", 0)]
    series: Annotated[int | None, Option(
        AXES, "NUMBER", whole(0), "Which DICOM series of the input's folder to read, by its Series Number.")]


class ChainOptions(TypedDict, total=False):
    align_corners: Annotated[bool, flag(
        CHAIN, "For theta and grid, -1 and 1 are the centres of the corner pixels, not their outer edges.")]


class SourceOptions(ChainOptions, NdimOptions, total=False):
    source: Annotated[ImageLike | None, Option(
        CHAIN, "IMG", as_given, "The image that the chain starts from: the moving one.", role="input")]


class EndsOptions(SourceOptions, total=False):
    target: Annotated[ImageLike | None, Option(
        CHAIN, "IMG", as_given, "The image that the chain ends on: the fixed one.", role="input")]


class ReferenceOptions(TypedDict, total=False):
    reference: Annotated[ImageLike | None, Option(
        GRID, "IMG", as_given,
        "An image on the output's grid. By default the grid that the last transform names, else the input's.",
        short="-r", role="input")]


class ShapeOptions(TypedDict, total=False):
    orient: Annotated[str | None, Option(
        GRID, "CODE", axis_codes, "Permute and flip a volume's axes to run towards CODE, as in RAS or LIA.",
        words=("RAS", "LAS", "LPS", "LIA"))]
    deoblique: Annotated[bool, flag(
        GRID, "Take the smallest grid along the world's axes that holds the old one. It removes shear too.")]
    shape: Annotated[Sequence[int | str] | str | None, Option(
        GRID, "X,Y[,Z]", shape_counts,
        "Sample the field of view anew, with this many samples. Width first; for NIfTI, the header's order. "
        "An axis that is auto scales as the first given one does.",
        mix_up="200,auto keeps the proportions.")]
    spacing: Annotated[Numbers | Sequence[float | str] | None, Option(
        GRID, "MM[,...]|input", spacing_lengths,
        "Sample the field of view anew, at this spacing, or at the input's. A number may carry mm, um or nm, "
        "and an axis may be keep.", words=("input", "keep"))]


class FitOptions(TypedDict, total=False):
    fit: Annotated[bool, flag(GRID, "Grow or shrink the output grid to hold the whole warped image.")]


class WindowOptions(TypedDict, total=False):
    crop: Annotated[str | Sequence[str | Sequence[int | None]] | None, Option(
        GRID, "X0:X1,Y0:Y1[,Z0:Z1]", crop_ranges,
        "Keep these voxels, counted from 0 with the end excluded. Either end may be left out.",
        mix_up="For a mask, use --crop-to.")]
    crop_to: Annotated[ImageLike | None, Option(
        GRID, "MASK", as_given,
        "Take the smallest box that holds the non-zero voxels of a mask in the output's space.",
        role="input")]
    margin: Annotated[int | Sequence[int] | str | None, Option(
        GRID, "N[,N[,N]]", several(whole(0), 1, 2, 3), "Add this many voxels on both sides.",
        mix_up="It counts the output's voxels.")]
    canvas: Annotated[Sequence[int] | str | None, Option(
        GRID, "X,Y[,Z]", several(whole(1), 2, 3),
        "Cut or add voxels evenly on both sides, to have exactly this many.")]


class GridOptions(ReferenceOptions, ShapeOptions, FitOptions, WindowOptions, total=False):
    """In the order in which they act."""


class FillOptions(TypedDict, total=False):
    fill: Annotated[Numbers, Option(
        SAMPLING, "V[,V...]|min", fill_values,
        "The value outside, for all channels or for each; nan needs a float output. min is each channel's "
        "least finite value in the input.", (0,), words=("min",))]


class KernelOptions(FillOptions, total=False):
    interp: Annotated[str, Option(
        SAMPLING, "KERNEL", _INTERP,
        "nearest, linear, cubic, catmull-rom, bspline (also bspline2 to bspline5), omoms3, omoms5, omoms7, "
        "lanczos, lanczos-itk (ANTs' own), or label for label maps.",
        "linear", short="-i")]
    padding: Annotated[str, Option(
        SAMPLING, "MODE", _PADDING,
        "What lies beyond the edge: zeros (blends into --fill), border, reflection (torch's), symmetric, "
        "reflect, periodic, or cutoff (ITK's and ANTs' edge).", "zeros", short="-p",
        mix_up="To add voxels, use --margin; for the value outside, --fill.")]
    ties: Annotated[str, Option(
        SAMPLING, "auto|up|even", Choice("auto", "up", "even"),
        "How nearest rounds exact halves. auto is even for a chain of theta and grid, else up.", "auto")]


class TypeOptions(TypedDict, total=False):
    dtype: Annotated[Any, Option(
        OUTPUT, "TYPE", _DTYPE,
        "uint8 to int64, float32 or float64. By default the input's, rounded and saturated.")]


class PreviewOptions(EncodeOptions, EngineOptions, total=False):
    preview: Annotated[FileName | None, Option(
        OUTPUT, "FILE.png", file_name, "Also draw the result, to be checked by eye.", role="output")]


class ResampleOptions(KernelOptions, TypeOptions, InputOptions, PreviewOptions, total=False):
    antialias: Annotated[bool, flag(SAMPLING, "Filter where the image shrinks.", negatable=True)]
    clip: Annotated[bool, flag(SAMPLING, "Keep the output within the input's range.")]


class MovedImageOptions(ChainOptions, GridOptions, InputOptions, PreviewOptions, total=False):
    """What `apply` and `splat` share: the input, the chain, the output grid and the extra outputs."""
    coverage: Annotated[FileName | None, Option(
        OUTPUT, "FILE", file_name, "Also write the mask of the voxels that every frame covers.",
        role="output")]


class ApplyOptions(MovedImageOptions, ResampleOptions, total=False):
    header_only: Annotated[bool, flag(
        OUTPUT, "Keep every stored value, and move the header's matrix by an affine chain instead.")]
    modulate: Annotated[bool, flag(
        SAMPLING, "Multiply by the Jacobian determinant, so that totals are kept.")]
    reorient: Annotated[str | None, Option(
        SAMPLING, "KIND", Choice("vector", "tensor", "tensor-ppd"),
        "Turn the directions in each voxel too: vector, tensor, or tensor-ppd to keep the principal one.",
        mix_up="To store the axes in another order, such as RAS, use --orient.")]
    layout: Annotated[str | None, Option(
        SAMPLING, "|".join(LAYOUTS), Choice(*LAYOUTS),
        "Whose order and frame the components of --reorient are in.")]
    bvecs: Annotated[tuple[FileName, FileName] | None, Option(
        OUTPUT, "IN OUT", file_pair, "Turn FSL's gradient directions with the image, for a linear chain.",
        role="input, output")]
    resume: Annotated[bool, flag(JOBS, "Go on from the finished chunks of an interrupted Zarr output.")]
    scheduler: Annotated[str | None, Option(
        JOBS, "ADDRESS|FILE|local", os.fspath,
        "Spread a Zarr output's chunks over a Dask cluster that shares these files.")]


class ConvertOptions(EndsOptions, GridOptions, CompressOptions, EngineOptions, total=False):
    to: Annotated[str | None, Option(
        OUTPUT, "FORMAT", Choice.among(WRITABLE), f"{', '.join(sorted(set(WRITABLE.values())))}.")]
    field: Annotated[bool, flag(OUTPUT, "Write a field on the target's grid, even for a linear chain.")]
    absolute: Annotated[bool, flag(OUTPUT, "Write positions, where the format also has displacements.")]
    order: Annotated[str | None, Option(
        OUTPUT, "xyz|zyx", Choice("xyz", "zyx"), "zyx reverses the components of theta, grid and pixel.")]


class UnitOptions(WriteOptions, EngineOptions, total=False):
    lps: Annotated[bool, flag(CHAIN, "The points, read and written, are in LPS mm, as ITK's are.")]
    voxel: Annotated[bool, flag(CHAIN, "The points, read and written, are voxel indices.")]


class PointsOptions(EndsOptions, GridOptions, UnitOptions, total=False):
    pass


class ValueOptions(ReferenceOptions, UnitOptions, AxesOptions, total=False):
    column: Annotated[str, Option(
        OUTPUT, "NAME", str, "The values' column; several are NAME_0, NAME_1 and on.", "value")]


class SampleOptions(ChainOptions, ValueOptions, InputOptions, KernelOptions, total=False):
    pass


class ScatterOptions(ValueOptions, FillOptions, EncodeOptions, total=False):
    reduce: Annotated[str, Option(
        SAMPLING, "add|mean|replace", Choice("add", "mean", "replace"),
        "What a cell holds of its rows; replace keeps the last.", "add")]
    onto: Annotated[bool, flag(SAMPLING, "Start from the reference's own values, in place of --fill.")]
    values: Annotated[ImageLike | None, Option(
        SAMPLING, "FILE.npy", as_given, "A value, or a row of them, for each point.", role="input")]


class SplatOptions(MovedImageOptions, FillOptions, TypeOptions, total=False):
    reduce: Annotated[str, Option(
        SAMPLING, "mean|add", Choice("mean", "add"),
        "mean keeps the values and may leave holes; add keeps the total, in float32.", "mean")]


class UpsampleOptions(WriteOptions, EngineOptions, total=False):
    stride: Annotated[int | Sequence[int] | str, Option(
        GRID, "S[,S,S]", several(whole(1, 2**20), 1, 3), "Fine cells to a coarse one.", (2,))]
    kernel_size: Annotated[int | Sequence[int] | str, Option(
        GRID, "K[,K,K]", several(whole(1, 2**10), 1, 3), "Children of a voxel along each axis.", (2,))]
    range: Annotated[int | Sequence[int] | str | None, Option(
        GRID, "X,Y,Z", several(whole(1, 2**40), 1, 3), "Required: the fine lattice, which clamps children.")]


class JacobianOptions(SourceOptions, GridOptions, PreviewOptions, total=False):
    log: Annotated[bool, flag(OUTPUT, "Write the natural logarithm.")]


class ResizeOptions(ShapeOptions, WindowOptions, ResampleOptions, total=False):
    factor: Annotated[Numbers | None, Option(
        GRID, "F", several(positive, 1, 2, 3), "Multiply the number of samples on each axis.",
        mix_up="Half the size is 0.5.")]


class IdentifyOptions(EndsOptions, EngineOptions, total=False):
    pass


class InfoOptions(InputOptions, WarningOptions, total=False):
    pass


class RunnerOptions(WriteOptions, total=False):
    """How `batch` and `run` choose, run and report their jobs."""
    only: Annotated[Any, Option(
        JOBS, "NAME=V[,V...]", each(assignment), "Keep the jobs whose placeholder has one of these values.",
        (), repeats=True)]
    resume: Annotated[bool, flag(JOBS, "Do only the jobs that are missing, failed or stale.")]
    fail_fast: Annotated[bool, flag(JOBS, "Start no job after one has failed.")]
    report: Annotated[FileName | None, Option(
        JOBS, "FILE", file_name, "Write a row for each job, as .csv, .json or .html.", role="output")]
    jobs: Annotated[int | None, Option(
        JOBS, "N", whole(1, 4096), "Jobs at once; by default one a core, as far as memory allows.")]
    scheduler: Annotated[str | None, Option(
        JOBS, "ADDRESS|FILE|local", os.fspath, "Run the jobs on a Dask cluster that shares these files.")]


class OwnBatchOptions(RunnerOptions, total=False):
    """The options that `batch` has besides those of `apply`."""
    out_dir: Annotated[FileName | None, Option(
        OUTPUT, "DIR", file_name, "The folder below which the outputs go.", role="output")]
    out_name: Annotated[str | None, Option(
        OUTPUT, "NAME", os.fspath,
        "Each output's path in that folder. By default {dir}/{stem}{ext}, which mirrors the inputs' tree.")]
    foreach: Annotated[FileName | Sequence[FileName], Option(
        JOBS, "TABLE.csv", each(file_name), "Rows that supply the placeholders; several tables are crossed.",
        (), repeats=True, role="input")]
    manifest: Annotated[FileName | None, Option(
        JOBS, "TABLE.csv", file_name,
        "One job a row: input, and maybe output, transform1 and on, and any long option.", role="input")]


class BatchOptions(ApplyOptions, OwnBatchOptions, total=False):
    pass


class OwnRunOptions(RunnerOptions, total=False):
    set: Annotated[Any, Option(
        JOBS, "NAME=VALUE", each(assignment), "Give a variable another value.", (), repeats=True)]
    step: Annotated[str | Sequence[str], Option(
        JOBS, "NAME", each(str), "Run only this step; repeat it for more.", (), repeats=True)]
    schema: Annotated[bool, flag(JOBS, "Print the JSON Schema of a pipeline, for editors.")]


class RunOptions(OwnRunOptions, EngineOptions, total=False):
    pass


# fmt: on
