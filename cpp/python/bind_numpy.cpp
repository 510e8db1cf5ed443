// Tensors to and from NumPy arrays, without copying, and from nested lists.
#include <pybind11/numpy.h>

#include <array>

#include "kernels/launch.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/views.h"
#include "python/binder.h"
#include "python/pybind.h"
#include "tensor/overlap.h"

namespace mg::python {
namespace {

// NumPy's number for each dtype, or -1 for the one that it lacks.
int type_number(DType dtype) {
  static const auto numbers = [] {
    std::array<int, dtype_count> found;
    for (int i = 0; i < dtype_count; ++i)
      found[i] = DType(i) == DType::bfloat16 ? -1 : py::dtype(to_string(DType(i))).normalized_num();
    return found;
  }();
  return numbers[int(dtype)];
}

std::optional<DType> matching_dtype(const py::dtype& theirs) {
  const int number = theirs.normalized_num();
  for (int i = 0; i < dtype_count; ++i)
    if (type_number(DType(i)) == number) return DType(i);
  return std::nullopt;
}

// Keeps an array alive, as the deleter of a storage's `lender`.
struct ArrayLender {
  void operator()(void*) { array = {}; }
  Object array;
};

Tensor from_numpy(const Object& object) {
  check<TypeError>(py::isinstance<py::array>(object.get()), "expected np.ndarray (got ", Py_TYPE(object.get())->tp_name,
                   ")");
  const auto array = py::reinterpret_borrow<py::array>(object.get());
  const std::optional<DType> dtype = matching_dtype(array.dtype());
  if (!dtype) {
    fail<TypeError>("can't convert np.ndarray of type ", std::string(py::str(array.dtype())),
                    ". The supported types are bool, uint8, int8 to int64, float16 to float64, complex64 and "
                    "complex128; use astype() first.");
  }
  const char order = array.dtype().byteorder(), foreign = std::endian::native == std::endian::little ? '>' : '<';
  check<ValueError>(order != foreign, "the array's byte order is not the native one; use astype() first");

  const int64_t size = item_size(*dtype);
  Layout layout;
  for (int d = 0; d < array.ndim(); ++d) {
    const int64_t stride =
        array.shape(d) > 1 && array.size() > 0 ? array.strides(d) : std::abs(array.strides(d)) / size * size;
    check<ValueError>(stride >= 0,
                      "the array has a negative stride, which tensors cannot have; use array.copy() first");
    check<ValueError>(stride % size == 0,
                      "the array's strides are not multiples of its item size; use array.copy() first");
    layout.shape.push_back(array.shape(d));
    layout.strides.push_back(stride / size);
  }
  if (array.size() == 0) return empty(layout.shape, *dtype, Device::cpu);
  check<ValueError>(uintptr_t(array.data()) % item_size(real_type(*dtype)) == 0,
                    "the array is not aligned; use array.copy() first");

  auto storage =
      std::make_shared<Storage>(const_cast<void*>(array.data()), checked_multiply(extent(layout), size), Device::cpu,
                                std::shared_ptr<void>(object.get(), ArrayLender{object}), !array.writeable());
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), layout, *dtype));
}

// What keeps the memory alive for an array. Memory from NumPy is handed back through its own array, or else each round
// trip would add a link to a chain of owners, which is freed by recursion.
py::object owner_of(const Tensor& x) {
  if (const auto* lent = std::get_deleter<ArrayLender>(x.storage().lender))
    return py::reinterpret_borrow<py::object>(lent->array.get());
  using Owner = std::shared_ptr<Storage>;
  return py::capsule(new Owner(x.impl()->storage), [](void* storage) { delete static_cast<Owner*>(storage); });
}

Object to_numpy(const Tensor& x) {
  check<TypeError>(x.device() == Device::cpu, "can't convert a cuda:0 tensor to numpy. Use Tensor.cpu() first.");
  check<TypeError>(x.dtype() != DType::bfloat16, "NumPy has no bfloat16. Use Tensor.float() first.");
  read_on_host(x, "numpy");
  std::vector<py::ssize_t> shape(x.shape().begin(), x.shape().end()), strides;
  for (int64_t stride : x.strides()) strides.push_back(stride * item_size(x.dtype()));
  py::array array(py::dtype(type_number(x.dtype())), shape, strides, x.data(), owner_of(x));
  if (x.storage().read_only) array.attr("setflags")(py::arg("write") = false);
  return steal(std::move(array));
}

// Reads nested sequences of numbers, NumPy values and one-element tensors.
class NestedReader {
 public:
  Tensor read(const py::handle data, std::optional<DType> dtype) {
    for (py::object first = py::reinterpret_borrow<py::object>(data); is_sequence(first); first = first[py::int_(0)]) {
      check<ValueError>(shape_.size() < max_visible_dims,
                        "the data is nested too deeply: minigrad supports at most 8 dimensions");
      shape_.push_back(py::len(first));
      if (shape_.back() == 0) break;
    }
    // The dtype is known only at the end, so the numbers wait as they are. Allocating now refuses absurd sizes early.
    const int64_t count = checked_numel(shape_);
    const Storage numbers(checked_multiply(innermost_items(shape_), sizeof(Scalar)), Device::cpu);
    next_ = static_cast<Scalar*>(numbers.data);
    collect(data, 0);

    const Tensor out = empty(shape_, dtype.value_or(seen_.value_or(default_dtype)), Device::cpu);
    with_any_type(out.dtype(), [&]<class T>(T) {
      T* const elements = out.data<T>();
      for (int64_t i = 0; i < count; ++i) {
        const Scalar& number = static_cast<Scalar*>(numbers.data)[i];
        number.check_fits("tensor", dtype_of<T>);
        elements[i] = number.as<T>();
      }
    });
    if (kernels::launch_observer) kernels::launch_observer->host_wrote(out);
    return out;
  }

 private:
  static bool is_sequence(const py::handle item) {
    if (PyList_Check(item.ptr()) || PyTuple_Check(item.ptr())) return true;
    if (py::isinstance<py::array>(item)) return py::reinterpret_borrow<py::array>(item).ndim() > 0;
    return PySequence_Check(item.ptr()) && !is_tensor(item.ptr()) && !PyUnicode_Check(item.ptr());
  }

  void see(DType dtype) { seen_ = promote(seen_.value_or(dtype), dtype); }

  void collect(const py::handle item, int dim) {
    if (dim == shape_.size()) return (void)new (next_++) Scalar(number_in(item));
    check<TypeError>(is_sequence(item), "expected a sequence at dim ", dim, ", but got ", Py_TYPE(item.ptr())->tp_name);
    const auto length = int64_t(py::len(item));
    check<ValueError>(length == shape_[dim], "expected sequence of length ", shape_[dim], " at dim ", dim, " (got ",
                      length, ")");
    for (int64_t i = 0; i < length; ++i) collect(Object::steal(PySequence_GetItem(item.ptr(), i)).get(), dim + 1);
  }

  Scalar number_in(const py::handle item) {
    if (is_tensor(item.ptr())) {
      const Tensor x = Convert<Tensor>::from(item.ptr());
      check<ValueError>(x.numel() == 1,
                        "only one element tensors can be converted to Python scalars; use stack() to join tensors");
      return see(x.dtype()), mg::item(x);
    }
    try {
      if (PyFloat_CheckExact(item.ptr()) || PyLong_Check(item.ptr()) || !py::hasattr(item, "dtype")) {
        const Scalar number = Convert<Scalar>::from(item.ptr());
        return see(number.natural_dtype()), number;
      }
      if (is_sequence(item)) throw WrongType{};
      const Scalar number = Convert<Scalar>::from(item.attr("item")().ptr());
      return see(matching_dtype(py::dtype::from_args(item.attr("dtype"))).value_or(number.natural_dtype())), number;
    } catch (const WrongType&) {
      fail<TypeError>("tensor: expected a number at depth ", shape_.size(), " of the data, but got ",
                      Py_TYPE(item.ptr())->tp_name);
    }
  }

  Shape shape_;
  Scalar* next_ = nullptr;
  std::optional<DType> seen_;
};

const Family numpy([](Binder& bind) {
  bind.function("from_numpy(array)", "A tensor on the memory of a NumPy array. A read-only array is never written.",
                from_numpy);
  bind.function("to_numpy(input)", "A NumPy array on the memory of a tensor.", to_numpy);
  bind.function("from_nested(data, dtype)", "A tensor from a number or from nested sequences of numbers.",
                [](const Object& data, std::optional<DType> dtype) { return NestedReader().read(data.get(), dtype); });
});

}  // namespace
}  // namespace mg::python
