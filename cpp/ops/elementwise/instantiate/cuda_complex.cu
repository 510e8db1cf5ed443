// The CUDA kernels of the elementwise ops on complex numbers that need only arithmetic.
#include "kernels/complex_math.h"
#include "kernels/cuda/strided.cuh"
#include "ops/elementwise/definitions.h"

namespace mg::cuda {
namespace {

template <class Definition, class T>
__device__ auto compute(const Complex<T>* x) {
  if constexpr (Definition::first_is_condition)
    return Definition::forward(convert<bool>(x[0]), x[1], x[2]);
  else if constexpr (Definition::arity == 1)
    return Definition::forward(x[0]);
  else if constexpr (Definition::arity == 2)
    return Definition::forward(x[0], x[1]);
  else
    return Definition::forward(x[0], x[1], x[2]);
}

template <class Definition, class T>
void map_as(const kernels::Map& job) {
  constexpr int arity = Definition::arity;
  const Operands<arity + 1> operands(job.shape, job.out, job.inputs());
  for_each(operands.indexer.count(), [=] __device__(int64_t i) {
    int64_t offsets[arity + 1] = {};
    operands.indexer.add_offsets(i, offsets);
    Complex<T> inputs[arity];
    for (int k = 0; k < arity; ++k) inputs[k] = operands.elements[k + 1].template load<Complex<T>>(offsets[k + 1]);
    operands.elements[0].store(offsets[0], convert<Complex<T>>(compute<Definition>(inputs)));
  });
}

void map(const kernels::ComplexMap& job) {
  switch (job.op) {
#define X(Definition)             \
  case ElementwiseOp::Definition: \
    return with_float_type(real_type(job.dtype), [&]<class T>(T) { map_as<elementwise::Definition, T>(job); });
    X(Add) X(Sub) X(AddScaled) X(Mul) X(Div) X(Neg) X(Reciprocal) X(Square) X(Conjugate) X(Where) X(Eq) X(Ne)
#undef X
  }
  constexpr const char* names[] = {
#define X(Definition, name, ...) #name,
      MG_ELEMENTWISE_OPS(X)
#undef X
  };
  fail<NotImplementedError>(names[job.op], ": there is no kernel for ", job.dtype, " tensors on cuda; use .cpu()");
}

const Provide provided(map);

}  // namespace
}  // namespace mg::cuda
