"""An op's memory grows with its data, and working in pieces changes no result."""

import re
import subprocess
import sys

import numpy as np
import pytest
from op_checks import check_against_torch, contiguous_tensor, expanded_tensor, normal, scattered_tensor
from op_table import TABLE

import minigrad
from minigrad.nn import functional as F
from minigrad.ops import pieces

# The allocator's peak never falls, so these run in a new process. Whole, each would need 32 MB or more.
PROGRAM = """
import sys, minigrad as mg
from minigrad.nn import functional as F
expanded, windows = mg.randn(1024).expand(8192, 1024), mg.randn(8192 + 1023).unfold(0, 1024, 1)
table, labels = mg.randn(200, 256, requires_grad=True), mg.randint(200, (128, 256))
rows, groups = mg.randn(2048, 64), mg.arange(8192) % 4
for call in sys.argv[1:]:
    eval(call)
    print(mg._C.memory_use("cpu")[1])
"""
CALLS = """expanded.topk(3); windows.topk(3, 0); expanded.median(); windows.median(1); expanded.kthvalue(5)
    expanded.nanmedian(1); windows.quantile(0.3, 1); expanded.nansum(); windows.nanmean(0); windows.logsumexp(1)
    expanded.norm(1); windows.norm(3, 1); expanded.norm(float("inf"), 0); expanded.argmax(1); windows.std(1)
    rows[:128].expand(1024, -1, -1) @ rows[:2].T; F.linear(table[0].expand(128, 256, -1), table[:3], rows[0, :3])
    F.cosine_similarity(table[:, None], table, -1).sum().backward(); mg.cdist(table, table, 1).sum().backward()
    F.embedding_bag(labels, table).sum().backward(); F.embedding_bag(labels, table, mode="max").sum().backward()
    F.bilinear(rows, rows, mg.ones(64, 64, 64, requires_grad=True)).sum().backward()
    mg.zeros(4, 1024).index_reduce(0, groups, expanded, "amax")"""


def test_temporaries_stay_small():
    calls = re.split(r"; |\n +", CALLS)
    peaks = subprocess.check_output([sys.executable, "-c", PROGRAM, *calls], text=True).split()
    for call, peak in zip(calls, peaks, strict=True):
        assert int(peak) < 28e6, call


IN_PIECES = r"topk|median|kthvalue|mode\(|quantile|nansum|nanmean|logsumexp|norm\(|_reduce|hist"


@pytest.mark.parametrize("row", [r for r in TABLE if re.search(IN_PIECES, str(r)) and "F." not in str(r)], ids=str)
def test_tiny_pieces_give_the_same_results(row, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_SIZE", 3)
    monkeypatch.setattr(pieces, "_FEWEST_LINES", 1)
    check_against_torch(row.call, row.arrays(), order=0, make=scattered_tensor)
    check_against_torch(row.call, row.arrays(), order=row.order, make=contiguous_tensor)


@pytest.mark.parametrize("count", [4, 5])
def test_the_median_of_repeats(count):
    check_against_torch(lambda lib, x: (x.median(), x.nanmedian()), [normal(2, count)], order=1, make=expanded_tensor)


@pytest.mark.parametrize(
    ("first", "second", "dim"), [((30, 1, 20), (40, 20), -1), ((30, 20, 1), (20, 40), 1), ((30, 1, 1), (40, 20), 2)]
)
def test_the_cosines_of_all_pairs(first, second, dim):
    check_against_torch(
        lambda lib, a, b: lib.cosine_similarity(a, b, dim), [normal(*first), normal(*second)], order=1, floor=1
    )


def test_bilinear_by_rows():
    arrays = normal(3, 900, 40), normal(3, 900, 41), normal(42, 40, 41), normal(42)
    check_against_torch(lambda lib, *inputs: lib.nn.functional.bilinear(*inputs), arrays, order=1)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding", [None, -2])
def test_bags_of_many_lengths_with_tied_rows(mode, padding, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_SIZE", 20)
    offsets = np.cumsum([0, 0, 1, 2, 3, 4, 4, 0, 9, 1])
    labels = np.random.default_rng(0).integers(6, size=40)

    def bags(lib, labels, weight, offsets):
        return lib.nn.functional.embedding_bag(labels, weight, offsets, mode=mode, padding_idx=padding)

    check_against_torch(bags, [labels, normal(6, 5).round(), offsets], order=1)


def test_labels_after_the_last_offset_are_refused():
    with pytest.raises(RuntimeError, match="last offset must be 3"):
        F.embedding_bag(minigrad.arange(3), minigrad.ones(3, 2), minigrad.tensor([0, 2]), include_last_offset=True)


@pytest.mark.parametrize("label", [-1, 3, 0.0])
def test_a_bag_names_a_bad_label(label):
    with pytest.raises(RuntimeError, match=r"embedding_bag: labels .* \[0, 3\)"):
        F.embedding_bag(minigrad.tensor([[label]]), minigrad.ones(3, 2))


def test_spreads_and_products_of_large_windows():
    def call(lib, x, weight, bias):
        windows = x.unfold(1, 70, 1)
        return windows.std(2), windows.var((0, 2)), windows @ weight.T, lib.nn.functional.linear(windows, weight, bias)

    check_against_torch(call, [normal(5, 4001), normal(3, 70), normal(3)], order=1)


@pytest.mark.parametrize(
    ("call", "most"),  # in sizes of x, beside x itself
    [
        ("x.median()", 2),
        ("x.hypot(x)", 1.1),
        ("F.grid_sample(x.view(4, 16, 256, 256).requires_grad_(), grid, align_corners=True).sum().backward()", 3.5),
    ],
)
def test_dense_ops_keep_few_temporaries(call, most):
    program = f"""import minigrad as mg; from minigrad.nn import functional as F
x, grid = mg.randn(2**22), mg.rand(4, 256, 256, 2); {call}; print(mg._C.memory_use("cpu")[1] / x.nbytes)"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) < 1.2 + most
