"""Every command and its options, declared once. The Python functions take the same options as keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias, TypedDict, Union

from warpcli.options import (
    Choice,
    Option,
    TypeName,
    as_given,
    device,
    file_name,
    file_pair,
    flag,
    number,
    positive,
    several,
    whole,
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

GROUPS = ("Transforms", "Output grid", "Sampling", "Axes of an array", "Output", "Running")
CHAIN, GRID, SAMPLING, AXES, OUTPUT, RUNNING = GROUPS

TRANSFORM = Option(
    CHAIN,
    "T",
    as_given,
    "[FORMAT:]FILE[,OPTION]... or FORMAT:NUMBERS. Repeat it in the order the image travels, which is the "
    "reverse of ANTs' order. The chain is composed, and the image interpolated once.",
    short="-t",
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


class WriteOptions(TypedDict, total=False):
    overwrite: Annotated[bool, flag(OUTPUT, "Replace an existing output.")]
    dry_run: Annotated[bool, flag(RUNNING, "Print the job as it was understood, and write nothing.")]


class CompressOptions(WriteOptions, total=False):
    compression: Annotated[int | None, Option(
        OUTPUT, "N", whole(0, 9), "A lossless format's effort, from 0 to 9; by default a fast one.")]


class EncodeOptions(CompressOptions, total=False):
    quality: Annotated[int, Option(OUTPUT, "N", whole(1, 100), "JPEG's quality.", 95)]


class NdimOptions(TypedDict, total=False):
    ndim: Annotated[int | None, Option(AXES, "2|3", whole(2, 3), "How many of an array's axes are space.")]


class AxesOptions(NdimOptions, total=False):
    channels: Annotated[str | None, Option(
        AXES, "first|last", Choice("first", "last"), "Where an array's channels are; by default last.")]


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


class ResampleOptions(KernelOptions, TypeOptions, AxesOptions, EncodeOptions, EngineOptions, total=False):
    antialias: Annotated[bool, flag(SAMPLING, "Filter where the image shrinks.", negatable=True)]
    clip: Annotated[bool, flag(SAMPLING, "Keep the output within the input's range.")]


class ApplyOptions(ChainOptions, GridOptions, ResampleOptions, total=False):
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
    coverage: Annotated[FileName | None, Option(
        OUTPUT, "FILE", file_name, "Also write the mask of the voxels that every frame covers.",
        role="output")]


class ConvertOptions(EndsOptions, CompressOptions, EngineOptions, total=False):
    to: Annotated[str | None, Option(
        OUTPUT, "FORMAT", Choice(*WRITABLE, **ALIASES), f"{', '.join(WRITABLE)}.")]
    field: Annotated[bool, flag(OUTPUT, "Write a field on the target's grid, even for a linear chain.")]
    absolute: Annotated[bool, flag(OUTPUT, "Write positions, where the format also has displacements.")]
    order: Annotated[str | None, Option(
        OUTPUT, "xyz|zyx", Choice("xyz", "zyx"), "zyx reverses the components of theta, grid and pixel.")]


class PointsOptions(EndsOptions, WriteOptions, EngineOptions, total=False):
    lps: Annotated[bool, flag(CHAIN, "The points, read and written, are in LPS mm, as ITK's are.")]
    voxel: Annotated[bool, flag(CHAIN, "The points, read and written, are voxel indices.")]


class JacobianOptions(SourceOptions, ReferenceOptions, EncodeOptions, EngineOptions, total=False):
    log: Annotated[bool, flag(OUTPUT, "Write the natural logarithm.")]


class ResizeOptions(ShapeOptions, ResampleOptions, total=False):
    factor: Annotated[Numbers | None, Option(
        GRID, "F", several(positive, 1, 2, 3), "Multiply the number of samples on each axis.")]


class InfoOptions(AxesOptions, total=False):
    pass


# fmt: on


class Argument(NamedTuple):
    """A positional argument: its key in a pipeline, and the Python function's parameter."""

    key: str
    parameter: str
    metavar: str
    many: bool = False


INPUT = Argument("input", "image", "INPUT")
RESULT = Argument("output", "output", "OUTPUT")


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    arguments: tuple[Argument, ...]
    options: type
    examples: tuple[str, ...]
    takes_transforms: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def function(self) -> str:
        return self.name.replace("-", "_")


_SUBJECT = "sample_data/subjects/sub-01"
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
            (Argument("input", "points", "INPUT.csv"), Argument("output", "output", "OUTPUT.csv")),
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
            "info",
            "Say what a file is and how warpcli reads it.\n\n"
            "A transform is named as for -t. With no file, list the engines and devices at hand.",
            (Argument("files", "files", "[FILE]...", many=True),),
            InfoOptions,
            ("info", f"info {_SUBJECT}/T1w.nii.gz {_SUBJECT}/0GenericAffine.mat"),
        ),
    )
}
