"""Products and linear algebra."""

from op_table.rows import CUBE, TIES, N, Row, X, below, invertible, real, rows

# fmt: off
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
    *rows("lib.cdist(a, a, 1.5); F.pdist(a.repeat(2, 1), 1.5)", TIES, smooth=False),
    Row("F.cosine_similarity(a, b)", real(4, 5), below(9, 5)),
    *rows("lib.cdist(a, b); lib.cdist(a, b, 1); lib.cdist(a, b.repeat(5, 1))", CUBE, real(6, 5), order=1),
]
