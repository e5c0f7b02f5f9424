"""From a named transform to a link, by the module of its format."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from warpcli.errors import InputError
from warpcli.io.registry import is_store
from warpcli.transforms.frame_folders import frame_files, is_frame_folder, joined
from warpcli.transforms.link import Context, Link
from warpcli.transforms.marks import marked_format, refuse_unmarked
from warpcli.transforms.syntax import FORMATS, Transform

_FOR_EVERY_LINK = {"invert", "modulate", "source", "target"}


def read_link(spec: Transform, context: Context) -> Link:
    if spec.path and is_frame_folder(spec.path):
        files = frame_files(spec.path)
        if not (spec.format or marked_format(files[0])):
            # Advice to name the first file would move every frame as the first.
            raise refuse_unmarked(spec.name, files[0], folder=spec.path)
        return joined([_read_file(replace(spec, data=file), context) for file in files], spec.path)
    return _read_file(spec, context)


# A damaged file is refused in words, or its NaN vectors leave blanks.
@np.errstate(all="ignore")
def _read_file(spec: Transform, context: Context) -> Link:
    name = spec.format or (marked_format(spec.path) if spec.path else None)
    if name is None:
        raise refuse_unmarked(spec.name, spec.path)
    if spec.path and is_store(spec.path) and name not in ("pixel", "world", "grid"):
        raise InputError(
            f"{spec.path} is a Zarr store, which {name} does not keep its transforms in.",
            hint="A field in a store is read as pixel, world or grid.",
        )
    link: Link = import_module(f"warpcli.transforms.tools.{FORMATS[name]}").read(
        replace(spec, format=name), context
    )
    for option in spec.options.keys() - link.options - _FOR_EVERY_LINK:
        raise InputError(
            f"{spec.name} holds a {link.format} {link.kind}, for which '{option}' means nothing.",
            hint="Leave that option out, or check the file.",
        )
    return link
