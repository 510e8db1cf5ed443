#include "ops/products.h"

#include "autograd/recording.h"
#include "kernels/products.h"
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "seam/batching.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

using kernels::Matrices;

// x[..., n] as one matrix of all of its rows.
Tensor stacked_rows(const Tensor& x) {
  return x.ndim() == 2 ? x : reshape(x, {x.shape().product(0, x.ndim() - 1), x.size(-1)});
}

// A vector reads the same as one row or as one column.
Matrices matrices_of(const Tensor& x, const Shape& batch = {}) {
  Matrices matrices{x, x.stride(x.ndim() == 1 ? 0 : -2), x.stride(-1)};
  if (x.ndim() > 2) matrices.batch_strides = broadcast_strides(leading(x.shape()), leading(x.strides()), batch);
  return matrices;
}

void check_types(const char* op, const Tensor& a, const Tensor& b) {
  if (a.device() != b.device()) check_same_device(op, {a, b});
  check(a.dtype() == b.dtype(), op, ": expected operands of the same dtype, but got ", a.dtype(), " and ", b.dtype());
  check<NotImplementedError>(a.dtype() != DType::boolean, op, " is not implemented for bool");
}

void check_operands(const char* op, const Tensor& a, const Tensor& b) {
  check(a.ndim() > 0 && b.ndim() > 0, op, ": both operands need at least one dimension, but their shapes are ",
        a.shape(), " and ", b.shape());
  const int64_t depth = b.size(b.ndim() == 1 ? 0 : -2);
  check(a.size(-1) == depth, op, ": shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied (", a.size(-1),
        " is not ", depth, ")");
  check_types(op, a, b);
}

void check_ranks(const char* op, const Tensor& a, int a_rank, const Tensor& b, int b_rank) {
  check(a.ndim() == a_rank && b.ndim() == b_rank, op, ": expected a ", a_rank, "-d and a ", b_rank,
        "-d tensor, but got shapes ", a.shape(), " and ", b.shape());
}

// An operand whose rows `stacked_rows` would copy. It is rare, and so kept out of the way of tiny products.
[[gnu::noinline]] void multiply_scattered_rows(const Tensor& a, Matrices b, int64_t n, const Matrices& addend,
                                               const Tensor& out) {
  const GradMode unrecorded(false);
  const int64_t k = a.size(-1);
  if (!dim_to_halve(a))
    return launch(out.device(),
                  kernels::MatrixProduct{{}, out.numel() / n, n, k, matrices_of(stacked_rows(a)), b, addend, out});
  const Shape batch = leading(a.shape());  // stacking its rows would write out all of their repeats
  b.batch_strides = Shape::filled(batch.size(), 0);
  launch(out.device(), kernels::MatrixProduct{batch, a.size(-2), n, k, matrices_of(a, batch), b, addend, out});
}

// All rows of a[..., k] times one matrix b[k, n], into `out`.
void multiply_rows(const Tensor& a, Matrices&& b, int64_t n, Matrices&& addend, const Tensor& out) {
  if (out.numel() == 0) return;
  if (a.ndim() > 2 && !a.is_contiguous()) return multiply_scattered_rows(a, b, n, addend, out);
  const int64_t k = a.size(-1);
  launch(out.device(), kernels::MatrixProduct{{},
                                              out.numel() / n,
                                              n,
                                              k,
                                              a.ndim() <= 2 ? matrices_of(a) : Matrices{a, k, 1},
                                              std::move(b),
                                              std::move(addend),
                                              out});
}

// The gradient left[..., m, k] right[..., k, n] of an operand whose own batch is `batch`. The dimensions along which it
// was broadcast join k, so that the product sums over them and their separate terms are never stored.
// An operand that is stored transposed gets a gradient that is too, which saves a copy when it is accumulated.
Tensor gradient_of_factor(Tensor left, Tensor right, const Shape& batch, bool is_transposed) {
  const int rank = std::max(left.ndim(), right.ndim());
  for (int d = -rank; d < -2; ++d) {
    const auto size = [d](const Tensor& x) { return -d > x.ndim() ? 1 : x.size(d); };
    const int64_t count = size(left), own = -d - 2 > batch.size() ? 1 : batch[batch.size() + d + 2];
    if (own != 1 || count == 1 || size(right) != count) continue;
    const auto folded = [&](const Tensor& x) {  // [..., count, ..., k, n] to [..., 1, ..., count * k, n]
      Shape order, shape = x.shape().with(x.ndim() + d, 1).with(x.ndim() - 2, count * x.size(-2));
      for (int i = 0; i < x.ndim(); ++i)
        if (i != x.ndim() + d) order.push_back(i);
      order.insert(x.ndim() - 3, d);
      return reshape(permute(x, order), shape);
    };
    left = transposed(folded(transposed(left))), right = folded(right);
  }
  return is_transposed ? transposed(matmul(transposed(right), transposed(left))) : matmul(left, right);
}

bool is_stored_transposed(const Tensor& x) { return x.ndim() >= 2 && x.stride(-2) == 1 && x.stride(-1) > 1; }

// The rules of a b, whose operands are inputs `first` and `first + 1`. `weighted(g)` is the product's gradient.
void add_product_rules(Recording& entry, int first, const Tensor& a, const Tensor& b, auto weighted) {
  const bool a_is_vector = a.ndim() == 1, b_is_vector = b.ndim() == 1;
  const auto as_matrices = [=](const Tensor& g) {  // restores the dimensions that vectors dropped
    const Tensor with_columns = b_is_vector ? unsqueeze(weighted(g), -1) : weighted(g);
    return a_is_vector ? unsqueeze(with_columns, -2) : with_columns;
  };
  const bool is_direct = std::max(a.ndim(), b.ndim()) <= 2 || entry.entry()->op == std::string_view("bmm");
  const auto save = [&](const Tensor& x) { return is_direct ? entry.save(x) : entry.save_view(x); };
  if (entry.needs(first))
    entry.rule(first, [=, b = save(b), batch = leading(a.shape()),
                       is_transposed = is_stored_transposed(a)](const Tensor& g) {
      if (a_is_vector && b_is_vector) return weighted(g) * b;
      return gradient_of_factor(as_matrices(g), b_is_vector ? unsqueeze(b, 0) : transposed(b), batch, is_transposed);
    });
  if (entry.needs(first + 1))
    entry.rule(first + 1, [=, a = save(a), batch = leading(b.shape()), is_shared = b.ndim() <= 2,
                           is_transposed = is_stored_transposed(b)](const Tensor& g) {
      if (a_is_vector && b_is_vector) return weighted(g) * a;
      Tensor left = a_is_vector ? unsqueeze(a, 0) : Tensor(a), right = as_matrices(g);
      if (is_shared) left = stacked_rows(left), right = stacked_rows(right);  // one product then sums over the batch
      const Tensor gradient = gradient_of_factor(transposed(left), right, batch, is_transposed);
      return b_is_vector ? select(gradient, -1, 0) : gradient;
    });
}

constexpr const char* product_formula = "da = g b^T, db = a^T g";
const Op matmul_op{matmul,
                   {"matmul(input, other)", "The matrix product. Operands may be vectors, or batches that broadcast.",
                    product_formula, is_bilinear | casts_down | batch::product}};
const Op mm_op{
    mm,
    {"mm(input, mat2)", "The product of two matrices.", product_formula, is_bilinear | casts_down | batch::product}};
const Op bmm_op{bmm,
                {"bmm(input, mat2)", "The products of two equally long batches of matrices.", product_formula,
                 is_bilinear | casts_down | batch::product}};
const Op mv_op{mv,
               {"mv(input, vec)", "The product of a matrix and a vector.", product_formula,
                is_bilinear | casts_down | batch::product}};
const Op dot_op{dot,
                {"dot(input, tensor)", "The dot product of two vectors.", product_formula,
                 is_bilinear | casts_down | batch::product}};

Tensor product(const Op& declared, const Tensor& a, const Tensor& b) {
  if (interceptor) return declared.intercept(a, b);
  const char* op = declared.name.c_str();
  check_operands(op, a, b);
  if (is_complex(a.dtype())) return complex_matmul(a, b);
  const Shape batch = b.ndim() <= 2 ? leading(a.shape()) : broadcast_shapes(op, leading(a.shape()), leading(b.shape()));
  const int64_t m = a.ndim() == 1 ? 1 : a.size(-2), n = b.ndim() == 1 ? 1 : b.size(-1);
  Shape shape = batch;
  if (a.ndim() > 1) shape.push_back(m);
  if (b.ndim() > 1) shape.push_back(n);

  const Tensor out = empty_as(a, shape);
  // A matrix that `expand` has repeated, as `vmap` does to a variable, is still one matrix.
  const bool repeats_b = b.ndim() > 2 && a.ndim() > 1 && batch == leading(a.shape()) &&
                         leading(without_repeats(b.layout()).shape).product() == 1;
  if (b.ndim() <= 2 || repeats_b)
    multiply_rows(a, repeats_b ? Matrices{b, b.stride(-2), b.stride(-1)} : matrices_of(b), n, {}, out);
  else if (out.numel() > 0)
    launch(out.device(),
           kernels::MatrixProduct{batch, m, n, a.size(-1), matrices_of(a, batch), matrices_of(b, batch), {}, out});
  if (Recording entry{declared, {a, b}, out}) add_product_rules(entry, 0, a, b, [](const Tensor& g) { return g; });
  return out;
}

// a^T b, for matrices that fit. Unless it must be seen as ops, it saves a tiny layer the view and the checks.
Tensor transposed_product(const Tensor& a, const Tensor& b) {
  if (interceptor || grad_enabled) return mm(transposed(a), b);
  Tensor out = empty_as(a, {a.size(1), b.size(1)});
  if (out.numel() > 0)
    launch(out.device(),
           kernels::MatrixProduct{
               {}, a.size(1), b.size(1), a.size(0), {a, a.stride(1), a.stride(0)}, matrices_of(b), {}, out});
  return out;
}

Tensor scaled(const Tensor& x, Scalar factor) { return factor.equals(1) ? x : x * factor; }

}  // namespace

Shape leading(const Shape& dims) {
  Shape batch;
  for (int d = 0; d < dims.size() - 2; ++d) batch.push_back(dims[d]);
  return batch;
}

Tensor matmul(const Tensor& a, const Tensor& b) { return product(matmul_op, a, b); }

Tensor mm(const Tensor& a, const Tensor& b) {
  check_ranks("mm", a, 2, b, 2);
  return product(mm_op, a, b);
}

Tensor bmm(const Tensor& a, const Tensor& b) {
  check_ranks("bmm", a, 3, b, 3);
  check(a.size(0) == b.size(0), "bmm: the batch sizes of shapes ", a.shape(), " and ", b.shape(), " differ");
  return product(bmm_op, a, b);
}

Tensor mv(const Tensor& a, const Tensor& b) {
  check_ranks("mv", a, 2, b, 1);
  return product(mv_op, a, b);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  check_ranks("dot", a, 1, b, 1);
  return product(dot_op, a, b);
}

const Op addmm_op{addmm,
                  {"addmm(input, mat1, mat2, *, beta=1, alpha=1)", "beta * input + alpha * mat1 @ mat2.",
                   "dinput = beta g, da = alpha g b^T, db = alpha a^T g", casts_down | batch::addmm}};

Tensor addmm(const Tensor& addend, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  if (interceptor) return addmm_op.intercept(addend, a, b, beta, alpha);
  check_ranks("addmm", a, 2, b, 2);
  check_operands("addmm", a, b);
  check_types("addmm", addend, a);
  const Shape shape{a.size(0), b.size(1)};
  check(broadcasts_to(addend.shape(), shape), "addmm: the input's shape ", addend.shape(),
        " does not broadcast to the product's, ", shape);
  if (is_complex(a.dtype())) return scaled(mm(a, b), alpha) + (beta.equals(0) ? Operand(0) : scaled(addend, beta));
  if (!is_floating(a.dtype())) {
    beta.check_fits("addmm", a.dtype()), alpha.check_fits("addmm", a.dtype());
    beta = beta.as<int64_t>(), alpha = alpha.as<int64_t>();
  }

  Tensor out;
  const Shape strides = broadcast_strides(addend.shape(), addend.strides(), shape);
  if (is_floating(a.dtype()) && beta.as<double>() == 1 && alpha.as<double>() == 1 && (strides[1] | 1) == 1) {
    out = empty_as(a, shape);
    multiply_rows(a, matrices_of(b), shape[1], {addend, strides[0], strides[1]}, out);
  } else {  // The two terms may cancel, so 16-bit ones are rounded only as a sum.
    const GradMode unrecorded(false);
    const DType wide = is_floating(a.dtype()) ? computed_in(a.dtype()) : a.dtype();
    out = scaled(mm(to(a, wide), to(b, wide)), alpha);
    out = to(beta.as<double>() != 0 ? out + scaled(to(addend, wide), beta) : out, a.dtype());
  }
  if (Recording entry{addmm_op, {addend, a, b}, out, beta, alpha}) {
    if (entry.needs(0)) entry.rule(0, [=](const Tensor& g) { return scaled(g, beta); });
    add_product_rules(entry, 1, a, b, [=](const Tensor& g) { return scaled(g, alpha); });
  }
  return out;
}

const Op linear_op{linear,
                   {"linear(input, weight, bias=None)", "input @ weight.T + bias.", "dx = g W, dW = g^T x, db = sum(g)",
                    is_bilinear | casts_down | package_only | batch::linear}};

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (interceptor) return linear_op.intercept(x, weight, bias);
  check(x.ndim() > 0 && (weight.ndim() == 1 || weight.ndim() == 2),
        "linear: expected an input of at least 1 dimension and a weight of 1 or 2, but got shapes ", x.shape(), " and ",
        weight.shape());
  check(x.size(-1) == weight.size(-1), "linear: an input of shape ", x.shape(), " and a weight of shape ",
        weight.shape(), " cannot be multiplied: the input has ", x.size(-1), " features, but the weight takes ",
        weight.size(-1));
  check_types("linear", x, weight);
  if (bias.defined()) check_types("linear", weight, bias);

  const int64_t n = weight.size(0);
  const bool fuses_bias = bias.defined() && is_floating(x.dtype()) && bias.shape() == Shape{n} && bias.is_contiguous();
  const bool is_plain_product = weight.ndim() == 1 || is_complex(x.dtype());
  if (is_plain_product || (bias.defined() && !fuses_bias)) {
    const Tensor out = is_plain_product ? matmul(x, transpose(weight, 0, -1)) : linear(x, weight);
    if (!bias.defined()) return out;
    check(broadcasts_to(bias.shape(), out.shape()), "linear: the bias's shape ", bias.shape(),
          " does not broadcast to the result's, ", out.shape());
    return out + bias;
  }

  const Tensor out = empty_as(x, x.shape().with(x.ndim() - 1, n));
  multiply_rows(x, {weight, weight.stride(1), weight.stride(0)}, n, {bias, 0, 1}, out);
  if (Recording entry{linear_op, {x, weight, bias}, out}) {
    if (entry.needs(0))
      entry.rule(0, [weight = entry.save_view(weight)](const Tensor& g) { return matmul(g, weight); });
    if (entry.needs(1))
      entry.rule(1, [x = x.ndim() == 2 ? entry.save(x) : entry.save_view(x)](const Tensor& g) {
        return transposed_product(stacked_rows(g), stacked_rows(x));
      });
    if (entry.needs(2)) entry.rule(2, [](const Tensor& g) { return g; });
  }
  return out;
}

const Op product_operators[] = {
    {matmul, {"__matmul__(self, other)", "self @ other.", "", is_composed | method_only}},
    {[](const Tensor& self, const Tensor& other) { return matmul(other, self); },
     {"__rmatmul__(self, other)", "other @ self.", "", is_composed | method_only}},
};

static Tensor cross(const Tensor& x, const Tensor& y, std::optional<int64_t> dim) {
  const Shape shape = x.shape();
  const int first = int(std::find(shape.begin(), shape.end(), 3) - shape.begin());
  const int d = dim ? wrap_dim("cross", *dim, x.ndim()) : first;
  check(x.ndim() == y.ndim() && d < x.ndim() && x.size(d) == 3 && y.size(d) == 3,
        "cross: expected vectors of length 3, but got ", shape, " and ", y.shape());
  const Tensors a = unbind(x, d), b = unbind(y, d);
  return stack({a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]}, d);
}

static Tensor kron(const Tensor& x, const Tensor& y) {
  Shape of_x, of_y, shape;
  for (int d = -std::max(x.ndim(), y.ndim()); d < 0; ++d) {
    const int64_t outer = d >= -x.ndim() ? x.size(d) : 1, inner = d >= -y.ndim() ? y.size(d) : 1;
    shape.push_back(checked_multiply(outer, inner));
    of_x.push_back(outer), of_y.push_back(inner == 1 || outer == 1 ? inner : 1);
    if (inner != 1 && outer != 1) of_x.push_back(1), of_y.push_back(inner);
  }
  Tensor a = reshape(x, of_x), b = reshape(y, of_y);
  // Short rows are slow. Where each operand's last two dimensions serve several blocks, they are spread into long ones.
  if (const int last = of_x.size() - 1; last > 1 && of_x[last] == 1 && of_y[last - 1] == 1 && of_y[last] < 64 &&
                                        x.numel() >= 4 * of_x[last - 1] && y.numel() >= 4 * of_y[last] &&
                                        shape.product() >= 4096) {
    a = contiguous(expand(a, of_x.with(last, of_y[last])));
    b = contiguous(expand(b, of_y.with(last - 1, of_x[last - 1])));
  }
  return reshape(a * b, shape);
}

const Op kron_op{kron,
                 {"kron(input, other)",
                  "The Kronecker product: one copy of `other` for each element of `input`, scaled by that element.", "",
                  is_composed}};

const Op cross_op{cross,
                  {"cross(input, other, dim=None)",
                   "The cross product of the vectors along `dim`, which by default is the first dimension of size 3.",
                   "", is_composed}};

}  // namespace mg
