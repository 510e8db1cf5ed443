// Turns each elementwise definition into CPU loops. Like the kernels, this is compiled once per instruction set.
#include "kernels/cpu/map.h"
#include "ops/elementwise/definitions.h"

namespace mg {

template <>
inline constexpr bool cpu::MG_TARGET::is_one_instruction<elementwise::Add> = true;
template <>
inline constexpr bool cpu::MG_TARGET::is_one_instruction<elementwise::Sub> = true;
template <>
inline constexpr bool cpu::MG_TARGET::is_one_instruction<elementwise::Mul> = true;

namespace {

template <class Definition>
cpu::SpanLoop loop_for(DType dtype) {
  return with_type(dtype, []<class T>(T) -> cpu::SpanLoop {
    if constexpr (elementwise::computes_in(Definition::domain, dtype_of<T>)) {
      using First = std::conditional_t<Definition::first_is_condition, bool, T>;
      using Result = std::conditional_t<Definition::gives_bool, bool, T>;
      return cpu::span_loop<Definition, Result, First, T>();
    } else {
      return {};
    }
  });
}

constexpr cpu::SpanLoop (*loops[])(DType) = {
#define X(Definition, ...) loop_for<elementwise::Definition>,
    MG_ELEMENTWISE_OPS(X)
#undef X
};

}  // namespace

cpu::SpanLoop cpu::MG_TARGET::span_loop_of(int op, DType dtype) { return loops[op](dtype); }

template <>
void kernels::run<cpu::target>(const Map& map) {
  cpu::run_map(map, loops[map.op](map.dtype));
}

}  // namespace mg
