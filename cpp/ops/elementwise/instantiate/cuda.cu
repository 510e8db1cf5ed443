// Turns the elementwise definitions into CUDA kernels: one for each dtype, which picks the op. All threads take the
// same branch, and these kernels wait on memory, so the choice costs little and saves compiling hundreds of them.
#include "kernels/cuda/strided.cuh"
#include "ops/elementwise/definitions.h"

namespace mg::cuda {
namespace {

constexpr int operand_count = kernels::max_operands + 1;

template <class Definition, class T>
__device__ T compute(T a, T b, T c, T d) {
  if constexpr (!elementwise::computes_in(Definition::domain, dtype_of<T>))
    return T{};
  else if constexpr (Definition::arity == 1)
    return T(Definition::forward(a));
  else if constexpr (Definition::arity == 2)
    return T(Definition::forward(a, b));
  else if constexpr (Definition::arity == 3)
    return T(Definition::forward(a, b, c));
  else
    return T(Definition::forward(a, b, c, d));
}

template <class T>
__device__ T compute(int op, T a, T b, T c, T d) {
  switch (op) {
#define X(Definition, ...)        \
  case ElementwiseOp::Definition: \
    return compute<elementwise::Definition>(a, b, c, d);
    MG_ELEMENTWISE_OPS(X)
#undef X
  }
  return T{};
}

template <class T>
void map_as(const kernels::Map& job) {
  const Operands<operand_count> operands(job.shape, job.out, job.inputs());
  const int op = job.op;
  for_each(operands.indexer.count(), [=] __device__(int64_t i) {
    int64_t offsets[operand_count] = {};
    operands.indexer.add_offsets(i, offsets);
    T values[operand_count] = {};
    for (int k = 1; k < operand_count; ++k)
      if (k < operands.used) values[k] = operands.elements[k].template load<T>(offsets[k]);
    operands.elements[0].store(offsets[0], compute(op, values[1], values[2], values[3], values[4]));
  });
}

void map(const kernels::Map& job) {
  with_type(job.dtype, [&]<class T>(T) { map_as<T>(job); });
}

const Provide provided(map);

}  // namespace
}  // namespace mg::cuda
