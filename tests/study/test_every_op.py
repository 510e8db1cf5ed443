"""Every op shows a formula, as do the ops that its rule calls, and none makes the check raise a false alarm."""

import re

import pytest
from op_checks import normal
from op_table import TABLE

import minigrad
from minigrad import _C, study


def weighted_sum(results):
    results = results if isinstance(results, tuple | list) else [results]
    terms = [weighted_sum(y) for y in results if isinstance(y, tuple | list)]
    terms += [(y * y.new_tensor(normal(*y.shape))).sum() for y in results if getattr(y, "requires_grad", False)]
    return sum(terms)


@pytest.mark.parametrize("row", [row for row in TABLE if row.order and not row.large], ids=str)
def test_op_has_a_formula_and_passes_the_check(row):
    inputs = [minigrad.tensor(array, requires_grad=array.dtype.kind == "f") for array in row.arrays()]
    with study.record() as tape:
        loss = weighted_sum(row.call(minigrad, *inputs))
    if not isinstance(loss, minigrad.Tensor):
        assert len(tape) == 0 or not any(y.requires_grad for y in tape[-1].outputs)
        return
    report = tape.check_against_torch(loss)
    assert report.ok, str(report)
    for step in list(tape.backward(loss, create_graph=row.order > 1)):
        assert step.rule == step.entry.formula
    for entry in (part for whole in tape for part in whole.primitives()):
        assert re.search(r"\bg\b|= 0|gradient", entry.formula), f"{entry.op} has no formula"
    for x in inputs:
        x.grad = None


def test_the_rows_reach_every_elementwise_op_that_python_can_call():
    expressions = " ".join(row.expression for row in TABLE if not row.large)
    functions = {
        name
        for name in [op.name for op in _C.Op.all() if op.is_pointwise and not op.is_in_place]
        if hasattr(minigrad.nn.functional, name)
    }
    assert {name for name in functions if not re.search(rf"\.{name}_?\(", expressions)} == set()
