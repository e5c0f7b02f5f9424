"""Machines that the tests do not run on, each played by a stand-in made from its documentation."""

import ctypes
import os
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest

import warpcli
from warpcli.io import lock_files
from warpcli.runtime import machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins replace Linux's own parts")


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def lay_out(own_groups, files):
        (tmp_path / "own").write_text(own_groups)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    return lay_out


def version_1_quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("own_groups", "files", "cores"),
    [
        ("4:cpu,cpuacct:/slurm/job\n", version_1_quota("cpu,cpuacct/slurm/job", 250000), 3),
        ("4:cpu,cpuacct:/slurm/job\n", version_1_quota("cpu,cpuacct/slurm", 400000), 4),
        ("4:cpuacct,cpu:/docker/1f\n", version_1_quota("cpu", 200000), 2),
        ("4:cpu,cpuacct:/\n", version_1_quota("cpu,cpuacct", -1), 64),
        ("0::/user/job\n", {"user/job/cpu.max": "max 100000", "user/cpu.max": "500000 100000"}, 5),
    ],
)
def test_a_cpu_quota_limits_the_cores(cgroups, own_groups, files, cores):
    cgroups(own_groups, files)
    assert machine.usable_cores() == cores


@pytest.mark.parametrize(
    ("own_groups", "name"),
    [("9:memory:/job\n", "memory/job/memory.limit_in_bytes"), ("0::/job\n", "job/memory.max")],
)
def test_a_memory_limit_is_found(cgroups, own_groups, name):
    cgroups(own_groups, {name: 300 << 20})
    assert machine.usable_memory() == 300 << 20


def test_windows_reports_total_and_free_memory(monkeypatch):
    def status(buffer):
        layout = struct.Struct("<II7Q")
        assert layout.unpack_from(buffer)[0] == layout.size
        layout.pack_into(buffer, 0, layout.size, 75, 16 << 30, 4 << 30, 1, 1, 1, 1, 0)

    kernel32 = SimpleNamespace(GlobalMemoryStatusEx=status)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    monkeypatch.setattr(machine, "sys", SimpleNamespace(platform="win32"))
    assert (machine.usable_memory(), machine.free_memory()) == (16 << 30, 4 << 30)


def test_windows_leaves_no_lock_file(tmp_path, monkeypatch):
    unlink = Path.unlink

    def unlink_unless_open(path):
        if any(os.path.realpath(link) == str(path) for link in Path("/proc/self/fd").iterdir()):
            raise PermissionError("it is being used by another process")
        unlink(path)

    monkeypatch.setattr(Path, "unlink", unlink_unless_open)
    monkeypatch.setattr(lock_files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=lambda *_: 0, LK_LOCK=1, LK_NBLCK=2))
    with lock_files.holding(tmp_path / "locks" / "a.lock", wait=False):
        assert (tmp_path / "locks" / "a.lock").exists()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("tool", "name"), [("itk", "a.h5"), ("x5", "a.x5")])
def test_hdf5_needs_no_file_locks(tmp_path, monkeypatch, sample_data, tool, name):
    opened = h5py.File.__init__

    def open_without_flock(self, file, *arguments, locking=None, **options):
        if isinstance(file, os.PathLike | str) and locking is not False:
            raise OSError(37, "Unable to lock file: No locks available")
        opened(self, file, *arguments, locking=locking, **options)

    monkeypatch.setattr(h5py.File, "__init__", open_without_flock)
    grid = sample_data / "atlas.nii.gz"
    warpcli.convert(tmp_path / name, "translate:1,2,3", to=tool, source=grid, target=grid)
    moved = warpcli.points([[0.0, 0.0, 0.0]], f"{tool}:{tmp_path / name}", source=grid, target=grid)
    assert moved.data.tolist() == [[1, 2, 3]]
