"""`save` and `load` with safetensors files, and what both formats share."""

import io
import json
import os
import signal
import tempfile
from collections import Counter, OrderedDict, namedtuple
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import minigrad
from minigrad import nn
from minigrad._types import DTYPES

FIXTURES = Path(__file__).parent / "fixtures"


def everything():
    """One of each kind of item. Each fixtures/version* holds this, so it must not change."""
    grid = minigrad.arange(6.0).view(2, 3)
    return {
        "model": OrderedDict(z=grid.t(), a=minigrad.tensor(2.5, dtype=minigrad.float64), empty=grid[:0]),
        "model.z": minigrad.tensor([True, False, True]),
        "__metadata__": minigrad.tensor([1, 255], dtype=minigrad.uint8),
        0: [minigrad.tensor([2**62]), minigrad.tensor([-7], dtype=minigrad.int32)],
        "0": [nn.Parameter(minigrad.ones(2)), minigrad.ones(1, requires_grad=True)],
        (1, None): [None, True, 1, 1.0, -0.0, 0.1, float("inf"), -float("inf"), float("nan"), -(3**200)],
        "text": ["", 'é "\n😀', {"tensor": "not one"}, b"\x00\xff", Path("a/b")],
        "types": (minigrad.Size([2, 3]), minigrad.float64, minigrad.device("cpu"), Counter([3, 3]), {4}, frozenset()),
        "array": np.arange(4, dtype=np.uint16).reshape(2, 2),
    }


def described(obj):
    """Plain data that is equal only for objects with the same types, order and values."""
    if isinstance(obj, minigrad.Tensor | np.ndarray):
        return type(obj), obj.dtype, tuple(obj.shape), obj.tolist(), getattr(obj, "requires_grad", None)
    if isinstance(obj, dict | list | tuple):
        return type(obj), [described(item) for item in (obj.items() if isinstance(obj, dict) else obj)]
    return type(obj), repr(obj)


def saved(obj):
    with tempfile.TemporaryDirectory() as folder:
        minigrad.save(obj, path := Path(folder, "saved.safetensors"))
        return path.read_bytes()


@pytest.fixture(params=["path", "file"])
def load_bytes(request, tmp_path):
    def load(data, **options):
        (tmp_path / "saved").write_bytes(data)
        return minigrad.load(tmp_path / "saved" if request.param == "path" else io.BytesIO(data), **options)

    return load


def test_round_trip(load_bytes):
    for obj in [everything(), minigrad.ones(2), None, {}, {"\udc80": minigrad.ones(1), "": minigrad.ones(1)}]:
        assert described(load_bytes(saved(obj))) == described(obj)


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_still_opens_under_any_name(load_bytes, version):
    assert described(load_bytes((FIXTURES / f"version{version}.safetensors").read_bytes())) == described(everything())


def test_pytorchs_format(load_bytes):
    minigrad.save(everything(), file := io.BytesIO())
    for data in file.getvalue(), (FIXTURES / "version1.pt").read_bytes():
        assert described(load_bytes(data)) == described(everything())


def test_subclasses_and_numpy_scalars_become_plain(load_bytes):
    obj = [namedtuple("Pair", "a b")(np.float32(0.5), np.int64(2**60)), np.True_, np.float64("inf"), np.str_("a")]
    assert described(load_bytes(saved(obj))) == described([(0.5, 2**60), True, float("inf"), "a"])


def test_loaded_tensors_are_writable_and_outlive_the_file(tmp_path):
    path, x = str(tmp_path / "saved.safetensors"), minigrad.ones(3)
    minigrad.save([x, x], path)
    first, second = minigrad.load(path, "cpu", weights_only=True)
    Path(path).write_bytes(b"")
    assert (first.add_(1).tolist(), second.tolist()) == ([2, 2, 2], [1, 1, 1])


@pytest.mark.parametrize("location", ["cpu", minigrad.device("cpu"), {"cuda:0": "cpu"}, lambda x, saved_on: x])
def test_map_location_brings_a_gpu_file_to_the_cpu(load_bytes, monkeypatch, location):
    x = minigrad.ones(2)
    on_gpu = {"tensor": "x", "on": "cuda:0"}, {"x": x.numpy()}
    monkeypatch.setattr(minigrad.serialization.safetensors_file, "encode", lambda obj: on_gpu)
    assert described(load_bytes(saved(x), map_location=location)) == described(x)


def test_pytorch_opens_a_state_dict_with_tied_weights(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    minigrad.save(model.state_dict(), tmp_path / "model.safetensors")
    twin = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    twin.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    assert twin[1].weight.tolist() == model[0].weight.tolist()


@pytest.mark.parametrize("name", [name for name in DTYPES if name != "complex128"])
def test_each_dtype_goes_both_ways(load_bytes, name):
    values = torch.tensor([[3.14, 0, 100]]).to(getattr(torch, name))
    tensors = {"x": values, "scalar": values[0, 0].clone(), "empty": values[:0].clone()}
    result = load_bytes(safetensors.torch.save(tensors))
    again, back = load_bytes(saved(result)), safetensors.torch.load(saved(result))
    for key, tensor in tensors.items():
        assert (result[key].dtype, result[key].tolist()) == (DTYPES[name], tensor.tolist())
        assert described(again[key]) == described(result[key]) and back[key].dtype == tensor.dtype
        assert torch.equal(back[key], tensor)


def test_every_truncation_and_changed_byte_is_noticed(load_bytes):
    obj = {"w": minigrad.arange(3.0), "epoch": 7}
    data = saved(obj)
    for position in range(len(data)):
        with pytest.raises(RuntimeError, match="damaged"):
            load_bytes(data[:position])
        try:
            result = load_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        except RuntimeError:
            continue
        assert described(result) == described(obj)  # the byte was in the "format" entry


def file_with(header):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (file_with({"__metadata__": {"minigrad.version": "3"}}), "version 3.*upgrade"),
        (file_with({"x": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}), "damaged"),
        (file_with({"x": {"dtype": "F32", "shape": [0, 2**63], "data_offsets": [0, 0]}}), "damaged"),
        (file_with({"x": {"dtype": "F32", "shape": [0] * 9, "data_offsets": [0, 0]}}), "cannot hold"),
        (file_with({"x": {"dtype": "F8_E4M3", "shape": [0], "data_offsets": [0, 0]}}), "F8_E4M3"),
        ((2**62).to_bytes(8, "little") + b"{}", "damaged"),
        (b"version https://git-lfs", "git lfs pull"),
    ],
)
def test_impossible_files(load_bytes, data, message):
    with pytest.raises(RuntimeError, match=message):
        load_bytes(data)


def test_limits(load_bytes):
    deep, repeated, cycle = 0, [], []
    cycle.append(cycle)
    for _ in range(100):
        deep, repeated = {0: deep}, [repeated, repeated]
    assert load_bytes(saved(deep)) == deep
    for obj, message in [([deep], "100 deep"), (cycle, "contains itself"), (repeated[0][0], "items")]:
        with pytest.raises(ValueError, match=message):
            saved(obj)


def test_refused_object_is_named_and_leaves_the_old_file(tmp_path):
    path = tmp_path / "saved.safetensors"
    minigrad.save(1, path)
    for obj, message in [(nn.Linear(1, 1), r"state_dict\(\)"), ({"a": [0, len]}, r"obj\['a'\]\[1\]")]:
        with pytest.raises(TypeError, match=message):
            minigrad.save(obj, path)
    assert minigrad.load(path) == 1


@pytest.mark.parametrize("name", ["saved.safetensors", "saved.pt"])
def test_full_disk_leaves_the_old_file(tmp_path, name):
    resource = pytest.importorskip("resource")
    path = tmp_path / name
    minigrad.save(1, path)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="saved"):
            minigrad.save(minigrad.ones(1 << 20), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (minigrad.load(path), os.listdir(tmp_path)) == (1, [name])


def test_links_and_permissions_survive(tmp_path):
    target, link = tmp_path / ("long" * 60), tmp_path / "link"
    minigrad.save(1, target)
    target.chmod(0o640)
    link.symlink_to(target)
    minigrad.save(2, link)
    assert (link.is_symlink(), minigrad.load(target), target.stat().st_mode & 0o777) == (True, 2, 0o640)


def test_wrong_paths_and_files(tmp_path):
    for call in [minigrad.load, lambda f: minigrad.save(1, f)]:
        for error, f in [(FileNotFoundError, tmp_path / "no" / "file"), (IsADirectoryError, tmp_path)]:
            with pytest.raises(error) as raised:
                call(f)
            assert raised.value.filename == str(f)
        for f in [io.StringIO(), 3]:
            with pytest.raises(TypeError):
                call(f)
