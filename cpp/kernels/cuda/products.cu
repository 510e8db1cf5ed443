// Large matrix products call cuBLAS. Small ones, whose time goes to starting them, are in small_products.cu.
#include "kernels/cuda/products.cuh"

#include <cublas_v2.h>

#include <optional>

#include "kernels/cuda/strided.cuh"
#include "kernels/settings.h"

namespace mg::cuda {
namespace {

using kernels::Matrices, kernels::MatrixProduct;

template <class Call>
void call_cublas(const Call& call) {
  check_device();
  const cublasStatus_t status = retry_if_full(CUBLAS_STATUS_ALLOC_FAILED, call);
  check<OutOfMemoryError>(status != CUBLAS_STATUS_ALLOC_FAILED, "out of memory: cuBLAS cannot allocate on cuda");
  check(status == CUBLAS_STATUS_SUCCESS, "cuBLAS error: ", cublasGetStatusString(status));
}

cublasHandle_t handle() {
  static const cublasHandle_t shared = [] {
    cublasHandle_t created = nullptr;
    call_cublas([&] { return cublasCreate(&created); });
    // Sums of 16-bit products stay in float32 to the end.
    call_cublas([&] { return cublasSetMathMode(created, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION); });
    return created;
  }();
  return shared;
}

// The one stride that steps through the whole batch, if there is one.
std::optional<int64_t> even_stride(const Shape& batch, const Shape& strides) {
  std::optional<int64_t> stride;
  for (int64_t d = batch.size() - 1, inside = 1; d >= 0; inside *= batch[d--]) {
    if (batch[d] == 1) continue;
    if (stride && strides[d] != *stride * inside) return std::nullopt;
    if (!stride) stride = strides[d];
  }
  return stride.value_or(0);
}

// Fills contiguous [batch..., rows, columns].
void copy_matrices(void* to, const Matrices& from, DType dtype, Shape shape, int64_t rows, int64_t columns) {
  Shape strides = from.batch_strides.size() == shape.size() ? from.batch_strides : Shape::filled(shape.size(), 0);
  shape.push_back(rows), shape.push_back(columns);
  strides.push_back(from.row_stride), strides.push_back(from.column_stride);
  const auto strided = [&](void* data, const Shape& steps) {
    kernels::Strided operand;
    operand.data = data, operand.dtype = dtype, operand.device = Device::cuda, operand.strides = steps;
    return operand;
  };
  kernels::run_on(Device::cuda,
                  kernels::Copy{shape, strided(to, contiguous_strides(shape)), strided(from.data, strides)});
}

// cuBLAS is column-major, so it sees a row-major matrix as its transpose. It needs a unit stride one way, a stride the
// other way that is at least as long as that run, and an even batch. Anything else is copied first.
template <class T>
struct Transposed {
  Transposed(const Matrices& x, const Shape& batch, int64_t rows, int64_t columns)
      : data(static_cast<const T*>(x.data)) {
    const std::optional<int64_t> even = even_stride(batch, x.batch_strides);
    batch_stride = even.value_or(0);
    if (even && (x.column_stride == 1 || columns == 1) && (x.row_stride >= columns || rows == 1)) {
      leading = rows == 1 ? columns : x.row_stride;
    } else if (even && (x.row_stride == 1 || rows == 1) && (x.column_stride >= rows || columns == 1)) {
      operation = CUBLAS_OP_T, leading = columns == 1 ? rows : x.column_stride;
    } else {
      leading = columns, batch_stride = checked_multiply(rows, columns);
      data = copy.emplace(checked_multiply(batch.product(), batch_stride)).data();
      copy_matrices(copy->data(), x, dtype_of<T>, batch, rows, columns);
    }
  }

  const T* data;
  cublasOperation_t operation = CUBLAS_OP_N;
  int64_t leading, batch_stride;
  std::optional<Buffer<T>> copy;
};

template <class T>
void multiply_floats(const MatrixProduct& job) {
  if constexpr (std::is_floating_point_v<T>)
    if (multiply_if_small<T>(job)) return;
  T* out = data<T>(job.out);
  if (job.addend.data) copy_matrices(out, job.addend, dtype_of<T>, job.batch, job.m, job.n);
  multiply_with_cublas<T>(job, out, job.addend.data != nullptr);
}

// The sum of a batch of products is one product, of a^T and b each stacked into [batch * k] rows.
template <class T>
void sum_products(const MatrixProduct& job) {
  const int64_t depth = checked_multiply(job.batch.product(), job.k);
  const Buffer<T> a(checked_multiply(depth, job.m)), b(checked_multiply(depth, job.n));
  const Matrices a_transposed{at(job.a.data), job.a.column_stride, job.a.row_stride, job.a.batch_strides};
  copy_matrices(a.data(), a_transposed, dtype_of<T>, job.batch, job.k, job.m);
  copy_matrices(b.data(), job.b, dtype_of<T>, job.batch, job.k, job.n);
  const Matrices left{at(a.data()), 1, job.m, {}}, right{at(b.data()), job.n, 1, {}};
  multiply_floats<T>({Shape{}, job.m, job.n, depth, left, right, job.addend, job.out});
}

// Integers, and sums of no terms.
template <class T>
void multiply_plainly(const MatrixProduct& job) {
  Indexer<3> starts;
  for (int d = 0; d < job.batch.size(); ++d)
    starts.add_dimension(job.batch[d], {job.a.batch_strides[d], job.b.batch_strides[d], 0});
  starts.add_dimension(job.m, {job.a.row_stride, 0, job.addend.row_stride});
  starts.add_dimension(job.n, {0, job.b.column_stride, job.addend.column_stride});
  const T *a = static_cast<const T*>(job.a.data), *b = static_cast<const T*>(job.b.data),
          *addend = static_cast<const T*>(job.addend.data);
  const int64_t k = job.k, a_step = job.a.column_stride, b_step = job.b.row_stride;
  T* out = data<T>(job.out);
  for_each(job.out.numel(), [=] __device__(int64_t i) {
    int64_t offsets[3] = {};
    starts.add_offsets(i, offsets);
    T total = addend ? addend[offsets[2]] : T{};
    for (int64_t j = 0; j < k; ++j) total += a[offsets[0] + j * a_step] * b[offsets[1] + j * b_step];
    out[i] = total;
  });
}

void multiply(const MatrixProduct& job) {
  const DType dtype = job.out.dtype();
  const auto multiply_as = [&]<class T>(T) { job.sums_batch ? sum_products<T>(job) : multiply_floats<T>(job); };
  if (job.is_for_matrix_units()) return dtype == DType::float16 ? multiply_as(Half{}) : multiply_as(BFloat16{});
  if (!is_floating(dtype) || job.k == 0) return with_type(dtype, [&]<class T>(T) { multiply_plainly<T>(job); });
  with_float_type(dtype, multiply_as);
}

cudaDataType cublas_type(DType dtype) {
  if (is_16_bit_float(dtype)) return dtype == DType::float16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::float32 ? CUDA_R_32F : CUDA_R_64F;
}

const Provide provided(multiply);

}  // namespace

// out^T = b^T a^T
template <class T, class Out>
void multiply_with_cublas(const MatrixProduct& job, Out* out, bool adds_to_out) {
  const Transposed<T> a(job.a, job.batch, job.m, job.k), b(job.b, job.batch, job.k, job.n);
  constexpr DType dtype = dtype_of<T>;
  const SumOf<T> alpha = 1, beta = adds_to_out;  // 0: `out` is not read
  const cudaDataType type = cublas_type(dtype), out_type = cublas_type(dtype_of<Out>);
  const bool rounds = dtype == DType::float32 && kernels::settings.allows_tf32;
  const cublasComputeType_t arithmetic = dtype == DType::float64 ? CUBLAS_COMPUTE_64F
                                         : rounds                ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                 : CUBLAS_COMPUTE_32F;
  // Each call has working memory of its own, because the branches of a graph run side by side.
  constexpr int64_t working_bytes = 4 << 20;
  const Buffer<char> working_memory(working_bytes);
  ++cuda_counts.kernels;
  call_cublas([&] { return cublasSetStream(handle(), stream); });
  call_cublas([&] { return cublasSetWorkspace(handle(), working_memory.data(), working_bytes); });
  call_cublas([&] {
    return cublasGemmStridedBatchedEx_64(handle(), b.operation, a.operation, job.n, job.m, job.k, &alpha, b.data, type,
                                         b.leading, b.batch_stride, a.data, type, a.leading, a.batch_stride, &beta, out,
                                         out_type, job.n, job.m * job.n, job.batch.product(), arithmetic,
                                         CUBLAS_GEMM_DEFAULT);
  });
}

template void multiply_with_cublas<float>(const MatrixProduct&, float*, bool);
template void multiply_with_cublas<double>(const MatrixProduct&, double*, bool);
template void multiply_with_cublas<Half>(const MatrixProduct&, float*, bool);
template void multiply_with_cublas<BFloat16>(const MatrixProduct&, float*, bool);

}  // namespace mg::cuda
