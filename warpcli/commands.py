"""Every command and its options, declared once. The Python functions take the same options as keywords."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias, TypedDict, Union

from warpcli.options import (
    Choice,
    Option,
    TypeName,
    as_given,
    assignment,
    declared,
    device,
    each,
    file_name,
    file_pair,
    flag,
    number,
    positive,
    several,
    size,
    whole,
    words,
)
from warpcli.spec import ALIASES, WRITABLE, Transform

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage
    from numpy.typing import ArrayLike
    from torch import Tensor

FileName: TypeAlias = str | PathLike[str]
ImageLike: TypeAlias = Union[FileName, "ArrayLike", "Tensor", "SpatialImage"]
TransformLike: TypeAlias = FileName | Transform
Transforms: TypeAlias = TransformLike | Sequence[TransformLike]
Numbers: TypeAlias = float | Sequence[float] | str

GROUPS = ("Transforms", "Output grid", "Sampling", "Axes of an array", "Output", "Jobs", "Running")
CHAIN, GRID, SAMPLING, AXES, OUTPUT, JOBS, RUNNING = GROUPS

TRANSFORM = Option(
    CHAIN,
    "T",
    as_given,
    "[FORMAT:]FILE[,OPTION]... or FORMAT:NUMBERS. Repeat it in the order the image travels, which is the "
    "reverse of ANTs' order. The chain is composed, and the image interpolated once.",
    short="-t",
    repeats=True,
)
_INTERP = Choice(
    *("nearest", "linear", "cubic", "lanczos", "label", "bspline2", "bspline3", "bspline4", "bspline5"),
    bspline="bspline3",
    bilinear="linear",
    trilinear="linear",
    bicubic="cubic",
    tricubic="cubic",
)
_PADDING = Choice("zeros", "border", "reflection", "symmetric", "reflect", "periodic", "cutoff")
CHECKS = ("overlap", "labels", "order", "shrinking", "directions")
_INTEGERS = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
_DTYPE = TypeName(*_INTEGERS, "float32", "float64")

# fmt: off


class EngineOptions(TypedDict, total=False):
    device: Annotated[str, Option(
        RUNNING, "auto|cpu|cuda[:N]", device, "auto is CUDA where torch can use it, else the CPU.",
        "auto", env="WARPCLI_DEVICE")]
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
    ndim: Annotated[int | None, Option(AXES, "2|3", whole(2, 3), "How many of an array's axes are space.")]


class AxesOptions(NdimOptions, total=False):
    channels: Annotated[str | None, Option(
        AXES, "first|last", Choice("first", "last"), "Where an array's channels are; by default last.")]


class InputOptions(AxesOptions, total=False):
    level: Annotated[int, Option(
        AXES, "N", whole(0), "Which level of an OME-Zarr input's pyramid to read; 0 is the finest.", 0)]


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
    shape: Annotated[Sequence[int] | str | None, Option(
        GRID, "X,Y[,Z]", several(whole(1), 2, 3),
        "Sample the field of view anew, with this many samples. Width first; for NIfTI, the header's order.")]
    spacing: Annotated[Numbers | None, Option(
        GRID, "MM[,...]", several(positive, 1, 2, 3), "Sample the field of view anew, at this spacing.")]


class GridOptions(ReferenceOptions, ShapeOptions, total=False):
    fit: Annotated[bool, flag(GRID, "Grow or shrink the output grid to hold the whole warped image.")]


class FillOptions(TypedDict, total=False):
    fill: Annotated[Numbers, Option(
        SAMPLING, "V[,V...]", several(number),
        "The value outside, for all channels or for each; nan needs a float output.", (0,))]


class KernelOptions(FillOptions, total=False):
    interp: Annotated[str, Option(
        SAMPLING, "KERNEL", _INTERP,
        "nearest, linear, cubic, bspline (also bspline2 to bspline5), lanczos, or label for label maps.",
        "linear", short="-i")]
    padding: Annotated[str, Option(
        SAMPLING, "MODE", _PADDING,
        "What lies beyond the edge: zeros (blends into --fill), border, reflection (torch's), symmetric, "
        "reflect, periodic, or cutoff (ITK's and ANTs' edge).", "zeros", short="-p")]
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
    ignore: Annotated[str | Sequence[str], Option(
        RUNNING, "CHECK[,...]", words(Choice(*CHECKS)),
        f"Leave out the warnings: {', '.join(CHECKS)}.", ())]
    antialias: Annotated[bool, flag(SAMPLING, "Filter where the image shrinks.", negatable=True)]
    clip: Annotated[bool, flag(SAMPLING, "Keep the output within the input's range.")]


class RouteOptions(ChainOptions, GridOptions, InputOptions, PreviewOptions, total=False):
    coverage: Annotated[FileName | None, Option(
        OUTPUT, "FILE", file_name, "Also write the mask of the voxels that every frame covers.",
        role="output")]


class ApplyOptions(RouteOptions, ResampleOptions, total=False):
    modulate: Annotated[bool, flag(
        SAMPLING, "Multiply by the Jacobian determinant, so that totals are kept.")]
    reorient: Annotated[str | None, Option(
        SAMPLING, "vector|tensor", Choice("vector", "tensor"), "Turn the directions in each voxel too.")]
    layout: Annotated[str | None, Option(
        SAMPLING, "nifti|fsl|mrtrix|lps", Choice("nifti", "fsl", "mrtrix", "lps"),
        "Whose order and frame the components of --reorient are in.")]
    bvecs: Annotated[tuple[FileName, FileName] | None, Option(
        OUTPUT, "IN OUT", file_pair, "Turn FSL's gradient directions with the image, for a linear chain.",
        role="input, output")]
    resume: Annotated[bool, flag(JOBS, "Go on from the finished chunks of an interrupted Zarr output.")]
    scheduler: Annotated[str | None, Option(
        JOBS, "ADDRESS|FILE|local", os.fspath,
        "Spread a Zarr output's chunks over a Dask cluster that shares these files.")]


class ConvertOptions(EndsOptions, CompressOptions, EngineOptions, total=False):
    to: Annotated[str | None, Option(
        OUTPUT, "FORMAT", Choice(*WRITABLE, **ALIASES), f"{', '.join(WRITABLE)}.")]
    field: Annotated[bool, flag(OUTPUT, "Write a field on the target's grid, even for a linear chain.")]
    absolute: Annotated[bool, flag(OUTPUT, "Write positions, where the format also has displacements.")]
    order: Annotated[str | None, Option(
        OUTPUT, "xyz|zyx", Choice("xyz", "zyx"), "zyx reverses the components of theta, grid and pixel.")]


class UnitOptions(WriteOptions, EngineOptions, total=False):
    lps: Annotated[bool, flag(CHAIN, "The points, read and written, are in LPS mm, as ITK's are.")]
    voxel: Annotated[bool, flag(CHAIN, "The points, read and written, are voxel indices.")]


class PointsOptions(EndsOptions, UnitOptions, total=False):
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


class SplatOptions(RouteOptions, FillOptions, TypeOptions, total=False):
    reduce: Annotated[str, Option(
        SAMPLING, "mean|add", Choice("mean", "add"),
        "mean keeps the values and may leave holes; add keeps the total, in float32.", "mean")]


class UpsampleOptions(WriteOptions, EngineOptions, total=False):
    stride: Annotated[int | Sequence[int] | str, Option(
        GRID, "S[,S,S]", several(whole(1, 2**20), 1, 3), "Fine cells to a coarse one.", (2,))]
    kernel_size: Annotated[int | Sequence[int] | str, Option(
        GRID, "K[,K,K]", several(whole(1, 2**10), 1, 3), "Children of a voxel along each axis.", (2,))]
    range: Annotated[int | Sequence[int] | str | None, Option(
        GRID, "X,Y,Z", several(whole(1, 2**40), 1, 3), "The fine lattice, to which children are clamped.")]


class JacobianOptions(SourceOptions, ReferenceOptions, PreviewOptions, total=False):
    log: Annotated[bool, flag(OUTPUT, "Write the natural logarithm.")]


class ResizeOptions(ShapeOptions, ResampleOptions, total=False):
    factor: Annotated[Numbers | None, Option(
        GRID, "F", several(positive, 1, 2, 3), "Multiply the number of samples on each axis.")]


class IdentifyOptions(EndsOptions, EngineOptions, total=False):
    pass


class InfoOptions(InputOptions, total=False):
    pass


class RunnerOptions(WriteOptions, total=False):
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


class Argument(NamedTuple):
    """A positional argument: its key in a pipeline, and the Python function's parameter."""

    key: str
    parameter: str
    metavar: str
    many: bool = False
    optional: bool = False


INPUT = Argument("input", "image", "INPUT")
RESULT = Argument("output", "output", "OUTPUT")
_TABLE = RESULT._replace(metavar="OUTPUT.csv")


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    arguments: tuple[Argument, ...]
    options: type
    examples: tuple[str, ...]
    takes_transforms: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    own_options: type | None = None
    """For a command that runs jobs: the options that are not handed on to them as they were given."""

    @cached_property
    def job_options(self) -> dict[str, Option]:
        """The options that one job of a batch or pipeline may have; the others are the whole run's."""
        return {
            key: option
            for key, option in declared(self.options).items()
            if key not in declared(RunnerOptions)
        }

    @cached_property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """For each key that names files: whether each is an `input` or an `output`."""
        roles = {item.key: "output" if item.key == "output" else "input" for item in self.arguments}
        roles |= {key: option.role for key, option in declared(self.options).items() if option.role}
        return {key: tuple(role.split(", ")) for key, role in roles.items()}

    @property
    def is_step(self) -> bool:
        """Whether it writes a file, and so can be a pipeline's step."""
        return "output" in self.roles

    @property
    def reads_image(self) -> bool:
        return self.arguments[0].parameter == INPUT.parameter

    @property
    def function(self) -> str:
        return self.name.replace("-", "_")


_SUBJECT = "sample_data/subjects/sub-01"
_TEMPLATE = "sample_data/template.nii.gz"
_TO_TEMPLATE = f"-t {_SUBJECT}/0GenericAffine.mat -t {_SUBJECT}/1Warp.nii.gz"

COMMANDS = {
    command.name: command
    for command in (
        Command(
            "apply",
            "Warp one picture, volume or series.\n\nThe output's extension picks its format.",
            (INPUT, RESULT),
            ApplyOptions,
            (
                "apply sample_data/card.png out/turned.png -t rotate:30 --fit",
                f"apply {_SUBJECT}/T1w.nii.gz out/T1w_in_template.nii.gz {_TO_TEMPLATE}",
            ),
            takes_transforms=True,
        ),
        Command(
            "resize",
            "Put the same field of view on a new grid.\n\nGive one of --shape, --spacing and --factor.",
            (INPUT, RESULT),
            ResizeOptions,
            (
                "resize sample_data/card.png out/half.png --factor 0.5",
                "resize sample_data/atlas.nii.gz out/atlas_2mm.nii.gz --spacing 2 -i label",
            ),
            defaults={"padding": "border", "antialias": True},
        ),
        Command(
            "batch",
            "Warp many images: files, folders, globs, patterns or the rows of a manifest.\n\n"
            "In an input, {x} captures text, which then fills {x} in every other option. {stem}, {ext} and "
            "{dir} are built in.",
            (Argument("inputs", "inputs", "[INPUT]...", many=True),),
            BatchOptions,
            (
                "batch sample_data/photos -t 'pixel:{dir}/{stem}_homography.txt' --shape 400,300 "
                "--out-dir out/flat",
                "batch 'sample_data/subjects/sub-{sub}/T1w.nii.gz' -t '{dir}/0GenericAffine.mat' "
                "-t '{dir}/1Warp.nii.gz' --out-dir out/study --resume --report out/study/report.csv",
            ),
            takes_transforms=True,
            own_options=OwnBatchOptions,
        ),
        Command(
            "run",
            "Run a YAML pipeline.\n\nIts keys are the commands' long options.",
            (Argument("pipeline", "pipeline", "PIPELINE.yaml", optional=True),),
            RunOptions,
            ("run configs/subjects_to_template.yaml --only sub=01 --resume", "run --schema"),
            own_options=OwnRunOptions,
        ),
        Command(
            "convert",
            "Compose a chain, and write it in any tool's format.\n\n"
            "A linear chain is a matrix, if the format has one; any other, a field on the target's grid.",
            (RESULT,),
            ConvertOptions,
            (
                f"convert out/fnirt.nii.gz {_TO_TEMPLATE} --to fsl --source {_SUBJECT}/T1w.nii.gz",
                "convert out/grid.npy -t theta:sample_data/theta.txt --to grid --source sample_data/card.png",
            ),
            takes_transforms=True,
        ),
        Command(
            "points",
            "Move points the way the image moves.\n\n"
            "The table has columns x, y and maybe z: RAS mm for volumes, samples for pictures.",
            (Argument("input", "points", "INPUT.csv"), _TABLE),
            PointsOptions,
            (f"points sample_data/landmarks.csv out/landmarks.csv {_TO_TEMPLATE}",),
            takes_transforms=True,
        ),
        Command(
            "jacobian",
            "Write how much a chain changes volume.\n\nIt is above 1 where the source is larger.",
            (RESULT,),
            JacobianOptions,
            (f"jacobian out/log_jacobian.nii.gz {_TO_TEMPLATE} --log",),
            takes_transforms=True,
        ),
        Command(
            "sample",
            "Read an image at points, and append its values to their table.\n\n"
            "With -t, the points lie on the warped image, which is not made.",
            (INPUT._replace(metavar="IMAGE"), Argument("points", "points", "POINTS.csv"), _TABLE),
            SampleOptions,
            (f"sample {_SUBJECT}/labels.nii.gz sample_data/landmarks.csv out/regions.csv -i nearest",),
            takes_transforms=True,
        ),
        Command(
            "scatter",
            "Write the values of points into the grid of -r.\n\nWith no column named value, it counts them.",
            (Argument("input", "points", "POINTS.csv"), RESULT),
            ScatterOptions,
            (f"scatter sample_data/landmarks.csv out/density.nii.gz -r {_SUBJECT}/T1w.nii.gz",),
        ),
        Command(
            "splat",
            "Warp forwards: push each pixel to where it goes.\n\n"
            "A forward optical flow, in which p goes to p + d(p), is -t flow.flo,invert. It may fold.",
            (INPUT, RESULT),
            SplatOptions,
            (
                "splat sample_data/card.png out/pushed.png -t pixel:sample_data/swirl.npy,invert "
                "--coverage out/reached.png",
            ),
            takes_transforms=True,
        ),
        Command(
            "upsample-voxels",
            "Grow a sparse list of voxels onto a finer lattice, as TorchSparse does.\n\n"
            "Rows are batch,x,y,z, in a .csv or an .npy.",
            (Argument("input", "voxels", "INPUT"), RESULT),
            UpsampleOptions,
            ("upsample-voxels sample_data/voxels.csv out/fine.csv --kernel-size 3 --range 32,32,32",),
        ),
        Command(
            "identify",
            "Find which convention and direction a transform is in.\n\n"
            "It tries each on small copies of --source and --target, and ranks them by how well they align.",
            (Argument("transform", "transform", "TRANSFORM"),),
            IdentifyOptions,
            (f"identify {_SUBJECT}/0GenericAffine.mat --source {_SUBJECT}/T1w.nii.gz --target {_TEMPLATE}",),
        ),
        Command(
            "info",
            "Say what a file is and how warpcli reads it.\n\n"
            "A transform is named as for -t. With no file, list the engines and devices at hand.",
            (Argument("files", "files", "[FILE]...", many=True),),
            InfoOptions,
            ("info", f"info {_SUBJECT}/T1w.nii.gz {_SUBJECT}/0GenericAffine.mat"),
        ),
    )
}
