"""Every row of the op table, against PyTorch and against finite differences."""

import re
from pathlib import Path

import numpy as np
import pytest
from op_checks import check_against_torch, check_finite_differences, expanded_tensor, scattered_tensor
from op_table import TABLE, N
from torch.nn.attention import SDPBackend, sdpa_kernel

import minigrad
from minigrad import _C
from minigrad.compat import tables


@pytest.mark.parametrize("row", [row for row in TABLE if not row.random], ids=str)
def test_op(row):
    call, arrays, first_order = row.call, row.arrays(), min(row.order, 1)
    if row.large:
        check_against_torch(call, arrays, "float64", first_order)
        return
    if "hardsigmoid" in row.expression:  # PyTorch rounds its slope to float32, and has no second derivative
        check_against_torch(call, arrays, "float32", first_order)
        return
    with sdpa_kernel(SDPBackend.MATH):  # the only one with a second derivative
        check_against_torch(call, arrays, "float64", row.order)
    check_against_torch(call, arrays, "float32", first_order)
    check_against_torch(call, arrays, "float64", first_order, scattered_tensor)
    if row.smooth:
        check_finite_differences(call, arrays)
    if any(N in x.shape for x in row.inputs):
        check_against_torch(call, arrays, "float32", first_order, expanded_tensor)
        check_against_torch(call, row.arrays(n=0), "float32", first_order)
    if row.integers:
        whole = [np.asarray(np.sign(x) * np.ceil(np.abs(x))) if x.dtype.kind == "f" else x for x in arrays]
        for dtype in ["int64", "int32"]:
            check_against_torch(call, whole, dtype, order=0)


# Ops whose results cannot be compared with PyTorch's element by element, and the files that test them instead.
ELSEWHERE = {
    "test_random.py": "bernoulli multinomial normal rand randint randint_like randn randn_like randperm",
    "test_special.py": "poisson gammainc gammaincc",
    "test_linalg.py": "svd_lowrank pca_lowrank",
    "test_complex.py": "view_as_real view_as_complex polar eig eigvals",
}


def test_the_table_has_every_op_in_either_language():
    text = " ".join(row.expression for row in TABLE)
    for file, names in ELSEWHERE.items():
        source = Path(__file__).with_name(file).read_text()
        text += "".join(f" .{name}(" for name in names.split() if re.search(rf"\b{name}\b", source))
    called = set(re.findall(r"\.(\w+?)_?\(", text))
    spellings = {}
    for module in minigrad, minigrad.linalg, minigrad.special:
        for name, function in vars(module).items():
            is_op = isinstance(function, _C.Scoped) or name in _C.__all__
            if is_op and not name.endswith("_") and name not in tables.NAMES["torch"]:  # those appear once used
                spellings.setdefault(function, set()).add(name)
    missing = sorted(min(names) for names in spellings.values() if not names & called)
    assert not missing, " ".join(missing)
