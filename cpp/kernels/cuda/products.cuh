// The two ways to multiply matrices of floats.
#pragma once

#include "kernels/cuda/runtime.cuh"
#include "kernels/products.h"

namespace mg::cuda {

// A place in working memory.
inline kernels::Address at(void* data) {
  kernels::Address address;
  address.data = data;
  return address;
}

// The type in which products of T are added up.
template <class T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Takes only the sizes and the factors from `job`, and writes to contiguous `out`, which holds T or SumOf<T>.
template <class T, class Out>
void multiply_with_cublas(const kernels::MatrixProduct& job, Out* out, bool adds_to_out);

// Returns false, having done nothing, if cuBLAS would be faster.
template <class T>
bool multiply_if_small(const kernels::MatrixProduct& job);

}  // namespace mg::cuda
