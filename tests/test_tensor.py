"""The Tensor class and the package's face: making, converting, printing, copying and sharing tensors."""

import copy
import math
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from op_checks import assert_matches, check_against_torch, normal

import minigrad
from minigrad.testing import assert_close

CONSTRUCTIONS = """
lib.tensor(3), lib.tensor(2.5), lib.tensor(True), lib.tensor([]), lib.tensor([[1, 2.5]]), lib.tensor(range(3))
lib.tensor(np.float64(2)), lib.tensor([np.int32(1)]), lib.tensor([lib.tensor(1.5), 2]), lib.tensor([1.7], dtype=int)
lib.tensor(np.eye(2)), lib.as_tensor(np.eye(2), dtype=lib.float), lib.tensor([1, 2], dtype=float)
lib.tensor(np.arange(3, dtype=np.int16), dtype=lib.long), lib.tensor(np.ones(2, np.float16), dtype=lib.float)
lib.Tensor([1, 2]), lib.Tensor(np.eye(2)), lib.Tensor(), lib.Tensor(2, 3).shape, lib.Tensor(lib.Size([4])).shape
lib.FloatTensor([[1]]), lib.LongTensor([1, 2]), lib.BoolTensor([0, 2]), lib.DoubleTensor(3).zero_(), lib.ByteTensor([9])
lib.zeros(2, 3), lib.zeros((2,), dtype=lib.int), lib.ones(size=[1, 2]), lib.ones(()), lib.ones(np.int64(2))
lib.full((2,), 3), lib.full((2,), 0.5), lib.full((), True), lib.full([1], lib.tensor(2.0)), lib.eye(3), lib.eye(2, 4)
lib.arange(4), lib.arange(2, 9, 3), lib.arange(5, 0, -2), lib.arange(0, 1, 0.3), lib.arange(3.0), lib.arange(end=2)
lib.arange(2, 2), lib.arange(lib.tensor(3)), lib.arange(2**60, 2**60 + 2), lib.arange(3, dtype=lib.double)
lib.arange(-0.9, 2.1, 2.0, dtype=lib.long), lib.arange(0.0, 3.0, dtype=int)
lib.linspace(0, 1, 7), lib.linspace(3, -3, steps=1), lib.linspace(0, 9, 4, dtype=lib.long), lib.logspace(-2, 2, 5)
lib.ones(2).to(lib.long), lib.ones(2).to("cpu", lib.double, True), lib.ones(2).to(int), lib.ones(2).new([3, 4])
lib.ones(2).type(lib.LongTensor), lib.ones(2).type("torch.DoubleTensor"), lib.ones(2).type_as(lib.arange(2))
lib.ones(2).clone(memory_format=lib.preserve_format), lib.ones(2, 3).t().contiguous(memory_format=lib.contiguous_format)
lib.ones(2, 3, 4, 5).to(memory_format=lib.channels_last).stride()
lib.ones(2) * np.float64(2), np.float32(2) * lib.ones(2), lib.ones(2) + np.ones(2), np.exp(lib.ones(2))
bool(lib.ones(1)), int(lib.tensor(2.7)), float(lib.tensor([2])), [4, 5][lib.tensor(1)], 2 in lib.arange(3)
f"{lib.tensor(1 / 3):.2f} {lib.tensor(3)} {lib.ones(1)}", reversed(lib.arange(3)), len({lib.ones(1), lib.ones(1)})
lib.tril_indices(3, 4), lib.triu_indices(3, 3, 1), len(lib.utils.data.TensorDataset(lib.ones(2)))
lib.finfo(lib.float32).eps, lib.finfo().min, lib.finfo(lib.double).tiny, lib.iinfo(lib.int32).max
isinstance(lib.ones(1), lib.FloatTensor), isinstance(lib.ones(1), lib.LongTensor), lib.is_tensor([1])
"""


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's own __array_wrap__
@pytest.mark.parametrize("expression", CONSTRUCTIONS.strip().splitlines())
def test_construction_and_conversion(expression):
    check_against_torch(lambda lib: eval(expression, {"lib": lib, "np": np}), [])


PRINTED = [
    *(normal(*shape).astype("float32") for shape in [(), (3,), (30,), (2, 3), (2, 2, 12), (2000,), (7, 1, 200)]),
    normal(40, 40),
    *(np.array(values, "float32") for values in [[1, 20], [1e-5, 1], [1e9, 1], [1, 2000.5], [0, 0], [-0.0, 0.5]]),
    *(np.array(values, "float32") for values in [[math.nan, 1], [math.inf, -0.25], [math.nan], [], [[], []]]),
    *(np.arange(-5, 40).astype(dtype) for dtype in ["int64", "int32", "uint8", "bool", "float64"]),
    np.zeros((0, 2), "int64"),
    np.zeros(()),
    normal(2, 7),
]  # fmt: skip


@pytest.mark.parametrize("options", [{}, {"precision": 2, "linewidth": 50}, {"sci_mode": False}, {"profile": "short"}])
def test_repr_is_pytorchs(options):
    def printed(lib):
        lib.set_printoptions(**options)
        tensors = [lib.tensor(array) for array in PRINTED]
        leaves = [x.clone().requires_grad_() for x in tensors if x.is_floating_point()]
        texts = [repr(x).replace("torch", "minigrad") for x in tensors + leaves + [x * 2 for x in leaves]]
        lib.set_printoptions(profile="default")
        # The library's name is longer here, which can move a note about the dtype to another line.
        return [re.sub(r",\s+(?=\w+=)", ", ", text) if "dtype" in text else text for text in texts]

    for ours, theirs in zip(printed(minigrad), printed(torch), strict=True):
        assert ours == theirs


def test_which_constructors_share_memory():
    array = np.zeros(3, "float32")
    shared = [minigrad.from_numpy(array), minigrad.as_tensor(array), minigrad.from_dlpack(array)]
    copies = [minigrad.tensor(array), minigrad.tensor(shared[0]), minigrad.from_dlpack(array, copy=True)]
    copies += [shared[0].to(copy=True), shared[0].repeat(1), shared[0].repeat_interleave(1), shared[0].roll(0)]
    array += 1
    assert all(x.all() for x in shared) and not any(x.any() for x in copies)
    assert shared[0].to("cpu", minigrad.float32) is shared[0].float() is minigrad.as_tensor(shared[0]) is shared[0]


def test_dlpack_shares_strided_memory_both_ways():
    ours, theirs = minigrad.zeros(3, 4), torch.zeros(3, 4)
    torch.from_dlpack(ours.t()[1:])[0, 2] = 1
    np.from_dlpack(ours)[0, 0] = 2
    minigrad.from_dlpack(theirs.t()[1:])[0, 2] = 1
    minigrad.from_dlpack(theirs)[0, 0] = 2
    assert_matches(ours, theirs)
    assert minigrad.from_dlpack(torch.utils.dlpack.to_dlpack(theirs)).data_ptr() == theirs.data_ptr()
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(ours.requires_grad_())


def test_read_only_memory_stays_read_only():
    array = np.ones(2)
    array.flags.writeable = False
    for x in [minigrad.from_dlpack(array), minigrad.from_dlpack(minigrad.as_tensor(array))]:
        with pytest.raises(RuntimeError, match="read-only"):
            x[0] = 2
        assert not np.asarray(x).flags.writeable


class Tagged(minigrad.Tensor):
    pass


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, protocol=5))])
def test_copies_keep_class_and_attributes(duplicate):
    x = Tagged(minigrad.arange(6.0).view(2, 3).t()).requires_grad_()
    x.tags = ["a"]
    first, second = duplicate([x, x])
    assert first is second and type(first) is Tagged and first.requires_grad and first.is_leaf
    assert first.tags == x.tags and first.tags is not x.tags and first.equal(x)
    first.detach().zero_()
    assert x.any()


def test_backward_arguments():
    a, b = minigrad.ones(2, requires_grad=True), minigrad.ones(2, requires_grad=True)
    y = a * a * b
    y.backward(minigrad.tensor([1.0, 10.0]), inputs=a, create_graph=True)
    assert a.grad.tolist() == [2, 20] and a.grad.requires_grad and b.grad is None
    assert copy.deepcopy(a).grad.tolist() == [2, 20]
    y.sum().backward(inputs=[b])
    assert b.grad.tolist() == [1, 1]


def test_results_have_names():
    result = minigrad.tensor([[1, 5, 2]]).max(dim=1)
    assert (result.values.item(), result.indices.item()) == (5, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: minigrad.linalg.ldl_factor, AttributeError, "minigrad lacks"),
        (lambda x: minigrad.zeros(2, layout="sparse"), NotImplementedError, "strided"),
        (lambda x: minigrad.rand(2, color=1), TypeError, "color"),
        (lambda x: x.sum(dim=0, axis=0), TypeError, "multiple values"),
        (lambda x: x.max(keepdim=True), TypeError, "keepdim"),
        (lambda x: minigrad.min(x, 0, other=x), TypeError, "another tensor"),
        (lambda x: x.median(keepdim=True), TypeError, "keepdim"),
        (lambda x: x.to(minigrad.int64, dtype=minigrad.float64), TypeError, "two dtypes"),
        (lambda x: minigrad.randint(1, 9, (2,), low=5), TypeError, "low=5"),
        (lambda x: x.to("cuda:1"), RuntimeError, "CUDA"),
        (lambda x: minigrad.ones(1, device="cuda:1"), RuntimeError, "CUDA"),
        (lambda x: minigrad.ones(1, device="tpu"), RuntimeError, "invalid device"),
        (lambda x: minigrad.arange(0, 5, -1), RuntimeError, "cannot go from 0 to 5"),
        (lambda x: minigrad.arange(math.inf), RuntimeError, "inf"),
        (lambda x: minigrad.tensor(np.zeros(2, "uint64")), TypeError, "uint64"),
        (lambda x: minigrad.einsum("ij,jk", x, x), RuntimeError, "subscript j"),
        (lambda x: x.numpy(), RuntimeError, "detach"),
        (lambda x: bool(x), RuntimeError, "ambiguous"),
        (lambda x: list(x.sum()), TypeError, "0-d"),
        (lambda x: copy.deepcopy(x * 2), RuntimeError, "leaf"),
        (lambda x: x.sum().backward(inputs=[]), RuntimeError, "empty"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(minigrad.ones(2, 3, requires_grad=True))


def test_the_ways_of_looking_for_a_gpu_agree():
    has_gpu = minigrad.cuda.is_available()
    assert minigrad.accelerator.is_available() == has_gpu == (minigrad.accelerator.current_accelerator() is not None)
    assert not minigrad.backends.mps.is_available()


def test_assert_close():
    x = minigrad.tensor([[1.0, 2.0], [3.0, math.inf]])
    assert_close({"a": [x + 1e-6, 1.0, None]}, {"a": (x, 1 + 1e-9, None)})
    assert_close(x.double(), x, check_dtype=False)
    assert_close(x * math.nan, x * math.nan, equal_nan=True)
    for actual, expected, message in [
        ([x + minigrad.tensor([0.5, 0.0])], [x], r"actual\[0\].* 2 of 4 elements"),
        (x.double(), x, "dtype"),
        (x[0], x, "shape"),
        ([x], [x, x], "length"),
        (x * math.nan, x * math.nan, "nan"),
        (minigrad.tensor(2**60), minigrad.tensor(2**60 + 1), "not close"),
    ]:
        with pytest.raises(AssertionError, match=message):
            assert_close(actual, expected)


def test_import_loads_nothing_heavy():
    heavy = {"torch", "matplotlib", "PIL", "rich", "typer", "pooch", "safetensors", "minigrad.vision", "minigrad.study"}
    code = "import sys, minigrad; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "minigrad" in loaded and heavy.isdisjoint(loaded)
