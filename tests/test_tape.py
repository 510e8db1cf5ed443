"""The engine's contract: order, accumulation, saved tensors, views, hooks and freeing."""

import gc
import weakref

import numpy as np
import pytest
import torch

import minigrad as mg


def leaf(lib, *values):
    return lib.tensor(values, dtype=lib.float64, requires_grad=True)


def write_through_a_view(x, lib):
    y = (x * 1).view(2, 2)
    y.t()[0].mul_(y[1].clone())
    return y


def view_follows_its_base(x, lib):
    base = lib.ones(4, dtype=lib.float64)
    tail = base[1:].expand(2, 3)
    base.mul_(x).add_(x**3)
    return tail * 1


def base_with_gaps(x, lib):
    base = lib.ones(4, 3, dtype=lib.float64)[:, 1].detach()
    base[1:3] = x[:2] * x[2:]
    return base * x


def times_itself_in_place(x, lib):
    y = x + 1
    return y.mul_(y)


def reshaped_in_place(x, lib):
    return (x * x).unsqueeze_(0).mul_(x).squeeze_()


def unused_results(x, lib):
    return x.split([1, 2, 1])[1].exp() * x.unbind()[3]


@pytest.mark.parametrize(
    "program", [write_through_a_view, view_follows_its_base, base_with_gaps, reshaped_in_place, unused_results]
)
def test_three_orders_of_derivatives_match_torch(program):
    def derivatives(lib):
        x = leaf(lib, 0.5, -1.5, 2.0, 0.25)
        value, found = program(x, lib), []
        for _ in range(3):
            found.append(value.tolist())
            (value,) = lib.autograd.grad(value.sin().sum(), x, create_graph=True)
        return [*found, value.tolist()]

    for ours, theirs in zip(derivatives(mg), derivatives(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def test_in_place_op_keeps_the_old_value_for_its_rule():
    x = leaf(mg, 1.0, 2.0)
    times_itself_in_place(x, mg).sum().backward()
    assert x.grad.tolist() == [4.0, 6.0]


def test_overlapping_source_is_read_before_the_write():
    x = mg.arange(5.0)
    x[1:] += x[:-1]
    assert x.tolist() == [0, 1, 3, 5, 7]


def test_overwritten_saved_tensor_names_both_ops():
    y = leaf(mg, 1.0) * 1
    loss = y.sin()
    y.add_(1)
    with pytest.raises(RuntimeError, match=r"saved by sin.*overwritten by add_"):
        loss.backward()


def test_writes_through_data_are_not_counted():
    x = leaf(mg, 2.0)
    loss = x * x
    x.data.mul_(1)
    loss.backward()
    assert x.grad.item() == 4


def test_only_the_needed_operand_is_saved():
    x, constant = leaf(mg, 1.0, 2.0, 3.0), mg.ones(3, dtype=mg.float64)
    assert (x + x).grad_fn.saved_bytes == 0
    assert (x * constant).grad_fn.saved_bytes == 24
    assert (x * x).grad_fn.saved_bytes == 48


def test_second_pass_needs_retain_graph():
    x = leaf(mg, 3.0)
    loss = x * x
    loss.backward(retain_graph=True)
    loss.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        loss.backward()


def test_grad_runs_only_the_entries_that_lead_to_its_inputs():
    x, other, calls = leaf(mg, 1.0), leaf(mg, 2.0), []
    side = other * 3
    side.register_hook(calls.append)
    assert mg.autograd.grad(x * side, x)[0].item() == 6
    assert calls == []
    assert x.grad is None


def test_retained_gradient_follows_an_in_place_op():
    y = leaf(mg, 1.0) * 2
    y.retain_grad()
    y.mul_(5)
    (y * 3).backward()
    assert y.grad.item() == 3


def test_hook_must_keep_the_gradients_shape():
    x = leaf(mg, 1.0, 2.0)
    with x.register_hook(lambda g: g.sum()), pytest.raises(RuntimeError, match="hook"):
        x.sum().backward()
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_graph_reads_as_in_torch():
    x = leaf(mg, 1.0)
    node = (x * x + 1).grad_fn
    product = node.next_functions[0][0]
    assert (node.name(), product.name(), node.next_functions[1]) == ("AddBackward0", "MulBackward0", (None, 0))
    assert product.next_functions[0][0].variable is x


def test_long_chain_runs_and_is_freed():
    y = x = leaf(mg, 1.0)
    for _ in range(200_000):
        y = y * x
    y.backward()
    del y
    assert x.grad.item() == 200_001


def test_cycle_through_a_hook_is_collected():
    class Holder:
        def hook(self, gradient):
            return gradient

    holder = Holder()
    hidden = leaf(mg, 1.0) * 2
    hidden.register_hook(holder.hook)
    holder.loss = hidden * hidden
    alive = weakref.ref(holder)
    del holder, hidden
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.sum("a"), TypeError, "argument 'dim' must be"),
        (lambda x: x.sum(0, dim=0), TypeError, "multiple values"),
        (lambda x: x.narrow(0), TypeError, "missing required argument 'start'"),
        (lambda x: x.exp(base=2), TypeError, "unexpected keyword argument 'base'"),
        (lambda x: x + "a", TypeError, "unsupported operand"),
        (lambda x: x + mg.ones(4), RuntimeError, r"add: shapes \[2, 3\] and \[4\]"),
        (lambda x: x.sum(2), IndexError, r"\[-2, 1\], but got 2"),
        (lambda x: x.view([1] * 8 + [6]), RuntimeError, "at most 8 dimensions"),
    ],
)
def test_bad_calls_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(mg.ones(2, 3))


def test_numpy_spellings():
    assert mg.ones(2, 3).sum(axis=1, keepdims=True).tolist() == [[3], [3]]


@pytest.mark.parametrize("layer", ["relu", "gelu", "batch_norm"])
def test_a_gradient_that_anyone_can_see_is_not_overwritten(layer):
    def seen_gradients(lib):
        options = {"running_mean": None, "running_var": None, "training": True} if layer == "batch_norm" else {}
        x = leaf(lib, [1, -2], [-3, 4], [5, 7])
        weights, seen = x.detach().flip(0), []
        y, z, hooked, kept, watched, direct = (getattr(lib.nn.functional, layer)(x, **options) for _ in range(6))
        hooked.register_hook(seen.append)
        kept.retain_grad()
        watched.grad_fn.register_hook(lambda _, incoming: seen.append(incoming[0]))
        loss = sum((part * weights).sum() for part in [y + z, hooked, kept, watched])
        lib.autograd.backward([loss, direct], [None, weights])
        return [g.numpy() for g in [*seen, kept.grad, weights, x.grad]]

    np.testing.assert_allclose(seen_gradients(mg), seen_gradients(torch), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_transposed_and_reversed_operands_are_copied_whole(dtype):
    array = np.arange(3 * 70 * 45).reshape(3, 70, 45).astype(dtype)
    x, turned = mg.from_numpy(array), array.transpose(0, 2, 1)
    np.testing.assert_array_equal(x.mT.contiguous().numpy(), turned)
    np.testing.assert_array_equal((mg.from_numpy(turned.copy()) + x.mT).numpy(), 2 * turned)
    np.testing.assert_array_equal(x.flip(2).numpy(), array[..., ::-1])


def test_the_result_of_relu6_may_be_overwritten():
    x = leaf(mg, -1, 3, 7)
    y = mg.nn.functional.relu6(x)
    y += 1
    y.sum().backward()
    assert x.grad.tolist() == [0, 1, 0]


def test_writing_to_a_copy_of_a_transposed_tensor_gives_a_contiguous_one():
    x = mg.arange(6.0).view(2, 3).t()
    for y in x.masked_fill(x > 2, 0), x.scatter(1, mg.zeros(3, 1, dtype=mg.int64), 1.0):
        assert y.is_contiguous()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("width", [5, 77, 1500])
def test_a_number_or_a_column_is_repeated_along_long_rows(dtype, width):
    array = (np.arange(40 * width).reshape(40, width) % 101).astype(dtype)
    x, column = mg.from_numpy(array), array[:, :1]
    np.testing.assert_array_equal((mg.from_numpy(column) - x**2 * 3).numpy(), column - array**2 * 3)
    np.testing.assert_array_equal((x > mg.from_numpy(column)).numpy(), array > column)
    np.testing.assert_array_equal(mg.where(x[:, :1] > 50, x, 7).numpy(), np.where(column > 50, array, 7))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_down_long_columns(name):
    array = np.random.default_rng(0).standard_normal((2, 700, 203))
    ours, theirs = (getattr(lib.from_numpy(array), name)(1).numpy() for lib in (mg, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)
