"""A stand-in for a CUDA device, so that the CUDA cases run on a machine that has none.

Its tensors report `cuda` and compute on the CPU. It refuses what CUDA refuses (mixed devices, `.numpy()`),
counts bytes and transfers, runs out of memory at a cap, and rounds matrix products as autocast and TF32 do.
It says nothing of CUDA's own kernels, of speed, or of a backward pass, in which its tensors are plain ones.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch._C import DisableTorchFunctionSubclass, _is_torch_function_enabled

FACTORIES = "arange as_tensor asarray empty eye full linspace ones rand randint randn tensor zeros"
LIKE_FACTORIES = "empty_like full_like ones_like rand_like randn_like zeros_like"
TAKE_HOST_OPERANDS = {"__getitem__", "__setitem__", "copy_", "new_tensor"}
MATRIX_PRODUCTS = {"__matmul__", "matmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "linear", "affine_grid"}
PLAIN_TO = Tensor.to
CPU = torch.device("cpu")


@dataclass
class StandInGpu:
    """The device's settings and counters, in bytes. A test may set any of them."""

    capacity: int = 8 << 30
    """The memory of all the devices together."""
    devices: int = 1
    held: int = 0
    peak: int = 0
    uploads: int = 0
    uploaded: int = 0
    downloads: int = 0
    downloaded: int = 0
    refusals: int = 0
    """How often it ran out of memory."""
    tf32: bool = False
    """Whether its matrix products are in TF32, as after `torch.set_float32_matmul_precision("high")`."""

    def install(self, monkeypatch):
        """Patch torch itself, since a `TorchFunctionMode` would hold for one thread only."""
        answers = {
            "is_available": lambda: self.devices > 0,
            "device_count": lambda: self.devices,
            "current_device": lambda: 0,
            "get_device_name": lambda device=None: "stand-in",
            "is_bf16_supported": lambda *_, **__: True,
            "is_current_stream_capturing": lambda: False,
            "mem_get_info": lambda device=None: (self.capacity - self.held, self.capacity),
            "memory_allocated": lambda device=None: self.held,
            "memory_reserved": lambda device=None: self.held,
            "synchronize": lambda device=None: None,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        for name in f"{FACTORIES} {LIKE_FACTORIES}".split():
            monkeypatch.setattr(torch, name, self._factory(getattr(torch, name)))
        monkeypatch.setattr(Tensor, "to", lambda *args, **kwargs: self._to(*args, **kwargs))
        monkeypatch.setattr(Tensor, "cuda", lambda tensor, device="cuda": tensor.to(device))
        monkeypatch.setattr(OnGpu, "gpu", self)

    def place(self, tensor, device):
        """Turn a tensor into one of the device's, and count its storage unless it is a view."""
        storage = tensor.untyped_storage()
        if not hasattr(storage, "allocation"):
            storage.allocation = _Allocation(self, storage.nbytes())
        tensor.__class__, tensor.place = OnGpu, device
        return tensor

    def _numbered(self, device):
        if (device.index or 0) >= self.devices:
            raise RuntimeError("CUDA error: invalid device ordinal")
        return torch.device("cuda", device.index or 0)

    def _factory(self, make):
        converts = make.__name__ in ("as_tensor", "asarray", "tensor")

        def made(*args, device=None, **kwargs):
            source = args[0].device if args and isinstance(args[0], OnGpu) else CPU
            wanted = source if device is None else torch.device(device)
            if "cuda" not in (source.type, wanted.type):
                return make(*args, device=device, **kwargs)
            with DisableTorchFunctionSubclass():
                tensor = make(*args, **kwargs)
            if not converts:
                return self.place(tensor, self._numbered(wanted)) if wanted.type == "cuda" else tensor
            tensor = self.place(tensor, source) if source.type == "cuda" else tensor
            if kwargs.get("requires_grad"):
                return tensor.detach().to(wanted).requires_grad_()
            return tensor.to(wanted)

        return made

    def _to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (args[0].device, args[0].dtype, *args[1:])
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        source, device = tensor.device, device or tensor.device
        if device.type != "cuda" and source.type != "cuda":
            return PLAIN_TO(tensor, *args, copy=copy, **kwargs)
        device = self._numbered(device) if device.type == "cuda" else device
        with DisableTorchFunctionSubclass():
            layout = layout or torch.preserve_format
            moved = PLAIN_TO(
                tensor, dtype or tensor.dtype, copy=copy or device != source, memory_format=layout
            )
            if device.type != "cuda":
                self.downloads, self.downloaded = self.downloads + 1, self.downloaded + moved.nbytes
                return moved
            self.place(moved, device)
            if source.type != "cuda":
                self.uploads, self.uploaded = self.uploads + 1, self.uploaded + moved.nbytes
            return moved


class _Allocation:
    """Bytes of the device, which go back when the storage that holds this is freed."""

    size = 0

    def __init__(self, gpu, size):
        self.gpu = gpu
        if gpu.held + size > gpu.capacity:
            gpu.refusals += 1
            raise torch.cuda.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        self.size = size
        gpu.held += size
        gpu.peak = max(gpu.peak, gpu.held)

    def __del__(self):
        self.gpu.held -= self.size


def _operands(values):
    for value in values:
        if isinstance(value, (Tensor, np.ndarray)):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from _operands(value)


def _common_device(name, args, kwargs):
    device = None
    for at, operand in enumerate(_operands((*args, *kwargs.values()))):
        if isinstance(operand, OnGpu):
            device = device or operand.place
            mixed = operand.place != device
        else:
            allowed = name == "copy_" or (at and name in TAKE_HOST_OPERANDS)
            mixed = operand.ndim and not allowed
        if mixed:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
    return device


def _as_multiplied(value):
    """A float32 operand with the 11 bits that a matrix product keeps of it under autocast or TF32."""
    if not isinstance(value, Tensor) or value.dtype != torch.float32:
        return value
    if torch.is_autocast_enabled():
        return PLAIN_TO(value, torch.get_autocast_dtype("cuda"))
    if OnGpu.gpu.tf32:
        return value + ((value.detach().view(torch.int32) & -8192).view(torch.float32) - value.detach())
    return value


class OnGpu(Tensor):
    gpu = None

    @property
    def device(self):
        # Within one of torch's own functions, it is the CPU tensor that it really is.
        return self.place if _is_torch_function_enabled() else CPU

    is_cuda = property(lambda self: self.device.type == "cuda")
    is_cpu = property(lambda self: self.device.type == "cpu")

    def cpu(self):
        return self.to("cpu")

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(
                f"can't convert {self.place} device type tensor to numpy. Use Tensor.cpu() first."
            )
        return self.detach().cpu().numpy()

    def __array__(self, *args, **kwargs):
        return self.numpy()

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        with DisableTorchFunctionSubclass():
            device = _common_device(name, args, kwargs)
            if name in MATRIX_PRODUCTS:
                args = tuple(map(_as_multiplied, args))
            result = func(*args, **kwargs)
            if name != "copy_":
                for tensor in result if isinstance(result, (list, tuple)) else (result,):
                    if type(tensor) is Tensor:
                        cls.gpu.place(tensor, device)
            return result
