"""Special functions, and the less common ops of each family."""

from registry import add_op, floats, integers

SHAPE = (127, 515)
SPECIAL = "erfc erfcx gammaln digamma sinc i0 i0e i1 i1e ndtr log_ndtr entr"
OF_ONE = [
    *(f"lib.special.{name}(a)" for name in SPECIAL.split()),
    *["a.asinh()", "(a + 1).acosh()", "a.tanh().atanh()", "a.tanh().erfinv()", "lib.special.ndtri(a.tanh())"],
    *["a.polygamma(1)", "a.polygamma(2)", "a.mvlgamma(1)", "a.float_power(1.7)"],
    *["a.logcumsumexp(1)", "a.tanh().cumprod(1)", "a.cummax(1).values", "a.cummin(0).values", "a.msort()"],
    *[
        "a.nanmedian(1).values",
        "a.nanquantile(0.3, 1)",
        "a.cov()",
        "a.corrcoef()",
        "a.inner(a)",
        "a.sum_to_size(1, 515)",
    ],
    *["lib.trapezoid(a)", "lib.cumulative_trapezoid(a)", "lib.gradient(a)[1]", "lib.dstack([a, a])", "a.hsplit(5)[0]"],
    *["a[0].addmv(a.t(), a[:, 0])", "a.addr(a[:, 0], a[0])", "a[0].diagflat()", "lib.linalg.vander(a[0], N=8)"],
    *["a[:, :127].addbmm(a.view(5, 127, 103), a.view(5, 103, 127))", "lib.linalg.multi_dot([a, a.t(), a, a[0]])"],
    *["a.select_scatter(a[0], 0, 3)", "a.slice_scatter(a[:9], 0, 3, 12)", "a.diagonal_scatter(a[:, 0])"],
    *["lib.combinations(a[0])", "lib.linalg.vecdot(a, a)"],
]
OF_TWO = ["a.copysign(b)", "a.fmax(b)", "a.logaddexp(b)", "a.logaddexp2(b)", "a.xlogy(b)", "lib.special.xlog1py(a, b)"]
WITHOUT_GRADIENT = [
    *[
        "a.signbit()",
        "a.isposinf()",
        "a.nextafter(a)",
        "a.heaviside(a)",
        "a.ldexp(a)",
        "a.aminmax(dim=1)",
        "a.histc(50)",
    ],
    *["a.histogram(50)", "lib.poisson(a)", "a.cauchy_()", "a.geometric_(0.3)", "a.log_normal_()", "lib.exp(a, out=a)"],
    *["lib.hann_window(4096)", "lib.svd_lowrank(a)", "lib.special.zeta(2, a)"],
]
OF_INTEGERS = ["a.gcd(b)", "a.lcm(b)", "a << 3", "a >> b", "lib.unravel_index(a, (10, 10, 10))"]

x = floats(*SHAPE, positive=True)
for expression in OF_ONE + WITHOUT_GRADIENT:
    add_op(f"rare {expression}", expression, x, backward=expression in OF_ONE)
for expression in OF_TWO:
    add_op(f"rare {expression}", expression, floats(*SHAPE), x)
for expression in OF_INTEGERS:
    add_op(f"rare {expression}", expression, integers(1000, *SHAPE), integers(60, *SHAPE), backward=False)
