// The gradient of x + iy is dL/dx + i dL/dy, so each of the two views is the other's rule, and whatever is composed of
// real ops on the pairs has the right gradient.
#include "ops/complex.h"

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/in_place.h"
#include "ops/products.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

Tensor alias_as(const Tensor& x, const Layout& layout, DType dtype) {
  if (x.is_batched()) refuse_batched_tensor();
  const Tensor out(make_recycled<TensorImpl>(x.impl()->storage, layout, dtype));
  out.impl()->counts_writes = x.impl()->counts_writes;
  out.impl()->epoch = x.impl()->epoch;
  return out;
}

// The pairs, with no history.
Tensor pairs_in(const Tensor& z) {
  Layout layout = z.layout();
  for (int64_t& stride : layout.strides) stride *= 2;
  layout.shape.push_back(2), layout.strides.push_back(1), layout.offset *= 2;
  return alias_as(z, layout, real_type(z.dtype()));
}

// Whether each pair lies where one complex number could.
bool has_whole_pairs(const Tensor& pairs) {
  bool is_whole = pairs.stride(-1) == 1 && pairs.layout().offset % 2 == 0;
  for (int d = 0; d < pairs.ndim() - 1; ++d) is_whole &= pairs.stride(d) % 2 == 0 || pairs.size(d) == 1;
  return is_whole || pairs.numel() == 0;
}

// A view where one is possible, and otherwise a copy.
Tensor as_complex(const Tensor& pairs) {
  return view_as_complex(has_whole_pairs(pairs) ? pairs : pairs.is_contiguous() ? clone(pairs) : contiguous(pairs));
}

void check_parts(const char* op, const Tensor& a, const Tensor& b) {
  check(a.dtype() == b.dtype() && (a.dtype() == DType::float32 || a.dtype() == DType::float64), op,
        ": expected two float32 or two float64 tensors, but got ", a.dtype(), " and ", b.dtype());
}

Tensor from_parts(const Tensor& real, const Tensor& imag) {
  check_parts("complex", real, imag);
  if (real.shape() == imag.shape()) return view_as_complex(stack({real, imag}, -1));
  const Shape shape = broadcast_shapes("complex", real.shape(), imag.shape());
  return from_parts(expand(real, shape), expand(imag, shape));
}

Tensor polar(const Tensor& size, const Tensor& angle) {
  check_parts("polar", size, angle);
  return from_parts(size * cos(angle), size * sin(angle));
}

const Op composed_numbers[] = {
    {from_parts, {"complex(real, imag)", "real + imag * 1j.", "", is_composed | function_only}},
    {polar,
     {"polar(abs, angle)", "The complex numbers with these magnitudes and angles.", "", is_composed | function_only}},
};

}  // namespace

const Op view_as_real_op{view_as_real,
                         {"view_as_real(input)", "A view of complex numbers as pairs, along a new last dimension.",
                          "dx = view_as_complex(g)", is_linear | is_view | function_only | batch::leading}};

Tensor view_as_real(const Tensor& z) {
  if (interceptor) return view_as_real_op.intercept(z);
  check(is_complex(z.dtype()), "view_as_real: expected a complex tensor, but got ", z.dtype());
  const Tensor out = pairs_in(z);
  link_view(out, z);
  if (Recording entry{view_as_real_op, z, out}) entry.rule(0, as_complex);
  return out;
}

const Op view_as_complex_op{
    view_as_complex,
    {"view_as_complex(input)", "A view of the pairs along the last dimension as complex numbers.",
     "dx = view_as_real(g)", is_linear | is_view | function_only | batch::leading}};

Tensor view_as_complex(const Tensor& pairs) {
  // Before `vmap` sees the call, since it would take a batch of two numbers for a pair.
  check(is_floating(pairs.dtype()) && is_native(pairs.dtype()) && pairs.ndim() > 0 && pairs.size(-1) == 2,
        "view_as_complex: expected a float32 or float64 tensor whose last size is 2, but got ", pairs.dtype(), " ",
        pairs.shape());
  if (interceptor) return view_as_complex_op.intercept(pairs);
  check(has_whole_pairs(pairs),
        "view_as_complex: the last stride must be 1 and the others and the offset even, but got ", pairs.strides(),
        " and ", pairs.layout().offset, "; use contiguous() or clone()");
  Layout layout = pairs.layout();
  layout.shape.erase(pairs.ndim() - 1), layout.strides.erase(pairs.ndim() - 1), layout.offset /= 2;
  for (int64_t& stride : layout.strides) stride /= 2;
  const Tensor out = alias_as(pairs, layout, complex_type(pairs.dtype()));
  link_view(out, pairs);
  if (Recording entry{view_as_complex_op, pairs, out}) entry.rule(0, view_as_real);
  return out;
}

Tensor real_part(const Tensor& z) { return is_complex(z.dtype()) ? select(view_as_real(z), -1, 0) : z; }

Tensor imaginary_part(const Tensor& z) {
  check(is_complex(z.dtype()), "imag is not implemented for tensors with non-complex dtypes, such as ", z.dtype());
  return select(view_as_real(z), -1, 1);
}

Tensor conj(const Tensor& z) { return z.defined() && is_complex(z.dtype()) ? conjugate(z) : z; }

// (x + iy) b = x b + y (ib). With the rows of b and ib interleaved, that is one real product of the pairs.
Tensor complex_matmul(const Tensor& a, const Tensor& b) {
  if (b.ndim() == 1) return squeeze(complex_matmul(a, unsqueeze(b, 1)), {-1});
  const int64_t k = b.size(-2), n = b.size(-1);
  const Tensor rows = reshape(view_as_real(cat({b, b * Complex<double>{0, 1}}, -1)),
                              b.shape().with(b.ndim() - 2, 2 * k).with(b.ndim() - 1, 2 * n));
  const Tensor product = matmul(flatten(view_as_real(a), -2, -1), rows);
  Shape pairs = product.shape().with(product.ndim() - 1, n);
  pairs.push_back(2);
  return view_as_complex(view(product, pairs));
}

Tensor complex_prod(const Tensor& z, const Shape& dims) {
  if (dims.empty() || z.ndim() == 0) return complex_prod(flatten(z), {0});
  const int d = wrap_dim("prod", dims[0], z.ndim());
  const int64_t count = z.size(d), half = std::max<int64_t>(ceil_div(count, 2), 1);
  const Tensor ones = full(z.shape().with(d, 2 * half - count), 1, z.dtype(), z.device());
  const Tensors halves = split(cat({z, ones}, d), {half, half}, d);
  return half == 1 ? halves[0] * halves[1] : complex_prod(halves[0] * halves[1], dims);
}

Tensor view_parts_again(const Tensor& base, const Tensor& view) {
  const InterceptorScope unseen(nullptr);
  if (is_complex(base.dtype())) return view_again(view_as_real(base), view);
  return view_as_complex(view_again(base, pairs_in(view)));
}

// The write is followed among the pairs, where the view and its base have one dtype.
void continue_history_of_parts(const Tensor& base, const Tensor& view, const Tensor& result) {
  const InterceptorScope unseen(nullptr);
  const bool is_base_complex = is_complex(base.dtype());
  const Tensor whole = is_base_complex ? view_as_real(base) : base;
  const Tensor part = is_base_complex ? view.alias() : pairs_in(view);
  whole.history().base = nullptr;
  link_view(part, whole);
  continue_history(part, is_base_complex ? result : view_as_real(result));
  if (is_base_complex) set_edge(base, edge_of(view_as_complex(whole)));
}

}  // namespace mg
