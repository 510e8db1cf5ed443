// The CPU loops of the elementwise ops that take complex numbers.
#include "kernels/complex_math.h"
#include "kernels/cpu/map.h"
#include "ops/elementwise/definitions.h"

namespace mg {
namespace {

template <class Definition, int index, class T>
constexpr cpu::SpanLoop loop_for() {
  if constexpr (elementwise::takes_complex(index)) {
    using First = std::conditional_t<Definition::first_is_condition, bool, Complex<T>>;
    using Result = std::conditional_t<Definition::gives_bool, bool, Complex<T>>;
    return cpu::span_loop<Definition, false, Result, First, Complex<T>>();
  } else {
    return {};
  }
}

template <class T>
constexpr cpu::SpanLoop loops[] = {
#define X(Definition, ...) loop_for<elementwise::Definition, ElementwiseOp::Definition, T>(),
    MG_ELEMENTWISE_OPS(X)
#undef X
};

}  // namespace

template <>
void kernels::run<cpu::target>(const ComplexMap& map) {
  cpu::run_map(map, map.dtype == DType::complex64 ? loops<float>[map.op] : loops<double>[map.op]);
}

}  // namespace mg
