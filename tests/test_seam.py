"""The registry of ops, the stack of interceptors, and subclasses of Tensor."""

import bdb
import cProfile
import pickle

import pytest
import torch

import minigrad
from minigrad import _C, nn
from minigrad._seam import Interceptor


class Log(Interceptor):
    hears_ops = True

    def __init__(self):
        self.ops, self.scopes = [], []

    def scope(self, scope, proceed):
        self.scopes.append((scope.kind, scope.function.__name__))
        return proceed(scope)

    def before_op(self, op, arguments):
        assert len(arguments) == len(op.parameters)
        self.ops.append(op.name)


def test_every_interceptor_sees_the_calls_of_python_and_of_rules():
    x = minigrad.ones(2, 3, requires_grad=True)
    with Log() as outer, Log() as inner:
        nn.Tanh()(x.narrow(1, 0, 2)).sum().backward()
    x.exp()
    assert outer.ops == inner.ops == ["slice", "tanh", "sum", "reshape", "expand", "tanh_backward", "slice", "copy_"]
    assert outer.scopes == inner.scopes
    assert outer.scopes[:3] == [("bound", "narrow"), ("module", "__call__"), ("bound", "tanh")]


def test_declarations_are_complete():
    ops = _C.Op.all()
    assert [op for op in ops if not op.doc or (op.is_composed and op.formula)] == []
    assert [op for op in ops if (op.is_linear or op.is_bilinear) and not op.formula] == []


def test_ops_written_in_python_behave_as_functions():
    assert pickle.loads(pickle.dumps(nn.functional.gelu)) is nn.functional.gelu
    assert minigrad.ones(2, 3).logsumexp(axis=1, keepdims=True).shape == (2, 1)
    with pytest.raises(TypeError, match="expects a Tensor, not list"):
        minigrad.logsumexp([1.0], 0)


def test_a_tape_is_the_same_under_a_profiler_or_a_debugger():
    class Wrong(minigrad.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, g: g)

    model = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.Softmin(1)))

    def observe():
        with minigrad.study.record() as tape:
            loss = Wrong.apply(model(minigrad.ones(1, 2))).square().sum()
        return [(entry.op, entry.module) for entry in tape], tape.check_against_torch(loss).first_mismatch.op

    class Prompt(bdb.Bdb):  # Python calls no hook while one is running, as it is at a debugger's prompt.
        def user_line(self, frame):
            self.seen = observe()
            self.set_continue()

    (prompt := Prompt()).runcall(lambda: None)
    assert observe() == cProfile.Profile().runcall(observe) == prompt.seen
    assert observe()[0][:2] == [("linear", "0"), ("softmin", "1.0")] and observe()[1] == "Wrong"


@pytest.mark.parametrize("lib", [minigrad, torch], ids=lambda lib: lib.__name__)
class TestSubclasses:
    def test_results_keep_the_class_and_the_history(self, lib):
        Mine = type("Mine", (lib.Tensor,), {})
        leaf = lib.ones(2, 2, requires_grad=True)
        x = leaf.as_subclass(Mine)
        results = [x + 1, 1 - x, x[0], x.T, x.data, x.max(1).values, lib.cat([leaf, x]), lib.nn.functional.gelu(x)]
        assert {type(y) for y in results} == {Mine} and type(lib.nn.Parameter(leaf) * 2) is lib.Tensor
        (x * 3).sum().backward()
        assert leaf.grad.tolist() == [[3, 3], [3, 3]]

    def test_an_override_hears_of_the_public_op_alone(self, lib):
        heard = []

        class Loud(lib.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                heard.append(func)
                return super().__torch_function__(func, types, args, kwargs)

        x = Loud([1.0, 2.0])
        lib.logsumexp(x, 0), x.sin()
        assert heard == [lib.logsumexp, lib.Tensor.sin]

    def test_an_override_hears_of_attributes(self, lib):
        heard = []

        class Boastful(lib.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                heard.append(func)
                return 7 if func == lib.Tensor.ndim.__get__ else super().__torch_function__(func, types, args, kwargs)

        x, grad = Boastful([1.0, 2.0]), lib.ones(2)
        x.grad = grad
        assert (x.shape, x.ndim) == ((2,), 7) and x.grad is grad
        attributes = lib.Tensor.shape, lib.Tensor.ndim, lib.Tensor.grad
        assert heard == [lib.Tensor.grad.__set__, *(attribute.__get__ for attribute in attributes)]

    def test_modes_are_asked_before_subclasses(self, lib):
        class Doubling(lib.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                return 2 * super().__torch_function__(func, types, args, kwargs).as_subclass(lib.Tensor).item()

        class Adding(lib.overrides.TorchFunctionMode):
            def __init__(self, digit):
                self.digit = digit

            def __torch_function__(self, func, types, args=(), kwargs=None):
                return 10 * func(*args, **kwargs or {}) + self.digit

        x = lib.ones(2).as_subclass(Doubling)
        with Adding(1), Adding(2):
            result = x.sum()
        assert result == 412

    def test_operators_are_heard_of_as_methods(self, lib):
        heard = []

        class Loud(lib.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                heard.append(func.__name__)
                if func is not lib.Tensor.__repr__:
                    repr(args)
                return super().__torch_function__(func, types, args, kwargs)

        class Listening(lib.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                heard.append(func.__name__)
                return func(*args, **kwargs or {})

        class Other:
            def __radd__(self, tensor):
                return "asked"

        def names(x):
            heard.clear()
            x + x, 2 * x, x / 2, x % 2, x**2, x @ x, -x, 1 - x, x // 2, x == x, x < 1, 1 & x, x << 1
            x += 1
            return " ".join(name for name in heard if name != "__repr__")

        expected = "add mul div remainder pow matmul neg __rsub__ __floordiv__ __eq__ lt bitwise_and __lshift__ add_"
        plain = lib.tensor([1, 2])
        assert names(plain.clone().as_subclass(Loud)) == expected
        assert repr(plain.view(2, 1).as_subclass(Loud)) == "Loud([[1],\n      [2]])"
        with Listening():
            assert names(plain) == expected
            assert plain + Other() == "asked"

    def test_any_type_may_stand_in_for_a_tensor(self, lib):
        class Symbol:
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                return NotImplemented if func is lib.cos else func.__name__

        assert [lib.sin(Symbol()), lib.stack([Symbol()]), lib.logsumexp(Symbol(), 0)] == ["sin", "stack", "logsumexp"]
        with pytest.raises(TypeError):
            lib.cos(Symbol())

    def test_a_mode_takes_over_every_op(self, lib):
        class SineIsCosine(lib.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                return (lib.cos if func is lib.sin else func)(*args, **kwargs or {})

        with SineIsCosine():
            assert lib.sin(lib.zeros(1)).tolist() == [1]
