"""Which ops autocast moves to which dtype, by name. The choices are PyTorch's, which differ between the devices.

A primitive that both devices treat alike declares it, with the trait `casts_down` or `casts_up`. An op that is not
named here runs in the dtype of its inputs, or as the ops that it is composed of do.
"""

from __future__ import annotations

import functools
from typing import Literal, TypeAlias

from minigrad import _C

# To 16 bits, to float32, to the widest dtype among the inputs, or no cast even for the ops inside it.
Policy: TypeAlias = Literal["down", "up", "widest", "off"]

_BOTH: dict[Policy, str] = {
    "down": """
        __matmul__ __rmatmul__ addbmm baddbmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
        prelu scaled_dot_product_attention vecdot""",
    "up": """
        binary_cross_entropy binary_cross_entropy_with_logits cdist cosine_embedding_loss ctc_loss hinge_embedding_loss
        huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss poisson_nll_loss
        smooth_l1_loss soft_margin_loss triplet_margin_loss""",
    "off": """
        adaptive_avg_pool3d affine_grid bilinear det dot interpolate istft logdet matrix_exp mv slogdet
        solve_triangular vdot""",
}

# PyTorch has no 16-bit kernels for most of these, on either device.
_FACTORISATIONS_AND_TRANSFORMS = """
    cholesky cholesky_ex cholesky_inverse cholesky_solve cond eig eigh eigvals eigvalsh inv inv_ex inverse lstsq
    matrix_rank pinv pinverse qr solve svd svdvals fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft
    rfft2 rfftn stft polar view_as_complex"""

_BY_DEVICE: dict[str, dict[Policy, str]] = {
    "cpu": {
        "up": """
            adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d grid_sample max_pool3d max_unpool2d max_unpool3d
            nanquantile pad quantile trace""",
        "widest": "index_copy recurrence",
        "off": "addmv cosine_similarity",
    },
    "cuda": {
        "down": "addmv addr einsum multi_dot mv recurrence",
        "up": """
            __pow__ __rpow__ acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm
            interpolate layer_norm log log10 log1p log2 log_softmax logsumexp matrix_norm norm pdist pow reciprocal
            renorm rms_norm rsqrt sinh softmax softplus sum tan vector_norm""",
        "widest": "addcdiv addcmul atan2 bilinear cross dot grid_sample index_put scatter_add tensordot vdot",
    },
}


@functools.cache
def policies(device_type: str) -> dict[str, Policy]:
    """The policy of each op that has one."""
    table: dict[str, Policy] = {}
    for op in _C.Op.all():
        if op.casts_down or op.casts_up:
            table[op.name] = "down" if op.casts_down else "up"
    table |= dict.fromkeys(_FACTORISATIONS_AND_TRANSFORMS.split(), "up")
    for names_by_policy in (_BOTH, _BY_DEVICE[device_type]):
        for policy, names in names_by_policy.items():
            table |= dict.fromkeys(names.split(), policy)
    table |= dict.fromkeys([f"{name}_" for name in table], "off")  # an op in place keeps its tensor's precision
    return table
