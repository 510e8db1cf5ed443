// The stand-in's cuBLAS: a column-major product in plain loops, which refuses what would make the real one fail.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>

#include "tensor/element_types.h"

enum cublasStatus_t { CUBLAS_STATUS_SUCCESS = 0, CUBLAS_STATUS_ALLOC_FAILED = 3, CUBLAS_STATUS_INVALID_VALUE = 7 };
enum cublasOperation_t { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1 };
enum cudaDataType { CUDA_R_32F = 0, CUDA_R_64F = 1, CUDA_R_16F = 2, CUDA_R_16BF = 14 };
enum cublasMath_t { CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };
enum cublasComputeType_t { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70, CUBLAS_COMPUTE_32F_FAST_TF32 = 77 };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT = -1 };
struct cublasContext {
  cudaStream_t stream;
};
using cublasHandle_t = cublasContext*;

inline const char* cublasGetStatusString(cublasStatus_t) { return "an unsupported value or parameter was passed"; }

inline cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{};
  return CUBLAS_STATUS_SUCCESS;
}

inline cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }

inline cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

inline cublasStatus_t cublasSetWorkspace(cublasHandle_t, void* memory, size_t bytes) {
  return stand_in::is_device_memory(memory, bytes) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

inline cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t transa,
                                                    cublasOperation_t transb, int64_t m, int64_t n, int64_t k,
                                                    const void* alpha, const void* a, cudaDataType type, int64_t lda,
                                                    long long stride_a, const void* b, cudaDataType, int64_t ldb,
                                                    long long stride_b, const void* beta, void* c, cudaDataType c_type,
                                                    int64_t ldc, long long stride_c, int64_t batch,
                                                    cublasComputeType_t arithmetic, cublasGemmAlgo_t) {
  const auto multiply = [&]<class T, class Out>(T, Out) {
    using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
    const auto fits = [&](const void* first, int64_t rows, int64_t columns, int64_t leading, long long stride,
                          size_t item_bytes = sizeof(T)) {
      const int64_t extent = (batch - 1) * stride + (columns - 1) * leading + rows;
      return leading >= std::max<int64_t>(1, rows) && stand_in::is_device_memory(first, extent * item_bytes);
    };
    if (!fits(a, transa ? k : m, transa ? m : k, lda, stride_a) ||
        !fits(b, transb ? n : k, transb ? k : n, ldb, stride_b) || !fits(c, m, n, ldc, stride_c, sizeof(Out)))
      return CUBLAS_STATUS_INVALID_VALUE;
    const auto factor = [=](const void* matrices, int64_t offset) {
      const Wide value = static_cast<const T*>(matrices)[offset];
      if (arithmetic != CUBLAS_COMPUTE_32F_FAST_TF32) return value;
      return Wide(std::bit_cast<float>((std::bit_cast<uint32_t>(float(value)) + 0x1000) & ~0x1FFFu));
    };
    stand_in::submit(handle->stream,
                     [=, scale = *static_cast<const Wide*>(alpha), kept = *static_cast<const Wide*>(beta)] {
                       for (int64_t place = 0; place < batch * n * m; ++place) {
                         const int64_t row = place % m, column = place / m % n, which = place / m / n;
                         Wide total = 0;
                         for (int64_t i = 0; i < k; ++i)
                           total += factor(a, which * stride_a + (transa ? i + row * lda : row + i * lda)) *
                                    factor(b, which * stride_b + (transb ? column + i * ldb : i + column * ldb));
                         Out& element = static_cast<Out*>(c)[which * stride_c + row + column * ldc];
                         element = Out(scale * total + (kept == 0 ? 0 : kept * element));
                       }
                     });
    return CUBLAS_STATUS_SUCCESS;
  };
  const auto multiply_16_bits = [&](auto x) { return c_type == CUDA_R_32F ? multiply(x, float{}) : multiply(x, x); };
  if (type == CUDA_R_16F) return multiply_16_bits(mg::Half{});
  if (type == CUDA_R_16BF) return multiply_16_bits(mg::BFloat16{});
  return type == CUDA_R_32F ? multiply(float{}, float{}) : multiply(double{}, double{});
}
