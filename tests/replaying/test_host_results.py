"""What the library computes with NumPy is computed again in each replay."""

import pytest
from replay_twins import assert_same_story, draw

import minigrad
from minigrad import distributions, fft, linalg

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


def test_reading_such_a_result_is_noticed():
    function = minigrad.replay(lambda x: x * linalg.svdvals(x)[1].item(), strict=True)
    with pytest.raises(minigrad.replaying.ReplayError, match="reads a tensor's values"):
        function(draw(0, 3, 3))
