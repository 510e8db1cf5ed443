"""Linear algebra, from many tiny matrices to one large one, and sparse products as a graph net takes them."""

from types import ModuleType
from typing import Any

import numpy as np
from registry import Maker, add_op, floats, integers

OWN_KERNELS = [
    "lib.linalg.solve(a, b)",
    "lib.linalg.solve_triangular(a, b, upper=True)",
    "b.cholesky_solve(a)",
    "a.cholesky_inverse()",
    "a.inverse()",
    "a.det()",
    "a.slogdet()[1]",
    "lib.linalg.cholesky(a)",
    "a.matrix_power(5)",
    "a.matrix_exp()",
    "lib.linalg.qr(b).Q",
    "lib.linalg.lstsq(a, b).solution",
]
SPECTRA = [
    "lib.linalg.svd(b).U",
    "lib.linalg.svdvals(b)",
    "lib.linalg.eigh(a).eigenvectors",
    "lib.linalg.eigvalsh(a)",
    "lib.linalg.pinv(b)",
]


def positive_definite(count: int, n: int) -> Maker:
    def make(lib: ModuleType) -> Any:
        x = np.random.default_rng(n).standard_normal((count, n, n), dtype="float32")
        return lib.tensor(x @ x.swapaxes(1, 2) / (4 * n) + 0.75 * np.eye(n, dtype="float32"))

    return make


for count, n in [(1000, 4), (64, 16), (1, 64), (1, 512)]:
    for family, expressions in ("linalg", OWN_KERNELS), ("spectra", SPECTRA):
        for expression in expressions:
            names = [name for name in "ab" if any(f"{name}{mark}" in expression.replace("lib.", "") for mark in ".,)")]
            inputs = [positive_definite(count, n) if name == "a" else floats(count, n, n) for name in names]
            text = expression if "a" in names else expression.replace("(b)", "(a)")
            add_op(f"{family} {expression.replace('lib.linalg.', '')} {count}x{n}x{n}", text, *inputs)

for count, n in [(64, 16), (1, 64)]:
    for call in ["inv_ex(a)[0]", "cholesky_ex(a)[0]", "cond(a)", "matrix_rank(a)", "norm(a, 'nuc', (1, 2))"]:
        add_op(
            f"linalg {call} {count}x{n}x{n}",
            f"lib.linalg.{call}",
            positive_definite(count, n),
            backward="rank" not in call,
        )
    add_op(f"spectra eig(a) {count}x{n}x{n}", "lib.linalg.eig(a)", floats(count, n, n), backward=False)

for rows, columns in (200, 50), (2000, 500):
    add_op(f"linalg svd_lowrank {rows}x{columns}", "lib.svd_lowrank(a)[1]", floats(rows, columns))
    add_op(f"linalg qr(a).Q {rows}x{columns}", "lib.linalg.qr(a).Q", floats(rows, columns))


def adjacency(nodes: int, edges: int) -> Maker:
    def make(lib: ModuleType) -> Any:
        return lib.sparse_coo_tensor(
            integers(nodes, 2, edges)(lib), floats(edges)(lib), (nodes, nodes), check_invariants=True
        ).coalesce()

    return make


for features in (16, 256):
    add_op(
        f"sparse.mm {features} features",
        "lib.sparse.mm(a, b)",
        adjacency(2708, 13000),
        floats(2708, features),
        backward=False,
    )
add_op("sparse a.to_sparse()", "a.relu().to_sparse()", floats(127, 515), backward=False)
for expression in ["a.t().coalesce()", "a.to_dense()", "lib.sparse.sum(a, 1)", "lib.sparse.softmax(a, 1)", "a + a"]:
    add_op(f"sparse {expression}", expression, adjacency(2708, 13000), backward=False)
