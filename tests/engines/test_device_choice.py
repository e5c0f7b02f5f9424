"""Which device a job gets. The GPU is the stand-in, so this says nothing of a real driver."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

import warpcli
from warpcli import Transform
from warpcli.engines import choose, cuda_devices
from warpcli.errors import InputError, MachineError
from warpcli.jobs.running import local_pool, sharing, worker_process
from warpcli.operations.common import zarr_on_cluster

pytestmark = [
    pytest.mark.filterwarnings("ignore::warpcli.WarpWarning"),
    pytest.mark.skipif(not choose.has_kernels(), reason="the estimates are of the fused engine"),
]

PICTURE = np.arange(36, dtype=np.float32).reshape(6, 6)
FLIPPED = PICTURE[:, ::-1]
TOO_OLD = "CUDA error: no kernel image is available for execution on the device"
TAKEN = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WARPCLI_DEVICE", raising=False)
    monkeypatch.delenv("WARPCLI_ENGINE", raising=False)
    np.save("in.npy", PICTURE)


def refuse(monkeypatch, gpu, cause, indices=(0,)):
    place = gpu.place

    def placed(tensor, device):
        if device.index in indices:
            raise RuntimeError(f"{cause}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")
        return place(tensor, device)

    monkeypatch.setattr(gpu, "place", placed)


@pytest.fixture(params=[TOO_OLD, TAKEN, "CUDA out of memory"], ids=["old", "taken", "full"])
def cause(request, stand_in_gpu, monkeypatch):
    """Why the GPU that torch lists cannot be used."""
    if "memory" in request.param:
        stand_in_gpu.capacity = 0
    else:
        refuse(monkeypatch, stand_in_gpu, request.param)
    return request.param


def test_auto_leaves_an_unusable_gpu_with_a_note(cause):
    result = warpcli.apply(PICTURE, "flip:x", strict=True)
    assert result.details["device"] == "cpu"
    assert np.array_equal(result.data, FLIPPED)
    (note,) = result.warnings
    assert cause in note
    assert note.endswith("[environment]")
    assert "\n" not in note
    assert warpcli.info().details["default"] == "fused on cpu"


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_a_named_gpu_that_is_unusable_is_an_error(cause, refused, device):
    refused(f"apply in.npy out.npy -t flip:x --device {device}", cause, 1)


def test_a_driver_that_torch_cannot_start_is_named(monkeypatch):
    def is_available():
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    (note,) = warpcli.apply(PICTURE, "flip:x", strict=True).warnings
    assert "too old" in note
    with pytest.raises(InputError, match="too old"):
        warpcli.apply(PICTURE, "flip:x", device="cuda")


def test_auto_goes_on_to_the_next_gpu_and_a_named_one_does_not(stand_in_gpu, monkeypatch):
    stand_in_gpu.devices = 2
    refuse(monkeypatch, stand_in_gpu, TAKEN)
    assert warpcli.apply(PICTURE, "flip:x").details["device"] == "cuda:1"
    with pytest.raises(MachineError, match="busy"):
        warpcli.apply(PICTURE, "flip:x", device="cuda")


def test_a_named_gpu_needs_no_device_node(stand_in_gpu, monkeypatch):
    for module in (choose, cuda_devices):
        monkeypatch.setattr(module, "may_have_cuda", lambda: False)
    assert warpcli.apply(PICTURE, "flip:x").details["device"] == "cpu"
    assert warpcli.apply(PICTURE, "flip:x", device="cuda").details["device"] == "cuda"


def blank(*shape):
    return np.broadcast_to(np.float32(0), shape)


FIELD = Transform("pixel", np.zeros((6, 6, 2), np.float32))
POINTS = np.array([[1.0, 2.0], [3.0, 3.0]])
COMMANDS = {
    "apply": lambda **options: warpcli.apply(PICTURE, "rotate:10", **options),
    "resize": lambda **options: warpcli.resize(PICTURE, factor=2, **options),
    "splat": lambda **options: warpcli.splat(PICTURE, "flip:x", **options),
    "sample": lambda **options: warpcli.sample(PICTURE, POINTS, **options),
    "scatter": lambda **options: warpcli.scatter(POINTS, reference=PICTURE, values=[1, 2], **options),
    "points": lambda **options: warpcli.points(POINTS, FIELD, source=PICTURE, **options),
    "jacobian": lambda **options: warpcli.jacobian(FIELD, reference=PICTURE, **options),
    "convert": lambda **options: warpcli.convert(
        "f.npy", FIELD, to="pixel", source=PICTURE, target=PICTURE, overwrite=True, **options
    ),
    "upsample-voxels": lambda **options: warpcli.upsample_voxels([[0, 1, 1, 1]], range=8, **options),
}


def make_cuda_start_in(monkeypatch, seconds):
    monkeypatch.setattr(choose, "_SECONDS_FOR_CONTEXT", seconds)
    monkeypatch.setattr(choose, "_SECONDS_TO_IMPORT", 0)
    monkeypatch.setattr(choose, "_SECONDS_A_GPU_JOB", 0)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_weighs_its_work_against_the_start_of_cuda(stand_in_gpu, monkeypatch, command):
    on_cpu = COMMANDS[command](device="fastest")
    assert (on_cpu.details["device"], stand_in_gpu.peak) == ("cpu", 0)
    make_cuda_start_in(monkeypatch, 0)
    assert COMMANDS[command](device="fastest", dry_run=True).details["device"] == "cuda"
    assert COMMANDS[command](device="fastest", engine="fused").details["device"] == "cpu"


@pytest.mark.parametrize(
    ("side", "transform", "options", "device"),
    [
        (200, "rotate:5,5,5", {}, "cpu"),
        (400, "rotate:5,5,5", {}, "cpu"),
        (400, "rotate:5,5,5", {"interp": "lanczos"}, "cuda"),
        (1000, "rotate:5,5,5", {}, "cuda"),
        (1000, "rotate:5,5,5", {"shape": (100, 100, 100)}, "cpu"),
        (100, "scale:10", {"fit": True}, "cuda"),
    ],
)
def test_fastest_goes_by_the_output_and_the_kernel(stand_in_gpu, side, transform, options, device):
    job = {"ndim": 3, "device": "fastest", "threads": 1, "dry_run": True}
    assert warpcli.apply(blank(side, side, side), transform, **job, **options).details["device"] == device


def test_fastest_imports_no_torch_for_the_cpu_even_beside_a_driver():
    script = (
        "import sys, warpcli; from warpcli.engines import choose; choose.may_have_cuda = lambda: True;"
        "print(warpcli.apply('in.npy', 'flip:x', device='fastest').details['device'], 'torch' in sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["cpu", "False"]


@pytest.fixture
def batch(stand_in_gpu, monkeypatch):
    """Run a batch on 16 cores, with its workers in this process. Return the device of each by its rank."""
    devices, ranks = {}, []

    class InProcess(local_pool.WorkerProcess):
        def __init__(self, rank, answers):
            self.rank, self.answers = rank, answers

        def send(self, *message):
            ranks.append(self.rank)
            self.answers.put((self, worker_process.work(*message)))

        def stop(self, deadline):
            return ""

    def apply(*args, plain=warpcli.apply, **options):
        result = plain(*args, **options)
        devices[ranks[-1] if ranks else None] = result.details["device"]
        return result

    def run(count, transform="flip:x", **options):
        Path("in").mkdir(exist_ok=True)
        for number in range(count):
            if not (path := Path(f"in/{number}.npy")).exists():
                np.save(path, PICTURE)
        details = warpcli.batch("in", transform, out_dir="out", **options).details
        assert not details.get("failed")
        return details if options.get("dry_run") else [devices[rank] for rank in sorted(devices)]

    monkeypatch.setattr(local_pool, "WorkerProcess", InProcess)
    monkeypatch.setattr(warpcli, "apply", apply)
    monkeypatch.setattr(sharing, "usable_cores", lambda: 16)
    monkeypatch.setattr(sharing, "_BYTES_A_WORKER", 1)
    return run


@pytest.mark.parametrize(
    ("gpus", "options", "devices"),
    [
        (0, {}, ["cpu"] * 10),
        (1, {}, ["cuda"] * 4),
        (2, {}, ["cuda:0", "cuda:1"] * 4),
        (2, {"device": "cuda"}, ["cuda:0", "cuda:1"] * 4),
        (2, {"device": "cuda:1"}, ["cuda:1"] * 4),
        (2, {"engine": "fused"}, ["cpu"] * 10),
        (1, {"device": "fastest"}, ["cpu"] * 10),
    ],
)
def test_a_batch_has_four_workers_for_each_gpu_that_it_may_use(batch, stand_in_gpu, gpus, options, devices):
    stand_in_gpu.devices = gpus
    assert batch(10, **options) == devices
    assert np.array_equal(np.load("out/9.npy"), FLIPPED)


def test_a_batch_reads_the_device_from_the_environment(batch, monkeypatch):
    monkeypatch.setenv("WARPCLI_DEVICE", "cpu")
    assert batch(6) == ["cpu"] * 6


def test_a_batch_leaves_unusable_gpus(batch, stand_in_gpu, monkeypatch):
    stand_in_gpu.devices = 2
    refuse(monkeypatch, stand_in_gpu, TOO_OLD, (0, 1))
    assert batch(2, strict=True) == ["cpu", "cpu"]


def test_under_fastest_the_workers_beyond_four_a_gpu_use_the_cpu(batch, monkeypatch):
    make_cuda_start_in(monkeypatch, 0)
    assert batch(6, "rotate:10", device="fastest") == ["cuda"] * 4 + ["cpu"] * 2


@pytest.mark.parametrize(("jobs", "device"), [(1, "cuda"), (6, "cpu")])
def test_a_worker_starts_cuda_once_for_all_of_its_jobs(batch, monkeypatch, jobs, device):
    # About three of these jobs, at 13 ns a pixel.
    make_cuda_start_in(monkeypatch, 3 * 36 * 13e-9)
    assert set(batch(6, "rotate:10", device="fastest", jobs=jobs, threads=1)) == {device}
    listed = batch(6, "rotate:10", device="fastest", jobs=jobs, threads=1, dry_run=True, overwrite=True)[
        "jobs"
    ]
    assert [job["device"] for job in listed] == [device] * 6


def test_the_device_makes_no_record_stale(batch):
    batch(2, device="fastest")
    for device in ("fastest", "cpu", "auto"):
        listed = batch(2, device=device, resume=True, dry_run=True)["jobs"]
        assert [job["action"] for job in listed] == ["skip", "skip"]


def test_a_pipelines_dry_run_shows_the_device_where_it_can_know_it(stand_in_gpu, cli):
    steps = {"a": {"input": "in.npy", "output": "a.npy"}, "b": {"input": "a.npy", "output": "b.npy"}}
    Path("p.yaml").write_text(json.dumps({"version": 1, "defaults": {"device": "fastest"}, "steps": steps}))
    first, second, _ = cli("run", "p.yaml", "--dry-run").stdout.splitlines()
    assert first.endswith("--device cpu")
    assert second.endswith("--device fastest")
    assert sorted(path.name for path in Path().iterdir()) == ["in.npy", "p.yaml"]


@pytest.mark.slow
@pytest.mark.parametrize("usable", [True, False])
def test_the_dask_workers_of_one_store_take_a_gpu_each(stand_in_gpu, monkeypatch, rng, usable):
    distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")
    stand_in_gpu.devices, devices = 2, []

    def warped_image(job, options, plain=zarr_on_cluster.warped_image):
        devices.append(job.locator.engine.device)
        return plain(job, options)

    monkeypatch.setattr(zarr_on_cluster, "warped_image", warped_image)
    if not usable:
        refuse(monkeypatch, stand_in_gpu, TAKEN, (0, 1))
    np.save("in.npy", volume := rng.random((130, 130, 130), np.float32))
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", dashboard_address=None, **loopback
    ) as cluster:
        options = {"ndim": 3, "memory": "4M", "levels": 1, "strict": True}
        result = warpcli.apply("in.npy", "flip:x", "out.zarr", scheduler=cluster.scheduler_address, **options)
    assert sorted(devices) == (["cuda:0", "cuda:1"] if usable else ["cpu", "cpu"])
    assert any(TAKEN in note for note in result.warnings) != usable
    assert np.array_equal(zarr.open("out.zarr")["0"][:], volume[..., ::-1])
