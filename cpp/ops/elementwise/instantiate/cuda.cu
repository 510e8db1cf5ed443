// Turns the elementwise definitions into CUDA kernels. Most of them pick the op as they run: all threads take the same
// branch, so the choice costs little, and it saves compiling each op for each dtype and layout.
#include "kernels/cuda/chain.cuh"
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

// The long functions are among these, so they are compiled once instead of for each element of a pack.
template <class Definition, class T>
[[gnu::noinline]] __device__ T compute_apart(T a, T b, T c, T d) {
  return compute<Definition>(a, b, c, d);
}

template <class Definition, class T, int width>
__device__ void compute_each(Pack<T, width>& y, const Pack<T, width> (&x)[kernels::max_operands]) {
#pragma unroll
  for (int i = 0; i < width; ++i) {
    if constexpr (width > 1 && Definition::domain == elementwise::to_float)
      y[i] = compute_apart<Definition>(x[0][i], x[1][i], x[2][i], x[3][i]);
    else
      y[i] = compute<Definition>(x[0][i], x[1][i], x[2][i], x[3][i]);
  }
}

// Any other `op` copies its first input.
struct Arithmetic {
  template <class T, int width>
  __device__ static Pack<T, width> apply(int op, const Pack<T, width> (&x)[kernels::max_operands]) {
    Pack<T, width> y = x[0];
    switch (op) {
#define X(Definition, ...)                       \
  case ElementwiseOp::Definition:                \
    compute_each<elementwise::Definition>(y, x); \
    break;
      MG_ELEMENTWISE_OPS(X)
#undef X
    }
    return y;
  }
};

template <class T>
void map_as(const kernels::Map& job) {
  const Operands<operand_count> operands(job.shape, job.out, job.inputs());
  const int op = job.op;
  for_each(operands.indexer.count(), [=] __device__(int64_t i) {
    int64_t offsets[operand_count] = {};
    operands.indexer.add_offsets(i, offsets);
    Pack<T, 1> values[kernels::max_operands] = {};
#pragma unroll
    for (int k = 1; k < operand_count; ++k)
      if (k < operands.used) values[k - 1][0] = operands.elements[k].template load<T>(offsets[k]);
    operands.elements[0].store(offsets[0], Arithmetic::apply(op, values)[0]);
  });
}

// The commonest work, one op on flat float32 arrays and numbers, has a kernel for each op.
template <class Definition>
struct MapFlat {
  Program::Lanes* out;
  const Program::Lanes* arrays[kernels::max_operands];
  float numbers[kernels::max_operands];

  __device__ void operator()(int64_t i) const {
    Program::Lanes x[kernels::max_operands] = {}, y;
#pragma unroll
    for (int k = 0; k < Definition::arity; ++k)
      x[k] = arrays[k] ? arrays[k][i] : Program::Lanes{{numbers[k], numbers[k], numbers[k], numbers[k]}};
#pragma unroll
    for (int j = 0; j < Program::width; ++j) y[j] = compute<Definition>(x[0][j], x[1][j], x[2][j], x[3][j]);
    out[i] = y;
  }
};

// Returns false, having done nothing, if the program's only instruction is not such work.
template <class Definition>
bool run_flat(const Program& program) {
  if constexpr (Definition::gives_bool || !elementwise::computes_in(Definition::domain, DType::float32)) {
    return false;
  } else {
    const auto is_flat = [](const Program::Array& x) { return x.kind == Program::Array::packed && x.ndim == 1; };
    const Program::Instruction& instruction = program.instructions[0];
    if (instruction.out.kind != Program::Operand::array || !is_flat(program.arrays[instruction.out.index]))
      return false;
    MapFlat<Definition> kernel{static_cast<Program::Lanes*>(program.arrays[instruction.out.index].data), {}, {}};
    for (int k = 0; k < Definition::arity; ++k) {
      const Program::Array& x = program.arrays[instruction.inputs[k].index];
      if (!is_flat(x) && x.kind != Program::Array::number) return false;
      kernel.arrays[k] = is_flat(x) ? static_cast<const Program::Lanes*>(x.data) : nullptr, kernel.numbers[k] = x.value;
    }
    for_each(program.count / Program::width, kernel);
    return true;
  }
}

void run(const Program& program) {
  constexpr bool (*flat_kernels[])(const Program&) = {
#define X(Definition, ...) run_flat<elementwise::Definition>,
      MG_ELEMENTWISE_OPS(X)
#undef X
  };
  const int op = program.instructions[0].op;
  if (program.length > 1 || op == kernels::Chain::copy_op || !flat_kernels[op](program))
    run_program<Arithmetic>(program);
}

void map(const kernels::Map& job) {
  if (const std::optional<Program> program = program_for(job)) return run(*program);
  with_type(computed_in(job.dtype), [&]<class T>(T) { map_as<T>(job); });
}

void chain(const kernels::Chain& job) {
  if (const std::optional<Program> program = program_for(job)) return run(*program);
  run_link_by_link(job);
}

const Provide provided(map, chain);

}  // namespace
}  // namespace mg::cuda
