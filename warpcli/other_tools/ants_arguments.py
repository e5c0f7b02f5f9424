"""Read the command line of antsApplyTransforms, as ANTs' own parser does."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warpcli.other_tools.equivalent import chosen, help_refusal, number, refusal, required, unknown

_LONG_NAMES = {
    "--dimensionality": "-d",
    "--input-image-type": "-e",
    "--time-index": "--time-index",
    "--input": "-i",
    "--reference-image": "-r",
    "--output": "-o",
    "--interpolation": "-n",
    "--output-data-type": "-u",
    "--transform": "-t",
    "--default-value": "-f",
    "--static-cast-for-R": "-z",
    "--float": "--float",
    "--verbose": "-v",
}
_SWITCHES = ("--float", "-v", "-z")
_ON = {"0": False, "1": True}
_IMAGE_TYPES = "scalar vector tensor time-series multichannel five-dimensional physical-vector"
_DTYPES = {"char": "int8", "uchar": "uint8", "short": "int16", "int": "int32", "float": "float32"}
_KERNELS = {
    "Linear": "linear",
    "NearestNeighbor": "nearest",
    "LanczosWindowedSinc": "lanczos-itk",
    "GenericLabel": "label",
    "GenericLabel[Linear]": "label",
    "BSpline": "bspline3",
    "BSpline[0]": "nearest",
    **{f"BSpline[{order}]": f"bspline{order}" for order in range(2, 6)},
}


class AntsCall(NamedTuple):
    ndim: int
    image_type: str
    time_index: int | None
    input: str | None
    reference: str | None
    output: str
    writes: str
    """`image`, `field`, `matrix` or `inverse matrix`."""
    transforms: list[tuple[str, bool]]
    """Each file and whether it is inverted, in the order that the image travels."""
    interp: str
    dtype: str
    real_type: str
    """The type in which ANTs computes, and writes a field."""
    fill: float


def _joined(words: Sequence[str]) -> Iterator[str]:
    """Put together what the shell split between brackets, as in `[ a.mat, 1 ]`."""
    held = ""
    for word in words:
        held = f"{held} {word}" if held else word
        if held.count("[") <= held.count("]"):
            yield held
            held = ""
    if held:
        raise refusal(held, "its bracket is not closed", "Close it.")


def _values(words: Sequence[str]) -> dict[str, list[str]]:
    """Every value of each option, by its short name. An option takes all the words up to the next."""
    found: dict[str, list[str]] = {}
    groups: list[list[str]] = []
    for word in _joined(words):
        if re.match(r"-[^\d.]", word) or not groups:
            groups.append([])
        groups[-1].append(word)
    for flag, *values in groups:
        if flag in ("-h", "--help"):
            raise help_refusal(flag)
        if (name := _LONG_NAMES.get(flag, flag)) not in _LONG_NAMES.values():
            raise unknown(flag, "antsApplyTransforms")
        if not values and name not in _SWITCHES:
            raise refusal(flag, "it has no value", "Give one.")
        found.setdefault(name, []).extend(values or ["1"])
    return found


def _bracketed(text: str) -> tuple[str, list[str]]:
    """Split `Name[a, b]` into its name and its parameters."""
    if not (found := re.fullmatch(r"(?s)([^\[\]]*)\[([^\[\]]*)\]", text)):
        return text, []
    return found[1], [part.strip() for part in found[2].split(",")]


def _file_and_switch(flag: str, text: str, parameters: list[str]) -> tuple[str, bool]:
    if len(parameters) > 2 or not parameters[0] or (parameters[1:] or ["0"])[0] not in _ON:
        raise refusal(f"{flag} {text}", "its brackets hold more than a file and 0 or 1", "Write [FILE,1].")
    return parameters[0], parameters[1:] == ["1"]


def _transform(text: str) -> tuple[str, bool]:
    name, parameters = _bracketed(text)
    return (text, False) if name or not parameters else _file_and_switch("-t", text, parameters)


def _output(text: str) -> tuple[str, str]:
    """Return the file, and what goes into it."""
    name, parameters = _bracketed(text)
    if not parameters:
        return text, "image"
    file, on = _file_and_switch("-o", text, parameters)
    if name.lower() == "linear":
        return file, "inverse matrix" if on else "matrix"
    if name.lower() == "displacementfield":
        return file, "field"
    if not name and len(parameters) == 2:
        return file, "field" if on else "image"
    raise refusal(f"-o {text}", "warpcli writes only an image, Linear[...] or DisplacementField[...]")


def _time_index(text: str | None, image_type: str) -> int | None:
    if text is None:
        return None
    if image_type != "time-series" or not text.isdecimal():
        raise refusal(f"--time-index {text}", "it takes a frame's number, and -e 3", "Give both, or neither.")
    return int(text)


def read_call(words: Sequence[str]) -> AntsCall:
    values = _values(words)
    # Of an option that is repeated, the last counts.
    last = {name: given[-1] for name, given in values.items()}
    # -v only adds to what ANTs prints.
    single, _, for_r = (chosen(name, last.get(name, "0"), _ON) for name in _SWITCHES)
    if for_r:
        raise refusal("-z (--static-cast-for-R) 1", "it is for transforms in R's memory")
    kinds = {key: name for at, name in enumerate(_IMAGE_TYPES.split()) for key in (str(at), name)}
    image_type = chosen("-e", last.get("-e", "0"), kinds)
    real_type = "float32" if single else "float64"
    output, writes = _output(required(last, "-o"))
    transforms = [_transform(text) for text in reversed(values.get("-t", []))]
    return AntsCall(
        ndim=chosen("-d", last.get("-d", "3"), {"2": 2, "3": 3}),
        image_type=image_type,
        time_index=_time_index(last.get("--time-index"), image_type),
        input=required(last, "-i") if writes == "image" else None,
        reference=required(last, "-r") if writes in ("image", "field") else None,
        output=output,
        writes=writes,
        transforms=[each for each in transforms if each[0] not in ("identity", "Identity")],
        interp=chosen("-n", last.get("-n", "Linear").replace(" ", ""), _KERNELS),
        dtype=chosen("-u", last.get("-u", "default"), _DTYPES | {"double": "float64", "default": real_type}),
        real_type=real_type,
        fill=number("-f", last.get("-f", "0")),
    )
