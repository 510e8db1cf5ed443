#include "tensor/scalar.h"

namespace mg {

Scalar Scalar::rounded_to(DType dtype) const {
  return with_any_type(dtype, [&]<class T>(T) { return Scalar(as<T>()); });
}

void Scalar::store_any(void* address, DType dtype) const {
  with_any_type(dtype, [&]<class T>(T) { *static_cast<T*>(address) = as<T>(); });
}

}  // namespace mg
