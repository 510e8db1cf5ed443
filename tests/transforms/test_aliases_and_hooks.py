"""Where tensors share memory, or leave the tape, each transform gives PyTorch's derivative or raises."""

import pytest
from nn_twins import agree, noise, twin_test

import minigrad
from minigrad import func
from minigrad.autograd import forward_ad


def tangents(lib, *tensors):
    found = [lib.autograd.forward_ad.unpack_dual(x * 1).tangent for x in tensors]
    return [lib.zeros_like(x) if t is None else t for x, t in zip(tensors, found, strict=True)]


def dual(lib, *shape, seed=0):
    return lib.autograd.forward_ad.make_dual(noise(lib, *shape, seed=seed), noise(lib, *shape, seed=seed + 1))


@pytest.mark.parametrize("written", range(3))
def test_views_from_before_the_level_share_tangents(written):
    def program(lib):
        base, seen = noise(lib, 2, 3), []
        family, apart = (base, base[0], base[:, 1:]), base.clone()
        for seed in 1, 3:  # The second level finds nothing of the first.
            with lib.autograd.forward_ad.dual_level():
                inside = [family[1][1:], base.detach(), lib.autograd.forward_ad.unpack_dual(base).primal]
                seen += tangents(lib, *family)
                family[written].mul_(dual(lib, *family[written].shape, seed=seed))
                seen += tangents(lib, *family, *inside, apart, family[2].T, base.detach())
                family[1].fill_(2)
                seen += tangents(lib, *family)
        return seen

    agree(program)


@pytest.mark.parametrize("writes_base", [False, True])
def test_an_older_view_that_the_tape_does_not_know_raises(writes_base):
    base = minigrad.zeros(3, dtype=minigrad.float64)
    with minigrad.no_grad():
        view = base[1:]
    written, read = (base, view) if writes_base else (view, base)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="inside dual_level"):
        written.copy_(dual(minigrad, len(written)))
        read.sum()


@pytest.mark.parametrize("written", range(4))
def test_a_write_to_an_unpacked_tangent_reaches_its_views_alone(written):
    def program(lib):
        ad = lib.autograd.forward_ad
        with ad.dual_level():
            x = dual(lib, 2, 3)
            y = x + 1
            family = x, y, y[1], y.T
            held = ad.unpack_dual(family[written]).tangent
            later = [each + 2 for each in family]
            held.mul_(3)
            seen = tangents(lib, *family, *later)
            family[written].mul_(5)
            return seen, held, tangents(lib, *family, *later)

    agree(program)


@twin_test
def test_a_given_tangent_stays_the_callers_tensor(lib):
    ad, x, direction = lib.autograd.forward_ad, noise(lib, 3), noise(lib, 3, seed=1)
    with ad.dual_level():
        y = ad.make_dual(x, direction)
        earlier = y + 1
        direction.add_(1)
        seen = tangents(lib, y, earlier), ad.unpack_dual(y).tangent is direction
    return seen, lib.func.jvp(lambda x: x.mul_(2).sin(), (x,), (direction,)), direction


@twin_test
def test_parts_of_a_complex_tangent(lib):
    with lib.autograd.forward_ad.dual_level():
        z = lib.view_as_complex(dual(lib, 3, 2) + 1) * 2
        lib.autograd.forward_ad.unpack_dual(z.imag).tangent.zero_()
        return tangents(lib, lib.view_as_real(z))


def identity(lib, slope=1):
    class Identity(lib.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: x.view_as(x))
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        backward = staticmethod(lambda ctx, g: g * slope)
        jvp = staticmethod(lambda ctx, t: t.view_as(t))

    return Identity.apply


@pytest.mark.parametrize("written", range(2))
def test_a_returned_input_is_a_view_that_cannot_be_written(written):
    with forward_ad.dual_level():
        x = dual(minigrad, 3) * 2
        pair = x, identity(minigrad)(x)
        assert pair[1].data_ptr() == x.data_ptr()
        minigrad.testing.assert_close(*tangents(minigrad, *pair))
        with pytest.raises(NotImplementedError, match="clone"):
            pair[written][1:].mul_(2)
            pair[1].sum()


def test_a_jvp_that_disagrees_with_backward_gives_no_mixed_derivative():
    def f(lib, slope):
        return lambda x: identity(lib, slope)(x * x).sin().sum()

    agree(lambda lib: [lib.func.hessian(f(lib, 1))(noise(lib, 3)), lib.func.jacfwd(f(lib, -1))(noise(lib, 3))])
    agree(lambda lib: lib.func.jacrev(lib.func.jacfwd(f(lib, -1)))(noise(lib, 3)))
    with pytest.raises(NotImplementedError, match="disagrees with its jvp"):
        func.hessian(f(minigrad, -1))(noise(minigrad, 3))


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode", "set_grad_enabled"])
@pytest.mark.filterwarnings("ignore")
def test_derivatives_through_a_block_off_the_tape(mode):
    def program(lib):
        def f(x):
            with getattr(lib, mode)(*[False] * (mode == "set_grad_enabled")):
                constant = x.flip(0) ** 2
            return (x * x * (constant + 1)).sum()

        x, transforms, hessian = noise(lib, 2), lib.func, lib.autograd.functional.hessian
        return (
            transforms.jacfwd(f)(x),
            transforms.hessian(f)(x),
            transforms.vmap(transforms.hessian(f))(noise(lib, 3, 2)),
            transforms.jacrev(transforms.jacrev(f))(x),
            [hessian(f, x, False, False, True, way).detach() for way in ("reverse-mode", "forward-mode")],
            transforms.linearize(f, x)[1](x.cos()) if mode == "no_grad" else None,
        )

    agree(program)


def with_hook(hook, on_rule=False):
    def f(x):
        y = x * x
        (y.grad_fn if on_rule else y).register_hook(hook)
        return y.sum() + (y * y).sum()

    return f


@twin_test
def test_a_hook_acts_for_the_derivative_that_added_it(lib):
    f, x, transforms = with_hook(lambda g: 2 * g), noise(lib, 2), lib.func
    leaf = noise(lib, 2, requires_grad=True)
    transforms.grad(f)(leaf).sum().backward()
    return (
        transforms.hessian(f)(x),
        transforms.jacrev(transforms.jacrev(f))(x),
        transforms.vjp(f, x)[1](x[0]),
        lib.autograd.functional.hessian(f, x),
        leaf.grad,
    )


@pytest.mark.parametrize(
    "hook, on_rule",
    [
        (lambda g: 2 * g, False),
        (lambda g: g.mul_(2), False),
        (lambda inputs, outputs: tuple(2 * g for g in inputs), True),
    ],
)
def test_forward_mode_refuses_each_way_of_changing_a_gradient(hook, on_rule):
    def only_in_the_first_pass(x):
        y = x * x
        (y.grad_fn if on_rule else y).register_hook(hook)
        return (y * 3).sum()

    for f in with_hook(hook, on_rule), only_in_the_first_pass:
        with pytest.raises(NotImplementedError, match="hook"):
            func.jacfwd(func.grad(f))(noise(minigrad, 2))


def test_a_modules_backward_hook_leaves_tangents_alone():
    layer, x = minigrad.nn.Sequential(minigrad.nn.PReLU(dtype=minigrad.float64), minigrad.nn.Tanh()), noise(minigrad, 2)
    wanted = func.jacfwd(layer)(x)
    layer[1].register_full_backward_hook(lambda module, inputs, outputs: (2 * inputs[0],))
    minigrad.testing.assert_close(func.jacfwd(layer)(x), wanted)
    with pytest.raises(NotImplementedError, match="hook"):
        func.jacfwd(func.jacrev(layer))(x)


@pytest.mark.parametrize("on_rule", [False, True])
def test_a_sparse_gradient_from_a_hook_counts_by_its_values(on_rule):
    x = minigrad.tensor([0.0, 2.0], requires_grad=True)
    hook = (lambda inputs, _: tuple(g.to_sparse() for g in inputs)) if on_rule else (lambda g: g.to_sparse())
    with_hook(hook, on_rule)(x).backward()
    assert x.grad.tolist() == [0, 36]


@pytest.mark.parametrize(
    "f",
    [
        lambda linalg, a: linalg.cholesky(a),
        lambda linalg, a: linalg.eigvalsh(a),
        lambda linalg, a: linalg.eigh(a).eigenvectors.square(),
        lambda linalg, a: linalg.pinv(a, hermitian=True),
    ],
)
def test_functions_of_symmetric_matrices(f):
    """For any other tangent, PyTorch's forward mode contradicts its reverse mode."""

    def program(lib):
        a, t = noise(lib, 3, 3), noise(lib, 3, 3, seed=1)
        a, call = a @ a.T + lib.eye(3, dtype=a.dtype), lambda a: f(lib.linalg, a)
        jacobian = lib.func.jacfwd if lib is minigrad else lib.func.jacrev
        return lib.func.jvp(call, (a,), (t + t.T,)), jacobian(call)(a)

    agree(program)


def off_the_tape(lib, x):
    with lib.no_grad():
        constant = (x * x).add_(0) + 1
    return constant * x


def looked_up(**options):
    return lambda lib, x: lib.nn.functional.embedding(lib.tensor([0, 0, 1]), x.outer(x) + 0, **options) * x


@pytest.mark.parametrize(
    "f", [off_the_tape, looked_up(padding_idx=1), looked_up(scale_grad_by_freq=True), looked_up(max_norm=0.1)]
)
def test_second_derivatives_where_the_two_modes_differ(f):
    def program(lib):
        def loss(x):
            return f(lib, x).cumsum(0).sin().sum()

        transforms = lib.func
        ways = transforms.jacfwd, transforms.hessian, lambda f: transforms.jacrev(transforms.jacfwd(f))
        return [way(loss)(noise(lib, 3)) for way in ways]

    agree(program)


@twin_test
def test_new_data_leaves_the_tangent_and_a_new_layout_moves_it(lib):
    with lib.autograd.forward_ad.dual_level():
        x = dual(lib, 3, 3)
        y = x * x
        y.data = x * 3
        return tangents(lib, y, x.sin().t_())


@twin_test
def test_hessian_sees_through_a_gradient_that_is_not_recorded(lib):
    return lib.func.hessian(lambda x: (lib.autograd.grad((x**3).sum(), x)[0] * x).sum())(noise(lib, 3))
