"""What the library computes with NumPy, or by branching on values, is computed again in each replay."""

import pytest
from replay_twins import assert_same_story, draw

import minigrad
from minigrad import distributions, fft, func, linalg


def sometimes_singular(x):
    return x * (x[0] > -0.5)


FUNCTIONS = {
    "gamma": lambda x: distributions.Gamma(x.exp(), 1.0).rsample(),
    "fixed gamma": lambda x: x * distributions.Gamma(2.0, 1.0).sample(),
    "beta": lambda x: distributions.Beta(x.T.exp(), 1.0).rsample(),
    "dirichlet": lambda x: distributions.Dirichlet(x.exp()).rsample((2,)),
    "student": lambda x: distributions.StudentT(x.exp() + 1).rsample(),
    "binomial": lambda x: x * distributions.Binomial(5, x.sigmoid()).sample(),
    "negative binomial": lambda x: x * distributions.NegativeBinomial(3, x.sigmoid()).sample(),
    "von mises": lambda x: x * distributions.VonMises(x, x.exp()).sample(),
    "fft": lambda x: fft.fft2(x) * fft.fft2(x.T) + fft.fft(minigrad.ones(4)),
    "rfft": lambda x: fft.irfft(fft.rfft(x.double()) * 2).relu(),
    "istft": lambda x: minigrad.istft(minigrad.stft(x.flatten(), 4, window=x[0].exp(), return_complex=True), 4),
    "qr": lambda x: linalg.qr(x).Q + linalg.qr(x.T).R,
    "svd": lambda x: linalg.pinv(x) * linalg.svdvals(x),
    "eigh": lambda x: linalg.eigh(x @ x.T).eigenvalues,
    "large svd": lambda x: linalg.svdvals(x.kron(x.repeat(2, 2).sin()) + minigrad.eye(32)),
    "large eigh": lambda x: linalg.eigvalsh(x.kron(x.repeat(2, 2).sin())),
    "eig": lambda x: linalg.eig(x).eigenvectors.abs() * linalg.eigvals(x),
    "matrix_exp": lambda x: (x - x.T).mul(x[0, 0].exp()).matrix_exp(),
    "cholesky": lambda x: x.cholesky_solve(x.exp()) + x.exp().cholesky_inverse(),
    "det": lambda x: sometimes_singular(x).det(),
    "det of each": lambda x: func.vmap(func.grad(linalg.det))(sometimes_singular(x).view(4, 2, 2)),
    "lstsq": lambda x: linalg.lstsq(sometimes_singular(x)[:, :3], x.sin()).solution,
    "lstsq of each": lambda x: func.vmap(lambda a: linalg.lstsq(a, minigrad.ones(4, 1)).solution)(x.view(2, 4, 2)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_and_gradients_keep_their_bits(name):
    def story(wrap):
        @wrap
        def function(x):
            x = x.detach().requires_grad_()
            y = FUNCTIONS[name](x)
            values = minigrad.view_as_real(y) if y.is_complex() else y
            return values.detach(), minigrad.autograd.grad(values.sin().sum(), x)

        yield [function(draw(i, 4, 4)) for i in range(6)], minigrad.get_rng_state()

    assert_same_story(story, 4)


def fit(x):
    return linalg.lstsq(x[:, :2], x[:, 2:].cos()).solution.sin().sum()


@pytest.mark.parametrize("formula", [linalg.det, fit])
@pytest.mark.parametrize(
    "derive", [func.jacfwd, lambda f: func.jacfwd(func.jacrev(f)), lambda f: func.jacrev(func.jacfwd(f))]
)
def test_other_derivatives_of_a_branching_formula(formula, derive):
    replayed = minigrad.replay(derive(formula), strict=True)
    for x in (sometimes_singular(draw(i, 3, 3).double()) for i in range(8)):
        minigrad.testing.assert_close(replayed(x), derive(formula)(x), atol=1e-12, rtol=1e-10)
    assert replayed.replays == 6


def test_reading_such_a_result_is_noticed():
    function = minigrad.replay(lambda x: x * linalg.svdvals(x)[1].item(), strict=True)
    with pytest.raises(minigrad.replaying.ReplayError, match="reads a tensor's values"):
        function(draw(0, 3, 3))
