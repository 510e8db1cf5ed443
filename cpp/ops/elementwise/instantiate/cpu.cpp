// Turns each elementwise definition into CPU loops. Like the kernels, this is compiled once per instruction set.
#include "kernels/cpu/map.h"
#include "ops/elementwise/definitions.h"

namespace mg {

namespace {

template <class Op, class... Listed>
constexpr bool is_one_of = (std::is_same_v<Op, Listed> || ...);

// These cost less than a turn of their loop.
template <class Op>
constexpr bool is_unrolled = [] {
  using namespace elementwise;
  return is_one_of<Op, Add, Sub, Mul, Square, Relu, ReluBackward, Maximum, Minimum>;
}();

template <class Definition>
cpu::SpanLoop loop_for(DType dtype) {
  return with_type(dtype, []<class T>(T) -> cpu::SpanLoop {
    if constexpr (elementwise::computes_in(Definition::domain, dtype_of<T>)) {
      using First = std::conditional_t<Definition::first_is_condition, bool, T>;
      using Result = std::conditional_t<Definition::gives_bool, bool, T>;
      return cpu::span_loop<Definition, is_unrolled<Definition>, Result, First, T>();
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
