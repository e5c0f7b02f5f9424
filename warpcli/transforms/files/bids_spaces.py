"""The spaces that BIDS' `from-` and `to-` entities name in a transform's file name, whatever its tool."""

import re
from dataclasses import replace

from warpcli.transforms.syntax import Transform

# Names that pipelines give to one space. fMRIPrep 22 follows `to-boldref` with `from-scanner`.
_SERIES = {"orig", "scanner", "native", "bold", "func", "epi", "dwi", "asl", "pet", "sbref"}
_SERIES |= {"boldref", "dwiref", "aslref", "petref"}
_ANATOMY = {"anat", "native", "individual", "subject", "struct", "highres"}
_SAME = (_SERIES, _ANATOMY | {"t1w", "t1", "fsnative", "acpc"}, _ANATOMY | {"t2w", "t2"})
_ANY_TEMPLATE = {"template", "standard", "std"}


def spaces_of(spec: Transform) -> tuple[str, str] | None:
    """Return the spaces in which an image enters and leaves a link, if its file's name gives both."""
    name = spec.path.name if spec.path else ""
    entities = dict(re.findall(r"(?:^|_)(from|to|mode)-([A-Za-z0-9+]+)", name))
    # Makers disagree on which way a transform for points or surfaces moves an image.
    if "from" not in entities or "to" not in entities or entities.get("mode", "image") != "image":
        return None
    return (entities["to"], entities["from"]) if spec.invert else (entities["from"], entities["to"])


def may_be_same(one: str, other: str) -> bool:
    """Whether two labels can stand for one space."""
    short, long = sorted((one.lower(), other.lower()), key=len)
    # MNI may be short for MNI152NLin6Asym, but ses1 is not for ses10.
    if long.startswith(short) and not (short[-1].isdigit() and long[len(short) :][:1].isdigit()):
        return True
    pair = {short, long}
    if pair & _ANY_TEMPLATE:
        return not any(pair & names for names in _SAME)
    return any(pair <= names for names in _SAME)


def other_way(spec: Transform) -> Transform:
    """Return the link that goes the other way: the pipeline's own file for that, if it lies beside this."""
    if spec.path and not spec.options and (spaces := spaces_of(spec)):
        start, end = spaces
        twin = spec.path.with_name(spec.path.name.replace(f"from-{start}_to-{end}", f"from-{end}_to-{start}"))
        if twin != spec.path and twin.exists():
            return replace(spec, data=twin)
    return replace(spec, invert=not spec.invert)
