"""Indexing, sorting and searching."""

from op_table.rows import CUBE, SPECIAL, TIES, N, Row, X, below, exactly, mask, real, rows

# fmt: off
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
    *(Row(f"a.index_reduce(1, b, c, 'mean', include_self={own})", CUBE, below(3, 6), real(N, 6, 5), integers=True)
      for own in (True, False)),
    Row("a.scatter_reduce(0, b[:, None].expand(6, 2), c, 'mean')", real(4, 3), below(3, 6), real(7, 3), order=0),
    *(Row(f"a[0].scatter_reduce(0, b, a, '{how}'), a.scatter_reduce(0, b[0], a[1], '{how}')",
          real(3), below(1, 3), order=0) for how in ("prod", "mean", "amax")),
    Row("a.scatter_reduce(1, b, a.flip(1), 'prod')", TIES, below(2, 2, 4), order=1),
    Row("a.put(b, a[:2].exp(), True)", real(4, 5), below(20, 10)),
    Row("a.scatter_reduce(1, b, a.flip(1), 'amax')", TIES, below(2, 2, 4), smooth=False),
    Row("a.scatter_reduce(0, b, a.flip(0), 'amin'), a.scatter_reduce(0, b, a.flip(0), 'amax')",
        SPECIAL, below(2, 9), order=0),
    Row("a.scatter_reduce(0, b, a.flip(0), 'amax')", exactly(3e38, 3e38, 1.0), below(1, 3), order=1, smooth=False),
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
