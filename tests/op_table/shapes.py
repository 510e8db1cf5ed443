"""Views, copies in another arrangement, and new tensors."""

from op_table.rows import CUBE, N, Row, X, exactly, real, rows

# fmt: off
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
