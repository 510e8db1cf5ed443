"""Calls whose sizes choose a path through a kernel."""

import math

import numpy as np

from op_table.rows import Input, Row, below, standard

IMAGES = standard(2, 6, 9, 11)


def large(expression, *inputs):
    return Row(expression, *inputs, order=2 if math.prod(inputs[0].shape) < 5000 else 1, large=True)


# Values that lie close together would have vectors, and so gradients, that turn on rounding.
SPREAD_OUT = Input((2, 19, 19), lambda x: x / 50 + np.diag(np.linspace(1, 10, 19)))

KERNEL_PATHS = [
    # The larger sizes need several chunks on a CPU, and several blocks, several warps or a second pass on a GPU.
    large("F.conv2d(a, b, c, (2, 1), (1, 2), (1, 2), 2)", IMAGES, standard(10, 3, 3, 2), standard(10)),
    large("F.conv2d(a, b, groups=6, padding=1)", IMAGES, standard(6, 1, 3, 3)),
    large("F.conv2d(a, b, c)", standard(10, 1, 32, 32), standard(2, 1, 2, 2), standard(2)),
    large("F.conv_transpose2d(a, b, c, 3, 1, 2)", IMAGES, standard(6, 5, 2, 3), standard(5)),
    large("F.max_pool2d(a, 3, 2, 1, (2, 1), ceil_mode=True, return_indices=True)", IMAGES),
    large("F.avg_pool2d(a, 3, 2, 1, ceil_mode=True, count_include_pad=False)", IMAGES),
    large("F.adaptive_avg_pool2d(a, (4, 13))", IMAGES),
    large("F.batch_norm(a, None, None, b, c, True)", standard(9, 2, 31, 33), standard(2), standard(2)),
    large("F.batch_norm(a, b.detach() * 1, c.detach().exp(), b, c, False)", standard(300, 6), standard(6), standard(6)),
    large("F.layer_norm(a, (700,), b, c)", standard(3, 700), standard(700), standard(700)),
    large("F.rms_norm(a, (11,), b)", IMAGES, standard(11)),
    large("F.group_norm(a, 3, b, c)", IMAGES, standard(6), standard(6)),
    large("a.softmax(1), a.log_softmax(0)", standard(3, 600)),
    large(
        "F.cross_entropy(a, b, c.detach().exp(), ignore_index=2, label_smoothing=0.1)",
        IMAGES,
        below(6, 2, 9, 11),
        standard(6),
    ),
    large("F.nll_loss(a, b, reduction='none')", standard(5, 300), below(300, 5)),
    large("F.scaled_dot_product_attention(a, a, a, is_causal=True)", IMAGES),
    large("F.linear(a, b, c)", IMAGES, standard(4, 11), standard(4)),
    large("a.transpose(0, 1) @ b", IMAGES, standard(6, 1, 11, 3)),
    large("F.embedding(b, a)", standard(7, 40), below(7, 300)),
    large("a.scatter_add(0, b, a)", standard(300, 3), below(5, 300, 3)),
    large("a.sum(), a.amax(), a.argmin(), a.cumsum(0)", standard(70_000)),
    large("a.sum(0), a.max(0), a.cumsum(0)", standard(9000, 2)),
    large("a.sum(0), a.argmax(0)", standard(300, 40)),
    large("a.round().sort(dim=1, descending=True, stable=True), a[a > 0]", standard(5, 300)),
    large("a.round().kthvalue(90).values, a.median(1), a.masked_fill(a > 1, nan).nanmedian(1)", standard(3, 300)),
    large("a[:, b], a.index_add(1, b, a[:, :9])", standard(11, 20), below(20, 9)),
    large(
        "a[:, :3] * a[:, 5:6], a[:, :30] + b[:30], a[:, 1:] * a[:, :1], a[:, :2].clone()",
        standard(300, 70),
        standard(70),
    ),
    large("lib.linalg.eigvalsh(a + a.mT), lib.linalg.svdvals(a), a.pinverse()", SPREAD_OUT),
    large("[F.pad(a, (2, 0, 1, 3), mode) for mode in ('reflect', 'replicate', 'circular')]", standard(1, 65, 66)),
    large("lib.kron(a, b), lib.stack([a, a * 2], -1)", standard(9, 11), standard(5, 13)),
    # The paths through the GPU's convolutions, products, norms and indexed writes, but for unfolding in runs.
    large("F.conv2d(a, b[..., None, None], c)", IMAGES, standard(5, 6), standard(5)),
    large("F.conv2d(a, b[None, :, None, None])", IMAGES, standard(6)),
    large("F.conv_transpose2d(a, b[..., None, None], c)", IMAGES, standard(6, 5), standard(5)),
    large("F.conv2d(a[..., :3, :4], b, c)", IMAGES, standard(5, 6, 3, 4), standard(5)),
    large("F.conv2d(a, b, c, 2, 1)", standard(3, 11, 9, 8), standard(19, 11, 3, 3), standard(19)),
    large("F.conv2d(a, b, None, (3, 2))", IMAGES, standard(9, 6, 1, 1)),
    large("F.conv2d(a, b, c, padding='same')", IMAGES, standard(3, 6, 4, 2), standard(3)),
    large("F.conv2d(a, b, c, padding=1)", standard(9, 3, 32, 31), standard(17, 3, 3, 3), standard(17)),
    large("F.conv2d(a, b, c, 2, 1, groups=6)", IMAGES, standard(6, 1, 3, 3), standard(6)),
    large("F.conv2d(a, b, c, 1, 3, (2, 1), 6)", IMAGES, standard(6, 1, 2, 5), standard(6)),
    large("F.conv2d(a, b, c, 2, 2, 3, 2)", IMAGES, standard(4, 3, 2, 3), standard(4)),
    large("F.conv1d(a, b, c, 2, 7, groups=2)", standard(3, 4, 50), standard(6, 2, 33), standard(6)),
    large("F.linear(a, b, c)", standard(35, 700), standard(37, 700), standard(37)),
    large("lib.linalg.lstsq(a, b, driver='gels')[:2]", standard(5, 3), standard(5, 2)),
    large("a @ b", standard(1100, 2, 3), standard(1100, 3, 2)),
    large("F.adaptive_avg_pool2d(a, 1)", IMAGES),
    large("F.max_pool2d(a.round() + a.sin() * (a > 1), 2, return_indices=True)", standard(2, 3, 6, 10)),
    large("F.batch_norm(a, None, None, b, c, True)", standard(5, 2, 30, 34), standard(2), standard(2)),
    large("F.group_norm(a, 1, b, c)", standard(2, 3, 1700), standard(3), standard(3)),
    large("F.embedding(b, a)", standard(2, 3), below(2, 3000)),
    large(
        "F.scaled_dot_product_attention(a, b, c, is_causal=True)",
        standard(2, 70, 9),
        standard(2, 45, 9),
        standard(45, 20),
    ),
    large(
        "F.scaled_dot_product_attention(a, b, b, c > 1.5)", standard(2, 35, 64), standard(2, 40, 64), standard(35, 40)
    ),
]
