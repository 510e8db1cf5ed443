"""Moving tensors, sharing them, and what goes wrong."""

import copy
import ctypes
import gc
import os
import pickle
import struct
import subprocess
import sys

import pytest
import torch

import minigrad
from minigrad.nn import functional as F


def test_round_trip_keeps_values_in_any_layout():
    x = minigrad.arange(24.0).view(2, 3, 4)
    for view in [x, x.permute(2, 0, 1), x[:, 1:, ::2], x[0, 0].expand(3, 4), x[1, 1, 1], x[:0]]:
        assert view.cuda().device == minigrad.device("cuda:0")
        assert view.cuda().cpu().tolist() == view.cuda().tolist() == view.tolist()
    target = minigrad.zeros(3, 8, dtype=minigrad.int64, device="cuda")
    target[:, ::2].copy_(x[0, 1])
    assert target.tolist() == [[4, 0, 5, 0, 6, 0, 7, 0]] * 3


def test_default_device():
    minigrad.set_default_device("cuda")
    try:
        made = minigrad.tensor([1]), minigrad.arange(3), minigrad.eye(2), minigrad.nn.Linear(2, 2).weight
    finally:
        minigrad.set_default_device("cpu")
    assert all(x.is_cuda for x in made)


def test_gradient_returns_to_the_device_of_its_leaf():
    x, scale = minigrad.ones(3, requires_grad=True), minigrad.tensor(2.0, requires_grad=True)
    (x.cuda() * scale).sum().backward()
    assert (x.grad.is_cuda, x.grad.tolist(), scale.grad.is_cuda, scale.grad.item()) == (False, [2, 2, 2], False, 3)


def test_saving_copying_and_printing(tmp_path):
    x = minigrad.tensor([1.0, 2.0], device="cuda")
    minigrad.save({"x": x}, tmp_path / "file")
    for twin in [minigrad.load(tmp_path / "file")["x"], copy.deepcopy(x), pickle.loads(pickle.dumps(x))]:
        assert repr(twin) == "tensor([1., 2.], device='cuda:0')"
    assert not minigrad.load(tmp_path / "file", "cpu")["x"].is_cuda
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        x.numpy()


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("add", lambda gpu, cpu: gpu + cpu),
        ("mul", lambda gpu, cpu: cpu[0, 0].mul_(gpu[0, 0])),
        ("matmul", lambda gpu, cpu: cpu @ gpu),
        ("linear", lambda gpu, cpu: F.linear(gpu, gpu, cpu[0])),
        ("cat", lambda gpu, cpu: minigrad.cat([gpu, cpu])),
        ("conv2d", lambda gpu, cpu: F.conv2d(gpu[None], cpu[None, None])),
        ("cross_entropy", lambda gpu, cpu: F.cross_entropy(gpu, cpu[0].long())),
        ("gather", lambda gpu, cpu: gpu.gather(0, cpu.long())),
        ("layer_norm", lambda gpu, cpu: F.layer_norm(gpu, (2,), cpu[0])),
    ],
)
def test_mixed_devices_name_the_op_and_both_devices(op, call):
    with pytest.raises(RuntimeError, match=f"{op}.*(cuda and cpu|cpu and cuda)"):
        call(minigrad.ones(2, 2, device="cuda"), minigrad.ones(2, 2))


@pytest.mark.parametrize(
    "call",
    [lambda x, i: x[i], lambda x, i: F.embedding(i, x), F.cross_entropy, lambda x, i: x.index_add(0, i, x)],
)
def test_index_out_of_range_raises_by_the_next_wait(call):
    x = minigrad.ones(2, 2, device="cuda")
    with pytest.raises(IndexError, match=str(2**40)):
        call(x, minigrad.tensor([0, 2**40], device="cuda")).sum().item()
    assert x.sum().item() == 4


def test_running_out_of_memory_can_be_recovered_from():
    with pytest.raises(minigrad.cuda.OutOfMemoryError, match="on cuda"):
        minigrad.empty(2**40, device="cuda")
    assert minigrad.tensor([2, 1], device="cuda").argsort().tolist() == [1, 0]  # CUB fails if an error is left unread
    gc.collect()  # or it might free an earlier test's tensors between the two readings
    before = minigrad.cuda.memory_allocated()
    x = minigrad.ones(1024, device="cuda")
    assert minigrad.cuda.max_memory_allocated() >= minigrad.cuda.memory_allocated() == before + 4096
    minigrad.cuda.empty_cache()
    assert x.sum().item() == 1024


def test_dlpack_shares_memory():
    x = minigrad.arange(6.0, device="cuda").view(2, 3).t()[1:]
    through_torch = torch.from_dlpack if torch.cuda.is_available() else lambda x: x  # the stand-in has no PyTorch side
    shared = minigrad.from_dlpack(through_torch(x))
    x.add_(10)
    assert (shared.data_ptr(), shared.stride()) == (x.data_ptr(), x.stride())
    del x
    assert shared.tolist() == [[11, 14], [12, 15]]


def test_dlpack_refuses_a_misaligned_array():
    capsule = minigrad.ones(4, device="cuda")[:2].__dlpack__()
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_uint64.from_address(address + 40).value = 1  # byte_offset
    with pytest.raises(ValueError, match="not aligned"):
        minigrad.from_dlpack(capsule)


def test_dlpack_takes_a_versioned_capsule():
    x = minigrad.arange(3.0, device="cuda")
    plain, pointer = x.__dlpack__(), ctypes.c_void_p
    address = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, ctypes.c_char_p, pointer)(("PyCapsule_New", ctypes.pythonapi))
    described = ctypes.string_at(address(plain, b"dltensor"), 48)
    usable, read_only, newer = (
        ctypes.create_string_buffer(struct.pack("IIPPQ", major, 0, 0, 0, flags) + described)
        for major, flags in [(1, 0), (1, 1), (2, 0)]
    )
    minigrad.from_dlpack(wrap(usable, b"dltensor_versioned", None)).add_(1)
    assert x.tolist() == [1, 2, 3]
    with pytest.raises(RuntimeError, match="read-only"):
        minigrad.from_dlpack(wrap(read_only, b"dltensor_versioned", None)).add_(1)
    with pytest.raises(ValueError, match="version 2"):
        minigrad.from_dlpack(wrap(newer, b"dltensor_versioned", None))


def test_source_of_an_upload_may_be_overwritten_at_once():
    source = torch.ones(1000, pin_memory=torch.cuda.is_available())
    x = minigrad.zeros(1000, device="cuda")
    minigrad.nn.RNN(1, 1).cuda()(minigrad.ones(300, 1, device="cuda"))  # slow, so that the upload has to queue
    x.copy_(minigrad.from_numpy(source.numpy()))
    source.zero_()
    assert x.sum().item() == 1000


def test_forked_child_is_told_why_it_cannot_use_the_gpu():
    program = """
import os, minigrad
x = minigrad.ones(2, device="cuda")
if os.fork() == 0:
    try:
        x + 1
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
print(x.sum().item())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "forked" in done.stdout
    assert done.stdout.endswith("2.0\n")


def test_without_a_device_the_cpu_works_and_cuda_says_why():
    program = "import minigrad as m; print(m.cuda.is_available(), m.ones(2).sum().item()); m.ones(1).cuda()"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout == "False 2.0\n"
    assert "CUDA is not available: the NVIDIA driver sees no device" in done.stderr
