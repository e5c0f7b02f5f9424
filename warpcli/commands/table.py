"""Every command: its arguments, its options and its examples."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from warpcli.commands import options
from warpcli.commands.parsing import Option, declared


class Argument(NamedTuple):
    """A positional argument: its key in a pipeline, and the Python function's parameter."""

    key: str
    parameter: str
    metavar: str
    many: bool = False
    optional: bool = False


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
    own_options: type | None = None
    """For a command that runs jobs: the options that are not handed on to them as they were given."""

    @cached_property
    def job_options(self) -> dict[str, Option]:
        """The options that one job of a batch or pipeline may have; the others are the whole run's."""
        return {
            key: option
            for key, option in declared(self.options).items()
            if key not in declared(options.RunnerOptions)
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
            options.ApplyOptions,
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
            options.ResizeOptions,
            (
                "resize sample_data/card.png out/half.png --factor 0.5",
                "resize sample_data/atlas.nii.gz out/atlas_2mm.nii.gz --spacing 2 -i label",
            ),
            defaults={"padding": "border", "antialias": True},
        ),
        Command(
            "batch",
            "Warp many images: files, folders, patterns or a manifest.\n\n"
            "In an input, {x} captures text, which then fills {x} in every other option. {stem}, {ext} and "
            "{dir} are built in.",
            (Argument("inputs", "inputs", "[INPUT]...", many=True),),
            options.BatchOptions,
            (
                "batch sample_data/photos -t 'pixel:{dir}/{stem}_homography.txt' --shape 400,300 "
                "--out-dir out/flat",
                "batch 'sample_data/subjects/sub-{sub}/T1w.nii.gz' -t '{dir}/0GenericAffine.mat' "
                "-t '{dir}/1Warp.nii.gz' --out-dir out/study --resume --report out/study/report.csv",
            ),
            takes_transforms=True,
            own_options=options.OwnBatchOptions,
        ),
        Command(
            "run",
            "Run a YAML pipeline.\n\nIts keys are the commands' long options.",
            (Argument("pipeline", "pipeline", "PIPELINE.yaml", optional=True),),
            options.RunOptions,
            ("run configs/subjects_to_template.yaml --only sub=01 --resume", "run --schema"),
            own_options=options.OwnRunOptions,
        ),
        Command(
            "convert",
            "Compose a chain, and write it in any tool's format.\n\n"
            "A linear chain is a matrix, if the format has one; any other, a field on the target's grid.",
            (RESULT,),
            options.ConvertOptions,
            (
                f"convert out/fnirt.nii.gz {_TO_TEMPLATE} --to fsl --source {_SUBJECT}/T1w.nii.gz",
                "convert out/grid.npy -t theta:sample_data/theta.txt --to grid --source sample_data/card.png",
            ),
            takes_transforms=True,
        ),
        Command(
            "points",
            "Move points the way the image moves.\n\n"
            "A table has columns x, y and maybe z: RAS mm for volumes, samples for pictures. "
            "Slicer's .fcsv and .mrk.json, GIFTI and FreeSurfer surfaces, .tck and .trk keep their format.",
            (Argument("input", "points", "INPUT"), RESULT),
            options.PointsOptions,
            (
                f"points sample_data/landmarks.csv out/landmarks.csv {_TO_TEMPLATE}",
                f"points {_SUBJECT}/tracts.tck out/tracts.tck {_TO_TEMPLATE}",
            ),
            takes_transforms=True,
        ),
        Command(
            "jacobian",
            "Write how much a chain changes volume.\n\nIt is above 1 where the source is larger.",
            (RESULT,),
            options.JacobianOptions,
            (f"jacobian out/log_jacobian.nii.gz {_TO_TEMPLATE} --log",),
            takes_transforms=True,
        ),
        Command(
            "sample",
            "Read an image at points, and add its values to their table.\n\n"
            "With -t, the points lie on the warped image, which is not made. "
            "The values at a surface's vertices can go to a .func.gii.",
            (INPUT._replace(metavar="IMAGE"), Argument("points", "points", "POINTS"), RESULT),
            options.SampleOptions,
            (f"sample {_SUBJECT}/labels.nii.gz sample_data/landmarks.csv out/regions.csv -i nearest",),
            takes_transforms=True,
        ),
        Command(
            "scatter",
            "Write the values of points into the grid of -r.\n\nWith no column named value, it counts them.",
            (Argument("input", "points", "POINTS.csv"), RESULT),
            options.ScatterOptions,
            (f"scatter sample_data/landmarks.csv out/density.nii.gz -r {_SUBJECT}/T1w.nii.gz",),
        ),
        Command(
            "splat",
            "Warp forwards: push each pixel to where it goes.\n\n"
            "A forward optical flow, in which p goes to p + d(p), is -t flow.flo,invert. It may fold.",
            (INPUT, RESULT),
            options.SplatOptions,
            (
                "splat sample_data/card.png out/pushed.png -t pixel:sample_data/swirl.npy,invert "
                "--coverage out/reached.png",
            ),
            takes_transforms=True,
        ),
        Command(
            "upsample-voxels",
            "Grow a sparse list of voxels onto a finer lattice.\n\n"
            "Rows are batch,x,y,z, in a .csv or an .npy, and grow as in TorchSparse.",
            (Argument("input", "voxels", "INPUT"), RESULT),
            options.UpsampleOptions,
            ("upsample-voxels sample_data/voxels.csv out/fine.csv --kernel-size 3 --range 32,32,32",),
        ),
        Command(
            "identify",
            "Find which convention and direction a transform is in.\n\n"
            "It tries each on small copies of --source and --target, and ranks them by how well they align.",
            (Argument("transform", "transform", "TRANSFORM"),),
            options.IdentifyOptions,
            (f"identify {_SUBJECT}/0GenericAffine.mat --source {_SUBJECT}/T1w.nii.gz --target {_TEMPLATE}",),
        ),
        Command(
            "info",
            "Say what a file is and how warpcli reads it.\n\n"
            "A transform is named as for -t. With no file, list the engines and devices at hand.",
            (Argument("files", "files", "[FILE]...", many=True),),
            options.InfoOptions,
            ("info", f"info {_SUBJECT}/T1w.nii.gz {_SUBJECT}/0GenericAffine.mat"),
        ),
    )
}
