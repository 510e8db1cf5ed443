"""What the ops written in Python do with 16-bit floats and with complex numbers.

Each primitive sees to its own dtypes, but a formula that is right in float32 may overflow halfway in float16, or need a
conjugate. The extension asks here whenever such an op is given such a tensor, so no op has to.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minigrad import _C, _types
from minigrad._nests import leaves_of, map_tensors

_FLOAT32 = _types.DTYPES["float32"]

# Names of ops, and of modules of the package, which stand for all ops in them.
_COMPUTED_IN_FLOAT32 = """
    distances special ops.calculus linalg.norms nn.functional.ctc nn.functional.likelihoods nn.functional.losses
    nn.functional.ranking nn.functional.warping addbmm addmv baddbmm corrcoef cosine_similarity cov cumprod dist fmod
    interpolate local_response_norm logaddexp2 logcumsumexp logit logsumexp lp_pool1d lp_pool2d nanmean norm normalize
    pairwise_distance pdist renorm vander"""

_FOR_REAL_NUMBERS = "ops linalg special distances nn.functional"  # apart from these:
_TAKE_COMPLEX = """
    ops.arguments ops.buffers ops.complex_numbers ops.conversion ops.creation ops.diagonals ops.einsum ops.exchange
    ops.printing ops.shapes ops.spellings linalg.eigen nn.functional.padding nn.functional.patches addbmm addmv addr all
    allclose any argwhere baddbmm count_nonzero cumprod cumulative_trapezoid diagonal diagonal_scatter diff dist
    equal exp2 inner is_nonzero is_same_size isclose l1_loss logical_xor masked_scatter matmul matrix_norm
    matrix_power multi_dot nonzero norm outer pairwise_distance positive put renorm select_scatter slice_scatter
    std_mean take take_along_dim tensordot trapezoid var_mean vector_norm where"""


def _is_among(op: Any, names: str) -> bool:
    module = op.__module__.removeprefix("minigrad.")
    return any(name == op.__name__ or f"{module}.".startswith(f"{name}.") for name in names.split())


def _in_float32(op: Any, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    dtype = _C.result_type(leaves_of((args, kwargs)))
    if leaves_of((args, kwargs), _types.dtype):  # the caller has chosen the result's
        dtype = _FLOAT32
    args, kwargs = map_tensors(lambda x: x.float() if x.is_floating_point() and x.itemsize == 2 else x, (args, kwargs))
    result = map_tensors(lambda y: y.to(dtype) if y.dtype is _FLOAT32 else y, op(*args, **kwargs))
    return result if out is None else out.resize_(result.shape).copy_(result)


def _refuse(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(f"{op.__name__} does not support complex tensors; apply it to .real and .imag, or .abs()")


@functools.cache
def stand_in(op: Any, is_complex: bool) -> Callable[..., Any] | None:
    """What to call in place of `op`, if anything, for a complex tensor or else for a 16-bit one."""
    if is_complex:
        is_refused = _is_among(op, _FOR_REAL_NUMBERS) and not _is_among(op, _TAKE_COMPLEX)
        return functools.partial(_refuse, op) if is_refused else None
    return functools.partial(_in_float32, op) if _is_among(op, _COMPUTED_IN_FLOAT32) else None
