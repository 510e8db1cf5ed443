"""Sparse tensors and sparse gradients, against PyTorch's."""

import copy
import pickle

import numpy as np
import pytest
import torch
from nn_twins import twin_test
from op_checks import assert_matches, check_against_torch, normal

import minigrad

AT = [[2, 0, 1, 2, 0, 2], [3, 1, 1, 3, 0, 0]]  # out of order, and with a repeat

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def call_of(expression):
    def call(lib, values, x):
        s = lib.sparse_coo_tensor(AT, values, (3, 4))
        results = eval(f"[{expression}]", {"lib": lib, "s": s, "x": x, "d": x.t()[:3]})
        return [(y.is_sparse, y.to_dense()) if isinstance(y, lib.Tensor) else y for y in results]

    return call


@pytest.mark.parametrize(
    "expression",
    [
        "s, s.t(), s.coalesce().values(), d.relu().to_sparse()",
        "lib.sparse.mm(s, x), lib.spmm(s, x), lib.mm(s, x), s @ x, lib.sparse.addmm(x[0], s, x, beta=2)",
        "lib.sparse.sum(s), lib.sparse.sum(s, 1), lib.sparse.sum(s, [0, 1]), s * 2, -s / 3",
        "lib.sparse.softmax(s.coalesce(), 1), lib.sparse.log_softmax(s.coalesce(), 0)",
    ],
)
def test_values_and_gradients(expression):
    check_against_torch(call_of(expression), [normal(6), normal(4, 19)], order=1)


@pytest.mark.parametrize(
    "expression",
    [
        "s.shape[0], s._nnz(), s._indices(), s._values(), s.coalesce().indices(), s.is_coalesced(), s.sparse_dim()",
        "s + s, s - s * 3, d + s, d.clone().sub_(s, alpha=2), s * d, d[:, :1] * s, s * (d > 0).double().to_sparse()",
        "s.abs(), s.pow(2), s.float(), s.to(lib.float32), s.clone().mul_(2), s.clone().zero_(), s.norm(), s.sum(0)",
        "x[:, :3] @ s, s @ x[:, 0], lib.sparse.mm(s, s.t()), d.sparse_mask(s.coalesce()), d.to_sparse(1)",
        "s[2], s[2, 3], s.index_select(1, lib.tensor([3, 3, 0])), lib.cat([s, s], 1), lib.zeros_like(s)",
        "lib.stack([s, s * 2], 1), s.unsqueeze(-1), s.type(lib.FloatTensor), s.type().split('.', 1)[1]",
        "(s if lib.__name__ == 'minigrad' else s.to_dense()) @ x[:, :6].reshape(2, 4, 3)",
        "lib.bmm(x[:, :6].reshape(2, 3, 4).relu().to_sparse(), x[:, :4].reshape(2, 4, 2))",
        "lib.sparse.DoubleTensor(s._indices(), s._values(), s.shape), lib.nn.functional.linear(s, x.t())",
    ],
)
def test_values(expression):
    check_against_torch(call_of(expression), [normal(6), normal(4, 19)], order=0)


def test_the_product_has_second_derivatives():
    def call(lib, values, x):
        s = lib.sparse_coo_tensor(AT, values, (3, 4)) if lib is minigrad else None
        return s @ x if lib is minigrad else x.new_zeros(3, 4).index_put(tuple(torch.tensor(AT)), values, True) @ x

    check_against_torch(call, [normal(6), normal(4, 19)])


def test_a_matrix_too_large_to_be_dense():
    n = 1_000_000
    s = minigrad.sparse_coo_tensor([[0, n - 1], [n - 1, 5]], [2.0, 3.0], (n, n), requires_grad=True)
    minigrad.sparse.mm((s + s.t()).coalesce(), minigrad.ones(n, 1)).sum().backward()
    assert s.grad.values().tolist() == [2, 2]


def test_copies_keep_the_entries():
    s = minigrad.sparse_coo_tensor(AT, normal(6))
    module = minigrad.nn.Module()
    module.register_buffer("s", s * 2)
    module.load_state_dict({"s": s})
    for other in pickle.loads(pickle.dumps(s)), copy.deepcopy(s), module.state_dict()["s"], module.float().s.double():
        assert other.is_sparse
        assert other.to_dense().allclose(s.to_dense())


@pytest.mark.parametrize(
    "misuse",
    [
        lambda s: s.exp(),
        lambda s: s + 1,
        lambda s: s.numpy(),
        lambda s: s.indices(),
        lambda s: minigrad.nn.Parameter(s),
        lambda s: minigrad.ones(3, 4).copy_(s),
        lambda s: minigrad.sparse_coo_tensor(AT, s._values(), (2, 4)),
    ],
)
def test_what_is_not_offered_raises(misuse):
    with pytest.raises(RuntimeError, match=r"sparse|coalesce"):
        misuse(minigrad.sparse_coo_tensor(AT, normal(6)))


def trained_table(lib, optimizer, penalty):
    table = lib.nn.Embedding.from_pretrained(lib.tensor(normal(5, 3)), False, padding_idx=4, sparse=True)
    stepper = getattr(lib.optim, optimizer)(table.parameters(), lr=0.1)
    for step in range(3):
        stepper.zero_grad(set_to_none=step != 1)
        for labels in [[1, 4, 1], [step, 3, 0]]:
            table(lib.tensor([labels])).square().sum().backward()
        assert table.weight.grad.is_sparse or penalty
        if penalty:
            table.weight.sin().sum().backward()
        stepper.step()
    return table.weight, table.weight.grad.to_dense()


@pytest.mark.parametrize(("optimizer", "penalty"), [("SGD", False), ("SGD", True), ("Adagrad", False)])
def test_sparse_gradients_train_an_embedding(optimizer, penalty):
    for ours, theirs in zip(*(trained_table(lib, optimizer, penalty) for lib in (minigrad, torch)), strict=True):
        assert_matches(ours, theirs)


def test_asking_for_the_gradient_leaves_grad_alone():
    table = minigrad.nn.Embedding(3, 1, sparse=True)
    (gradient,) = minigrad.autograd.grad(table(minigrad.tensor([2, 2])).sum(), table.weight)
    assert np.array_equal(gradient.to_dense().numpy(), [[0], [0], [2]])
    assert table.weight.grad is None


def test_a_sparse_gradient_follows_its_module_to_another_dtype():
    table = minigrad.nn.Embedding(3, 1, sparse=True)
    table(minigrad.tensor([2])).sum().backward()
    assert_matches(table.double().weight.grad.to_dense(), np.array([[0.0], [0], [1]]))


def ring(lib):
    return lib.sparse_coo_tensor([[0, 1, 1], [1, 0, 1]], [1.0, 2.0, 3.0], (2, 2)).coalesce()


@twin_test
def test_a_function_takes_saves_and_returns_sparse_tensors(lib):
    class Product(lib.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, None, b)
            return lib.sparse.mm(a, b)

        @staticmethod
        def backward(ctx, g):
            a, _, b = ctx.saved_tensors
            return (g @ b.t() * (a.to_dense() != 0)).to_sparse(), lib.sparse.mm(a.t(), g).to_sparse()

    a, b = ring(lib).requires_grad_(), lib.tensor([[1.0, 2.0], [3.0, 5.0]], requires_grad=True)
    Product.apply(a, b).sin().sum().backward()
    return a.grad.to_dense(), b.grad.to_dense()


@twin_test
def test_a_sparse_leaf_and_its_gradient_change_in_place(lib):
    a = ring(lib).requires_grad_()
    for _ in range(2):
        lib.sparse.mm(a, lib.ones(2, 1)).square().sum().backward()
        with lib.no_grad():
            a.sub_(a.grad.mul_(0.1))
        seen = a.grad.to_dense()
        a.grad.zero_()
    return a.detach().to_dense(), seen, a.grad.to_dense()


@twin_test
def test_a_clone_has_its_own_indices_and_a_cast_acts_on_each_entry(lib):
    a = ring(lib)
    a.clone().indices()[0, 0] = 1
    return a.to_dense(), lib.sparse_coo_tensor([[0, 0]], [0.6, 0.7], (1,)).long().to_dense()


def test_the_engine_never_reads_a_sparse_tensor_as_a_dense_one():
    a, x, func = ring(minigrad), minigrad.ones(2, 2, requires_grad=True), minigrad.func
    (x * 2).backward(a)
    assert x.grad.equal(2 * a.to_dense())
    leaf = a.clone().requires_grad_()
    for call in [
        lambda: func.vmap(lambda row: row.to_dense())(a),
        lambda: func.vmap(lambda scale: a * scale)(x[0]),
        lambda: func.jvp(lambda y: a * y.sum(), (x,), (x,)),
        lambda: func.jvp(minigrad.sin, (x,), (a,)),
        lambda: func.vjp(minigrad.sin, x)[1](a),
        lambda: func.grad(minigrad.sparse.sum)(a),
        lambda: minigrad.autograd.functional.jacobian(lambda y: y.to_dense(), a),
        lambda: x + leaf,  # PyTorch gives the leaf a dense gradient
        lambda: leaf.t() @ x,
        lambda: minigrad.optim.SGD([leaf], 0.1),
    ]:
        with pytest.raises(NotImplementedError, match="sparse"):
            call()


def compressed_call(expression):
    def call(lib, values, x):
        s = lib.sparse_csr_tensor(lib.tensor([0, 2, 2, 5]).int(), lib.tensor([1, 3, 0, 2, 3]).int(), values, (3, 4))
        results = eval(f"[{expression}]", {"lib": lib, "s": s, "x": x, "d": x.t()[:3]})
        return [(str(y.layout).removeprefix("torch."), y.to_dense()) for y in results]

    return call


def test_gradients_of_compressed_matrices():
    check_against_torch(
        compressed_call("s @ x, lib.sparse.mm(s, x), lib.addmm(x[0], s, x)"), [normal(5), normal(4, 19)], order=1
    )


@pytest.mark.parametrize(
    "expression",
    [
        "s.crow_indices(), s.col_indices(), s.values(), s.t(), s.t().ccol_indices(), s.t().row_indices(), s.t() @ d",
        "s * 2, s * s, s.relu(), s.float(), d + s, (s + s).crow_indices(), s.sum(1, keepdim=True), s[2, 3]",
        "s.to_sparse_coo().indices(), s.to_sparse_csc().values(), d.relu().to_sparse_csr().col_indices()",
        "lib.sparse.mm(s, s.t().to_sparse_csr()), d.to_sparse(layout=lib.sparse_csc), d.sparse_mask(s)",
        "lib.sparse.sampled_addmm(s, d, x[:, :4], beta=2, alpha=3), s.clone().mul_(2), x[:, :3] @ s",
        "s.transpose(0, 0), s.transpose(-1, 0), lib.eye(2).to_sparse_csr().transpose(1, -1), s.clone().copy_(s * 2)",
        "(c := s.clone()).values(), c.t(), c.mul_(2)",
        "lib.sparse_csc_tensor([0, 1, 2], [2, 0], [1, 2]), lib.zeros(2, 3).to_sparse_csr().crow_indices()",
    ],
)
def test_compressed_matrices(expression):
    values, x = np.linspace(-1, 2, 5), np.cos(np.arange(24.0)).reshape(4, 6)
    ours, theirs = (compressed_call(expression)(lib, lib.tensor(values), lib.tensor(x)) for lib in (minigrad, torch))
    for (layout, result), (expected_layout, expected) in zip(ours, theirs, strict=True):
        assert layout == expected_layout
        np.testing.assert_allclose(result.numpy(), expected.numpy(), strict=True)


def test_a_compressed_matrix_keeps_its_values_in_place_and_its_layout_in_copies():
    s = minigrad.tensor([[0.0, 1.0], [2.0, 0.0]]).to_sparse_csc()
    copies = copy.deepcopy(s), pickle.loads(pickle.dumps(s))
    s.values().mul_(2)
    assert s.to_dense().tolist() == [[0, 2], [4, 0]]
    assert all(each.layout == minigrad.sparse_csc and each.values().tolist() == [2, 1] for each in copies)
    minigrad.sparse.mm(s.requires_grad_(), minigrad.tensor([[3.0], [5.0]])).sum().backward()
    assert s.grad.values().tolist() == [3, 5]


@pytest.mark.parametrize(
    "arguments",
    [([1, 2], [0], [1.0]), ([0, 2, 1], [0], [1.0]), ([0, 1], [0], [1.0], (2, 2)), ([0, 1], [2], [1.0], (1, 2))],
)
def test_wrong_compressed_indices(arguments):
    with pytest.raises(RuntimeError, match=r"offsets|out of range"):
        minigrad.sparse_csr_tensor(*arguments)


@pytest.mark.parametrize("expression", ["minigrad.ones(1).new_tensor(s)", "s.as_subclass(minigrad.Tensor)"])
def test_the_filler_never_shows(expression):
    with pytest.raises(NotImplementedError, match="to_dense"):
        eval(expression, {"minigrad": minigrad, "s": minigrad.eye(2).to_sparse()})


@twin_test
def test_a_sparse_gradient_can_be_replaced_by_another(lib):
    table = lib.nn.Embedding.from_pretrained(lib.arange(8.0).view(4, 2), freeze=False, sparse=True)
    table(lib.tensor([1, 1, 3])).square().sum().backward()
    table.weight.grad = table.weight.grad.coalesce() * 0.5
    lib.optim.SGD(table.parameters(), 0.1).step()
    weight = lib.ones(2, 2, requires_grad=True)
    weight.grad = lib.eye(2).to_sparse()
    weight.sum().backward()
    return table.weight, table.weight.grad.to_dense(), weight.grad


@pytest.mark.parametrize("kind", ["sparse", "meta", "unsigned"])
def test_values_that_the_engine_cannot_see_never_become_a_dense_tensors(kind):
    value = {
        "sparse": minigrad.eye(2).to_sparse(),
        "meta": minigrad.ones(2, 2, device="meta"),
        "unsigned": minigrad.from_numpy(np.ones((2, 2), "uint16")),
    }[kind]
    x, leaf = minigrad.ones(2, 2), minigrad.ones(2, 2, requires_grad=True)
    leaf.register_hook(lambda g: value)
    uses = [lambda: setattr(x, "data", value), lambda: setattr(x, "grad", value), lambda: minigrad.vmap(abs)(value)]
    for use in uses + [lambda: leaf.exp().backward(value), leaf.sum().backward] * (kind != "sparse"):
        with pytest.raises(RuntimeError):
            use()
    assert x.sum() == 4 and x.grad is None and leaf.grad is None


@pytest.mark.parametrize("layout", ["to_sparse", "to_sparse_csr"])
@pytest.mark.parametrize("call", ["x.storage()", "x.share_memory_()", "x.long().mul_(0.5)", "x.long().div_(2)"])
def test_what_would_read_the_filler_or_drop_fractions_raises(layout, call):
    for lib in (torch, minigrad):
        with pytest.raises(RuntimeError):
            eval(call, {"x": getattr(lib.eye(2), layout)()})
