// The one declaration of an op, which stands beside its checks and rules:
//
//   const Op flip_op{flip, {"flip(input, *dims)", "A copy that is reversed.", "dx = g, flipped back", is_linear}};
//
//   Tensor flip(const Tensor& x, const Shape& dims) {
//     if (interceptor) return flip_op.intercept(x, dims);
//     ...check, allocate and launch...
//     if (Recording entry{flip_op, {x}, out, dims}) ...rules...
//   }
//
// The bindings, the stubs, the reference and the study tools are all read from these.
#pragma once

#include "seam/interceptor.h"

namespace mg {

enum Trait : unsigned {
  is_composed = 1 << 0,   // it only calls other ops, so interceptors and the tape see those instead
  is_pointwise = 1 << 1,  // each element of the result depends on the same element of each broadcast input
  is_linear = 1 << 2,     // in all of its floating inputs together
  is_bilinear = 1 << 3,   // linear in each of two factors, apart from a bias
  is_view = 1 << 4,       // its results may share the memory of its input
  is_random = 1 << 5,
  reads_values = 1 << 6,  // on the host
  casts_down = 1 << 7,    // under autocast, it runs in 16 bits
  casts_up = 1 << 8,      // under autocast, it runs in float32

  // By default Python gets both `minigrad.name(x, ...)` and `x.name(...)`.
  function_only = 1 << 9,
  method_only = 1 << 10,
  package_only = 1 << 11,  // `_C.name(...)`, for the Python package to call
  rules_only = 1 << 12,    // Python cannot call it
};

struct Declaration {
  // Python's, with literal defaults. `*shape` takes loose integers or one sequence, and `weight?` also takes None.
  std::string signature;
  const char* doc;
  const char* formula = "";  // of the derivative, where g is the gradient of the result y
  unsigned traits = 0;

  // How PyTorch computes the same, if its function of the same name does not: an expression in the parameters.
  const char* twin = "";
};

struct ParameterType {
  enum Kind {
    tensor,
    tensors,
    operand,
    boolean,
    integer,
    real,
    scalar,
    shape,
    integers,
    reals,
    text,
    dtype,
    device,
    draw,
    any
  };

  Kind kind;
  bool takes_none = false;

  bool holds_tensors() const { return kind == tensor || kind == tensors || kind == operand; }
};

struct Parameter : ParameterType {
  std::string name = {};
};

template <class T>
constexpr ParameterType parameter_of() {
  if constexpr (requires(T maybe) { maybe.has_value(); }) {
    return {parameter_of<typename T::value_type>().kind, true};
  } else {
    constexpr bool is_kind[] = {std::is_same_v<T, Tensor>,
                                std::is_same_v<T, Tensors>,
                                std::is_same_v<T, Operand>,
                                std::is_same_v<T, bool>,
                                std::is_same_v<T, int64_t>,
                                std::is_same_v<T, double>,
                                std::is_same_v<T, Scalar>,
                                std::is_same_v<T, Shape>,
                                std::is_same_v<T, std::vector<int64_t>>,
                                std::is_same_v<T, std::vector<double>>,
                                std::is_same_v<T, std::string>,
                                std::is_same_v<T, DType>,
                                std::is_same_v<T, Device>,
                                std::is_same_v<T, Draw>,
                                std::is_same_v<T, Value>};
    return {Parameter::Kind(std::find(std::begin(is_kind), std::end(is_kind), true) - is_kind)};
  }
}

class Op {
 public:
  using Run = Value (*)(const Op& op, Arguments arguments);

  // From a function, or a lambda without captures. An op lives as long as the process.
  Op(auto function, const Declaration& declaration) : Op(declaration, +function) {}

  // For a family of ops that share `run`, which tells them apart by `number`.
  Op(const Declaration& declaration, Run run, std::span<const ParameterType> types, ParameterType result,
     int number = 0);
  ~Op();
  Op(const Op&) = delete;

  static const std::vector<const Op*>& all();

  bool has(Trait trait) const { return declaration.traits & trait; }
  bool is_in_place() const { return name.ends_with('_') && !name.starts_with('_'); }

  // Calls the op's function, with one value for each parameter.
  Value run(Arguments arguments) const { return run_(*this, arguments); }

  // Hands the call to the next interceptor, or runs it if there is none left.
  Value dispatch(Arguments arguments) const;

  template <class Result = Tensor>
  [[gnu::noinline, gnu::cold]] Result intercept(const auto&... arguments) const {
    const Value values[] = {Value(arguments)...};
    return dispatch(values).template as<Result>();
  }

  Declaration declaration;
  std::string name;
  std::vector<Parameter> parameters;
  ParameterType result;
  int number;

 private:
  template <class... Parameters>
  static constexpr ParameterType types_of[] = {parameter_of<std::decay_t<Parameters>>()...};

  template <class Result, class... Parameters>
  Op(const Declaration& declaration, Result (*function)(Parameters...))
      : Op(declaration, unpack_and_call<Result, Parameters...>, types_of<Parameters...>, parameter_of<Result>()) {
    function_ = reinterpret_cast<void (*)()>(function);
  }

  template <class Result, class... Parameters>
  static Value unpack_and_call(const Op& op, Arguments arguments) {
    return [&]<size_t... i>(std::index_sequence<i...>) {
      return reinterpret_cast<Result (*)(Parameters...)>(op.function_)(
          arguments[i].template as_parameter<std::decay_t<Parameters>>()...);
    }(std::index_sequence_for<Parameters...>{});
  }

  Run run_;
  void (*function_)() = nullptr;
};

template <auto function, auto first, class Result, class First, class... Rest>
constexpr auto bind_first(Result (*)(First, Rest...)) {
  return +[](Rest... rest) { return function(first, rest...); };
}

// One of several ops that share a function: with_first<max_pool, 2>() is max_pool2d.
template <auto function, auto first>
constexpr auto with_first() {
  return bind_first<function, first>(function);
}

}  // namespace mg
