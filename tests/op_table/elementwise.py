"""Ops that work on each element alone."""

from op_table.rows import PAIR, SPECIAL, TIES, N, Row, X, below, exactly, mask, positive, real, rows, unary, unit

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
    Row("lib.ldexp(a, b)", exactly(1e-30, 1e30, 0.0, 3.0), exactly(150, -160, 5000, 2), order=0),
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
          a.maximum(a.flip(1)); a.minimum(a.flip(0)); a.fmax(a.flip(1)); a.fmin(a.flip(0));
          F.elu(a, 0.7), F.selu(a), F.celu(a, 2)""", TIES, smooth=False),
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
