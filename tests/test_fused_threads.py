"""The fused kernels give the same bits at any thread count."""

import numpy as np
import pytest
from op_checks import at_any_thread_count, normal, observe

import minigrad
import minigrad.nn.functional as F

CASES = {
    "cross_entropy": (lambda x: F.cross_entropy(x, minigrad.arange(900) % 70, label_smoothing=0.1), [(900, 70)]),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True), [(40, 12, 15, 15), (12,), (12,)]),
    "group_norm": (lambda x, w, b: F.group_norm(x, 3, w, b), [(40, 12, 15, 15), (12,), (12,)]),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (70,), w, b), [(900, 70), (70,), (70,)]),
    "attention": (lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), [(3, 3, 70, 12)] * 3),
}


@pytest.mark.parametrize("name", CASES)
def test_same_bits(name):
    function, shapes = CASES[name]
    arrays = [normal(*shape, seed=i).astype(np.float32) for i, shape in enumerate(shapes)]

    def bits():
        seen = observe(minigrad, lambda lib, *tensors: function(*tensors), arrays, order=1)
        return [x.detach().numpy().tobytes() for x in seen["result"] + seen["gradient"]]

    at_any_thread_count(bits)
