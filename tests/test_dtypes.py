"""float16, bfloat16, int8 and int16: casts, promotion, exchange, ops and optimizers, beside PyTorch."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from dtype_checks import assert_equal, derivatives, ours, theirs

import minigrad
from minigrad._types import DTYPES

SIXTEEN = ["float16", "bfloat16"]


@pytest.mark.parametrize("name", SIXTEEN)
@pytest.mark.parametrize("step", [1, 3])  # strided rows pass by the processor's own instructions
def test_every_16_bit_float_widens_exactly_and_every_tie_rounds_to_even(name, step):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(getattr(torch, name))
    assert_equal(ours(every.repeat_interleave(step))[::step].float(), every.float())
    ties = ((every[:-1].double() + every[1:].double()) / 2).float()
    values = torch.cat([ties, ties.nextafter(ties * 2), ties.nextafter(ties / 2), torch.tensor([65520, 1e30, 3.4e38])])
    assert_equal(ours(values.repeat_interleave(step))[::step].to(DTYPES[name]), values.to(every.dtype))


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_every_pair_of_dtypes_casts_and_promotes_as_in_pytorch():
    values = torch.tensor([0, 1, 2.75, 100, 37.2] * 5)
    for a, b in itertools.product(DTYPES, repeat=2):
        first, second = getattr(torch, a), getattr(torch, b)
        assert_equal(ours(values.to(first)).to(DTYPES[b]), values.to(first).to(second))
        assert str(torch.promote_types(first, second)) == f"torch.{minigrad.promote_types(DTYPES[a], DTYPES[b]).name}"
        assert minigrad.can_cast(DTYPES[a], DTYPES[b]) == torch.can_cast(first, second)
        x, y = values.to(first), values[1].to(second)
        if (wanted := torch.result_type(x, y)) not in (torch.complex32, getattr(torch, "bcomplex32", None)):
            assert f"torch.{minigrad.result_type(ours(x), ours(y)).name}" == str(wanted)


@pytest.mark.parametrize("name", [name for name in DTYPES if name != "bool"])
def test_limits_printing_and_copies(name):
    info, fields = ("iinfo", "") if "int" in name else ("finfo", "eps tiny smallest_normal resolution")
    for field in f"bits min max {fields}".split():
        wanted = getattr(getattr(torch, info)(getattr(torch, name)), field)
        assert getattr(getattr(minigrad, info)(DTYPES[name]), field) == pytest.approx(wanted, rel=1e-12, abs=0)
    x = (torch.tensor([[0, 1.5, 20], [3, 4, 5]]) * (1 - 2.5j if "complex" in name else 1)).to(getattr(torch, name))
    assert repr(ours(x)).replace("minigrad", "torch") == repr(x)
    assert (ours(x).tolist(), ours(x).itemsize, ours(x).type()[8:]) == (x.tolist(), x.itemsize, x.type()[5:])
    assert_equal(minigrad.tensor(x.tolist(), dtype=DTYPES[name]), x)
    assert_equal(pickle.loads(pickle.dumps(ours(x))), x)
    assert_equal(copy.deepcopy(ours(x)), x)


def test_numpy_shares_memory_but_has_no_bfloat16():
    for name in ["float16", "int8", "int16", "complex64", "complex128"]:
        array = np.zeros(3, name)
        minigrad.from_numpy(array).fill_(2)
        assert array.tolist() == [2, 2, 2] and minigrad.from_numpy(array).numpy().dtype == name
    with pytest.raises(TypeError, match="no bfloat16"):
        minigrad.ones(2).bfloat16().numpy()


def test_view_as_another_dtype():
    x = torch.randn(3, 4)
    for name in ["int32", "int16", "uint8", "int64", "bfloat16"]:
        assert_equal(ours(x)[1:].view(DTYPES[name]), x[1:].view(getattr(torch, name)))
    y = minigrad.ones(2)
    y.view(minigrad.int32).zero_()
    assert y.tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="multiples of 2"):
        minigrad.ones(3).view(minigrad.float64)
    with pytest.raises(RuntimeError, match="stride 1"):
        minigrad.ones(2, 2).t().view(minigrad.int16)


FLOAT_OPS = """
a + b; a * 1e-3 / b.abs().add(1); (a * 1e5).clamp(-1e4, 1e4) * 0 + a.exp(); a.tanh(); F.gelu(a); a.sigmoid(); a**2
lib.where(a > 0.1, a, b); a.maximum(b); a.clone().mul_(b); a @ b.T; F.linear(a, b, b[:, 0]); a.t() @ b[:, ::2]
lib.addmm(a[:, :6], a, b.T, beta=2); x @ x.transpose(2, 3); a.sum(); a.sum(0); x.mean((0, 2)); a.var(1); a.std()
a.norm(); a.amax(1); a.max(0).values; a.cumsum(1); a[:, :3].prod(1); a.softmax(1); a.log_softmax(0); a.logsumexp(1)
a.sort(1).values; a.topk(2).values; a.tril(); a.flip(0); lib.cat([a, b]); a.t().contiguous(); F.pad(a, (1, 2), value=3)
a[i]; a[:, i]; a.gather(1, i[:, None]); a.index_add(0, i, b); a.masked_fill(b > 0, -2); a[b > 0]; F.embedding(i, a)
F.conv2d(x, w, b[0, :4], padding=1); F.conv_transpose2d(x[:, :2], w[:2]); F.max_pool2d(x, 2); F.avg_pool2d(x, 2)
F.adaptive_avg_pool2d(x, 1); F.layer_norm(a, [8], b[0], b[1]); F.group_norm(x, 1); F.rms_norm(a, [8], b[0], 1e-5)
F.batch_norm(a, None, None, b[0], b[1], True); F.cross_entropy(a, i); F.nll_loss(a, i); F.mse_loss(a, b)
F.scaled_dot_product_attention(x, x * 0.5, x, is_causal=True); F.interpolate(x, scale_factor=2, mode='bilinear')
F.binary_cross_entropy_with_logits(a, b.sigmoid()); lib.einsum('ij,kj->ik', a, b); F.normalize(a)
"""


@pytest.mark.parametrize("name", SIXTEEN)
@pytest.mark.parametrize("expression", FLOAT_OPS.strip().replace("\n", "; ").split("; "))
def test_16_bit_ops_are_within_a_few_roundings_of_float64(name, expression):
    generator, dtype = torch.Generator().manual_seed(1), getattr(torch, name)
    shapes = {"a": (6, 8), "b": (6, 8), "x": (2, 3, 6, 4), "w": (4, 3, 3, 3)}
    floats = {key: torch.randn(shape, generator=generator).to(dtype) for key, shape in shapes.items()}
    indices = {"i": torch.tensor([0, 5, 2, 2, 1, 2])}
    exact = derivatives(torch, expression, {key: x.double() for key, x in floats.items()} | indices, 1)
    for got, wanted in zip(derivatives(minigrad, expression, floats | indices, 1), exact, strict=True):
        assert got.dtype == dtype
        assert (got.double() - wanted).abs().max() <= 4 * torch.finfo(dtype).eps * wanted.abs().max()


INTEGER_OPS = """
a + b; a * b; a * 3; -a; a.abs(); a // 7; a % 7; a / 2; ~a; a & b; a > 5; a == b; a.clamp(-3, 9); a.sum(); a.cumsum(0)
a.amax(0); a.argmin(1); a.sort().values; a @ b.T; a[[0, 0, 2]]; a.triu(); a.index_add(0, lib.tensor([1, 1, 0]), b)
a.nonzero(); a.unique(); a + b.byte(); a.exp(); lib.arange(-5, 100, 9, dtype=a.dtype); a.new_full((2,), -7)
"""


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16], ids=str)
@pytest.mark.parametrize("expression", INTEGER_OPS.strip().replace("\n", "; ").split("; "))
def test_narrow_integers_wrap_as_in_pytorch(dtype, expression):
    a, b = torch.randint(-(2**15), 2**15, (2, 3, 40), generator=torch.Generator().manual_seed(0)).to(dtype)
    torch.testing.assert_close(*(derivatives(lib, expression, {"a": a, "b": b}, 0) for lib in (minigrad, torch)))


@pytest.mark.parametrize("name", SIXTEEN)
def test_totals_are_kept_in_float32(name):
    ones = minigrad.ones(4096, dtype=DTYPES[name])
    first = minigrad.zeros(4096, dtype=minigrad.long)
    assert ones.sum() == ones @ ones == ones.cumsum(0)[-1] == ones[:1].mul(0).index_add(0, first, ones) == 4096
    large = ones * 1024  # whose sum and squares are beyond float16
    assert (large.mean().item(), large[:64].norm().item(), large.view(64, 8, 8).mean((0, 2))[0].item()) == (
        1024,
        8192,
        1024,
    )
    assert large[:64].norm(3) == large[:64].dist(large[:64] * 0, p=3) == 4096  # an op written in Python
    assert minigrad.cat([large, -large]).std(correction=0) == 1024


def test_numbers_meet_16_bit_tensors_as_in_pytorch():
    x = minigrad.tensor([0.1, 2**-12], dtype=minigrad.half, requires_grad=True)
    assert (x == 0.1).tolist() == (x == minigrad.tensor(0.1)).tolist() == [True, False]
    assert (x * 2**20)[1] == 256
    (x * 2**20).backward(minigrad.full((2,), 2**-10).half())
    assert x.grad.tolist() == [1024, 1024]


@pytest.mark.parametrize("name", SIXTEEN)
def test_16_bit_samples_keep_their_range_and_their_mean(name):
    minigrad.manual_seed(0)
    uniform = minigrad.rand(200_000, dtype=DTYPES[name])
    assert uniform.dtype is DTYPES[name] and uniform.min() >= 0 and 0.99 < uniform.max() < 1
    assert minigrad.randn_like(uniform).float().std().item() == pytest.approx(1, abs=0.01)
    assert minigrad.full_like(uniform, 2**-9).bernoulli().float().mean().item() == pytest.approx(2**-9, rel=0.2)
    assert minigrad.nn.functional.dropout(minigrad.ones_like(uniform)).unique().tolist() == [0, 2]


@pytest.mark.parametrize("name", [*SIXTEEN, "complex64"])
@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam"])
def test_optimizers_keep_the_dtype_and_follow_pytorch(name, kind):
    dtype = getattr(torch, name)
    start, *gradients = (torch.rand(4, 3, 5, dtype=dtype, generator=torch.Generator().manual_seed(0)) + 0.5).mT

    def trained(lib, convert):
        weight = convert(start).requires_grad_()
        optimizer = getattr(lib.optim, kind)([weight], lr=0.1, weight_decay=0.1)
        for gradient in gradients:
            weight.grad = convert(gradient)
            optimizer.step()
        assert all(x.dtype == weight.dtype for x in optimizer.state[weight].values() if x.ndim)
        return weight.detach()

    wanted = trained(torch, lambda x: x.to(torch.promote_types(dtype, torch.float64)))
    torch.testing.assert_close(
        theirs(trained(minigrad, ours)), wanted.to(dtype), rtol=0, atol=4 * torch.finfo(dtype).eps
    )


@pytest.mark.parametrize("name", SIXTEEN)
@pytest.mark.parametrize("layer", ["LSTM(4, 4)", "GRU(4, 4)", "TransformerEncoderLayer(4, 2, 8, 0)", "BatchNorm1d(3)"])
def test_layers_run_in_16_bits(name, layer):
    minigrad.manual_seed(0)
    narrow, x = eval(f"minigrad.nn.{layer}").to(DTYPES[name]), minigrad.randn(5, 3, 4, dtype=DTYPES[name])

    def results(module, x):
        y = module(x.requires_grad_())
        y = y[0] if isinstance(y, tuple) else y
        return y, *minigrad.autograd.grad(y, x, x.detach().flip(0)), *[b for b in module.buffers() if b.ndim]

    for wanted, got in zip(results(copy.deepcopy(narrow).double(), x.double()), results(narrow, x), strict=True):
        assert got.dtype is x.dtype
        assert (got - wanted).abs().max() <= 4 * minigrad.finfo(x.dtype).eps * wanted.abs().max()


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("target", ["int8", "uint8", "int16", "int32"])
def test_a_long_run_of_floats_becomes_integers_as_single_ones_do(source, target):
    x = (minigrad.linspace(-9, 9, 600) ** 9).to(getattr(minigrad, source))
    x[300], x[400], x[401] = float("nan"), 2.0**31 + 256, -1e30
    dtype = getattr(minigrad, target)
    for start in 0, 301, 402:
        assert x[start:].to(dtype).tolist() == [value.to(dtype).item() for value in x[start:]]
