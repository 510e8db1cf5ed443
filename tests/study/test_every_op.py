"""Every op shows a formula, as do the ops that its rule calls, and none makes the check raise a false alarm."""

import re

import pytest
from op_checks import normal
from op_table import TABLE, Row, below, mask, real, unit

import minigrad
from minigrad import _C, study

IMAGES, SEQUENCES = real(2, 2, 4, 4), real(2, 3, 4)
ACTIVATIONS = "leaky_relu elu gelu silu softplus logsigmoid hardtanh hardsigmoid hardswish dropout"
LAYERS = [
    Row(f"lib.nn.functional.{expression}", *inputs)
    for expression, *inputs in [
        *((f"{name}(a)", SEQUENCES) for name in ACTIVATIONS.split()),
        ("gelu(a, approximate='tanh')", SEQUENCES),
        ("linear(a, b, c)", SEQUENCES, real(2, 4), real(2)),
        ("conv1d(a, b, c, padding='same')", SEQUENCES, real(2, 3, 3), real(2)),
        ("conv2d(a, b, None, 2, 1, groups=2)", IMAGES, real(2, 1, 3, 3)),
        ("conv_transpose2d(a, b, stride=2)", IMAGES, real(2, 1, 3, 3)),
        ("max_pool1d(a, 2, return_indices=True)", SEQUENCES),
        ("max_pool2d(a, 2)", IMAGES),
        ("avg_pool2d(a, 3, 2, 1)", IMAGES),
        ("adaptive_avg_pool2d(a, 3)", IMAGES),
        ("interpolate(a, scale_factor=2, mode='bilinear')", IMAGES),
        ("pad(a, (1, 2), mode='reflect')", SEQUENCES),
        ("batch_norm(a, None, None, b, c, True)", IMAGES, real(2), real(2)),
        ("instance_norm(a)", IMAGES),
        ("group_norm(a, 1, b)", IMAGES, real(2)),
        ("layer_norm(a, [4], b, c)", SEQUENCES, real(4), real(4)),
        ("rms_norm(a, [4], b)", SEQUENCES, real(4)),
        ("embedding(a, b, padding_idx=1)", below(3, 5), real(3, 2)),
        ("scaled_dot_product_attention(a, b, b, c)", SEQUENCES, SEQUENCES, mask(3, 3)),
        ("cosine_similarity(a, b)", SEQUENCES, SEQUENCES),
        ("cross_entropy(a, b, label_smoothing=0.1)", SEQUENCES, below(3, 2, 4)),
        ("nll_loss(a, b)", real(2, 3), below(3, 2)),
        ("huber_loss(a, b)", SEQUENCES, SEQUENCES),
        ("binary_cross_entropy(a, b)", unit(4), unit(4)),
        ("binary_cross_entropy_with_logits(a, b)", real(4), unit(4)),
    ]
]


def weighted_sum(results):
    results = results if isinstance(results, tuple | list) else [results]
    terms = [weighted_sum(y) for y in results if isinstance(y, tuple | list)]
    terms += [(y * y.new_tensor(normal(*y.shape))).sum() for y in results if getattr(y, "requires_grad", False)]
    return sum(terms)


@pytest.mark.parametrize("row", [row for row in TABLE + LAYERS if row.order], ids=lambda row: row.expression[:60])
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
    expressions = " ".join(row.expression for row in TABLE + LAYERS)
    functions = {
        name
        for name in [op.name for op in _C.Op.all() if op.is_pointwise and not op.is_in_place]
        if hasattr(minigrad.nn.functional, name)
    }
    assert {name for name in functions if not re.search(rf"\.{name}_?\(", expressions)} == set()
