"""Read what `-t` names into a link, with the reader of its tool."""

from dataclasses import replace

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.maps import entries_along
from warpcli.io.registry import is_store
from warpcli.transforms.computed_fields.resized_flows import as_resized
from warpcli.transforms.computed_fields.velocity import as_velocity
from warpcli.transforms.files.detect_tool import implied_format, refuse_wrong_file, unmarked_refusal
from warpcli.transforms.files.frame_folders import frame_files, is_frame_folder, joined
from warpcli.transforms.link import Link, ReadContext
from warpcli.transforms.registry import FORMATS, formats_where
from warpcli.transforms.syntax import Transform

_FOR_EVERY_LINK = {"invert", "modulate", "source", "target", "per"}
_TAKEN_BY = {
    "center": "center= is for rotate, scale, shear and flip.",
    "size": "size= is for a pixel, theta or corners matrix. The output's size is set by -r or --shape.",
    "velocity": "velocity is for a displacement field.",
    "steps": "steps= goes with the option velocity, on a displacement field.",
    "resize": "resize is for a pixel field of displacements.",
}


def read_link(spec: Transform, context: ReadContext) -> Link:
    """Read one transform: typed numbers, an array, a file, or a folder with a file for each frame."""
    link, per = _read_entries(spec, context), spec.per
    if spec.velocity:
        link = as_velocity(link, spec)
    if spec.resize:
        link = as_resized(link, spec)
    if per is None or per == "frame":
        return link
    kind = link.kind.replace("frames", f"{per}s")
    return replace(link, kind=kind, maps=lambda ends: entries_along(per, link.maps(ends)))


def _read_entries(spec: Transform, context: ReadContext) -> Link:
    if spec.path and is_frame_folder(spec.path):
        files = frame_files(spec.path)
        if not (spec.format or implied_format(files[0])):
            # Advice to name the first file would move every frame as the first.
            raise unmarked_refusal(spec.name, files[0], folder=spec.path)
        return joined([_read_file(replace(spec, data=file), context) for file in files], spec.path)
    return _read_file(spec, context)


# A damaged file is refused in words, or its NaN vectors leave blanks.
@np.errstate(all="ignore")
def _read_file(spec: Transform, context: ReadContext) -> Link:
    name = spec.format or (implied_format(spec.path) if spec.path else None)
    if name is None:
        raise unmarked_refusal(spec.name, spec.path)
    tool = FORMATS[name]
    if spec.path and is_store(spec.path) and "store" not in tool.unmarked_in:
        raise InputError(
            f"{spec.path} is a Zarr store, which {name} does not keep its transforms in.",
            hint=f"A field in a store is read as {formats_where(lambda each: 'store' in each.unmarked_in)}.",
        )
    if spec.path and tool.foreign:
        refuse_wrong_file(spec.path, tool)
    link = tool.read(replace(spec, format=name, outside=spec.outside or tool.edge), context)
    taken = {*link.options, *tool.options, *_FOR_EVERY_LINK, *["size"] * link.follows_shape}
    if spec.velocity and "outside" in link.options and not spec.absolute:
        taken |= {"velocity", "steps"}
    for option in sorted(spec.options.keys() - taken, reverse=True):
        raise InputError(
            f"{spec.name} holds a {link.format} {link.kind}, for which '{option}' means nothing.",
            hint=_TAKEN_BY.get(option, "Leave that option out, or check the file."),
        )
    if spec.size and len(spec.size) != link.ndim:
        raise InputError(
            f"size= has {len(spec.size)} numbers, but {spec.name} is {link.ndim}D.",
            hint=f"Give {link.ndim}, x first.",
        )
    return link
