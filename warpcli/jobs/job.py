"""A job, which is one call of a command in a batch or pipeline, and its outcome."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from warpcli.commands import COMMANDS
from warpcli.commands.options import EngineOptions
from warpcli.commands.parsing import declared, settle
from warpcli.operations.common.command_call import Call


@dataclass(frozen=True)
class Policy:
    """What to do with an output that is already there."""

    resume: bool = False
    overwrite: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Job(Call):
    """One call in a batch or pipeline."""

    step: str
    refusal: str = ""
    """Why it cannot be done, where planning has already shown that."""
    found: bool = False
    """Whether its input was found by a wildcard or in a folder, rather than named."""
    inherited: Collection[str] = ()
    """The keys that are meant for other jobs too, and so draw no note where they have no effect."""
    thumbnail_only: bool = False
    """Whether its output exists already, and the worker is only to make the report's thumbnail of it."""
    step_size: int = 1
    """How many jobs its step has. A worker starts CUDA once for its share of them."""

    @property
    def input(self) -> str:
        return str(self.values.get("input", ""))

    @property
    def output(self) -> str:
        return str(self.values.get("output", ""))

    @property
    def strict(self) -> bool:
        return bool(self.values.get("strict"))

    @property
    def ignored(self) -> Collection[str]:
        return tuple(self.values.get("ignore", ()))

    @property
    def device(self) -> str:
        """The device that it asks for, by its own option or by this machine's environment."""
        options = declared(COMMANDS[self.command].options)
        if "device" not in options:
            return "cpu"
        given = {key: self.values.get(key) for key in ("device", "engine")}
        asked = settle(EngineOptions, given, {})
        return "cpu" if asked["engine"] == "fused" else str(asked["device"])

    @property
    def writes_image(self) -> bool:
        """Any image can be written as a pyramid, so the commands that write one are those with `--levels`."""
        return "levels" in COMMANDS[self.command].job_options

    @property
    def resamples(self) -> bool:
        """Whether its output is its input image on another grid."""
        return self.writes_image and COMMANDS[self.command].reads_image


class Thumbnail(NamedTuple):
    """What the HTML report shows of an output."""

    webp: str = ""
    """In base64."""
    size: tuple[int, int] = (0, 0)
    score: float | None = None
    """How well it lines up with the job's reference."""
    problem: str = ""
    """Why some of this is missing."""


@dataclass(frozen=True)
class Outcome:
    status: Literal["done", "skipped", "failed"]
    seconds: float = 0.0
    warnings: Sequence[str] = ()
    error: str = ""
    """Why it failed; or why it was skipped, if not for being up to date."""
    thumbnail: Thumbnail | None = None
