"""How an MRI volume was acquired, as NIfTI's `dim_info` and slice timing say it of the voxels' axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

# Sequential, alternating, and alternating from the second slice: each upwards and downwards.
_REVERSED_ORDER = {1: 2, 2: 1, 3: 4, 4: 3, 5: 6, 6: 5}


@dataclass(frozen=True)
class Acquisition:
    frequency_axis: int | None
    phase_axis: int | None
    slice_axis: int | None
    slice_order: int = 0
    """NIfTI's `slice_code`; 0 if the slices' times are unknown."""
    timed_slices: range = range(0)
    """Those that the order covers. Any others are padding."""
    slice_duration: float = 0.0
    """In the header's unit of time."""

    @staticmethod
    def of_header(header: Any, shape: Sequence[int]) -> "Acquisition | None":
        frequency, phase, across = header.get_dim_info()
        if frequency is phase is across is None:
            return None
        found = Acquisition(frequency, phase, across, slice_duration=float(header["slice_duration"]))
        if found.slice_axis is None or int(header["slice_code"]) not in _REVERSED_ORDER:
            return found
        count = shape[found.slice_axis]
        # Most writers leave the end at 0, for the last slice.
        first, last = int(header["slice_start"]), int(header["slice_end"]) or count - 1
        if not 0 <= first <= last < count:
            return found
        return replace(found, slice_order=int(header["slice_code"]), timed_slices=range(first, last + 1))

    def moved(
        self, axes: Sequence[int], signs: Sequence[int], starts: Sequence[int], shape: Sequence[int]
    ) -> "Acquisition":
        """What is true of a copy of `shape`, in the terms of `resample.whole_voxels.WholeMove`.

        An order cannot say that some of its slices have been cut off, so it is then unknown.
        """
        old = self.frequency_axis, self.phase_axis, self.slice_axis
        frequency, phase, across = (None if axis is None else axes.index(axis) for axis in old)
        untimed = Acquisition(frequency, phase, across, slice_duration=self.slice_duration)
        if across is None or not self.slice_order:
            return untimed
        ends = self.timed_slices[0], self.timed_slices[-1]
        first, last = sorted(signs[across] * (end - starts[across]) for end in ends)
        if first < 0 or last >= shape[across]:
            return untimed
        order = self.slice_order if signs[across] > 0 else _REVERSED_ORDER[self.slice_order]
        return replace(untimed, slice_order=order, timed_slices=range(first, last + 1))

    def write_to(self, header: Any) -> None:
        header.set_dim_info(self.frequency_axis, self.phase_axis, self.slice_axis)
        header["slice_code"], header["slice_duration"] = self.slice_order, self.slice_duration
        if self.slice_order:
            header["slice_start"], header["slice_end"] = self.timed_slices[0], self.timed_slices[-1]
