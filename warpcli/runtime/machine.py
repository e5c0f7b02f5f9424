"""The cores and memory that this process may use."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

# Containers and SLURM set their limits here, below what the hardware has.
_CGROUP = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def _cgroup_values(controller: str, *names: str) -> list[list[str]]:
    """Return the words of these files, for this process's control group and for each group above it.

    Version 1 has a tree for each `controller`, or for a few together. Version 2 has one, and takes "".
    """
    folders = [_CGROUP / controller]
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                folders += [_CGROUP / controllers / folder for folder in (own, *own.parents)]
    values = []
    for folder in folders:
        with suppress(OSError):
            values.append([word for name in names for word in (folder / name).read_text().split()])
    return values


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = _cgroup_values("", "cpu.max") + _cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    # With no quota, version 2 says "max" and version 1 says -1.
    return min([cores, *(-(-int(quota) // int(period)) for quota, period in quotas if quota.isdigit())])


def _windows_memory(kernel32: Any) -> tuple[int, int]:
    """Return the total and the free bytes. A virtual machine often reports no *installed* memory."""
    import ctypes

    # MEMORYSTATUSEX: its own size and the load share the first 8 bytes, and seven counts of bytes follow.
    status = (ctypes.c_uint64 * 8)(64)
    kernel32.GlobalMemoryStatusEx(status)
    return status[1], status[2]


def usable_memory() -> int:
    """Return the bytes that this process may hold."""
    if sys.platform == "win32":
        from ctypes import windll

        return _windows_memory(windll.kernel32)[0]
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    of_groups = _cgroup_values("", "memory.max") + _cgroup_values("memory", "memory.limit_in_bytes")
    limits += [int(limit) for (limit,) in of_groups if limit.isdigit()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(limits if address_space == resource.RLIM_INFINITY else [*limits, address_space])


def free_memory() -> int:
    """Return the bytes that new processes could take now."""
    if sys.platform == "win32":
        from ctypes import windll

        return _windows_memory(windll.kernel32)[1]
    with suppress(OSError, StopIteration):
        lines = Path("/proc/meminfo").read_text().splitlines()
        return min(
            usable_memory(), next(int(line.split()[1]) << 10 for line in lines if "MemAvailable" in line)
        )
    return usable_memory()
