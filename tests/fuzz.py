"""Calls every public name, and the extension's own, with hostile arguments, to find crashes and hangs.

    python tests/fuzz.py --seconds 1200 [--seed N]
    python tests/fuzz.py --replay CASE

Each case is decided by its number alone, so a finding can be replayed. Cases run in a child process under a memory cap.
"""

import argparse
import contextlib
import importlib
import inspect
import io
import mmap
import os
import random
import resource
import signal
import sys
import time
import warnings

import numpy as np

import minigrad
from minigrad import _C

MODULES = [
    "",
    "._C",
    ".nn",
    ".nn.functional",
    ".nn.init",
    ".nn.utils",
    ".nn.utils.rnn",
    ".autograd",
    ".linalg",
    ".optim",
]
MODULES += [".distributions", ".autograd.functional", ".vision.ops", ".fft", ".special", ".sparse", ".func"]
# These change the process for later cases, or write files.
LEFT_OUT = ("set_", "save", "load", "register_module", "detect_anomaly", "use_deterministic", "share_memory")
LEFT_OUT += ("open_forward_mode", "open_vmap")  # Levels that stay open would pile up, and each doubles the work.
HANG_SECONDS, MEMORY_BYTES = 20, 256 << 20

SMALL = [0, 1, 1, 1, 2, 2, 3, 4, -1, -1, -2]
EXTREME = [7, 64, -9, 2**31 - 1, 2**31, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63), 2**64]
FLOATS = [0.0, 0.5, 0.1, 1.0, -1.0, 1e-300, 1e30, 1e300, float("nan"), float("inf"), -float("inf")]
WORDS = [
    "",
    "mean",
    "none",
    "sum",
    "same",
    "valid",
    "reflect",
    "floor",
    "cpu",
    "cuda",
    "LSTM",
    "tanh",
    "ij,jk",
    "\ud800",
]
DTYPES = sorted({value for value in vars(minigrad).values() if isinstance(value, minigrad.dtype)}, key=str)
TENSOR_WORDS = [
    "self",
    "input",
    "other",
    "x",
    "weight",
    "bias",
    "tensor",
    "target",
    "query",
    "key",
    "value",
    "mask",
    "index",
    "src",
    "source",
    "end",
    "running",
]
INTEGER_WORDS = [
    "dim",
    "size",
    "stride",
    "padding",
    "dilation",
    "groups",
    "length",
    "start",
    "count",
    "num_",
    "features",
    "channels",
    "shape",
    "k",
]


def targets():
    found = {}
    for suffix in MODULES:
        module = importlib.import_module("minigrad" + suffix)
        found |= {f"{suffix}.{name}": value for name, value in vars(module).items() if not name.startswith("_")}
    for name in sorted(set(dir(minigrad.Tensor)) - set(dir(object)) - {"__dict__", "__weakref__"}):
        member = getattr(minigrad.Tensor, name)
        found[f"Tensor.{name}"] = member if callable(member) else getattr(member, "__set__", None)
    return [
        (name, value)
        for name, value in sorted(found.items())
        if callable(value) and "minigrad" in f"{getattr(value, '__module__', None) or 'minigrad'}"
        if not name.rpartition(".")[2].startswith(LEFT_OUT)
    ]


class Case:
    """The arguments of one call. Tensors mostly share a dtype and sizes, so that calls get past the first checks."""

    def __init__(self, number):
        self.random = random.Random(number)
        self.dtype = self.pick(DTYPES + [minigrad.float32, minigrad.float64] * 8)
        self.sizes = [self.pick([0, 1, 1, 2, 2, 3, 3, 4, 9, 17]) for _ in range(2)]
        self.rank = self.pick([0, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5])
        self.tensors = []

    def pick(self, options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def integer(self):
        return self.pick(EXTREME if self.chance(0.2) else SMALL)

    def integers(self):
        return [self.integer() for _ in range(self.pick([0, 1, 2, 2, 2, 3, 4, 9]))]

    def tensor(self, dtype=None):
        if self.tensors and self.chance(0.2):
            return self.viewed(self.pick(self.tensors))
        rank = self.rank if self.chance(0.6) else self.pick([0, 1, 1, 2, 3, 4])
        dtype = self.pick(DTYPES) if self.chance(0.1) else dtype or self.dtype
        x = minigrad.randint(0, 3, [self.pick(self.sizes) for _ in range(rank)]).to(dtype)
        if self.chance(0.25):
            extremes = FLOATS if dtype.is_floating_point else [-1, -(2**63), -(2**31), 2**63 - 1]
            x = minigrad.where(x == 1, minigrad.tensor(self.pick(extremes)).to(dtype), x)
        if dtype.is_floating_point and self.chance(0.5):
            x = x.requires_grad_() if self.chance(0.3) else x.requires_grad_() * 1
        self.tensors.append(self.viewed(x))
        return self.tensors[-1]

    def viewed(self, x):
        views = [
            lambda: x.transpose(0, -1),
            lambda: x[..., ::2],
            lambda: x[1:],
            lambda: x[:1].expand(x.shape),
            lambda: x[:0].reshape(0, 2**40, 2),
        ]
        with contextlib.suppress(IndexError, RuntimeError):
            return self.pick(views[:4] * 6 + views[4:])() if self.chance(0.35) else x
        return x

    def anything(self):
        makers = [self.tensor, self.tensor, self.integer, self.integer, self.integers, lambda: None]
        makers += [lambda options=options: self.pick(options) for options in (FLOATS, WORDS, DTYPES, [True, False])]
        makers += [
            lambda: [self.tensor() for _ in range(self.pick([0, 1, 2, 3]))],
            lambda: tuple(self.anything() for _ in range(self.pick([0, 1, 2]))),
            lambda: slice(*(self.pick([None, self.integer()]) for _ in range(3))),
            lambda: self.pick([..., object(), {}, b"x", np.ones(self.sizes), np.float16(1), len, range(3)]),
            lambda: (kind := self.pick([minigrad.Tensor, minigrad.Generator, minigrad.nn.Linear])).__new__(kind),
        ]
        return self.pick(makers)()

    def argument(self, name, default):
        if name.endswith("_layers"):
            return self.pick(SMALL)  # two billion layers are not refused, just slow to build
        if self.chance(0.12):
            return self.anything()
        if name in ("index", "indices", "target", "mask", "condition") and self.chance(0.7):
            return self.tensor(minigrad.bool if name in ("mask", "condition") else minigrad.int64)
        if name in ("tensors", "params", "parameters", "sequences"):
            return [self.tensor() for _ in range(self.pick([1, 2, 3]))]
        if isinstance(default, bool | float):
            return self.pick(FLOATS if isinstance(default, float) else [True, False])
        if isinstance(default, int) or any(word in name for word in INTEGER_WORDS if len(word) > 1 or word == name):
            return self.integers() if self.chance(0.3) else self.integer()
        return self.tensor() if any(word in name for word in TENSOR_WORDS) else self.anything()

    def arguments(self, function):
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            return [self.tensor(), *(self.anything() for _ in range(self.pick([0, 1, 1, 2])))], {}
        args, kwargs = [], {}
        for p in parameters:
            if p.kind is not p.VAR_KEYWORD and (p.default is p.empty or self.chance(0.35)):
                value = self.argument(p.name, p.default)
                args.append(value) if p.default is p.empty and p.kind is not p.KEYWORD_ONLY else kwargs.update(
                    {p.name: value}
                )
        return args, kwargs


def describe(value):
    if isinstance(value, _C.TensorBase):
        return f"<{value.dtype.name} {list(value.shape)} strides {value.stride()}>"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    return ascii(value) if isinstance(value, int | float | str | slice | None) else type(value).__name__


def under_vmap(call, *tensors):
    return minigrad.vmap(call, randomness="different")(*(minigrad.stack([x, x]) for x in tensors))


def under_jvp(call, *tensors):
    return minigrad.func.jvp(call, tensors, tuple(map(minigrad.ones_like, tensors)))


def under_replay(call, *tensors):
    replayed = minigrad.replay(call)
    return [replayed(*(x.clone() for x in tensors)) for _ in range(4)][-1]


def under_autocast(call, *tensors):
    with minigrad.autocast("cpu"):
        return call(*tensors)


def jacobian_of(call, *tensors):
    return minigrad.func.jacrev(call)(*tensors)


WAYS = [under_vmap, under_vmap, under_jvp, under_replay, under_autocast, jacobian_of]


def call_in_some_way(case, function, args, kwargs):
    """Half of the calls are plain. In the others, a transform gets some of the tensors and closes over the rest."""
    places = [i for i, x in enumerate(args) if isinstance(x, minigrad.Tensor) and case.chance(0.8)]
    if not places or case.chance(0.5):
        return function(*args, **kwargs)

    def call(*tensors):
        given = dict(zip(places, tensors, strict=True))
        return function(*(given.get(i, x) for i, x in enumerate(args)), **kwargs)

    return case.pick(WAYS)(call, *(args[i] for i in places))


def run_case(number, names, verbose=False):
    """Makes one call, then uses and differentiates what it returns. True if the call itself was accepted."""
    name, function = names[number % len(names)]
    case = Case(number)
    minigrad.manual_seed(number)
    minigrad.set_grad_enabled(True)
    args, kwargs = case.arguments(function)
    if verbose:
        print(name, describe(args), {key: describe(value) for key, value in kwargs.items()}, file=sys.stderr)
    try:
        result = call_in_some_way(case, function, args, kwargs)
    except Exception:
        return False
    with contextlib.suppress(Exception):
        if isinstance(result, minigrad.nn.Module):
            result = result(*(case.tensor() for _ in range(case.pick([1, 1, 1, 2, 3]))))
        if isinstance(result, minigrad.optim.Optimizer):
            sum(x.sum() for x in case.tensors).backward()
            result.step()
        for y in result if isinstance(result, tuple) else [result]:
            if isinstance(y, minigrad.Tensor) and y.numel() < 10**6:
                repr(y)
                leaves = [x for x in case.tensors if x.requires_grad]
                first = minigrad.autograd.grad(y.sum(), leaves, None, True, case.chance(0.5), allow_unused=True)
                sum((g * g).sum() for g in first if g is not None).backward()
    return True


def limit_memory():
    with open("/proc/self/statm") as statm:
        in_use = int(statm.read().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MEMORY_BYTES,) * 2)


def fuzz(first, count=sys.maxsize, seconds=float("inf")):
    """Returns the numbers of calls and of accepted calls, and {case: signal} for each crash or hang."""
    names, deadline, findings = targets(), time.monotonic() + seconds, {}
    progress = np.frombuffer(mmap.mmap(-1, 16), np.int64)  # shared with the child: the case, and calls accepted
    progress[0] = first
    while progress[0] - first < count and time.monotonic() < deadline:
        if (child := os.fork()) == 0:
            limit_memory()
            sys.stdout = io.StringIO()
            while progress[0] - first < count and time.monotonic() < deadline:
                signal.alarm(HANG_SECONDS)
                with contextlib.suppress(MemoryError, minigrad.OutOfMemoryError):
                    progress[1] += run_case(int(progress[0]), names)
                progress[0] += 1
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            findings[int(progress[0])] = signal.Signals(-status).name if status < 0 else f"exit {status}"
            progress[0] += 1
    return int(progress[0]) - first, int(progress[1]), findings


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--count", type=int, default=sys.maxsize)
    parser.add_argument("--replay", type=int, metavar="CASE")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names = targets()
    if options.replay is not None:
        limit_memory()
        return print(run_case(options.replay, names, verbose=True))
    calls, accepted, findings = fuzz(options.seed * 10**9, options.count, options.seconds)
    for number, problem in findings.items():
        print(f"case {number}, {names[number % len(names)][0]}: {problem}")
    print(f"{calls} calls to {len(names)} names, {accepted} accepted, {len(findings)} crashes or hangs")
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
