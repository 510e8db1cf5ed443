"""Reductions, scans and statistics."""

from op_table.rows import CUBE, SPECIAL, TIES, N, Row, below, positive, real, rows, unit

# fmt: off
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
    Row("a.norm(0)", SPECIAL, order=0),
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
