"""The values of the SVD and of symmetric eigensystems: by our own kernels, and at some sizes by LAPACK.

A matrix that is not finite gives NaN, or raises where PyTorch usually does.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from minigrad import _C
from minigrad._deferred import check_values, computed_on_host
from minigrad._tensor import Tensor
from minigrad.ops.solving import LinAlgError

_LARGEST_SMALL = 16  # in columns; see `Diagonalize` in cpp/kernels/factorizations.h
_LARGEST_OWN = 1024  # beyond which a matrix leaves the cache, and LAPACK's blocks win


def _suits_own_kernel(A: Tensor, shows_signs: bool) -> bool:
    """Small matrices go a vector at a time, so for a few of them LAPACK catches up. No batch may change a sign."""
    columns: int = A.size(-1)
    if columns > _LARGEST_SMALL:
        return columns <= _LARGEST_OWN
    return shows_signs or columns <= _LARGEST_SMALL // 2 or math.prod(A.shape[:-2]) >= 4


def lapack(name: str, routine: str, A: Tensor, must_be_finite: bool = False) -> list[Tensor]:
    """Calls the ufunc behind `np.linalg`'s function, which itself would take twice as long, in float64."""
    matrices = A.numpy(force=True)
    has_bad = not A.isfinite().all()  # on such matrices LAPACK may hang
    if has_bad and must_be_finite:
        raise LinAlgError(f"{name}: the input must not contain infs or NaNs")
    is_bad: Any = has_bad and ~np.isfinite(matrices).all((-2, -1))
    ufunc = getattr(np.linalg._umath_linalg, routine)
    try:
        with np.errstate(all="ignore", invalid="raise"):
            results = ufunc(np.where(is_bad[..., None, None], 0, matrices) if has_bad else matrices)
    except FloatingPointError:
        raise LinAlgError(f"{name}: the algorithm did not converge") from None
    results = results if isinstance(results, tuple) else [results]
    for result in results if has_bad else ():
        result[is_bad] = math.nan
    return [_C.from_numpy(result).to(A.device) for result in results]


def _refuse_nan(name: str, has_nan: Tensor) -> None:
    if has_nan.any():
        raise LinAlgError(f"{name}: the algorithm cannot converge, because the input contains NaN or an infinity")


def _own_svd(A: Tensor, full_matrices: bool, has_vectors: bool) -> tuple[Tensor, ...]:
    """QR first makes a tall matrix square."""
    rows, columns = A.shape[-2:]
    if not has_vectors:
        return tuple(_C.diagonalize(A if rows == columns else _C.householder_qr(A, False, False)[0], False, False))
    Q, R = (None, A) if rows == columns else _C.householder_qr(A, full_matrices)
    S, U, V = _C.diagonalize(R[..., :columns, :], False, True)
    if Q is not None:
        U = _C.cat([Q[..., :columns] @ U, Q[..., columns:]], -1) if full_matrices else Q @ U
    return U, S, V.mT


def svd_of(name: str, A: Tensor, full_matrices: bool = False, has_vectors: bool = True) -> tuple[Tensor, ...]:
    """U, S and Vh, or only S, for the op `name`. "svd" shows the vectors' signs, so a small one keeps LAPACK's."""
    if A.size(-2) < A.size(-1):
        return tuple(x.mT if x.ndim == A.ndim else x for x in svd_of(name, A.mT, full_matrices, has_vectors)[::-1])
    check_values(partial(_refuse_nan, name), A.isnan().any())
    if _suits_own_kernel(A, False) and (name != "svd" or A.size(-1) > _LARGEST_SMALL):
        return _own_svd(A, full_matrices, has_vectors)
    if not A.size(-1):  # which LAPACK would leave unwritten
        return _C.householder_qr(A, full_matrices)[0], A.new_empty(*A.shape[:-2], 0), A[..., :0, :].clone()
    routine = "svd" if not has_vectors else "svd_f" if full_matrices else "svd_s"
    return tuple(computed_on_host(name, partial(lapack, name, routine), A))


def eigh_of(name: str, A: Tensor) -> tuple[Tensor, ...]:
    """For "eigh" the values and the vectors, and for "eigvalsh" only the values, from the lower triangle of A."""
    if _suits_own_kernel(A, name == "eigh"):
        results = tuple(_C.diagonalize(A, True, name == "eigh"))
    else:
        results = tuple(computed_on_host(name, partial(lapack, name, f"{name}_lo"), A.tril()))
    if A.size(-1) > 2:  # PyTorch's smaller ones have a closed form, which cannot fail
        check_values(partial(_refuse_nan, name), results[0].isnan().any())
    return results
