#include "tensor/overlap.h"

namespace mg {

int64_t extent(const Layout& layout) {
  int64_t last = 0;
  for (int d = 0; d < layout.shape.size(); ++d) {
    check(layout.strides[d] >= 0, "negative strides are not supported, but got ", layout.strides);
    last = checked_add(last, checked_multiply(layout.shape[d] - 1, layout.strides[d]));
  }
  return checked_add(last, 1);
}

bool is_dense(const Tensor& x) {
  return x.is_contiguous() || (extent(x.layout()) == x.numel() && !may_overlap_itself(x));
}

bool may_overlap_itself(const Tensor& x) {
  if (x.is_contiguous()) return false;
  // From the smallest stride up, each dimension must step past all that the ones before it reach.
  const Shape order = memory_order(x.strides());
  int64_t reach = 0;
  for (int i = x.ndim() - 1; i >= 0; --i) {
    const int64_t size = x.size(order[i]), stride = x.stride(order[i]);
    if (size > 1 && stride <= reach) return true;
    reach += (size - 1) * stride;
  }
  return false;
}

Layout without_repeats(Layout layout) {
  for (int d = 0; d < layout.shape.size(); ++d)
    if (layout.strides[d] == 0) layout.shape[d] = std::min<int64_t>(layout.shape[d], 1);
  return layout;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  // Addresses, not storages: two tensors may have borrowed the same array.
  const auto begin = [](const Tensor& x) { return reinterpret_cast<uintptr_t>(x.data()); };
  const auto end = [&](const Tensor& x) { return begin(x) + extent(x.layout()) * item_size(x.dtype()); };
  return begin(a) < end(b) && begin(b) < end(a);
}

bool same_elements(const Tensor& a, const Tensor& b) {
  return a.data() == b.data() && a.dtype() == b.dtype() && a.shape() == b.shape() && a.strides() == b.strides();
}

}  // namespace mg
