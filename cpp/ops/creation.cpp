#include "ops/creation.h"

#include "kernels/elementwise.h"
#include "ops/copies.h"
#include "seam/interceptor.h"

namespace mg {

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device) {
  const Tensor out = empty(shape, dtype, device);
  fill_elements(out, value);
  return out;
}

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

Tensor read_on_host(const Tensor& x, const char* reader) {
  if (kernels::launch_observer) kernels::launch_observer->host_reads(x, reader);
  if (x.device() == Device::cpu) return x;
  const InterceptorScope unseen(nullptr);
  return move_to(x.alias(), Device::cpu);
}

}  // namespace mg
