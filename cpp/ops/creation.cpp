#include "ops/creation.h"

#include "kernels/elementwise.h"
#include "ops/copies.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "seam/op.h"

namespace mg {

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device) {
  const Tensor out = empty(shape, dtype, device);
  fill_elements(out, value);
  return out;
}

const Op arange_op{
    arange, {"arange(start, step, count, dtype, device)", "Evenly spaced values.", "", is_composed | package_only}};

Tensor arange(Scalar start, Scalar step, int64_t count, DType dtype, Device device) {
  const Tensor out = empty({count}, dtype, device);
  kernels::launch(device, kernels::Arange{out, start, step});
  return out;
}

Scalar item(const Tensor& x) {
  check(x.numel() == 1, "a Tensor with ", x.numel(), " elements cannot be converted to Scalar");
  const Tensor value = read_on_host(x, "item");
  return with_any_type(x.dtype(), [&]<class T>(T) { return Scalar(*value.data<T>()); });
}

// Under `vmap`, Python can see a value only if all of the samples agree on it, as they do when a check passes.
static Tensor common_sample(const Tensor& x, const char* reader) {
  const InterceptorScope unseen(nullptr);
  const Tensor all = x.unbatched().alias();
  check<NotImplementedError>(all.numel() > 0 || x.numel() == 0, "vmap: ", reader, "() has no sample to read");
  Tensor first = all;
  while (first.ndim() > x.ndim()) first = select(first, 0, 0);
  check<NotImplementedError>(
      x.numel() == 0 || item(amin(eq(all, first) | (ne(all, all) & ne(first, first)))).as<bool>(), "vmap: ", reader,
      "() reads a value that differs between samples, as does an `if` on it or a check that only some of them fail. "
      "Use where(), or pass chunk_size=1 to loop over the samples.");
  return first;
}

Tensor read_on_host(const Tensor& x, const char* reader) {
  if (x.is_batched()) return read_on_host(common_sample(x, reader), reader);
  if (kernels::launch_observer) kernels::launch_observer->host_reads(x, reader);
  if (x.device() == Device::cpu) return x;
  const InterceptorScope unseen(nullptr);
  return move_to(x.alias(), Device::cpu);
}

}  // namespace mg
