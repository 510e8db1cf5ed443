"""Linear algebra at sizes that reach the blocked kernels, and at singular, repeated and non-finite values."""

import numpy as np
import pytest
from op_checks import at_any_thread_count, check_against_torch, normal

import minigrad
from minigrad import linalg
from minigrad.linalg.decompositions import Svd

EXPRESSIONS = [
    "L.solve(a, b), L.inv(a), L.slogdet(a)",
    "L.cholesky(a @ a.mT), L.cholesky(a @ a.mT, upper=True)",
    "L.solve_triangular(a.flip(-1), b, upper=True), L.solve_triangular(a.flip(-1).mT, b[..., :1], upper=False)",
    "b.cholesky_solve(a.flip(-1).tril()), a.flip(-1).triu().cholesky_inverse(True), a.flip(-1).cholesky_inverse()",
    "L.qr(a), L.qr(a[..., : a.size(-1) // 2 + 1]), L.qr(a.flip(-1)[..., :3, :])",
]


def call_of(expression):
    return lambda lib, a, b=None: eval(expression, {"L": lib.linalg, "lib": lib, "a": a, "b": b})


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize(
    ("batch", "n"), [((), 1), ((70,), 4), ((3,), 8), ((), 9), ((2, 1), 16), ((3,), 17), ((), 50), ((), 139)]
)
def test_kernels_at_each_size(expression, batch, n):
    a = normal(*batch, n, n) / n + 2 * np.eye(n)[::-1]
    check_against_torch(call_of(expression), [a, normal(n, 37)], order=2 if n < 20 else 1)
    check_against_torch(call_of(expression), [a, normal(n, 37)], "float32", order=0)


def awkward_matrices(m, n):
    a, k = normal(m, n), min(m, n)
    orthogonal = np.linalg.qr(normal(max(m, n), max(m, n)))[0][:m, :n]
    graded, low_rank = a * np.logspace(0, -30, n), a[:, : k // 2] @ a[: k // 2]
    shapes = [np.eye(m, n), np.eye(m, n)[::-1], np.eye(m, n, 1), np.ones((m, n)), np.zeros((m, n))]
    return np.array([a, a * 1e30, a * 1e-30, orthogonal, graded, low_rank, *shapes])


def assert_factors(a, left, right):
    """`left` has orthonormal columns, and its product with `right` is `a`, to a few roundings in each matrix."""
    bound = 6 * np.finfo(a.dtype).eps * max(a.shape[1:]) ** 0.5
    left, right = (x.double().numpy() for x in (left, right))
    assert np.abs(left.mT @ left - np.eye(left.shape[-1])).max() <= bound
    assert (np.abs(left @ right - a).max((1, 2)) <= bound * np.linalg.norm(a.astype(float), 2, (1, 2))).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shape",
    [(1, 1), (2, 2), (3, 3), (7, 7), (16, 16), (17, 17), (1, 5), (40, 9), (9, 80), (90, 33), (70, 70), (40, 99)],
)
def test_decompositions_of_awkward_matrices(shape, dtype):
    a, k = awkward_matrices(*shape).astype(dtype), min(shape)
    for is_complete in False, True:
        q, r = linalg.qr(minigrad.tensor(a), "complete" if is_complete else "reduced")
        assert_factors(a, q, r)
        assert r.equal(r.triu()) and q.size(-1) == (shape[0] if is_complete else k)
        u, s, vh = linalg.svd(minigrad.tensor(a), is_complete)
        assert_factors(a, u, minigrad.eye(u.size(-1), k, dtype=s.dtype) * s[:, None] @ vh[:, :k])
        assert_factors(a.mT, vh.mT, minigrad.eye(vh.size(-2), k, dtype=s.dtype) * s[:, None] @ u.mT[:, :k])
    u, s, vh = Svd.apply(minigrad.tensor(a), False, "pinv")  # by our own kernel, if it is small
    assert_factors(a, u, s[..., None] * vh)
    assert_factors(a.mT, vh.mT, s[..., None] * u.mT)
    assert (s >= 0).all() and (s.diff() <= 0).all()
    symmetric = a[:, :k, :k] + a[:, :k, :k].mT
    values, vectors = linalg.eigh(minigrad.tensor(symmetric))
    assert_factors(symmetric, vectors, values[..., None] * vectors.mT)
    assert (values.diff() >= 0).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_spectra_of_matrices_that_take_several_bands_of_rotations(dtype):
    a = awkward_matrices(200, 200)[[0, 3, 5, 9]].astype(dtype)
    u, s, vh = linalg.svd(minigrad.tensor(a))
    assert_factors(a, u, s[..., None] * vh)
    values, vectors = linalg.eigh(minigrad.tensor(a + a.mT))
    assert_factors(a + a.mT, vectors, values[..., None] * vectors.mT)


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize("decompose", [linalg.qr, linalg.svd, lambda a: [linalg.svdvals(a)]])
def test_an_infinite_matrix_gives_nan_and_spares_its_neighbours(decompose, n):
    a = minigrad.tensor(normal(3, n, n))
    a[1, 1, 0] = np.inf
    for together, alone in zip(decompose(a), decompose(a[2]), strict=True):
        assert together[1].isnan().all() and together[2].equal(alone)


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_symmetric_eigenvalues_refuse_a_matrix_that_is_not_finite(n, bad):
    a = minigrad.tensor(normal(3, n, n))
    replayed = minigrad.replay(lambda x: linalg.eigvalsh(x), strict=True)
    for _ in range(4):
        assert replayed(a).equal(linalg.eigvalsh(a))
    a[1, 1, 0] = bad
    for call in (
        linalg.eigh,
        replayed,
        minigrad.func.vmap(linalg.eigvalsh),
        minigrad.func.grad(lambda x: linalg.eigvalsh(x).sum()),
        lambda x: linalg.matrix_rank(x, hermitian=True),
    ):
        with pytest.raises(linalg.LinAlgError, match="NaN or an infinity"):
            call(a)


@pytest.mark.parametrize(
    ("function", "form"),
    [
        (minigrad.cholesky_inverse, minigrad.tril),
        (lambda x: linalg.pinv(x, hermitian=True), lambda x: x + x.mT),
        (minigrad.func.grad(lambda x: linalg.eigvalsh(x).sin().sum()), lambda x: x + x.mT),
    ],
)
def test_tangents_for_which_pytorch_is_no_reference(function, form):
    a, tangent = map(form, minigrad.tensor(normal(2, 3, 3)))
    a = a + 5 * minigrad.eye(3)
    slope = (function(a + 1e-6 * tangent) - function(a - 1e-6 * tangent)) / 2e-6
    assert minigrad.func.jvp(function, (a,), (tangent,))[1].allclose(slope, atol=1e-8)


@pytest.mark.parametrize("shape", [(3, 3), (12, 12), (5, 12, 12), (20, 20)])
def test_values_alone_from_one_triangle(shape):
    a = normal(*shape)
    a[..., 0, -1] = np.nan
    call = call_of("L.eigvalsh(a), L.eigvalsh(a.mT, 'U'), L.eigh(a)[0], L.svdvals(a[..., 1:, :])")
    check_against_torch(call, [a], order=0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_general_eigenvalues_with_and_without_vectors(dtype):
    a = minigrad.tensor((normal(2, 6, 6) + (1j * normal(6, 6) if "complex" in dtype else 0)).astype(dtype))
    values, vectors = linalg.eig(a)
    assert values.dtype == vectors.dtype == linalg.eigvals(a).dtype == a.dtype.to_complex()
    bound = 1000 * minigrad.finfo(a.dtype.to_real()).eps
    assert (a.to(values.dtype) @ vectors - vectors * values[:, None]).abs().max() < bound
    assert (linalg.eigvals(a).square().sum(1) - (a * a.mT).sum((1, 2))).abs().max() < bound
    assert linalg.eigvals(a[:, :0, :0]).shape == (2, 0)
    with pytest.raises(linalg.LinAlgError, match="infs"):
        linalg.eigvals(a / 0)


def test_bits_do_not_depend_on_the_threads():
    large, small = minigrad.randn(300, 200), minigrad.randn(100, 5, 5)

    def compute():
        results = (
            *linalg.qr(large),
            *linalg.eigh(small),
            *linalg.eigh(large[:200]),
            *linalg.svd(large),
            linalg.pinv(small),
            (large[:200] / 99 + minigrad.eye(200)).cholesky_inverse(),
        )
        return [x.numpy().tobytes() for x in results]

    at_any_thread_count(compute)


def test_pivoting_keeps_the_residual_small():
    a = minigrad.tensor(normal(200, 200))
    assert (a @ a.inverse() - minigrad.eye(200)).abs().max() < 1e-10


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_matrices(shape):
    everything = (
        "L.solve(a, a), L.inv(a), L.det(a), L.cholesky(a), L.svd(a), L.eigh(a), L.qr(a), L.pinv(a), a.matrix_exp()"
    )
    check_against_torch(call_of(everything), [np.zeros(shape)], order=0)


@pytest.mark.parametrize("shape", [(3, 0), (2, 0, 3), (0, 20, 30)])
def test_empty_rectangles(shape):
    everything = "[x.shape for x in L.svd(a)], L.svd(a, False), L.svdvals(a), L.qr(a), L.qr(a, 'complete'), L.pinv(a)"
    check_against_torch(call_of(everything), [np.zeros(shape)], order=0)


def test_failures_name_the_matrix_unless_asked_for_info():
    a = np.array([np.eye(2), [[1, 2], [2, 4]], [[np.nan, 0], [0, 1]]])
    check_against_torch(call_of("L.inv_ex(a).info, L.cholesky_ex(a).info, L.det(a), L.slogdet(a)"), [a], order=0)
    with pytest.raises(linalg.LinAlgError, match="matrix 1 of the batch is singular"):
        linalg.inv(minigrad.tensor(a))
    with pytest.raises(linalg.LinAlgError, match="matrix 1 of the batch is not positive-definite"):
        linalg.cholesky(minigrad.tensor(a))
    with pytest.raises(linalg.LinAlgError, match="NaN"):
        linalg.svd(minigrad.tensor(a))
    assert linalg.eigvalsh(minigrad.tensor(a)).isnan().any(1).tolist() == [False, False, True]


def test_det_has_derivatives_at_singular_matrices():
    a = np.array([np.zeros((3, 3)), np.ones((3, 3)), [[0, 1, 2], [0, 3, 5], [0, 1, 1]], normal(3, 3)])

    def call(lib, x):  # PyTorch's side is the polynomial itself
        return x.det() if lib is minigrad else (x[:, 0] * x[:, 1].cross(x[:, 2], dim=1)).sum(1)

    check_against_torch(call, [a])


@pytest.mark.parametrize("expression", ["L.svdvals(a).sum()", "L.eigvalsh(a).sum()", "L.pinv(a)", "a.matrix_exp()"])
def test_gradients_at_repeated_values(expression):
    check_against_torch(call_of(expression), [2 * np.eye(3)], order=1)


def test_rank_deficient_least_squares():
    a = normal(6, 2) @ normal(2, 4)
    check_against_torch(
        call_of("L.pinv(a), L.lstsq(a, b, driver='gelsd')[:3], L.matrix_rank(a)"), [a, normal(6)], order=0
    )


def test_matrix_exp_scales_each_matrix_by_itself():
    a = normal(3, 4, 4) * np.array([1e-3, 1, 30])[:, None, None]
    check_against_torch(call_of("list((a - a.mT).matrix_exp())"), [a], order=1)


def test_a_solve_is_a_few_entries_and_keeps_no_copies_of_a_shared_matrix():
    a, b = minigrad.randn(64, 64, requires_grad=True), minigrad.randn(500, 64, 1)
    with minigrad.study.record() as tape:
        linalg.solve(a, b)
    entries = [part for whole in tape for part in whole.primitives()]
    assert len(entries) < 12
    assert max(y.numel() for entry in entries for y in entry.outputs) == b.numel()


def test_low_rank_decompositions_recover_a_matrix_of_low_rank():
    a = minigrad.tensor(normal(8, 3) @ normal(3, 20))
    for matrix, (u, s, v) in (a, minigrad.svd_lowrank(a, 4)), (a - a.mean(0), minigrad.pca_lowrank(a, 4)):
        assert minigrad.allclose(u * s @ v.t(), matrix)
