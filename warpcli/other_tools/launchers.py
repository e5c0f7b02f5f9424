"""Scripts under the tools' own names, and the programs that those stand before on the PATH."""

import os
import shlex
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from warpcli.errors import InputError
from warpcli.other_tools import TOOLS

_START = b"#!/bin/sh\n# A launcher that `warpcli as --link` wrote. Delete it to go back to the tool itself.\n"
# Lists the programs that a call has gone on to. One may be a wrapper that looks on the PATH again.
_TRIED = "WARPCLI_HANDED_TO"


def is_launcher(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_START)) == _START
    except OSError:
        return False


def write_launchers(folder: Path, dry_run: bool) -> list[Path]:
    """Write a launcher for each tool. Only an earlier launcher is ever replaced."""
    from warpcli.io.atomic_writes import check_folder, replacing

    paths = [folder / tool for tool in TOOLS]
    check_folder(folder)
    for path in paths:
        if os.path.lexists(path) and (path.is_symlink() or not (path.is_file() and is_launcher(path))):
            raise InputError(
                f"{path} is in the way, and is no launcher of warpcli's.",
                hint="Choose a folder of its own, and put that before this one on the PATH.",
            )
    for path in () if dry_run else paths:
        # -P, or a module in the script's own folder could stand in for one of warpcli's.
        program = shlex.join([sys.executable, "-P", "-m", "warpcli", "as"])
        with replacing(path, overwrite=True) as partial:
            partial.write_bytes(_START + os.fsencode(f'exec {program} --launcher "$0" {path.name} "$@"\n'))
            # Whoever may read it may run it.
            mode = partial.stat().st_mode
            partial.chmod(mode | (mode & 0o444) >> 2)
    return paths


def next_program(tool: str, launcher: Path) -> Path | None:
    """Return the program that the PATH would give if it held no launchers from this one on."""
    candidates = [Path(folder or ".", tool).absolute() for folder in os.get_exec_path()]
    programs = [path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)]  # noqa: PTH113
    own = next((at for at, path in enumerate(programs) if path.samefile(launcher)), -1)
    tried = os.environ.get(_TRIED, "").split(os.pathsep)
    return next(
        (path for path in programs[own + 1 :] if str(path) not in tried and not is_launcher(path)), None
    )


def hand_on(program: Path, words: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Become `program`, so that its output, its exit status and its signals are the caller's own affair."""
    tried = os.pathsep.join(filter(None, [environment.get(_TRIED), str(program)]))
    environment = {**environment, _TRIED: tried}
    # Python ignores these, and a program inherits that.
    for name in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(name, signal.SIG_DFL)
    # Through the shell, which also runs a script that has no `#!` line.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', str(program), *words], environment)
