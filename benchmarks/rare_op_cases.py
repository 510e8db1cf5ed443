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
    *["lib.special.logit(a, 0.1)", "a.sgn()", "a[0].vdot(a[1])", "a[0].ger(a[1])", "lib.kron(a[:20, :20], a[:9, :30])"],
    *["lib.block_diag(a, a[:9])", "lib.tensordot(a, a, ([1], [1]))", "a.unfold(1, 9, 2).std(2)", "lib.fft.fftshift(a)"],
    *["lib.linalg.vector_norm(a, 3, 1)", "lib.linalg.matrix_norm(a, 1)", "lib.linalg.cross(a[:, :3], a[:, 3:6])"],
    *["a.expm1()", "a.log1p()", "a.adjoint()", "a.as_strided((100, 500), (515, 1), 3)", "a.vsplit([9])[1]"],
    *["a.view(127, 5, 103).dsplit([9])[1]", "lib.fft.ifftshift(a)"],
    *["a.median()", "a.kthvalue(9, 0).values", "a.double() ** 0.3"],
]
OF_TWO = [
    "a.fmin(b)",
    "a.hypot(b)",
    "a.copysign(b)",
    "a.fmax(b)",
    "a.logaddexp(b)",
    "a.logaddexp2(b)",
    "a.xlogy(b)",
    "lib.special.xlog1py(a, b)",
]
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
    *["lib.hann_window(4096)", "lib.svd_lowrank(a)", "lib.special.zeta(2, a)", "lib.special.gammainc(a, a * 2)"],
    *["a.isneginf()", "lib.hamming_window(4096)", "lib.pca_lowrank(a)", "lib.vander(a[0], 8)", "a.char()", "a.short()"],
    *["lib.fft.fftfreq(4096)", "lib.fft.rfftfreq(4096)", "lib.special.gammaincc(a * 50, a.flip(0) * 50)"],
    *["lib.nn.init.sparse_(a, 0.5)", "lib.nn.init.dirac_(a.view(127, 103, 5))", "a[:9].clone().apply_(abs)"],
]
OF_INTEGERS = [
    "a.char() + b.char()",
    "a.short() * b.short()",
    "a.gcd(b)",
    "a.lcm(b)",
    "a << 3",
    "a >> b",
    "lib.unravel_index(a, (10, 10, 10))",
]

x = floats(*SHAPE, positive=True)
for expression in OF_ONE + WITHOUT_GRADIENT:
    add_op(f"rare {expression}", expression, x, backward=expression in OF_ONE)
for expression in OF_TWO:
    add_op(f"rare {expression}", expression, floats(*SHAPE), x)
for expression in OF_INTEGERS:
    add_op(f"rare {expression}", expression, integers(1000, *SHAPE), integers(60, *SHAPE), backward=False)
for reduction in ["sum", "mean", "amax", "prod"]:
    expression = f"lib.zeros(50, 515).scatter_reduce(0, b[:, None].expand_as(a), a, {reduction!r}, include_self=False)"
    add_op(f"rare scatter_reduce {reduction}", expression, x, integers(50, 127))
    if reduction != "sum":
        expression = f"a.scatter_reduce(1, b, a, {reduction!r})"
        add_op(f"rare scatter_reduce {reduction} by element", expression, x, integers(515, *SHAPE))
