"""Every row of the op table, against PyTorch and against finite differences."""

import re

import numpy as np
import pytest
from op_checks import check_against_torch, check_finite_differences, expanded_tensor, scattered_tensor
from op_table import TABLE, N

from minigrad import _C


@pytest.mark.parametrize("row", TABLE, ids=lambda row: " ".join(row.expression.split()))
def test_op(row):
    call, arrays, first_order = row.call, row.arrays(), min(row.order, 1)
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


def test_table_has_every_op_of_the_extension():
    tested_elsewhere = {"multinomial", "numel", "is_floating_point", "empty", "zeros", "ones", "full"}
    tested_elsewhere |= {"rand", "rand_like", "randn", "randn_like"}
    tested_elsewhere |= {"can_cast", "promote_types", "is_complex", "view_as_real", "view_as_complex"}
    spelled_as_operators = {"mul", "pow", "remainder"}
    named = set(re.findall(r"\.(\w+?)_?\(", " ".join(row.expression for row in TABLE)))
    assert set(_C.__all__) - named - tested_elsewhere - spelled_as_operators == set()
