#include "ops/memory.h"

#include "ops/copies.h"
#include "ops/views.h"
#include "seam/op.h"

namespace mg {

Tensor in_format(const Tensor& x, const MemoryFormat& format) {
  if (!format || format == "preserve_format") return x;
  if (format == "contiguous_format") return contiguous(x);
  check<ValueError>(format == "channels_last", "unknown memory_format '", *format, "'");
  check(x.ndim() == 4, "channels_last needs a tensor with 4 dimensions, but got shape ", x.shape());
  const Tensor pixels = permute(x, {0, 2, 3, 1});
  return pixels.is_contiguous() ? x : permute(contiguous(pixels), {0, 3, 1, 2});
}

const Op format_ops[] = {
    {[](const Tensor& x, const MemoryFormat& format) { return in_format(clone(x), format); },
     {"clone(input, *, memory_format=None)", "A copy with memory of its own, through which gradients flow.", "",
      is_composed}},
    {[](const Tensor& x, const MemoryFormat& format) { return format ? in_format(x, format) : contiguous(x); },
     {"contiguous(self, *, memory_format=None)", "The tensor in row-major order: itself, or a copy.", "",
      is_composed | method_only}},
    {[](const Tensor& x, const MemoryFormat& format) {
       if (format != "channels_last") return x.is_contiguous();
       return x.ndim() == 4 && permute(detach(x), {0, 2, 3, 1}).is_contiguous();
     },
     {"is_contiguous(self, *, memory_format=None)", "Whether the elements lie in row-major order with no gaps.", "",
      is_composed | method_only}},
};

Tensor reinterpreted(const Tensor& x, DType dtype) {
  check<NotImplementedError>(!any_interceptor(&Interceptor::is_transform),
                             "view: a dtype cannot be given inside vmap or forward mode");
  const int64_t from = item_size(x.dtype()), to = item_size(dtype);
  Layout layout = x.layout();
  if (from != to) {
    check(x.ndim() > 0 && x.stride(-1) == 1, "view: to see ", x.dtype(), " as ", dtype,
          ", the last dimension must have stride 1, but the strides are ", x.strides());
    const auto rescale = [&](int64_t& count) {
      check(count * from % to == 0, "view: to see ", x.dtype(), " as ", dtype,
            ", the last size, the other strides and the offset must be multiples of ", to / from);
      count = count * from / to;
    };
    rescale(layout.shape.back()), rescale(layout.offset);
    for (int d = 0; d < x.ndim() - 1; ++d) rescale(layout.strides[d]);
  }
  const Tensor out(make_recycled<TensorImpl>(x.impl()->storage, layout, dtype));
  check(uintptr_t(out.data()) % item_size(real_type(dtype)) == 0, "view: the memory is not aligned for ", dtype);
  out.impl()->counts_writes = x.impl()->counts_writes;
  return out;
}

}  // namespace mg
