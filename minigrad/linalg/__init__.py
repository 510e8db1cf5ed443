"""Norms, linear systems and decompositions under the names of `torch.linalg`, for matrices or batches of them."""

from minigrad._C import matmul
from minigrad._missing import missing_name
from minigrad.linalg.decompositions import eigh, eigvalsh, qr, svd, svdvals
from minigrad.linalg.determinant import det
from minigrad.linalg.eigen import eig, eigvals
from minigrad.linalg.least_squares import lstsq, matrix_rank, pinv
from minigrad.linalg.lu_factors import lu, lu_factor, lu_solve
from minigrad.linalg.norms import cond, matrix_norm, norm, vector_norm
from minigrad.linalg.powers import matrix_exp, matrix_power
from minigrad.linalg.products import cross, diagonal, multi_dot, vander, vecdot
from minigrad.ops.solving import LinAlgError, cholesky, cholesky_ex, inv_ex, slogdet, solve, solve_triangular
from minigrad.ops.solving import inverse as inv

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "inv_ex", "lstsq", "lu", "lu_factor", "lu_solve", "matmul", "matrix_exp", "matrix_norm", "matrix_power",
    "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals",
    "vander", "vecdot", "vector_norm",
]  # fmt: skip
__getattr__ = missing_name(__name__)
