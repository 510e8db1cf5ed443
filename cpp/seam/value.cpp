#include "seam/value.h"

namespace mg {

Value::Value() = default;
Value::Value(Tensor tensor) {
  if (tensor.defined()) held_.emplace<Tensor>(std::move(tensor));
}
Value::Value(Tensors tensors) : held_(std::move(tensors)) {}
Value::Value(Scalar number) : held_(number) {}
Value::Value(const Operand& operand)
    : Value(operand.tensor.defined() ? Value(operand.tensor) : Value(operand.number)) {}
Value::Value(const Shape& shape) : held_(shape) {}
Value::Value(Numbers numbers) : held_(std::move(numbers)) {}
Value::Value(std::string text) : held_(std::move(text)) {}
Value::Value(DType dtype) : held_(dtype) {}
Value::Value(Device device) : held_(device) {}
Value::Value(Draw draw) : held_(draw) {}

Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value::~Value() = default;

Value& Value::operator=(Value other) {
  held_ = std::move(other.held_);
  return *this;
}

const Tensor& Value::as_tensor() const {
  static const Tensor undefined;
  return is_none() ? undefined : std::get<Tensor>(held_);
}

Shape Value::as_shape() const {
  if (const Shape* shape = get_if<Shape>()) return *shape;
  if (const Scalar* number = get_if<Scalar>()) return {number->as<int64_t>()};
  check<TypeError>(is_none() || get_if<Numbers>(), "expected an integer or a sequence of them");
  Shape shape;
  if (!is_none())
    for (const Scalar& number : *get_if<Numbers>()) shape.push_back(number.as<int64_t>());
  return shape;
}

}  // namespace mg
