"""What made an output. A batch's resume record and an unfinished Zarr store both keep it, to resume by."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Provenance(NamedTuple):
    """Both parts are JSON. Paths count from the output's folder, so a study can be moved."""

    job: Mapping[str, Any]
    """The command, with the options and transforms that decide its result."""
    read: Mapping[str, list[int]]
    """The size and time of each file that it read."""

    def change_since(self, stored: Mapping[str, Any]) -> str | None:
        """Return None if a stored one agrees, "" if it is of another job, or else a changed file's name."""
        if stored.get("job") != self.job:
            return ""
        then = stored.get("read", {})
        return next((name for name in (*self.read, *then) if then.get(name) != self.read.get(name)), None)
