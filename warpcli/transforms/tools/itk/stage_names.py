"""What ANTs' names for its files say of their place in a registration."""

import re
from pathlib import Path

from warpcli.transforms.link import Stage

_FIELD = r"(InverseWarp|Warp)\.(?:nii|nii\.gz|mgz)"
_PARAMETERS = (
    r"(GenericAffine|Affine|Rigid|Similarity|Translation|DerivedInitialMovingTranslation|BSpline)"
    r"\.(?:mat|txt|tfm|h5)"
)
_NAME = rf"(.*?)(\d?)(?:{_FIELD}|{_PARAMETERS})"


def stage_of(path: Path) -> Stage | None:
    """Return the stage that a file's name stands for, if it is one of ANTs' names."""
    if not (match := re.fullmatch(_NAME, path.name)):
        return None
    prefix, digit, field, word = match.groups()
    if not digit or _is_old_name(path, prefix + digit, field or word):
        # The old program numbers nothing, so a digit here is the end of a subject's name.
        if not field and word not in ("Affine", "GenericAffine"):
            return None
        prefix, digit = prefix + digit, "1" if field else "0"
    run = str(path.parent.resolve() / f"{prefix}*")
    if not field:
        return Stage(run, int(digit), word)
    backwards = field == "InverseWarp"
    other = "Warp" if backwards else "InverseWarp"
    twin = path.with_name(path.name[: match.start(3)] + other + path.name[match.end(3) :])
    return Stage(run, int(digit), "Warp", is_field=True, backwards=backwards, twin=twin)


def _is_old_name(path: Path, prefix: str, word: str) -> bool:
    """Whether it is one of `PREFIXAffine.txt` and `PREFIXWarp`, which share their whole prefix."""
    if word.endswith("Warp"):
        return path.with_name(f"{prefix}Affine.txt").exists()
    fields = (f"{prefix}{name}.nii{end}" for name in ("Warp", "InverseWarp") for end in (".gz", ""))
    return path.name == f"{prefix}Affine.txt" and any(path.with_name(name).exists() for name in fields)
