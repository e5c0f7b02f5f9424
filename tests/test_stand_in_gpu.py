"""The stand-in device refuses and counts as it says, or the CUDA cases would prove nothing."""

import numpy as np
import pytest
import torch


def test_it_refuses_mixed_devices_and_numpy(stand_in_gpu):
    stand_in_gpu.devices = 2
    there, here = torch.ones(3, device="cuda"), torch.ones(3)
    assert (there * torch.tensor(2.0))[torch.tensor([0])].device == torch.device("cuda:0")
    for other in (here, here.to("cuda:1")):
        with pytest.raises(RuntimeError, match="same device"):
            torch.stack([there, other])
    with pytest.raises(RuntimeError, match="same device"):
        here[there.long()]
    for convert in (np.asarray, lambda tensor: tensor.numpy()):
        with pytest.raises(TypeError, match="to numpy"):
            convert(there)
    assert there.cpu().numpy().tolist() == [1, 1, 1]


def test_it_counts_bytes_and_runs_out_of_them(stand_in_gpu):
    stand_in_gpu.capacity = 1000
    tensor = torch.zeros(100).cuda()
    view = (tensor + 1)[:10]
    view.cpu()
    assert (stand_in_gpu.held, stand_in_gpu.uploaded, stand_in_gpu.downloaded) == (800, 400, 40)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        tensor + 1
    del tensor, view
    assert (stand_in_gpu.held, stand_in_gpu.peak) == (0, 800)


def test_gradients_pass_through_it(stand_in_gpu):
    leaf = torch.tensor([1.0, 2.0], device="cuda", requires_grad=True)
    (leaf**2).sum().backward()
    assert leaf.grad.is_cuda
    assert leaf.grad.tolist() == [2, 4]


def test_its_products_lose_digits_under_autocast_and_tf32(stand_in_gpu):
    matrix = torch.full((1, 1), 1 + 2**-20, device="cuda")
    assert (matrix @ matrix).item() > 1
    with torch.autocast("cuda"):
        assert (matrix @ matrix).dtype == torch.float16
    stand_in_gpu.tf32 = True
    assert (matrix @ matrix).item() == 1
