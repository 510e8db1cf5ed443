#include "kernels/widening.h"

#include "kernels/indexing.h"
#include "kernels/products.h"
#include "kernels/reductions.h"
#include "tensor/overlap.h"

namespace mg::kernels {
namespace {

void cast(const Tensor& to, const Tensor& from) {
  launch(to.device(), Copy{to.shape(), strided(to, to.shape()), strided(from, to.shape())});
}

}  // namespace

Tensor Widening::widened(const Tensor& narrow, Access access) {
  const DType dtype = narrow.dtype();
  check<NotImplementedError>(!is_complex(dtype), "this op does not support ", dtype,
                             " tensors; apply it to .real and .imag, or to .abs()");
  // Operands that were one stay one.
  auto span = std::ranges::find_if(spans_, [&](const Span& other) { return same_elements(other.narrow, narrow); });
  if (span == spans_.end())
    span = spans_.insert(span, {narrow, empty(narrow.shape(), computed_in(dtype), narrow.device()), false, false});
  if (access != Access::write && !std::exchange(span->is_filled, true)) cast(span->wide, narrow);
  span->is_written |= access != Access::read;
  return span->wide;
}

void Widening::visit(Tensor& x, Access access) {
  if (is_native(x.dtype())) return;
  const int64_t count = x.numel() ? extent(x.layout()) : 0;
  if (access == Access::write && count > x.numel()) access = Access::update;  // the gaps must keep their values
  x = widened(x.alias({{count}, {1}, x.layout().offset}), access).alias({x.shape(), x.strides()});
}

void Widening::visit(Address& x, DType dtype, int64_t count, Access access) {
  if (!x.storage) return;
  const int64_t offset = (static_cast<char*>(x.data) - static_cast<char*>(x.storage->data)) / item_size(dtype);
  x = widened(Tensor(make_recycled<TensorImpl>(x.storage, Layout{{count}, {1}, offset}, dtype)), access);
}

void Widening::write_back() const {
  for (const Span& span : spans_)
    if (span.is_written) cast(span.narrow, span.wide);
}

void MatrixProduct::widen(Widening& widening) {
  const auto widen = [&](Matrices& x, int64_t rows, int64_t columns) {
    int64_t count = 1 + (rows - 1) * x.row_stride + (columns - 1) * x.column_stride;
    for (int d = 0; d < x.batch_strides.size(); ++d) count += (batch[d] - 1) * x.batch_strides[d];
    widening.visit(x, out.dtype(), rows && columns ? count : 0, Access::read);
  };
  widen(a, m, k), widen(b, k, n), widen(addend, m, n);
  widening.write(out);
}

void Put::widen(Widening& widening) {
  const auto widen = [&](Strided& x, int64_t reach_of_index, Access access) {
    widening.visit(x, x.dtype, to.shape.product() ? extent({to.shape, x.strides}) + reach_of_index : 0, access);
    x.dtype = computed_in(x.dtype);
  };
  widen(values, 0, Access::read), widen(to.table, (to.length - 1) * to.step, Access::update);
}

void widen_sum(Widening& widening, Axis& axis, Tensor& in, Tensor& out) {
  if (!is_complex(in.dtype())) return void(widening.read(in).write(out));
  axis.inner *= 2;
  for (Tensor* x : {&in, &out}) {
    const Layout parts{{2 * x->numel()}, {1}, 2 * x->layout().offset};
    *x = Tensor(make_recycled<TensorImpl>(x->impl()->storage, parts, real_type(x->dtype())));
  }
}

}  // namespace mg::kernels
