"""One row for each tensor-level op. test_ops.py runs every row through every check in op_checks.py.

A row is a Python expression, which also names the test, and a description of each input. In the expression, `lib` is
the library and `a`, `b`, `c` are the inputs. The size N is 3, and also 0 in the check of empty tensors.
"""

from dataclasses import dataclass
from math import inf, nan

import numpy as np
from op_checks import normal

N = "N"


@dataclass(frozen=True)
class Input:
    shape: tuple
    from_normal: object  # turns standard normal samples into the input's values

    def array(self, n, seed):
        return np.asarray(self.from_normal(normal(*(n if size == N else size for size in self.shape), seed=seed)))


def real(*shape):
    return Input(shape, lambda x: 2 * x)


def positive(*shape):
    return Input(shape, lambda x: np.abs(x) + 0.3)


def unit(*shape):
    """Strictly between 0 and 1."""
    return Input(shape, lambda x: 0.5 + 0.45 * np.tanh(x))


def invertible(*shape):
    """Far from singular, but with the large elements off the diagonal, so that elimination swaps rows."""
    return Input(shape, lambda x: x + 5 * np.roll(np.eye(shape[-1]), 1, 0))


def mask(*shape):
    return Input(shape, lambda x: x > 0)


def below(limit, *shape):
    """Integers in [0, limit), with repeats."""
    return Input(shape, lambda x: (np.abs(x) * 1000).astype(np.int64) % limit)


def exactly(*values):
    return Input((), lambda _: np.array(values))


class Row:
    """`integers`: also run on int64 and int32 inputs. `smooth=False`: finite differences do not apply."""

    def __init__(self, expression, *inputs, order=2, integers=False, smooth=True):
        self.expression, self.inputs, self.order, self.integers = expression, inputs, order, integers
        self.smooth = smooth and order > 0
        self.call = eval(f"lambda lib, a=None, b=None, c=None: ({expression})", {"inf": inf, "nan": nan, "put": put})

    def arrays(self, n=3):
        return [x.array(n, seed) for seed, x in enumerate(self.inputs)]


def put(x, key, value):
    """x[key] = value, on a copy."""
    x = x.clone()
    x[key] = value
    return x


def rows(expressions, *inputs, **options):
    """A row for each expression in a list that semicolons separate."""
    return [Row(expression.strip(), *inputs, **options) for expression in expressions.split(";")]


def unary(names, x, **options):
    """The function, and the method that works in place."""
    return [Row(f"lib.{name}(a), a.clone().{name}_()", x, **options) for name in names.split()]


X, CUBE = real(N, 19), real(N, 4, 5)  # 19 fills a vector and leaves a tail
PAIR = (real(N, 1, 19), real(4, 1))  # each broadcasts along the other
SPECIAL = exactly(0.0, -0.0, 1.0, -1.0, 0.5, -2.5, inf, -inf, nan)
TIES = exactly([2.0, 0.0, 2.0, -1.0], [0.0, 0.0, -1.0, -1.0])

# fmt: off
ELEMENTWISE = [
    *unary("neg abs sign square relu floor ceil trunc round", X, integers=True),
    *unary("exp expm1 sin cos tan atan sinh cosh tanh erf sigmoid", X),
    *unary("reciprocal sqrt rsqrt log log1p log2 log10", positive(N, 19)),
    *unary("asin acos", unit(N, 19)),
    *unary("erfc sinc i0 exp2 deg2rad rad2deg frac negative absolute fix", X),
    *unary("erfinv logit", unit(N, 19)),
    *rows("a.atanh(); a.arcsinh()", unit(N, 19)),
    # PyTorch's trigamma has only nine digits, so test_special.py checks ours, and the rules that call it.
    *rows("a.lgamma(), a.clone().lgamma_(); (-a).lgamma(); (a + 1).mvlgamma(3)", positive(N, 19), order=1),
    Row("a.digamma(), a.clone().digamma_()", positive(N, 19), order=0),
    *rows("(a + 1).acosh(); lib.polygamma(2, a), a.polygamma(3)", positive(N, 19)),
    Row("a.copysign(b)", *PAIR, order=1, integers=True),
    *(Row(f"lib.special.{name}(a)", X, integers=True) for name in ["erfcx", "log_ndtr", "i0e", "i1", "i1e"]),
    *rows("lib.special.ndtri(a); lib.special.entr(a); lib.special.zeta(2.5, a); a.logit(0.2)", unit(N, 19)),
    *rows("a.sgn(); lib.real(a), a.conj(), a.conj_physical(), a.resolve_conj(); a.remainder(3); a.adjoint()", X),
    *rows("""a.angle(), a.isreal(), a.is_conj(), a.is_complex(), a.is_floating_point(), a.numel();
          lib.imag(lib.complex(a, a + 1));
          lib.can_cast(a.dtype, lib.int32), lib.promote_types(a.dtype, lib.int64).itemsize;
          lib.zeros(2), lib.ones(2, 1), lib.full((2,), 3), lib.empty(0), lib.tensor([1, 2.5]), lib.rand_like(a).shape
          """, X, order=0),
    *rows("a[0].vdot(a[1]); lib.cosine_similarity(a, a.flip(0))", real(2, 5)),
    *rows("lib.special.ndtr(a); a.positive()", X),
    *rows("a.fmax(b); a.fmin(b); a.float_power(2), lib.float_power(2, b)", *PAIR, integers=True),
    *rows("a.logaddexp2(b); lib.special.xlog1py(a, b.abs()); a.ldexp(b)", *PAIR),
    *rows("""a.signbit(), a.isposinf(), a.isneginf(); a.fmax(a[:, None]), a.fmin(a[:, None]); a.copysign(a[:, None]);
          a.nextafter(a[:, None]); a.heaviside(a[:, None]); lib.special.xlog1py(a, a[:, None]);
          a.cummax(0), a.cummin(0); a.is_same_size(a[1:]), a[2].is_nonzero()""", SPECIAL, order=0),
    *rows("""a.gcd(b), a.lcm(-b); a << b % 9, -a >> b, 3 << b % 9, 999 >> b;
          a.bitwise_left_shift(2), a.clone().bitwise_right_shift_(1)""", below(99, N, 19), below(99, 19), order=0),
    *rows("a.exp2(); a.deg2rad(); a.rad2deg(); a.sin() + a.sigmoid()", X, integers=True),
    *rows("a.frac(); a.round(decimals=1); a.lerp(a * a, 0.3); 2.5 ** a; 3 / a; a.clamp(max=0.5)", X),
    *rows("-a, abs(a), +a; 2 - a, 2 * a, a + 0.5, a / 4; a % 3; a.clamp(-1, 2), a.clip(0)", X, integers=True),
    *rows("a ** 2, a ** 3, a ** 0.5, a ** -1.0, a ** -0.5, a ** 1.7, a ** 0, a ** 1", positive(N, 19)),
    *rows("""a + b; a - b; a * b; a.add(b, alpha=2); lib.sub(a, b, alpha=3); lib.maximum(a, b); a.minimum(b);
          lib.max(a, b); a.min(b); a.clamp_min(b); a.clamp_max(b); a.clamp(b, b + 1); lib.atan2(a, b)""",
          *PAIR, integers=True),
    *rows("a / b; a % b; a.fmod(b); a.div(b, rounding_mode='trunc'); lib.xlogy(a, b)",
          real(N, 1, 19), positive(4, 1), integers=True),
    *rows("a // b, a // 2, a.floor_divide(-b), a.div(b, rounding_mode='floor')",
          X, positive(19), order=0, integers=True),
    *rows("lib.logaddexp(a, b); lib.hypot(a, b); a.dist(b); a.dist(b, 3)", *PAIR),
    Row("a.pow(b)", positive(N, 1, 19), real(4, 1)),
    *rows("lib.lerp(a, b, c); a.addcmul(b, c, value=0.5); lib.addcdiv(a, b, c, value=-2)", *PAIR, positive(19)),
    *rows("""a.clone().add_(b).mul_(b); a.clone().sub_(b, alpha=2).div_(b); a.clone().addcmul_(b, b).addcdiv_(a, b);
          a.clone().lerp_(b, 0.2); a.clone().clamp_(-1, 1); a.clone().copy_(b); a.clone().fill_(b[0]);
          a.clone().zero_(); a.abs().add(1).pow_(b)""", X, positive(19)),
    *rows("lib.where(c, a, b); a.where(c, 0.5); a.masked_fill(c, 2); a.masked_fill(c, b[0, 0])",
          *PAIR, mask(4, 19), integers=True),
    Row("a.clone().masked_fill_(b, -1), a.clone().masked_fill_(~b, c)", X, mask(19), real()),
    *rows("a.nan_to_num(); a.nan_to_num(1, 2, -3); a.clone().nan_to_num_(posinf=7)", SPECIAL, smooth=False),
    *rows("""a.abs(); a.relu(); a.clamp(0, 2), a.clamp_min(0), a.clamp(max=2); a.clamp(a.flip(0));
          a.maximum(a.flip(1)); a.minimum(a.flip(0))""", TIES, smooth=False),
    *rows("""a.isnan(), a.isinf(), a.isfinite(); a.exp(), a.log(), a.sqrt(), a.tanh(), a.sigmoid(), a.erf();
          a.isclose(a.flip(0)[:, None]), a.isclose(a, equal_nan=True); lib.logaddexp(a, a[:, None]);
          lib.xlogy(a, a[:, None]); lib.hypot(a, a[:, None])""", SPECIAL, order=0),
    *rows("""a == b, a != b, a < b, a <= b, a > b, a >= b; a.eq(1), a.ne(1), a.lt(1), a.le(1), a.gt(1), a.ge(1);
          a.logical_and(b), a.logical_or(b), a.logical_xor(b), a.logical_not(); a.isclose(b, 0.2, 0.5);
          a.allclose(a), a.allclose(b), a.equal(a), lib.equal(a, b)""", *PAIR, order=0, integers=True),
    *rows("a & b, a | b, a ^ b, ~a; a.bitwise_and(b), a.bitwise_or(b), a.bitwise_xor(b), a.bitwise_not()",
          below(99, N, 19), below(99, 19), order=0),
    Row("a & b, a | b, a ^ b, ~a, a + b, a * b, a.square()", mask(N, 19), mask(19), order=0),
    Row("a.bool(), a.abs().byte(), a.int(), a.long(), a.float(), a.double(), a.to(a > 0)", X, order=0, integers=True),
]

REDUCTIONS = [
    *rows("""a.sum(), a.sum(0), a.sum((0, -1), True), a.sum(axis=1, keepdims=True); a.prod(2), a.prod(0, True);
          a.cumsum(0), a.cumsum(-1); a.cumprod(1), a.cumprod(0); a.amax(1), a.amin((1, 2), True); a.max(1);
          lib.min(a, -1, True); a.max(axis=2, keepdims=True); a.logsumexp(0), a.logsumexp((1, 2), True);
          a.diff(), a.diff(2, 1, a, a); a.nansum(1)""", CUBE, integers=True),
    *rows("""a.mean(1), a.mean((1, 2), True); a.var(1), a.var((1, 2), False, True); a.std(2), a.std(1, correction=2);
          lib.var_mean(a, 1); lib.std_mean(a, 2, keepdim=True); a.norm(dim=1), a.norm(1, 2), a.norm(3, (1, 2), True);
          a.norm(0.5, 1), a.norm(-2, 1), a.norm(0, 1); a.norm(inf, 1), a.norm(-inf, 2); a.nanmean(1);
          lib.linalg.norm(a, dim=1), lib.linalg.norm(a, 1, (1, 2)), lib.linalg.vector_norm(a, 3, -1);
          lib.linalg.matrix_norm(a), lib.linalg.matrix_norm(a, -inf); a.softmax(1), a.log_softmax(-1)""", CUBE),
    *rows("""a.max(), a.min(), a.mean(), a.prod(); a.var(), a.std(False), a.norm(); a.median(); a.median(1);
          a.kthvalue(2, 0, True); a.quantile(0.3), a.quantile(a.new_tensor([0.1, 1]), 1, True);
          a.quantile(0.4, 0, interpolation='nearest')""", real(4, 6)),
    *rows("a.max(), a.amin(1); a.max(1), a.min(0); a.prod(1), a.cumprod(1); a.median(); a.sort(stable=True)",
          TIES, smooth=False),
    *rows("(a * 0).norm(), (a * 0).norm(3); (a * 0 + 1).std()", real(4), order=1, smooth=False),
    *rows("a.sum(0), a.max(0), a.cumsum(0), a.cumprod(0), a.logsumexp(0), a.norm(); a.sort(), a.topk(1)", real()),
    *rows("""a.argmax(1), a.argmin(2, True); a.count_nonzero(), a.count_nonzero(0);
          (a > 1).any(), (a > 1).any(0), (a > -2).all(), (a > -1).all((0, 1), True), a.abs().byte().all(1)""",
          CUBE, order=0, integers=True),
    *rows("a.max(), a.argmax(), a.median(0), a.nansum(), a.sort(stable=True), a.topk(3).values", SPECIAL, order=0),
    Row("a.quantile(b, 1)", real(4, 6), unit(2)),
    *rows("a.cummax(1), a.cummin(0); a.clone().cumsum_(1), a.clone().cumprod_(2); a.msort()", CUBE),
    *rows("""a.logcumsumexp(1), a.logcumsumexp(-1); lib.trapezoid(a), lib.trapezoid(a, a[..., :1, :].exp(), dim=2);
          lib.cumulative_trapezoid(a, dx=0.3, dim=1); lib.gradient(a, dim=(1, 2), spacing=0.5)""", CUBE),
    Row("lib.gradient(a, spacing=[b.cumsum(0)], dim=1, edge_order=2), lib.trapezoid(a, b)", real(2, 5), positive(5)),
    Row("a.aminmax(), a.aminmax(dim=1, keepdim=True)", real(4, 6), order=0, integers=True),
    *rows("""a.masked_fill(a > 1, nan).nanmedian(); a.masked_fill(a > 1, nan).nanmedian(1);
          a.masked_fill(a > 1, nan).nanquantile(a.new_tensor([0.3, 0.9]), 1); a.corrcoef();
          a.cov(fweights=lib.arange(6), aweights=a[0].detach() * 0 + 2)""", real(4, 6)),
    *rows("""a.histc(5), a.histc(4, -1, 2); a.histogram(5), a.histogram(3, range=(-1.0, 2.0), density=True);
          a.histogram(a.new_tensor([-1, 0, 3]), weight=a * a)""", real(4, 19), order=0),
    Row("a.bincount(), a.bincount(b, 9)", below(5, N), real(N), order=0),
]

SHAPES = [
    *rows("""a.reshape(len(a), 10, 2), a.contiguous().view(len(a), 20); a.flatten(), a.flatten(1), a.ravel();
          a.unflatten(1, (2, -1)); a.unsqueeze(1), a[:, :1].squeeze(1), a[None, :, :1].squeeze();
          a.clone().unsqueeze_(0).squeeze_(0); a.transpose(0, 2), a.swapaxes(1, 2), a.mT, a.permute(2, 0, 1);
          a.movedim(0, -1), a.movedim((2, 0), (0, 1)); a.expand(2, -1, 4, 5), a[:, :1].expand_as(a);
          a.broadcast_to((2, *a.shape)), lib.broadcast_tensors(a, a[:, :1]); a.narrow(2, 1, 3), a.select(1, -1);
          a.unfold(2, 3, 2); a.unfold(1, 2, 1); a.asinh(); a.contiguous().as_strided((2, 0), (1, 1));
          a.split(3, 2), lib.split(a, [1, 0, 3], 1); a.chunk(2, 2), a.chunk(2); a.unbind(1), list(a);
          a.tensor_split(3, 2), a.tensor_split([1, 3, 2], 1); a.flip(0, 2), a.fliplr(), a.flipud();
          a.rot90(), a.rot90(2, (1, 2)), a.rot90(-1, (2, 0)); a.roll(7), a.roll((1, -2), (0, 2));
          a.repeat(2, 1, 3), a.repeat(2, 1, 1, 1), a.repeat(1, 0, 1); a.tile((2,)), lib.tile(a, (2, 1, 2, 1));
          a.repeat_interleave(2), a.repeat_interleave(3, 1); a.diagonal(1, 1, 2); a.tril(), a.tril(-1), a.triu(2);
          a.clone().tril_(1), a.clone().triu_(); a.diag_embed(), a.diag_embed(-1, 0, 2);
          a.clone(), a.contiguous(), a.reshape_as(a.mT), a.contiguous().view_as(a.mT)""", CUBE, integers=True),
    *rows("a.t(), a.T; a.diag(), a.diag(2), a.diag(-1); a.trace(); a.clone().fill_diagonal_(2)", X, integers=True),
    *rows("a.diag(), a.diag(-2); a.outer(b); lib.meshgrid(a, b, indexing='ij'), lib.meshgrid([a, b], indexing='xy')",
          real(N), real(4), integers=True),
    *rows("""lib.cat([a, b, a]), lib.concat((a, b), -1); lib.stack([a, b], 1); lib.hstack([a, b]), lib.vstack([a, b]);
          lib.column_stack([a, b[:, 0]]), lib.atleast_2d(a[:, 0]), lib.atleast_1d(a.sum())""", X, X, integers=True),
    *rows("""lib.dstack([a, a]), lib.atleast_3d(a[:, 0], a[:, 0, 0]); a.hsplit(2), a.vsplit([1]), a.dsplit([1, 3]);
          a.sum_to_size(4, 1); a.split_with_sizes([1, 3], 1), a.narrow_copy(1, 1, 2); a[:, 0, :2].diagflat(1);
          a.select_scatter(a[:, 0] * 2, 1, 2); a.slice_scatter(a[..., :2] * 2, 2, 1, None, 2);
          a.diagonal_scatter(a[:, 0, :4] * 2, 1, 1, 2)""", CUBE, integers=True),
    *rows("lib.combinations(a), lib.combinations(a, 3, True); lib.linalg.vander(a, N=3)", real(4), integers=True),
    *rows("""lib.vander(a), lib.vander(a, 2, True); lib.tril_indices(3, 4, -1), lib.triu_indices(4, 3, 1);
          lib.unravel_index(lib.arange(24), (2, 3, 4)); lib.asarray(a), lib.asarray([1, 2.5], dtype=a.dtype);
          lib.frombuffer(bytearray(range(12)), dtype=lib.int32, offset=4); lib.empty_strided((2, 3), (1, 4)).stride();
          lib.hann_window(7), lib.hamming_window(6, False), lib.blackman_window(5), lib.bartlett_window(4);
          lib.kaiser_window(6, dtype=a.dtype); a.clone().apply_(abs), a.new_empty(0).set_(a);
          a.new_empty(0).set_(a.clone().untyped_storage(), 1, (3,));
          lib.eye(2, 3), lib.arange(1, 2, 0.3), lib.linspace(0, 1, 4), lib.logspace(0, 1, 3), lib.as_tensor([1, 2])""",
          real(4), order=0),
    Row("a.repeat_interleave(b, 1), lib.repeat_interleave(b)", CUBE, exactly(2, 0, 1, 3)),
    Row("a.detach() * a, a.data * a", X, smooth=False),
    *rows("""lib.zeros_like(a), lib.ones_like(a, dtype=lib.uint8), lib.full_like(a, 3), lib.empty_like(a).shape;
          a.new_zeros(2, 3), a.new_ones((2,)), a.new_full((), 4), a.new_tensor([1, 2]), a.new_empty(0)""",
          X, order=0, integers=True),
]

PRODUCTS = [
    *rows("a @ b; a.mm(b); lib.addmm(b[0], a, b, beta=0.5, alpha=2); a.mv(b[:, 0]); b[0].dot(b[1])", X, real(19, 7)),
    *rows("""a.bmm(b); lib.matmul(a[:, None], b); lib.einsum('bij,bjk->bik', a, b); lib.einsum('bij,cjk', a, b);
          lib.einsum('...j,...jk->k...', a[:, 0], b); lib.einsum('bij,bjk,bil->lk', a, b, a);
          lib.einsum('bij,bjk->ji', a[:, :, :1], b); lib.einsum(a, [0, 1, 2], b, [0, 2, 3], [3, 0]);
          lib.einsum('bii->bi', a[..., :4]), lib.einsum('bij->j', a); lib.tensordot(a, b, ([0, 2], [0, 1]));
          lib.tensordot(a, b.sum(0), 1)""", CUBE, real(N, 5, 6)),
    *rows("""lib.baddbmm(b[:, :1], a, b, beta=0.5, alpha=2);
          lib.kron(a.contiguous(), b[..., 0].contiguous())""", CUBE, real(N, 5, 6)),
    *rows("a.cross(b, -1); lib.cov(a), lib.cov(b[0], correction=0)", real(4, 3), real(1, 3)),
    *rows("""a.inverse(); a.det(), a.slogdet(), (a @ a.mT).logdet();
          lib.linalg.solve(a, b), lib.linalg.solve(a, b[:, 0]);
          lib.linalg.solve_triangular(a, b, upper=True); lib.linalg.qr(a), lib.linalg.qr(b), lib.linalg.qr(b.mT);
          lib.linalg.cholesky(a @ a.mT), lib.linalg.cholesky(a @ a.mT, upper=True)""", invertible(2, 3, 3), real(3, 2)),
    *rows("""lib.linalg.solve(a, b.mT[None], left=False), lib.linalg.solve(a[:, None], b * a[:, :, :2]);
          lib.linalg.solve_triangular(a, b.mT, upper=False, left=False, unitriangular=True); lib.linalg.inv_ex(a);
          lib.linalg.cholesky_ex(a @ a.mT); b.cholesky_solve(lib.linalg.cholesky(a @ a.mT));
          lib.linalg.cholesky(a @ a.mT).mT.cholesky_inverse(True); a.matrix_power(5), a.matrix_power(-2);
          lib.linalg.lu(a), a.lu(); lib.lu_unpack(*lib.linalg.lu_factor(a)); b.lu_solve(*a.lu());
          b.triangular_solve(a, False, True).solution; (a / 3).matrix_exp();
          a.pinverse(), lib.linalg.pinv(b), lib.linalg.pinv(b.mT);
          lib.linalg.lstsq(b, a[0], driver='gelsd')[:3], lib.linalg.lstsq(b, a[0]);
          lib.linalg.svdvals(a), a.svd().S; lib.linalg.matrix_rank(a);
          lib.linalg.eigvalsh(a + a.mT), lib.linalg.eigh(a + a.mT).eigenvectors.square();
          lib.linalg.svd(b, False).U.square(), lib.linalg.svd(b.mT, False).Vh.square();
          lib.linalg.cond(a); a.norm('nuc', (1, 2)), lib.linalg.matrix_norm(a, -2);
          lib.linalg.multi_dot([b.mT, a[0], a[1], b[:, 0]]); lib.linalg.diagonal(a);
          lib.linalg.vecdot(a, b[:, 0]), lib.linalg.cross(a, a.mT)""", invertible(2, 3, 3), real(3, 2)),
    *rows("""b[0].addbmm(a[..., :4], b, beta=0.5); b[0, 0].addmv(b[1].t(), a[0, 0, :4], alpha=2); a.inner(a[0]);
          b[0].clone().addr_(a[0, :, 0], b[1, 0], beta=3); b[0].clone().addmm_(a[0, :, :4], b[1]);
          a[0, 0].ger(b[0, 0])""", real(2, 4, 5), real(2, 4, 6), integers=True),
    Row("lib.linalg.qr(a.triu()), lib.linalg.qr(a * 0), lib.linalg.qr(a, 'complete'), (a[:2] * 0).det()",
        real(3, 2), order=0),
    Row("lib.linalg.cond(a, 1), lib.linalg.cond(a * 0, 'fro')", invertible(2, 3, 3), order=0),
    Row("lib.block_diag(a, b, a), lib.cartesian_prod(a[0], b), a.renorm(2, 0, 3.0)", real(4, 3), real(2)),
    *rows("lib.cdist(a, b); lib.cdist(a, b, 1); lib.cdist(a, b.repeat(5, 1))", CUBE, real(6, 5), order=1),
]

INDEXING = [
    *rows("""a[:, 1], a[..., -1], a[:, 1:, ::2], a[None, ..., None, 2:99], a[...], a[:, 3:1]; a[:, [0, -1, 0]];
          a[:, b]; a[:, b, b[0]]; a[:, 1, b]; a[..., b.int()]; a[:, c]; a[:, c[:, 0], 1:]; a[a > 0]; a[True], a[False];
          a.permute(1, 0, 2)[b, :, b - 4]; a.permute(1, 0, 2)[b, None, :, [1]]; a[:, b[0, 0]]""",
          CUBE, below(4, 2, 3), mask(4, 5), integers=True),
    *rows("""put(a, (..., 1), 7); put(a, (..., slice(1, 3)), b[:2]); put(a, (..., [4, 0]), b[:2]); put(a, a > 0, 0);
          put(a, a < 0, b[0]); put(a, (..., c), b[1]); put(a, (..., [0, 3], [-1, 2]), b[None, :2]);
          put(a, (..., c), b.expand(4, 5)[c])""", CUBE, real(5), mask(4, 5), integers=True),
    *rows("""a.gather(1, b); lib.gather(a, -1, b); a.scatter(1, b, 2); a.scatter_add(1, b, c);
          a.clone().scatter_add_(2, b, c); a.scatter(2, c.argsort(2), c); a.clone().scatter_(2, b, value=1);
          a.take_along_dim(b[..., :1], 1)""", CUBE, below(4, N, 3, 3), real(N, 3, 3), integers=True),
    *rows("""a.index_select(1, b); a.index_select(-1, b.int()); a.index_add(1, b, c); a.index_fill(2, b, 3);
          a.clone().index_add_(1, b, c, alpha=2); a.index_copy(1, b.new_tensor([2, 0]), c[:, :2]);
          a.movedim(0, 2).index_put((b, b), c[:, :, 0].t(), accumulate=True)""",
          CUBE, below(4, 6), real(N, 6, 5), integers=True),
    *(Row(f"a.scatter_reduce(1, b, c, '{how}'), a.clone().scatter_reduce_(2, b, c, '{how}', include_self=False)",
          CUBE, below(4, N, 3, 3), real(N, 3, 3), integers=True) for how in ("sum", "prod", "mean", "amax", "amin")),
    Row("a.index_reduce(1, b, c, 'prod'), a.index_reduce(1, b, c, 'amax')", CUBE, below(4, 6), real(N, 6, 5)),
    Row("a.put(b, a[:2].exp(), True)", real(4, 5), below(20, 10)),
    Row("a.scatter_reduce(1, b, a.flip(1), 'amax')", TIES, below(2, 2, 4), smooth=False),
    Row("a.scatter_reduce(0, b, a.flip(0), 'amin'), a.scatter_reduce(0, b, a.flip(0), 'amax')",
        SPECIAL, below(2, 9), order=0),
    Row("a.round().mode(), a.round().mode(0, True), a[0, 0].mode()", real(4, 9), order=0, integers=True),
    *rows("a.take(b); a.gather(0, b[:, :5] % 4)", real(4, 5), below(20, N, 7)),
    *rows("a.masked_select(b); a.masked_scatter(b, a.repeat(1, 5, 1))", real(N, 1, 5), mask(4, 5), integers=True),
    *rows("a.sort(stable=True); lib.sort(a, dim=0, descending=True, stable=True)", X, integers=True),
    *rows("a.topk(3); a.topk(2, 1, False); lib.topk(a, 19); a.topk(0)", X),
    *rows("""a.argsort(stable=True); (a > 0).nonzero(), a.nonzero(as_tuple=True), lib.where(a > 1), a.argwhere();
          a.round().unique(), a.round().unique(return_inverse=True, return_counts=True);
          a.round().unique_consecutive(True, True); lib.isin(a.round(), a.new_tensor([2, -1]));
          lib.searchsorted(a.sort().values, a), lib.bucketize(a, a.new_tensor([-1, 0, 2]), right=True)""",
          X, order=0, integers=True),
    Row("a.unique(True, True, True, dim=0), a.unique(dim=1)", below(2, 9, 3), order=0),
]
# fmt: on

TABLE = ELEMENTWISE + REDUCTIONS + SHAPES + PRODUCTS + INDEXING
