// Python's arithmetic operators. They skip the registry's erased values, which a sum of two scalars would notice.
#include "ops/elementwise/options.h"
#include "python/binder.h"

namespace mg::python {
namespace {

using BinaryFunction = std::function<Tensor(Mode, const Operand&, const Operand&)>;

// `__add__`, `__radd__` and `__iadd__`.
void bind_operator(Binder& bind, const std::string& name, BinaryFunction op) {
  bind.method("__" + name + "__(self, other)", "",
              [op](const Tensor& a, const Operand& b) { return op({false}, a, b); });
  bind.method("__r" + name + "__(self, other)", "",
              [op](const Tensor& b, const Operand& a) { return op({false}, a, b); });
  bind.method("__i" + name + "__(self, other)", "",
              [op](const Tensor& a, const Operand& b) { return op({true}, a, b); });
}

const Family operators([](Binder& bind) {
  using Named = std::initializer_list<std::pair<std::string, ElementwiseOp>>;
  for (const auto& [name, op] : Named{{"add", add},
                                      {"mul", mul},
                                      {"truediv", div},
                                      {"floordiv", floor_divide},
                                      {"mod", remainder},
                                      {"and", bitwise_and},
                                      {"or", bitwise_or},
                                      {"xor", bitwise_xor}})
    bind_operator(bind, name, [op = op](Mode mode, const Operand& a, const Operand& b) { return mode(op, a, b); });
  bind_operator(bind, "sub", [](Mode mode, const Operand& a, const Operand& b) { return subtract(mode, a, b, 1); });
  bind_operator(bind, "pow", power);
  for (const auto& [name, op] : Named{{"eq", eq}, {"ne", ne}, {"lt", lt}, {"le", le}, {"gt", gt}, {"ge", ge}})
    bind.method("__" + name + "__(self, other)", "",
                [op = op](const Tensor& a, const Comparand& b) { return op(a, b.operand); });
  for (const auto& [name, op] : Named{{"neg", neg}, {"abs", abs}, {"invert", bitwise_not}})
    bind.method("__" + name + "__(self)", "", [op = op](const Tensor& a) { return op(a); });
  bind.method("__pos__(self)", "", [](const Tensor& a) { return a; });
});

}  // namespace
}  // namespace mg::python
