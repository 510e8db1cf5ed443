"""A custom Function is right under every transform, or raises."""

import numpy as np
import pytest
from nn_twins import noise

import minigrad
from minigrad import func
from minigrad.autograd import Function, GradcheckError, functional, gradcheck, gradgradcheck
from minigrad.testing import assert_close


class InOps(Function):
    @staticmethod
    def forward(ctx, x, scale, power):
        y = (x * scale).exp()
        ctx.save_for_backward(x, scale, y)
        ctx.power = power
        return y**power

    @staticmethod
    def backward(ctx, g):
        x, scale, _ = ctx.saved_variables
        slope = g * ctx.power * (x * scale * ctx.power).exp()
        return slope * scale, slope * x, None


class WithJvp(InOps):
    @staticmethod
    def jvp(ctx, dx, dscale, _):
        x, scale, _ = ctx.saved_tensors
        return ctx.power * (x * scale * ctx.power).exp() * (dx * scale + x * dscale)


class InNumpy(Function):
    @staticmethod
    def forward(x):
        return minigrad.from_numpy(np.exp(x.detach().numpy()))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)
        ctx.save_for_forward(output)

    @staticmethod
    def backward(ctx, g):
        return minigrad.from_numpy(g.detach().numpy() * ctx.saved_tensors[0].detach().numpy())


class HalfInNumpy(InNumpy):
    @staticmethod
    def backward(ctx, g):
        return (g * ctx.saved_tensors[0] + InNumpy.backward(ctx, g)) / 2


class Complete(InNumpy):
    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]

    @staticmethod
    def jvp(ctx, dx):
        return dx * ctx.saved_tensors[0]

    @staticmethod
    def vmap(info, in_dims, x):
        return Complete.apply(x), in_dims[0]


class Tripled(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.mul_(3))
        return x

    @staticmethod
    def backward(ctx, g):
        return 3 * g


class TripledWithJvp(Tripled):
    @staticmethod
    def jvp(ctx, dx):
        return dx.mul_(3)


def writing_to_a_view(write):
    def f(x):
        y = x * x
        write(y[..., 1:])
        return y.sin()

    return f


def with_fourier_matrix(x):
    angles = minigrad.arange(3).to(x.dtype).outer(minigrad.arange(3).to(x.dtype)) * (2 * np.pi / 3)
    return (angles.cos() @ x) ** 2 + (angles.sin() @ x) ** 2


PAIRS = {
    "dirty": (writing_to_a_view(Tripled.apply), writing_to_a_view(lambda y: y.mul_(3))),
    "dirty with jvp": (writing_to_a_view(TripledWithJvp.apply), writing_to_a_view(lambda y: y.mul_(3))),
    "fft": (lambda x: minigrad.fft.fft(x).abs() ** 2, with_fourier_matrix),
    "eig": (
        lambda x: minigrad.linalg.eigvals(x.outer(x.exp()) + x.diag()).prod().real,
        lambda x: x.prod() * (1 + x.exp().sum()),
    ),
    "ops": (lambda x: InOps.apply(x, x.mean(), 2), lambda x: (2 * x * x.mean()).exp()),
    "jvp": (lambda x: WithJvp.apply(x, x.mean(), 2), lambda x: (2 * x * x.mean()).exp()),
    "complete": (Complete.apply, minigrad.exp),
}
TRANSFORMS = {
    "vmap": lambda f: lambda x: func.vmap(f)(minigrad.stack([x, x / 2])),
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("inner", TRANSFORMS)
@pytest.mark.parametrize("outer", TRANSFORMS)
def test_a_function_under_two_transforms(name, inner, outer):
    found, wanted = (TRANSFORMS[outer](TRANSFORMS[inner](f))(noise(minigrad, 3)) for f in PAIRS[name])
    assert_close(found, wanted)


def test_a_shared_argument_gets_the_sum_of_the_samples_gradients():
    x, scale = noise(minigrad, 4, 3), noise(minigrad, 3, requires_grad=True)
    func.vmap(lambda row: InOps.apply(row, scale, 1))(x).sum().backward()
    assert_close(scale.grad, (x * (x * scale).exp()).sum(0))


@pytest.mark.parametrize("cls", [InNumpy, HalfInNumpy])
def test_a_backward_in_numpy_loops_for_rows_and_refuses_forward_mode(cls):
    x = noise(minigrad, 3)
    assert_close(func.jacrev(cls.apply)(x), x.exp().diag())
    for call in [
        lambda: func.jvp(cls.apply, (x,), (x,)),
        lambda: functional.jvp(cls.apply, x, x),
        lambda: func.linearize(cls.apply, x),
        lambda: func.vmap(cls.apply)(x),
    ]:
        with pytest.raises(NotImplementedError):
            call()


def test_a_jvp_in_numpy_has_no_derivative_of_its_own():
    class Final(Complete):
        @staticmethod
        def jvp(ctx, dx):
            return dx * minigrad.from_numpy(ctx.saved_tensors[0].detach().numpy())

    x = noise(minigrad, 3)
    assert_close(func.jvp(Final.apply, (x,), (x,))[1], x * x.exp())
    with pytest.raises(RuntimeError, match="leaves the tape"):
        func.jvp(func.grad(lambda x: Final.apply(x).sum()), (x,), (x,))


def test_gradcheck_checks_forward_mode_and_batches():
    class WrongJvp(Complete):
        @staticmethod
        def jvp(ctx, dx):
            return dx

    x = noise(minigrad, 3, requires_grad=True)
    assert gradcheck(Complete.apply, x, check_forward_ad=True, check_batched_grad=True, check_batched_forward_grad=True)
    assert gradgradcheck(PAIRS["ops"][0], x, check_fwd_over_rev=True, check_batched_grad=True)
    assert gradcheck(WrongJvp.apply, x)
    with pytest.raises(GradcheckError, match="forward mode gives 1 "):
        gradcheck(WrongJvp.apply, x, check_forward_ad=True)


def test_gradcheck_sees_a_missing_conjugate():
    class Unconjugated(Function):
        @staticmethod
        def forward(ctx, z):
            return z * 1j

        @staticmethod
        def backward(ctx, g):
            return g * 1j

    z = minigrad.view_as_complex(noise(minigrad, 4, 2)).requires_grad_()
    assert gradcheck(lambda z: minigrad.fft.fft(z * z).exp(), z, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(lambda z: minigrad.fft.fft(z) ** 2, z, check_fwd_over_rev=True)
    assert not gradcheck(Unconjugated.apply, z, raise_exception=False)


def test_a_function_with_vmap_and_jvp_needs_setup_context():
    class Mapped(TripledWithJvp):
        @staticmethod
        def vmap(info, in_dims, x):
            return 3 * x, 0

    with pytest.raises(NotImplementedError, match="setup_context"):
        func.vmap(func.jacfwd(Mapped.apply))(noise(minigrad, 2, 3))


@pytest.mark.parametrize("op", [minigrad.matrix_exp, lambda a: a.qr()[1], lambda a: minigrad.igamma(a, a.T)])
def test_a_vmap_rule_is_skipped_for_shared_arguments(op):
    shared, samples = noise(minigrad, 3, 3).detach().exp(), noise(minigrad, 3, 1, 1)
    assert_close(func.vmap(lambda x: op(shared) * x, randomness="different")(samples), op(shared) * samples)


def test_functional_products_turn_to_jvp_if_backward_leaves_the_tape():
    class Both(InNumpy):
        jvp = Complete.jvp

    x = noise(minigrad, 3)
    assert_close(functional.jvp(Both.apply, x, x), (x.exp(), x * x.exp()))
