"""Volumes, resampling, the rarer activations and losses, and distributions."""

from registry import add_op, floats, integers

IMAGES, VOLUMES, SCORES = floats(16, 12, 33, 37), floats(4, 8, 12, 17, 19), floats(256, 100)

for name, expression in {
    "reflect pad": "F.pad(a, (1, 2, 3, 1), 'reflect')",
    "replicate pad": "F.pad(a, (1, 2, 3, 1), 'replicate')",
    "circular pad": "F.pad(a, (1, 2, 3, 1), 'circular')",
    "bilinear to a size": "F.interpolate(a, (50, 61), mode='bilinear')",
    "bicubic": "F.interpolate(a, (50, 61), mode='bicubic')",
    "antialiased": "F.interpolate(a, (14, 15), mode='bilinear', antialias=True)",
    "area": "F.interpolate(a, (14, 15), mode='area')",
    "lp_pool2d": "F.lp_pool2d(a, 2, 2)",
    "lp_pool1d": "F.lp_pool1d(a.flatten(2), 2, 2)",
    "max_unpool1d": "F.max_unpool1d(*F.max_pool1d(a.flatten(2), 2, return_indices=True), 2)",
    "softmax of channels": "a.softmax(1)",
    "channel_shuffle": "F.channel_shuffle(a, 3)",
    "hardshrink": "F.hardshrink(a)",
    "softshrink": "F.softshrink(a)",
    "rrelu": "F.rrelu(a, training=True)",
    "alpha_dropout": "F.alpha_dropout(a, 0.2, True)",
}.items():
    add_op(name, expression, IMAGES)

for name, expression in {
    "trilinear": "F.interpolate(a, scale_factor=2, mode='trilinear')",
    "max_pool3d": "F.max_pool3d(a, 2)",
    "avg_pool3d": "F.avg_pool3d(a, 2)",
    "adaptive_avg_pool3d": "F.adaptive_avg_pool3d(a, 4)",
    "adaptive_max_pool3d": "F.adaptive_max_pool3d(a, 4)",
    "dropout3d": "F.dropout3d(a)",
    "instance_norm of volumes": "F.instance_norm(a)",
    "constant pad of volumes": "F.pad(a, (1, 2, 3, 1, 2, 2))",
    "reflect pad of volumes": "F.pad(a, (1, 2, 3, 1, 2, 2), 'reflect')",
    "replicate pad of volumes": "F.pad(a, (1, 2, 3, 1, 2, 2), 'replicate')",
}.items():
    add_op(name, expression, VOLUMES)

add_op("conv3d", "F.conv3d(a, b, padding=1)", VOLUMES, floats(12, 8, 3, 3, 3))
add_op("conv_transpose1d", "F.conv_transpose1d(a, b, stride=2)", floats(16, 24, 300), floats(24, 12, 4))
add_op("unfold and fold", "F.fold(F.unfold(a, 3, padding=1), a.shape[2:], 3, padding=1)", IMAGES)
add_op("affine_grid", "F.affine_grid(a, (64, 1, 28, 28), align_corners=False)", floats(64, 2, 3))
add_op("conv_transpose3d", "F.conv_transpose3d(a, b, stride=2, padding=1)", VOLUMES, floats(8, 4, 4, 4, 4))
add_op("grid_sample", "F.grid_sample(a, b.tanh(), align_corners=False)", IMAGES, floats(16, 30, 30, 2))
add_op(
    "grid_sample bicubic",
    "F.grid_sample(a, b, 'bicubic', 'reflection', True)",
    floats(64, 1, 28, 28),
    floats(64, 28, 28, 2),
)
add_op("grid_sample of volumes", "F.grid_sample(a, b, align_corners=True)", VOLUMES, floats(4, 9, 11, 13, 3))
add_op(
    "triplet_margin_with_distance_loss",
    "F.triplet_margin_with_distance_loss(a, b, a.flip(0))",
    SCORES,
    floats(256, 100, positive=True),
)
add_op(
    "ctc_loss", "F.ctc_loss(a.log_softmax(2), b + 1, [80] * 32, [20] * 32)", floats(80, 32, 30), integers(29, 32, 20)
)
add_op("multilabel_margin_loss", "F.multilabel_margin_loss(a, b - 1)", SCORES, integers(10, 256, 100))
for loss, target in {
    "gaussian_nll_loss": "2 * a.detach(), a.exp()",
    "poisson_nll_loss": "a.detach().abs()",
    "hinge_embedding_loss": "a.detach().sign()",
    "soft_margin_loss": "a.detach().sign()",
    "multilabel_soft_margin_loss": "a.detach().sigmoid()",
}.items():
    add_op(loss, f"F.{loss}(a, {target})", SCORES)

add_op("Gamma.rsample", "lib.distributions.Gamma(a, 1.0).rsample()", floats(256, 100, positive=True))
add_op("Beta.log_prob", "lib.distributions.Beta(a, a * 2).log_prob(a.sigmoid())", floats(256, 100, positive=True))
