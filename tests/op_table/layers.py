"""The functions of `nn.functional` that have kernels or rules of their own, at sizes that a tape can show."""

from op_table.rows import Row, below, mask, real, unit

IMAGES, SEQUENCES = real(2, 2, 4, 4), real(2, 3, 4)
ACTIVATIONS = "leaky_relu elu gelu silu softplus logsigmoid hardtanh hardsigmoid hardswish"

LAYERS = [
    *(Row(f"F.{name}(a)", SEQUENCES) for name in ACTIVATIONS.split()),
    Row("F.dropout(a)", SEQUENCES, random=True),
    Row("F.gelu(a, approximate='tanh')", SEQUENCES),
    Row("F.hardshrink(a), F.softshrink(a, 0.3)", SEQUENCES),
    Row("F.linear(a, b, c)", SEQUENCES, real(2, 4), real(2)),
    Row("F.conv1d(a, b, c, padding='same')", SEQUENCES, real(2, 3, 3), real(2)),
    Row("F.conv2d(a, b, None, 2, 1, groups=2)", IMAGES, real(2, 1, 3, 3)),
    Row("F.conv_transpose2d(a, b, stride=2)", IMAGES, real(2, 1, 3, 3)),
    Row("F.max_pool1d(a, 2, return_indices=True)", SEQUENCES),
    Row("F.max_pool2d(a, 2)", IMAGES),
    Row("F.avg_pool2d(a, 3, 2, 1)", IMAGES),
    Row("F.adaptive_avg_pool2d(a, 3)", IMAGES),
    Row("F.interpolate(a, scale_factor=2, mode='bilinear')", IMAGES),
    Row("F.pixel_shuffle(a[..., :1, :1].detach(), 1).neg_(), F.pixel_unshuffle(a.detach(), 1).neg_()", IMAGES, order=0),
    Row("F.embedding_bag(a, b, a.new_tensor([0, 1, 5]), include_last_offset=True)", below(3, 5), real(3, 2), order=1),
    Row("F.grid_sample(a, b / 3, align_corners=False)", IMAGES, real(2, 3, 3, 2), order=1),
    Row("F.multilabel_margin_loss(a, b - 1)", real(3, 4), below(5, 3, 4), order=1),
    Row("F.pad(a, (1, 2), mode='reflect')", SEQUENCES),
    Row("F.batch_norm(a, None, None, b, c, True)", IMAGES, real(2), real(2)),
    Row("F.instance_norm(a)", IMAGES),
    Row("F.group_norm(a, 1, b)", IMAGES, real(2)),
    Row("F.layer_norm(a, [4], b, c)", SEQUENCES, real(4), real(4)),
    Row("F.rms_norm(a, [4], b)", SEQUENCES, real(4)),
    Row("F.embedding(a, b, padding_idx=1)", below(3, 5), real(3, 2), smooth=False),
    Row("F.scaled_dot_product_attention(a, b, b, c)", SEQUENCES, SEQUENCES, mask(3, 3)),
    Row("F.cosine_similarity(a, b)", SEQUENCES, SEQUENCES),
    Row("F.cross_entropy(a, b, label_smoothing=0.1)", SEQUENCES, below(3, 2, 4)),
    Row("F.nll_loss(a, b)", real(2, 3), below(3, 2)),
    Row("F.huber_loss(a, b)", SEQUENCES, SEQUENCES),
    Row("F.binary_cross_entropy(a, b)", unit(4), unit(4)),
    Row("F.binary_cross_entropy_with_logits(a, b)", real(4), unit(4)),
]
