"""The cores and memory that this process may use."""

import os
import sys
from contextlib import suppress
from pathlib import Path

# Containers and SLURM set their limits here, below what the hardware has.
_CGROUP = Path("/sys/fs/cgroup")


def _cgroup_values(version_2: str, version_1: str) -> list[str]:
    """Return a limit's text for this process's control group and for each group above it."""
    files = [_CGROUP / version_2, _CGROUP / version_1]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            own = Path(group.lstrip("/"))
            name = Path(version_1).name if controllers else version_2
            files += [_CGROUP / controllers / folder / name for folder in (own, *own.parents)]
    values = []
    for file in files:
        with suppress(OSError):
            values.append(file.read_text().strip())
    return values


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for value in _cgroup_values("cpu.max", "cpu.max"):
        quota, period = value.split()
        if quota.isdigit():
            cores = min(cores, -(-int(quota) // int(period)))
    return cores


def usable_memory() -> int:
    """Return the bytes that this process may hold."""
    if sys.platform == "win32":
        import ctypes

        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [int(v) for v in _cgroup_values("memory.max", "memory/memory.limit_in_bytes") if v.isdigit()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(limits if address_space == resource.RLIM_INFINITY else [*limits, address_space])


def free_memory() -> int:
    """Return the bytes that new processes could take now."""
    with suppress(OSError, StopIteration):
        lines = Path("/proc/meminfo").read_text().splitlines()
        return min(
            usable_memory(), next(int(line.split()[1]) << 10 for line in lines if "MemAvailable" in line)
        )
    return usable_memory()
