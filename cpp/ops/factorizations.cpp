// Linear systems, determinants and decompositions, for minigrad/ops/solving.py and minigrad/linalg to call. Operands
// have the same batch.
//
// A matrix is factored once, off the tape. The ops that use its factors also take the matrix itself, and their rules
// are the same ops on the same factors, so derivatives of every order share that one factorisation.
#include "kernels/factorizations.h"

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/products.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

// The kernels are the CPU's, so a tensor on a GPU goes through the host.
Tensor on_host(const Tensor& x) { return elements_of(x.device() == Device::cpu ? x : move_to(x.alias(), Device::cpu)); }

// Kernels that can read a matrix either way are given its transpose if that saves a copy.
bool lies_transposed(const Tensor& a) { return a.stride(-1) > a.stride(-2); }
Tensor on_host_as_it_lies(const Tensor& a) { return on_host(lies_transposed(a) ? transposed(detach(a)) : a); }

Tensor empty_on_host(const Tensor& like) { return empty(like.shape(), like.dtype(), Device::cpu); }

// Returns the number of matrices.
int64_t check_matrices(const char* op, const Tensor& a) {
  check(a.dtype() == DType::float32 || a.dtype() == DType::float64, op, ": expected float32 or float64, but got ",
        a.dtype());
  check(a.ndim() >= 2, op, ": expected matrices, but got shape ", a.shape());
  return leading(a.shape()).product();
}

int64_t check_square(const char* op, const Tensor& a) {
  const int64_t count = check_matrices(op, a);
  check(a.size(-1) == a.size(-2), op, ": expected square matrices, but got shape ", a.shape());
  return count;
}

Tensors moved_to(Device device, Tensors results) {
  for (Tensor& result : results) result = move_to(result, device);
  return results;
}

int64_t check_system(const char* op, const Tensor& a, const Tensor& b) {
  const int64_t count = check_square(op, a);
  check_same_float_type(op, {a, b});
  check(b.ndim() == a.ndim() && b.shape().with(b.ndim() - 1, a.size(-1)) == a.shape(), op, ": cannot solve shape ",
        a.shape(), " for shape ", b.shape());
  return count;
}

Shape shape_of_order(const Tensor& a) {
  Shape shape = leading(a.shape());
  shape.push_back(a.size(-1));
  return shape;
}

void check_factors(const char* op, const Tensor& a, const Tensor& lu, const Tensor& order) {
  check_same_float_type(op, {a, lu});
  check(lu.shape() == a.shape() && order.shape() == shape_of_order(a) && order.dtype() == DType::int64, op,
        ": the factors are not those of a matrix of shape ", a.shape());
}

// Python turns this error into LinAlgError.
void check_info(const Tensor& info, const char* problem) {
  const int32_t *first = read_on_host(info, "a factorisation's check").data<int32_t>(), *last = first + info.numel();
  const int32_t* failed = std::find_if(first, last, [](int32_t row) { return row != 0; });
  if (failed == last) return;
  if (info.ndim()) fail<ValueError>("matrix ", failed - first, " of the batch ", problem, *failed);
  fail<ValueError>("the matrix ", problem, *failed);
}

Tensors lu_factor(const Tensor& a, bool checks);
const Op lu_factor_op{
    lu_factor,
    {"lu_factor(A, checks)", "L and U in one matrix, the order of rows, the sign and the first zero pivot.", "",
     casts_up | package_only | batch::matrices}};

Tensors lu_factor(const Tensor& a, bool checks) {
  if (interceptor) return lu_factor_op.intercept<Tensors>(a, checks);
  const int64_t count = check_square("lu_factor", a);
  const Tensor lu = empty_on_host(a), order = empty(shape_of_order(a), DType::int64, Device::cpu);
  const Tensor sign = empty_as(lu, leading(a.shape())), info = empty(sign.shape(), DType::int32, Device::cpu);
  launch(Device::cpu, kernels::LuFactor{count, a.size(-1), on_host(a), lu, order, sign, info});
  if (checks) check_info(info, "is singular: it has no pivot in column ");
  return moved_to(a.device(), {lu, order, sign, info});
}

Tensor lu_solve(const Tensor& a, const Tensor& b, const Tensor& lu, const Tensor& order, bool is_transposed);
const Op lu_solve_op{lu_solve,
                     {"lu_solve(A, B, lu, order, transposed)", "The X with A X = B, given the factors of A.",
                      "dB = A^-T g, dA = -dB y^T", casts_up | package_only | batch::matrices,
                      "torch.linalg.inv(A.mT if transposed else A) @ B"}};

Tensor lu_solve(const Tensor& a, const Tensor& b, const Tensor& lu, const Tensor& order, bool is_transposed) {
  if (interceptor) return lu_solve_op.intercept(a, b, lu, order, is_transposed);
  const int64_t count = check_system("solve", a, b);
  check_factors("solve", a, lu, order);
  Tensor out = empty_on_host(b);
  if (out.numel())
    launch(Device::cpu, kernels::LuSolve{count, b.size(-2), b.size(-1), is_transposed, on_host(lu), on_host(order),
                                         on_host(b), out});
  out = move_to(out, b.device());
  if (Recording entry{lu_solve_op, {a, b, lu, order}, out, is_transposed})
    entry.joint_rule([is_transposed, a = entry.save(a), lu = entry.save(lu), order = entry.save(order),
                      y = entry.needs(0) ? entry.save(out) : Saved()](const Tensors& g, const auto& needed) {
      const Tensor db = lu_solve(a, g[0], lu, order, !is_transposed);
      Tensor da;
      if (needed[0]) da = is_transposed ? matmul(y, transposed(-db)) : matmul(-db, transposed(y));
      return Tensors{da, db, Tensor(), Tensor()};
    });
  return out;
}

Tensor lu_det(const Tensor& a, const Tensor& lu, const Tensor& order, const Tensor& sign, bool takes_log);
const Op lu_det_op{
    lu_det,
    {"lu_det(A, lu, order, sign, log)", "The determinant, or the logarithm of its size, given the factors.",
     "dA = g y A^-T; for the logarithm, dA = g A^-T", casts_up | package_only | batch::matrices,
     "torch.linalg.slogdet(A).logabsdet if log else torch.linalg.det(A)"}};

Tensor lu_det(const Tensor& a, const Tensor& lu, const Tensor& order, const Tensor& sign, bool takes_log) {
  if (interceptor) return lu_det_op.intercept(a, lu, order, sign, takes_log);
  check_square("det", a);
  check_factors("det", a, lu, order);
  const Tensor pivots = abs(diagonal(detach(lu), 0, -2, -1));
  const Tensor out = takes_log ? sum(log(pivots), {-1}) : prod(pivots, {-1}) * detach(sign);
  if (Recording entry{lu_det_op, {a, lu, order, sign}, out, takes_log})
    entry.rule(0, [takes_log, a = entry.save(a), lu = entry.save(lu), order = entry.save(order),
                   y = takes_log ? Saved() : entry.save(out), n = a.size(-1)](const Tensor& g) {
      const Tensor rows = arange(0, 1, n, DType::int64, g.device()), factors = lu;
      const Tensor identity = expand(to(eq(unsqueeze(rows, 1), rows), g.dtype()), factors.shape());
      return unsqueeze(unsqueeze(takes_log ? g : g * y, -1), -1) * lu_solve(a, identity, factors, order, true);
    });
  return out;
}

Tensor substitute(const Tensor& a, const Tensor& b, bool is_upper, bool is_unit);
const Op substitute_op{substitute,
                       {"solve_triangular(A, B, upper, unitriangular)", "The X with A X = B, for one triangle of A.",
                        "dB = A^-T g, dA = the triangle of -dB y^T", casts_up | package_only | batch::matrices,
                        "torch.linalg.solve_triangular(A, B, upper=upper, unitriangular=unitriangular)"}};

Tensor substitute(const Tensor& a, const Tensor& b, bool is_upper, bool is_unit) {
  if (interceptor) return substitute_op.intercept(a, b, is_upper, is_unit);
  const int64_t count = check_system("solve_triangular", a, b);
  Tensor out = empty_on_host(b);
  if (out.numel())
    launch(Device::cpu, kernels::TriangularSolve{count, b.size(-2), b.size(-1), is_upper, is_unit, lies_transposed(a),
                                                 on_host_as_it_lies(a), on_host(b), out});
  out = move_to(out, b.device());
  if (Recording entry{substitute_op, {a, b}, out, is_upper, is_unit})
    entry.joint_rule([is_upper, is_unit, a = entry.save(a), y = entry.needs(0) ? entry.save(out) : Saved()](
                         const Tensors& g, const auto& needed) {
      const Tensor db = substitute(transposed(a), g[0], !is_upper, is_unit);
      if (!needed[0]) return Tensors{Tensor(), db};
      const Tensor da = matmul(-db, transposed(y));
      return Tensors{is_upper ? triu(da, is_unit) : tril(da, -int64_t(is_unit)), db};
    });
  return out;
}

Tensors cholesky(const Tensor& a, bool checks);
const Op cholesky_op{cholesky,
                     {"cholesky_upper(A, checks)", "The upper triangular U with U^T U = A, and where that failed.",
                      "dA = y^-1 S y^-T / 2, where S is the lower triangle of y g^T, mirrored",
                      casts_up | package_only | batch::matrices, "torch.linalg.cholesky_ex(A, upper=True)"}};

Tensors cholesky(const Tensor& a, bool checks) {
  if (interceptor) return cholesky_op.intercept<Tensors>(a, checks);
  const int64_t count = check_square("cholesky", a);
  const Tensor upper = empty_on_host(a), info = empty(leading(a.shape()), DType::int32, Device::cpu);
  launch(Device::cpu, kernels::Cholesky{count, a.size(-1), lies_transposed(a), on_host_as_it_lies(a), upper, info});
  if (checks) check_info(info, "is not positive-definite: neither is its leading block of size ");
  const Tensors results{move_to(upper, a.device()), move_to(info, a.device())};
  if (Recording entry{cholesky_op, {a}, results, checks})
    entry.joint_rule([saved = entry.save(results[0])](const Tensors& g, const auto&) {
      const Tensor y = saved, product = matmul(y, transposed(g[0])) * 0.5;
      const Tensor rows = arange(0, 1, y.size(-1), DType::int64, y.device());
      const Tensor mirrored = where(unsqueeze(rows, 1) >= rows, product, transposed(product));
      return Tensors{substitute(y, transposed(substitute(y, mirrored, true, false)), true, false)};
    });
  return results;
}

// The X with L L^T X = B, or without B the inverse.
Tensor solved_by_factor(int64_t count, const Tensor& lower, const Tensor& b) {
  const Tensor out = empty_on_host(b.defined() ? b : lower);
  if (out.numel())
    launch(Device::cpu, kernels::CholeskySolve{count, out.size(-2), out.size(-1), lies_transposed(lower),
                                               on_host_as_it_lies(lower), b.defined() ? on_host(b) : b, out});
  return move_to(out, lower.device());
}

// As in PyTorch, the next two rules are those of L L^T, and so fill both triangles.
Tensor cholesky_solve(const Tensor& lower, const Tensor& b);
const Op cholesky_solve_op{
    cholesky_solve,
    {"solve_by_cholesky(L, B)", "The X with L L^T X = B.", "dB = (L L^T)^-1 g, dL = -(dB y^T + y dB^T) L",
     casts_up | package_only | batch::matrices, "torch.cholesky_solve(B, L)"}};

Tensor cholesky_solve(const Tensor& lower, const Tensor& b) {
  if (interceptor) return cholesky_solve_op.intercept(lower, b);
  const Tensor out = solved_by_factor(check_system("cholesky_solve", lower, b), lower, b);
  if (Recording entry{cholesky_solve_op, {lower, b}, out})
    entry.joint_rule([lower = entry.save(lower), y = entry.needs(0) ? entry.save(out) : Saved()](const Tensors& g,
                                                                                                 const auto& needed) {
      const Tensor db = cholesky_solve(lower, g[0]);
      if (!needed[0]) return Tensors{Tensor(), db};
      const Tensor da = matmul(-db, transposed(y));
      return Tensors{matmul(da + transposed(da), lower), db};
    });
  return out;
}

Tensor cholesky_inverse(const Tensor& lower);
const Op cholesky_inverse_op{cholesky_inverse,
                             {"invert_by_cholesky(L)", "The inverse of L L^T.", "dL = -y (g + g^T) y L",
                              casts_up | package_only | batch::matrices, "torch.cholesky_inverse(L)"}};

Tensor cholesky_inverse(const Tensor& lower) {
  if (interceptor) return cholesky_inverse_op.intercept(lower);
  const Tensor out = solved_by_factor(check_square("cholesky_inverse", lower), lower, Tensor());
  if (Recording entry{cholesky_inverse_op, {lower}, out})
    entry.rule(0, [lower = entry.save(lower), y = entry.save(out)](const Tensor& g) {
      return matmul(y, matmul(-(g + transposed(g)), matmul(y, lower)));
    });
  return out;
}

// The rest give values only. Their rules are in minigrad/linalg/decompositions.py.

Tensors qr(const Tensor& a, bool is_complete, bool has_q);
const Op qr_op{qr,
               {"householder_qr(A, complete, has_q=True)", "Q and R, or only R.", "", package_only | batch::matrices}};

Tensors qr(const Tensor& a, bool is_complete, bool has_q) {
  if (interceptor) return qr_op.intercept<Tensors>(a, is_complete, has_q);
  const int64_t count = check_matrices("qr", a), m = a.size(-2), n = a.size(-1), k = is_complete ? m : std::min(m, n);
  const Tensor r = empty(a.shape().with(a.ndim() - 2, k), a.dtype(), Device::cpu);
  const Tensor q = has_q ? empty_as(r, a.shape().with(a.ndim() - 1, k)) : Tensor();
  if (count > 0 && m > 0 && k > 0) launch(Device::cpu, kernels::Qr{count, m, n, k, on_host(a), q, r});
  return moved_to(a.device(), has_q ? Tensors{q, r} : Tensors{r});
}

Tensors diagonalize(const Tensor& a, bool is_symmetric, bool has_vectors);
const Op diagonalize_op{diagonalize,
                        {"diagonalize(A, symmetric, vectors)",
                         "The eigenvalues and eigenvectors of square matrices, or the S, U and V of their SVD.", "",
                         package_only | batch::matrices}};

Tensors diagonalize(const Tensor& a, bool is_symmetric, bool has_vectors) {
  if (interceptor) return diagonalize_op.intercept<Tensors>(a, is_symmetric, has_vectors);
  kernels::Diagonalize job{check_square("diagonalize", a), a.size(-1), is_symmetric};
  job.in = on_host(a);
  job.values = empty_as(job.in, shape_of_order(a));
  Tensors results{job.values};
  if (has_vectors) results.push_back(job.left = empty_on_host(a));
  if (has_vectors && !is_symmetric) results.push_back(job.right = empty_on_host(a));
  if (a.numel())
    job.n <= job.largest_small ? launch(Device::cpu, job) : launch(Device::cpu, kernels::DiagonalizeLarge{job});
  return moved_to(a.device(), results);
}

}  // namespace
}  // namespace mg
