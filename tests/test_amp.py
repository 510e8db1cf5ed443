"""autocast and GradScaler, beside PyTorch."""

import contextlib
import threading

import pytest
import torch
import torch.utils.checkpoint
from dtype_checks import function_of, ours, theirs

import minigrad
import minigrad.utils.checkpoint

# a is float32, h has 16 bits, and d is float64.
CALLS = """
a @ a; a.mm(h); a[None].bmm(a[None]); F.linear(a, a, a[0]); lib.addmm(a, a, h); a[None].baddbmm(a[None], a[None]); d @ d
lib.einsum('ij,jk', a, a); lib.tensordot(a, a, 1); a[0].dot(a[0]); a.mv(a[0]); F.conv1d(a, a[None]); F.prelu(a, a[0])
F.conv2d(a[None], a[None, None], bias=a[0, :1]); F.scaled_dot_product_attention(a[None], h[None], a[None], a); h.sum()
h.softmax(0); h.exp(); h + a; h * 2; lib.cat([h, a]); F.layer_norm(h, [4], a[0], a[1]); F.group_norm(h, 2, a[0], a[1])
F.batch_norm(h, a[0] * 1, a[1].abs(), a[2], a[3], True); F.cross_entropy(h, i); F.nll_loss(h, i); F.mse_loss(h, h * 2)
F.l1_loss(h, a); F.binary_cross_entropy_with_logits(h, a.sigmoid()); h.prod(); lib.cdist(a, h); lib.fft.rfft(h).abs()
lib.linalg.inv(h); lib.linalg.det(a); F.interpolate(a[None, None], scale_factor=2, mode='bilinear'); F.embedding(i, a)
F.max_pool1d(h, 2); F.cross_entropy(h, a.softmax(1)); F.pad(h, (1, 1), 'reflect'); F.pad(h, (1, 1)); h.trace()
"""


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
@pytest.mark.parametrize("expression", CALLS.strip().replace("\n", "; ").split("; "))
def test_each_op_runs_in_the_dtype_that_pytorch_picks(name, expression):
    a = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
    tensors = {"a": a, "h": a.T.to(getattr(torch, name)), "d": a.double(), "i": torch.tensor([0, 3, 1, 1])}
    with minigrad.autocast("cpu", getattr(minigrad, name)):
        got = function_of(minigrad, expression, tensors)(*map(ours, tensors.values()))
    with torch.autocast("cpu", getattr(torch, name)):
        wanted = function_of(torch, expression, tensors)(*tensors.values())
    torch.testing.assert_close(
        theirs(got), wanted, rtol=0, atol=2 * torch.finfo(tensors["h"].dtype).eps * wanted.abs().max().item()
    )


def test_blocks_nest_decorate_and_belong_to_their_thread():
    x, seen = minigrad.ones(2, 2), []

    def note():
        seen.append(((x @ x).dtype.name, minigrad.is_autocast_enabled("cpu")))

    with minigrad.autocast("cpu"):
        note()
        minigrad.autocast("cpu", enabled=False)(note)()
        minigrad.autocast("cpu", minigrad.half)(note)()
        thread = threading.Thread(target=note)
        thread.start(), thread.join()
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            x @ minigrad.ones(3)
        note()
    note()
    minigrad.set_autocast_enabled("cpu", True), note(), minigrad.set_autocast_enabled("cpu", False), note()
    on, off = ("bfloat16", True), ("float32", False)
    assert seen == [on, off, ("float16", True), off, on, off, on, off]


@pytest.mark.skipif(minigrad.cuda.is_available(), reason="needs a machine without a GPU")
def test_both_are_off_for_a_missing_gpu():
    with pytest.warns(UserWarning, match="no cuda"), minigrad.autocast("cuda"):
        assert (minigrad.ones(1) @ minigrad.ones(1)).dtype is minigrad.float32 and not minigrad.is_autocast_enabled()
    with pytest.warns(UserWarning, match="no cuda"):
        assert minigrad.cuda.amp.GradScaler().get_scale() == 1


def test_a_backward_pass_is_not_autocast():
    x = minigrad.randn(3, 3, requires_grad=True)
    loss = (x @ x).sum()
    (wanted,) = minigrad.autograd.grad(loss, x, retain_graph=True)
    with minigrad.autocast("cpu"):
        loss.backward()
    assert minigrad.equal(x.grad, wanted)


def test_autocast_reaches_inside_transforms():
    x = minigrad.randn(2, 3, 3)
    with minigrad.autocast("cpu"):
        assert minigrad.equal(minigrad.vmap(lambda a: a @ a)(x), x @ x)
        assert minigrad.func.jvp(lambda a: a @ a, (x,), (x,))[1].dtype is minigrad.bfloat16
        assert minigrad.vmap(minigrad.func.grad(lambda a: (a @ a).sum()))(x).dtype is minigrad.float32


@pytest.mark.parametrize("cast_inputs", [None, "float32"])
def test_custom_fwd_and_custom_bwd(cast_inputs):
    def seen_by(lib):
        seen = []

        class Square(lib.autograd.Function):
            @staticmethod
            @lib.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs and getattr(lib, cast_inputs))
            def forward(ctx, x):
                seen.extend([x.dtype, lib.is_autocast_enabled("cpu")])
                return x @ x

            @staticmethod
            @lib.amp.custom_bwd(device_type="cpu")
            def backward(ctx, g):
                seen.extend([g.dtype, (g.float() @ g.float()).dtype])
                return g

        x = lib.ones(2, 2, dtype=lib.half, requires_grad=True)
        with lib.autocast("cpu"):
            y = Square.apply(x)
        y.sum().backward()
        return [str(item).rpartition(".")[2] for item in [*seen, x.grad.dtype]]

    assert seen_by(minigrad) == seen_by(torch)


def test_a_checkpoint_is_run_again_under_the_same_autocast():
    layer, x = minigrad.nn.TransformerEncoderLayer(4, 2, 8, 0), minigrad.randn(3, 2, 4, requires_grad=True)
    with minigrad.autocast("cpu"):
        results = layer(x), minigrad.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)
    assert minigrad.equal(*(minigrad.autograd.grad(y.exp().sum(), x)[0] for y in results))


@pytest.mark.parametrize("layer", ["LSTM(4, 4)", "GRU(4, 4)", "RNN(4, 4)", "TransformerEncoderLayer(4, 2, 8, 0)"])
def test_layers_keep_float32_gradients(layer):
    minigrad.manual_seed(0)
    module, x = eval(f"minigrad.nn.{layer}"), minigrad.randn(5, 3, 4)

    def gradients(context):
        with context:
            y = module(x)
        y = y[0] if isinstance(y, tuple) else y
        return minigrad.cat([g.flatten() for g in minigrad.autograd.grad((y * x.flip(0)).sum(), module.parameters())])

    got, wanted = gradients(minigrad.autocast("cpu")), gradients(contextlib.nullcontext())
    assert got.dtype is minigrad.float32 and 0 < (got - wanted).norm() < 0.02 * wanted.norm()


def test_the_scaler_skips_shrinks_and_grows_as_in_pytorch():
    x, start = torch.randn(2, 8, 8, generator=torch.Generator().manual_seed(0))

    def history(lib, x, start):
        weight = start.clone().requires_grad_()
        optimizer, scaler = lib.optim.SGD([weight], 0.1), lib.amp.GradScaler("cpu", 2.0**20, growth_interval=3)
        for step in range(16):
            optimizer.zero_grad()
            with lib.autocast("cpu", lib.float16):
                loss = lib.nn.functional.mse_loss(x @ weight, x)
            scaler.scale(loss).backward()
            if step % 2:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
            yield loss.item(), scaler.state_dict()

    got, wanted = (
        list(zip(*history(*side), strict=True)) for side in [(minigrad, ours(x), ours(start)), (torch, x, start)]
    )
    assert got[0] == pytest.approx(wanted[0], rel=2e-3) and got[1] == wanted[1]
    assert got[0][0] == got[0][1] > got[0][-1]  # the first step overflowed
    resumed = minigrad.GradScaler("cpu")
    resumed.load_state_dict(wanted[1][-1])
    assert resumed.state_dict() == wanted[1][-1]


def test_the_scaler_refuses_to_unscale_twice_or_in_float16():
    for dtype, error, message in [(minigrad.float32, RuntimeError, "already"), (minigrad.half, ValueError, "float16")]:
        weight, scaler = minigrad.ones(2, dtype=dtype, requires_grad=True), minigrad.GradScaler("cpu", 4)
        optimizer = minigrad.optim.SGD([weight])
        scaler.scale(weight.sum()).backward()
        with pytest.raises(error, match=message):
            scaler.unscale_(optimizer), scaler.unscale_(optimizer)


def test_out_and_ops_in_place_are_not_cast():
    a, out, total = minigrad.full((1, 1), 1.001), minigrad.zeros(1, 1), minigrad.zeros(1, 1)
    with minigrad.autocast("cpu"):
        assert minigrad.mm(a, a, out=out) is out
        total.addmm_(a, a)
    assert out.item() == total.item() == (a @ a).item()


@pytest.mark.parametrize("product", [minigrad.sparse.mm, minigrad.spmm, minigrad.mm, lambda a, b: a @ b])
@pytest.mark.parametrize("dtype", [minigrad.float32, minigrad.bfloat16])
def test_a_sparse_product_is_cast_and_sums_in_float32(product, dtype):
    links, features = minigrad.ones(1, 1024).to_sparse(), minigrad.ones(1024, 1, dtype=dtype, requires_grad=True)
    with minigrad.autocast("cpu"):
        total = product(links, features)
    total.backward()
    assert (total.dtype, total.item(), features.grad.mean().item()) == (minigrad.bfloat16, 1024, 1)


def test_resizing_an_image_is_not_cast():
    image, resize = minigrad.rand(1, 5, 5), minigrad.vision.transforms.Resize(3)
    with minigrad.autocast("cpu"):
        resized = resize(image)
    assert resized.dtype is minigrad.float32 and resized.equal(resize(image))
