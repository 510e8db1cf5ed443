#include "python/convert.h"

#include "autograd/history.h"
#include "ops/creation.h"
#include "python/pybind.h"

namespace mg::python {
namespace {

// Kept for the life of the process.
PyObject *dtypes[dtype_count], *devices[2], *device_class, *size_class, *out_of_memory_error, *numpy_scalar_class,
    *numpy_array_class;

bool is_numpy_scalar(PyObject* object) { return PyObject_TypeCheck(object, (PyTypeObject*)numpy_scalar_class); }

int64_t from_python_int(PyObject* object) {
  int overflow;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  check(!overflow, "overflow: an integer does not fit in 64 bits");
  return value;
}

PyObject* exception_class(ErrorKind kind) {
  PyObject* const classes[] = {PyExc_RuntimeError, PyExc_ValueError,          PyExc_IndexError,
                               PyExc_TypeError,    PyExc_NotImplementedError, out_of_memory_error};
  return classes[kind];
}

}  // namespace

void import_types() {
  const py::module_ types = py::module_::import("minigrad._types");
  const auto keep = [](py::object object) { return object.release().ptr(); };
  for (int i = 0; i < dtype_count; ++i) dtypes[i] = keep(types.attr("DTYPES")[to_string(DType(i)).c_str()]);
  for (int i = 0; i < 2; ++i) devices[i] = keep(types.attr("DEVICES")[py::int_(i)]);
  device_class = keep(types.attr("device"));
  size_class = keep(types.attr("Size"));
  out_of_memory_error = keep(types.attr("OutOfMemoryError"));
  numpy_scalar_class = keep(py::module_::import("numpy").attr("generic"));
  numpy_array_class = keep(py::module_::import("numpy").attr("ndarray"));
}

void throw_python_error() { throw py::error_already_set(); }

void set_python_error() {
  try {
    throw;
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const Error& error) {
    PyErr_SetString(exception_class(error.kind), error.what());
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_SetString(out_of_memory_error, "out of memory");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

std::string spelled(const char* text) { return text; }

Object items_of(PyObject* sequence) {
  if (!PyTuple_Check(sequence) && !PyList_Check(sequence)) throw WrongType{};
  return Object::steal(PySequence_Tuple(sequence));
}

Object Convert<Object>::from(PyObject* object) { return Object::borrow(object); }
Object Convert<Object>::to(const Object& object) { return object; }

bool Convert<bool>::from(PyObject* object) {
  if (!PyLong_Check(object) && !is_numpy_scalar(object)) throw WrongType{};
  return object == Py_True || (object != Py_False && Convert<Scalar>::from(object).as<bool>());
}
Object Convert<bool>::to(const bool& value) { return Object::borrow(value ? Py_True : Py_False); }

int64_t Convert<int64_t>::from(PyObject* object) {
  if (PyLong_Check(object)) return from_python_int(object);
  const Scalar value = Convert<Scalar>::from(object);
  if (value.dtype() != DType::int64) throw WrongType{};
  return value.as<int64_t>();
}
Object Convert<int64_t>::to(const int64_t& value) { return Object::steal(PyLong_FromLongLong(value)); }

double Convert<double>::from(PyObject* object) { return Convert<Scalar>::from(object).as<double>(); }
Object Convert<double>::to(const double& value) { return Object::steal(PyFloat_FromDouble(value)); }

std::string Convert<std::string>::from(PyObject* object) {
  if (!PyUnicode_Check(object)) throw WrongType{};
  return py::reinterpret_borrow<py::str>(object);
}
Object Convert<std::string>::to(const std::string& value) { return steal(py::str(value)); }

Scalar Convert<Scalar>::from(PyObject* object) {
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) {  // One that only 64 unsigned bits hold can still meet floats.
    int overflow;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) return value;
    const uint64_t huge = PyLong_AsUnsignedLongLong(object);
    if (!PyErr_Occurred()) return Scalar::huge_integer(huge);
    PyErr_Clear();
    return from_python_int(object);  // which raises
  }
  if (PyComplex_Check(object)) return Complex<double>{PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object)};
  if (is_tensor(object)) {
    const Tensor x = Convert<Tensor>::from(object);
    if (x.numel() == 1 && !requires_grad(x)) return item(x);
  } else if (is_numpy_scalar(object)) {
    const py::object number = py::handle(object).attr("item")();
    if (PyFloat_Check(number.ptr()) || PyLong_Check(number.ptr()) || PyComplex_Check(number.ptr()))
      return from(number.ptr());
  }
  throw WrongType{};
}
Object Convert<Scalar>::to(const Scalar& value) {
  if (value.dtype() == DType::boolean) return Convert<bool>::to(value.as<bool>());
  if (is_complex(value.dtype())) {
    const auto [real, imag] = value.as<Complex<double>>();
    return Object::steal(PyComplex_FromDoubles(real, imag));
  }
  return is_floating(value.dtype()) ? Convert<double>::to(value.as<double>())
                                    : Convert<int64_t>::to(value.as<int64_t>());
}

Operand Convert<Operand>::from(PyObject* object) {
  return is_tensor(object) ? Operand(Convert<Tensor>::from(object)) : Operand(Convert<Scalar>::from(object));
}

Comparand Convert<Comparand>::from(PyObject* object) {
  if (!PyObject_TypeCheck(object, (PyTypeObject*)numpy_array_class)) return {Convert<Operand>::from(object)};
  return {Convert<Tensor>::from(py::module_::import("minigrad").attr("tensor")(py::handle(object)).ptr())};
}

Shape Convert<Shape>::from(PyObject* object) {
  if (!PyTuple_Check(object) && !PyList_Check(object)) return {Convert<int64_t>::from(object)};
  Shape shape;
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i)
    shape.push_back(Convert<int64_t>::from(Object::borrow(PySequence_Fast_GET_ITEM(object, i)).get()));
  return shape;
}

static Object filled_with(Object tuple, const Shape& shape) {
  for (int d = 0; d < shape.size(); ++d) PyTuple_SET_ITEM(tuple.get(), d, Convert<int64_t>::to(shape[d]).release());
  return tuple;
}
Object Convert<Shape>::to(const Shape& shape) { return filled_with(Object::steal(PyTuple_New(shape.size())), shape); }
Object size_object(const Shape& shape) {
  return filled_with(Object::steal(PyType_GenericAlloc((PyTypeObject*)size_class, shape.size())), shape);
}

std::optional<DType> dtype_named_by(PyObject* object) {
  if (Py_IS_TYPE(object, Py_TYPE(dtypes[0])))
    for (int i = 0; i < dtype_count; ++i)
      if (object == dtypes[i]) return DType(i);
  if (object == (PyObject*)&PyFloat_Type) return DType::float64;
  if (object == (PyObject*)&PyComplex_Type) return DType::complex128;
  if (object == (PyObject*)&PyLong_Type) return DType::int64;
  if (object == (PyObject*)&PyBool_Type) return DType::boolean;
  return std::nullopt;
}

DType Convert<DType>::from(PyObject* object) {
  if (const std::optional<DType> dtype = dtype_named_by(object)) return *dtype;
  throw WrongType{};
}
Object Convert<DType>::to(const DType& dtype) { return Object::borrow(dtypes[int(dtype)]); }

Device Convert<Device>::from(PyObject* object) {
  if (object == devices[0]) return Device::cpu;
  if (PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, "cpu") == 0) return Device::cpu;
  const py::object device = Py_IS_TYPE(object, (PyTypeObject*)device_class)
                                ? py::reinterpret_borrow<py::object>(object)
                                : py::handle(device_class)(py::handle(object));
  if (std::string(py::str(device.attr("type"))) == "cpu") return Device::cpu;
  if (std::string(py::str(device.attr("type"))) == "meta") throw WrongType{};  // minigrad/_meta.py takes the call
  check(!py::bool_(device.attr("index")), "minigrad uses one GPU, cuda:0; choose it with CUDA_VISIBLE_DEVICES");
  return Device::cuda;
}
Object Convert<Device>::to(const Device& device) { return Object::borrow(devices[int(device)]); }

}  // namespace mg::python
