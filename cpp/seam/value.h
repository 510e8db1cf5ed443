// An argument or a result of an op, with its type erased, so that a call can be handed around.
#pragma once

#include <optional>
#include <variant>

#include "tensor/draw.h"
#include "tensor/tensor.h"

namespace mg {

// A tensor or a plain number. A number takes the dtype of the tensors that it meets, unless its category is higher.
struct Operand {
  Operand(const std::convertible_to<Tensor> auto& tensor) : tensor(tensor) {}
  Operand(const std::convertible_to<Scalar> auto& number) : number(number) {}

  Tensor tensor;
  Scalar number;
};

using Numbers = std::vector<Scalar>;

// The empty state stands for None, and for an undefined tensor.
class Value {
 public:
  Value();
  Value(Tensor tensor);
  Value(Tensors tensors);
  Value(Scalar number);
  Value(const Operand& operand);
  Value(const Shape& shape);
  Value(Numbers numbers);
  Value(std::string text);
  Value(DType dtype);
  Value(Device device);
  Value(Draw draw);
  Value(const char* text) : Value(std::string(text)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) : Value(Scalar(number)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(const std::vector<T>& numbers) : Value(Numbers(numbers.begin(), numbers.end())) {}
  template <class T>
  Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}

  // Out of line, which keeps the variant's code out of every op's file.
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(Value);
  ~Value();

  bool is_none() const { return held_.index() == 0; }

  // Null if it holds something else.
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&held_);
  }

  // As the type of a parameter. None gives an undefined tensor or an empty shape.
  template <class T>
  T as() const {
    if constexpr (std::is_same_v<T, Value>) {
      return *this;
    } else if constexpr (std::is_arithmetic_v<T>) {
      return std::get<Scalar>(held_).as<T>();
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return as_tensor();
    } else if constexpr (std::is_same_v<T, Operand>) {
      return get_if<Scalar>() ? Operand(as<Scalar>()) : Operand(as<Tensor>());
    } else if constexpr (std::is_same_v<T, Shape>) {
      return as_shape();
    } else if constexpr (requires(T maybe) { maybe.has_value(); }) {
      return is_none() ? T() : T(as<typename T::value_type>());
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>> || std::is_same_v<T, std::vector<double>>) {
      T list;
      for (const Scalar& number : std::get<Numbers>(held_)) list.push_back(number.as<typename T::value_type>());
      return list;
    } else {
      return std::get<T>(held_);
    }
  }

  // The same, but a tensor is lent: counting another owner is an atomic write.
  template <class T>
  decltype(auto) as_parameter() const {
    if constexpr (std::is_same_v<T, Tensor>)
      return as_tensor();
    else
      return as<T>();
  }

 private:
  const Tensor& as_tensor() const;
  Shape as_shape() const;

  std::variant<std::monostate, Tensor, Tensors, Scalar, Shape, Numbers, std::string, DType, Device, Draw> held_;
};

using Arguments = std::span<const Value>;

}  // namespace mg
