"""Checkpoints in PyTorch's format, to and from PyTorch itself."""

import argparse
import io
import os
import pickle
import zipfile
from collections import Counter, OrderedDict, defaultdict, namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch

import minigrad
from minigrad import nn
from minigrad._types import DTYPES
from minigrad.serialization import get_safe_globals, safe_globals

Pair = namedtuple("Pair", "left right")


class Settings(dict):
    pass


class Marked(minigrad.Tensor):
    pass


def file_of(library, obj, **options):
    library.save(obj, file := io.BytesIO(), **options)
    return io.BytesIO(file.getvalue())


def checkpoint(lib):
    grid = lib.arange(12.0).view(3, 4)
    model = lib.nn.Sequential(lib.nn.Linear(2, 2), lib.nn.BatchNorm1d(2), lib.nn.Linear(2, 2))
    model[2].weight = model[0].weight
    for parameter in model.parameters():
        lib.nn.init.constant_(parameter, 0.5)
    noted = lib.ones(1)
    noted.note = "kept"
    return {
        "model": model.state_dict(),
        "views": [grid, grid.t(), grid[1:, ::2], grid[2].expand(2, 4), grid[1, 1]],
        "dtypes": {name: lib.tensor([0, 3]).to(getattr(lib, name)) for name in DTYPES},
        "leaves": (lib.nn.Parameter(lib.ones(2)), lib.ones(1, requires_grad=True), lib.zeros(0, 3), noted),
        (1, None): [2**70, -0.5, "é😀", b"\0\xff", {3}, Counter("aab"), 1j, bytearray(b"x"), [*range(1500), 0.5]],
        "types": [lib.Size([2, 3]), lib.float64, lib.device("cpu"), lib.device("cuda:1")],
    }


def described(obj):
    if isinstance(obj, minigrad.Tensor | torch.Tensor):
        traits = obj.requires_grad, obj.stride() if obj.numel() else None, getattr(obj, "note", None)
        return type(obj).__name__, described(obj.dtype), tuple(obj.shape), obj.tolist(), traits
    if isinstance(obj, dict | list | tuple):
        return type(obj).__name__, [described(item) for item in (obj.items() if isinstance(obj, dict) else obj)]
    return repr(obj).replace("torch.", "minigrad.")


@pytest.mark.parametrize(
    ("writer", "reader", "options"),
    [
        (minigrad, torch, {}),
        (minigrad, minigrad, {}),
        (minigrad, minigrad, {"pickle_protocol": 5}),
        (torch, minigrad, {}),
        (torch, minigrad, {"pickle_protocol": 4}),
        (torch, minigrad, {"_use_new_zipfile_serialization": False}),
    ],
)
@pytest.mark.parametrize("trust", [{}, {"weights_only": False}])
def test_a_checkpoint_goes_both_ways(writer, reader, options, trust):
    loaded = reader.load(file_of(writer, checkpoint(writer), **options), **trust)
    assert described(loaded) == described(checkpoint(reader))
    assert loaded["model"]["0.weight"].data_ptr() == loaded["model"]["2.weight"].data_ptr()
    assert loaded["model"]._metadata[""] == {"version": 1}
    loaded["views"][0].fill_(7)
    assert all((view == 7).all() for view in loaded["views"])


@pytest.mark.parametrize(("writer", "reader"), [(minigrad, torch), (torch, minigrad)])
@pytest.mark.parametrize("is_zip", [True, False])
def test_sparse_and_conjugate_tensors(writer, reader, is_zip):
    x = writer.sparse_coo_tensor([[1, 0, 1]], [1.0, 2.0, 3.0], (3,))
    obj = [x, x.coalesce(), writer.tensor([1 + 2j]).conj()]
    loose, merged, conjugate = reader.load(file_of(writer, obj, _use_new_zipfile_serialization=is_zip))
    assert loose.to_dense().tolist() == [2, 4, 0] and merged.values().tolist() == [2, 4]
    assert conjugate.tolist() == [1 - 2j]


@pytest.mark.filterwarnings("ignore:Sparse CS")
@pytest.mark.parametrize(("writer", "reader"), [(minigrad, torch), (torch, minigrad), (minigrad, minigrad)])
def test_compressed_matrices_keep_their_layout(writer, reader):
    dense = [[0.0, 1, 2], [3, 0, 0]]
    x = writer.tensor(dense)
    by_row, by_column = reader.load(file_of(writer, [x.to_sparse_csr(), x.to_sparse_csc()]))
    assert by_row.crow_indices().tolist() == [0, 2, 3] and by_column.row_indices().tolist() == [1, 0, 0]
    assert by_row.to_dense().tolist() == by_column.to_dense().tolist() == dense


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
@pytest.mark.parametrize(("writer", "reader"), [(minigrad, minigrad), (minigrad, torch), (torch, minigrad)])
def test_unsigned_tensors_come_back(writer, reader, dtype):
    x = writer.from_numpy(np.array([[1, 2, 3], [4, 5, np.iinfo(dtype).max]], dtype))
    saved = [x, x.t()[1:], x[1, 2], x[:0].clone()]
    loaded = reader.load(file_of(writer, saved))
    assert [(y.dtype, y.tolist()) for y in loaded] == [(getattr(reader, dtype), y.tolist()) for y in saved]
    assert np.shares_memory(loaded[0].numpy(), loaded[1].numpy())


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("dtype", ["uint64", "float8_e4m3fn"])
def test_a_lacking_dtype_is_refused_by_name(dtype, weights_only):
    with pytest.raises(RuntimeError, match=f"{dtype}, which minigrad lacks"):
        minigrad.load(file_of(torch, torch.ones(2).to(getattr(torch, dtype))), weights_only=weights_only)


def test_an_archive_whose_records_need_64_bit_sizes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 100)
        data = file_of(minigrad, [minigrad.arange(99), minigrad.ones(70)]).getvalue()
    assert zipfile.ZipFile(io.BytesIO(data)).testzip() is None
    for reader in minigrad, torch:
        assert [x.sum().item() for x in reader.load(io.BytesIO(data))] == [4851, 70]


def test_pytorch_maps_the_file(tmp_path):
    minigrad.save([minigrad.ones(3), minigrad.arange(5)], tmp_path / "a.pt")
    first, second = torch.load(tmp_path / "a.pt", mmap=True)
    assert second.tolist() == [0, 1, 2, 3, 4] and first.data_ptr() % 64 == second.data_ptr() % 64 == 0


@pytest.mark.parametrize("is_zip", [True, False])
def test_tensors_that_were_saved_on_a_gpu(monkeypatch, is_zip):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
    data = file_of(torch, torch.arange(4.0)[1:], _use_new_zipfile_serialization=is_zip).getvalue()
    for location in "cpu", minigrad.device("cpu"), {"cuda:3": "cpu"}, lambda storage, saved_on: storage.cpu():
        assert minigrad.load(io.BytesIO(data), location).tolist() == [1, 2, 3]
    with pytest.raises(RuntimeError, match=r"cuda:3.*map_location='cpu'"):
        minigrad.load(io.BytesIO(data))


@pytest.mark.parametrize("protocol", [2, 3, 5])
def test_numpy_data_opens_by_default(protocol):
    grid = np.arange(6.0).reshape(2, 3)
    arrays = [grid, grid.T, grid[:, ::2], grid.astype(">i2"), grid[:0], np.array(["ab", ""]), np.array(True)]
    arrays += [np.float32(0.5), np.int64(-1), np.str_(""), np.True_]
    for ours, theirs in zip(minigrad.load(file_of(torch, arrays, pickle_protocol=protocol)), arrays, strict=True):
        assert type(ours) is type(theirs) and ours.dtype.name == theirs.dtype.name and np.array_equal(ours, theirs)
        assert ours.flags.writeable or not isinstance(ours, np.ndarray)


def test_subclasses_of_containers_open_as_their_base_unless_allowed():
    obj = [Pair(1, [2]), Settings(a=1), namedtuple("Local", "x")(3), defaultdict(list, a=[1]), defaultdict(lambda: 0)]
    obj[1].extra = 1
    for options, kinds in [({}, [tuple, dict]), ({"weights_only": False}, [Pair, Settings])]:
        loaded = minigrad.load(file_of(minigrad, obj), **options)
        assert loaded == obj and list(map(type, loaded)) == [*kinds, tuple, defaultdict, defaultdict]


def test_other_objects_need_trust():
    obj = {"args": argparse.Namespace(lr=0.1), "x": minigrad.ones(1).as_subclass(Marked)}
    with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace.*weights_only=False.*\(\[Namespace\]\)"):
        minigrad.load(file_of(minigrad, obj))
    with safe_globals([argparse.Namespace, Marked]):
        allowed = minigrad.load(file_of(minigrad, obj))
    assert get_safe_globals() == []
    for loaded in allowed, minigrad.load(file_of(minigrad, obj), weights_only=False):
        assert loaded["args"].lr == 0.1 and type(loaded["x"]) is Marked
    assert torch.load(file_of(minigrad, obj["args"]), weights_only=False).lr == 0.1


def test_no_code_runs_by_default(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for obj in MakesAFolder(), np.array([MakesAFolder()]), OrderedDict(a=[MakesAFolder()]):
        for options in {}, {"_use_new_zipfile_serialization": False}:
            with pytest.raises(RuntimeError, match="weights_only=False"):
                minigrad.load(file_of(torch, obj, **options))
    assert not (tmp_path / "made").exists()


def network(lib):
    n = lib.nn
    return n.Sequential(
        *(n.Conv2d(2, 4, 3, padding="same", padding_mode="reflect"), n.BatchNorm2d(4), n.LeakyReLU(0.2)),
        *(n.MaxPool2d(2), n.ConvTranspose2d(4, 4, 2, 2), n.GroupNorm(2, 4), n.Upsample(scale_factor=2), n.GELU()),
        *(n.AvgPool2d(2), n.AdaptiveAvgPool2d(2), n.Dropout(), n.Flatten(2), n.Linear(4, 4), n.LayerNorm(4)),
        *(n.TransformerEncoderLayer(4, 2, 8, batch_first=True), n.Softmax(1), n.LSTM(4, 3, 2, bidirectional=True)),
    ).eval()


@pytest.mark.parametrize("writer", [minigrad, torch])
def test_whole_modules(writer):
    model, x = network(writer), np.random.default_rng(0).normal(size=(2, 2, 4, 4)).astype("float32")
    with pytest.raises(RuntimeError, match="Sequential"):
        minigrad.load(file_of(writer, model))
    loaded = minigrad.load(file_of(writer, model), weights_only=False)
    assert type(loaded) is nn.Sequential and loaded[0].weight is next(loaded.parameters())
    assert list(loaded.state_dict()) == list(model.state_dict())
    np.testing.assert_allclose(loaded(minigrad.tensor(x))[0].tolist(), model(writer.tensor(x))[0].tolist(), atol=1e-6)


@pytest.mark.parametrize("name", ["RNNCell", "GRUCell", "LSTMCell"])
def test_pytorchs_whole_cells(name):
    cell = getattr(torch.nn, name)(2, 3)
    ours = minigrad.load(file_of(torch, cell), weights_only=False)(minigrad.ones(1, 2))
    np.testing.assert_allclose(ours[0].tolist(), cell(torch.ones(1, 2))[0].tolist(), atol=1e-6)


def test_training_goes_on_in_the_other_library():
    def step(lib, weight, optimizer):
        weight.grad = lib.tensor([1.0, -2.0]) * weight.detach()
        optimizer.step()

    for writer, reader in (minigrad, torch), (torch, minigrad):
        first = writer.optim.Adam([weight := writer.nn.Parameter(writer.ones(2))], lr=0.1)
        step(writer, weight, first)
        saved = reader.load(file_of(writer, {"weight": weight, "optimizer": first.state_dict()}))
        second = reader.optim.Adam([saved["weight"]])
        second.load_state_dict(saved["optimizer"])
        step(writer, weight, first), step(reader, saved["weight"], second)
        assert saved["weight"].tolist() == pytest.approx(weight.tolist())


def test_every_truncation_and_changed_byte_is_noticed():
    obj = {"w": minigrad.arange(3.0), "epoch": 7}
    data = file_of(minigrad, obj).getvalue()
    for position in range(len(data)):
        with pytest.raises(RuntimeError, match="damaged"):
            minigrad.load(io.BytesIO(data[:position]))
        try:
            result = minigrad.load(io.BytesIO(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]))
        except RuntimeError:
            continue
        assert described(result) == described(obj)  # the byte was padding, or a date


def test_an_archive_that_was_packed_again_and_a_legacy_file():
    with zipfile.ZipFile(file_of(torch, torch.ones(3))) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name), zipfile.ZIP_DEFLATED)
    assert minigrad.load(io.BytesIO(file.getvalue())).tolist() == [1, 1, 1]
    assert minigrad.load(Path(__file__).parent / "fixtures" / "legacy.pt")["row"].tolist() == [3, 4, 5]


def test_files_in_a_row():
    legacy = [file_of(torch, torch.tensor(i), _use_new_zipfile_serialization=False).read() for i in range(2)]
    file = io.BytesIO(b"".join(legacy) + file_of(minigrad, 2).read())
    assert [int(minigrad.load(file)) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(RuntimeError, match="several archives"):
        minigrad.load(io.BytesIO(file_of(minigrad, 1).read() + file_of(minigrad, 2).read()))


def test_a_failed_save_leaves_the_old_file(tmp_path):
    minigrad.save(1, tmp_path / "a.pt")
    with pytest.raises(TypeError, match="generator"):
        minigrad.save([minigrad.ones(1), (x for x in ())], tmp_path / "a.pt")
    assert minigrad.load(tmp_path / "a.pt") == 1 and os.listdir(tmp_path) == ["a.pt"]


def describe_meta(state):
    return {
        name: (
            x.device.type,
            tuple(x.shape),
            str(x.dtype).split(".")[1],
            x.requires_grad,
            type(x).__name__ == "Parameter",
        )
        for name, x in state.items()
    }


def shapes_to_save(lib, device):
    whole = lib.ones(4, 3, dtype=lib.float64, device=device)
    return {"weight": lib.nn.Parameter(whole), "row": whole[1], "count": lib.zeros((), dtype=lib.int64, device=device)}


@pytest.mark.parametrize("options", [{}, {"_use_new_zipfile_serialization": False}])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_file_of_pytorchs_loads_to_the_meta_device(tmp_path, options, device):
    torch.save(shapes_to_save(torch, device), path := tmp_path / "a.pt", **options)
    assert describe_meta(minigrad.load(path, "meta")) == describe_meta(torch.load(path, "meta"))


@pytest.mark.parametrize(("name", "device"), [("a.pt", "meta"), ("a.pt", "cpu"), ("a.safetensors", "cpu")])
def test_our_own_file_loads_to_the_meta_device(tmp_path, name, device):
    minigrad.save(shapes_to_save(minigrad, device), path := tmp_path / name)
    expected = describe_meta(shapes_to_save(torch, "meta"))
    assert describe_meta(minigrad.load(path, "meta")) == expected
    assert device == "cpu" or describe_meta(torch.load(path)) == describe_meta(minigrad.load(path)) == expected


def test_meta_tensors_can_be_pickled():
    state = shapes_to_save(minigrad, "meta")
    assert describe_meta(pickle.loads(pickle.dumps(state))) == describe_meta(state)


class Label(str):
    pass


class Rate(float):
    pass


def test_subclasses_of_numbers_and_text_come_back_as_their_bases():
    label = Label("cat")
    label.note = 1
    local = [type("Local", (base,), {})(value) for base, value in [(str, "a"), (bytes, b"b"), (int, 3), (float, 0.5)]]
    loaded = minigrad.load(file_of(minigrad, [label, Rate(0.25), *local]))
    assert loaded == ["cat", 0.25, "a", b"b", 3, 0.5]
    assert list(map(type, loaded)) == [str, float, str, bytes, int, float]
    with safe_globals([Label]):
        assert minigrad.load(file_of(minigrad, label)).note == 1
