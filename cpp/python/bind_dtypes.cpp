// Questions about dtypes, the parts of complex tensors, and seeing a tensor's bytes as another dtype.
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/views.h"
#include "python/binder.h"

namespace mg::python {
namespace {

// Bits have no derivative, so the result is off the tape. The last dimension makes up for a change of size.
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

Tensor view_in_shape_or_dtype(const Tensor& x, const Object& wanted) {
  const std::optional<DType> dtype = dtype_named_by(wanted.get());
  return dtype ? reinterpreted(x, *dtype) : view(x, Convert<Shape>::from(wanted.get()));
}

const Family dtypes([](Binder& bind) {
  bind.method("view(self, *size)",
              "A view of the same elements in another shape, of which one size may be -1; or of their bytes in another "
              "dtype.",
              view_in_shape_or_dtype);
  bind.function("promote_types(type1, type2)", "The smallest dtype to which both promote.", promote);
  bind.function("can_cast(from_, to)", "Whether a result of one dtype may be written into a tensor of another.",
                [](DType from, DType to) { return category(from) <= category(to); });
  for (const char* name : {"promote_types", "can_cast"}) bind.export_name(name);
});

template <Tensor (*part)(const Tensor&)>
void assign_part(const Tensor& z, const Operand& value) {
  value.tensor.defined() ? copy_(part(z), value.tensor) : fill_(part(z), value.number);
}

Tensor adjoint(const char* name, const Tensor& x, bool takes_batches) {
  check(x.ndim() != 1 && (takes_batches || x.ndim() <= 2), name, ": expected a matrix",
        takes_batches ? " or a batch of them" : "", ", but got shape ", x.shape());
  return conj(x.ndim() ? transposed(x) : x);
}

const Family complex_attributes([](Binder& bind) {
  bind.property("real", "A view of the real parts.", real_part, assign_part<real_part>);
  bind.property("imag", "A view of the imaginary parts of a complex tensor.", imaginary_part,
                assign_part<imaginary_part>);
  bind.property("H", "The conjugate transpose of a matrix.", [](const Tensor& x) { return adjoint("H", x, false); });
  bind.property("mH", "The conjugate transpose of each matrix in a batch.",
                [](const Tensor& x) { return adjoint("mH", x, true); });
});

}  // namespace
}  // namespace mg::python
