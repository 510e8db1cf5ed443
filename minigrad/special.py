"""Special functions under the names of `torch.special`."""

from __future__ import annotations

import math

from minigrad._C import (
    digamma,
    entr,
    erf,
    erfc,
    erfcx,
    erfinv,
    expm1,
    gammainc,
    gammaincc,
    i0,
    i0e,
    i1,
    i1e,
    lgamma,
    log1p,
    log_ndtr,
    log_softmax,
    ndtri,
    round,
    sigmoid,
    sinc,
    softmax,
    xlog1py,
    xlogy,
    zeta,
)
from minigrad._missing import missing_name
from minigrad._tensor import Tensor
from minigrad.ops import exp2, logit, logsumexp, mvlgamma, polygamma
from minigrad.ops.arguments import op

__all__ = [
    "digamma", "entr", "erf", "erfc", "erfcx", "erfinv", "exp2", "expit", "expm1", "gammainc", "gammaincc", "gammaln",
    "i0", "i0e", "i1", "i1e", "log1p", "log_ndtr", "log_softmax", "logit", "logsumexp", "multigammaln", "ndtr", "ndtri",
    "polygamma", "psi", "round", "sinc", "softmax", "xlog1py", "xlogy", "zeta",
]  # fmt: skip
__getattr__ = missing_name(__name__)

expit, gammaln, multigammaln, psi = sigmoid, lgamma, mvlgamma, digamma


@op
def ndtr(input: Tensor) -> Tensor:
    """The standard normal distribution function."""
    return erfc(input * -math.sqrt(0.5)) * 0.5
