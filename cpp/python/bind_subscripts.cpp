// x[key] and x[key] = value. Integers, slices, None and `...` make a view; tensors then index that view.
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/views.h"
#include "python/binder.h"

namespace mg::python {
namespace {

// One item of a key, with whatever Python code it needed to run already run.
struct Subscript {
  enum Kind { integer, range, new_axis, ellipsis, flag, tensor } kind;
  Py_ssize_t start = 0, stop = 0, step = 1;  // `start` also holds an integer or a flag
  Tensor index;

  // How many of the tensor's dimensions it uses up.
  int dims() const {
    if (kind == tensor && is_mask_type(index.dtype())) return index.ndim();
    return kind == integer || kind == range || kind == tensor;
  }
};

Tensor as_tensor(PyObject* data) {
  const Object module = Object::steal(PyImport_ImportModule("minigrad.ops.creation"));
  return Convert<Tensor>::from(Object::steal(PyObject_CallMethod(module.get(), "as_index", "(O)", data)).get());
}

Subscript parse(PyObject* key) {
  if (PySlice_Check(key)) {
    Subscript slice{Subscript::range};
    if (PySlice_Unpack(key, &slice.start, &slice.stop, &slice.step) < 0) throw_python_error();
    check<ValueError>(slice.step > 0, "a slice's step must be greater than zero; use flip() to reverse");
    return slice;
  }
  if (key == Py_None) return {Subscript::new_axis};
  if (key == Py_Ellipsis) return {Subscript::ellipsis};
  if (PyBool_Check(key)) return {Subscript::flag, key == Py_True};
  if (PyLong_Check(key) || (PyIndex_Check(key) && !is_tensor(key) && !PySequence_Check(key))) {
    const Py_ssize_t position = PyNumber_AsSsize_t(key, PyExc_IndexError);
    if (position == -1 && PyErr_Occurred()) throw_python_error();
    return {Subscript::integer, position};
  }
  const Tensor index = is_tensor(key) ? Convert<Tensor>::from(key) : as_tensor(key);
  const bool differs = index.is_batched() && !is_mask_type(index.dtype());
  if (index.ndim() > 0 || is_floating(index.dtype()) || differs) return {.kind = Subscript::tensor, .index = index};
  return {is_mask_type(index.dtype()) ? Subscript::flag : Subscript::integer, item(index).as<int64_t>()};
}

// An old rule that PyTorch keeps: a short list of anything but numbers, such as [rows, columns], acts as a tuple.
bool acts_as_tuple(PyObject* key) {
  if (!PyList_Check(key) || PyList_GET_SIZE(key) >= 32) return PyTuple_Check(key);
  return std::any_of(PySequence_Fast_ITEMS(key), PySequence_Fast_ITEMS(key) + PyList_GET_SIZE(key), [](PyObject* item) {
    return PySequence_Check(item) || PySlice_Check(item) || item == Py_None || item == Py_Ellipsis;
  });
}

// The view that a key's plain items make, and the tensors that then index it, if any.
struct Target {
  Tensor view;
  Tensors indices;

  Target(const Tensor& x, PyObject* key) : view(x) {
    if (!acts_as_tuple(key)) {
      const Subscript only = parse(key);
      apply({&only, 1});
      return;
    }
    std::vector<Subscript> subscripts;
    const Object items = items_of(key);
    subscripts.reserve(PyTuple_GET_SIZE(items.get()));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i)
      subscripts.push_back(parse(PyTuple_GET_ITEM(items.get(), i)));
    apply(subscripts);
  }

  void apply(std::span<const Subscript> subscripts) {
    int64_t unnamed = view.ndim();  // the dimensions that `...` stands for
    for (const Subscript& subscript : subscripts) unnamed -= subscript.dims();
    check<IndexError>(unnamed >= 0, "too many indices for a tensor of shape ", view.shape());
    int dim = 0, covered = 0;  // the view's next dimension, and how many `indices` accounts for
    const auto add_index = [&](const Tensor& index, int dims) {
      indices.resize(indices.size() + dim - covered);
      indices.push_back(index);
      covered = dim += dims;
    };
    for (const auto& [kind, start, stop, step, index] : subscripts) {
      if (kind == Subscript::integer) view = select(view, dim, start);
      if (kind == Subscript::range && (start != 0 || stop < view.size(dim) || step != 1))
        view = slice(view, dim, start, stop, step);
      if (kind == Subscript::new_axis || kind == Subscript::flag) view = unsqueeze(view, dim);
      if (kind == Subscript::range || kind == Subscript::new_axis) ++dim;
      if (kind == Subscript::ellipsis) dim += std::exchange(unnamed, 0);
      if (kind == Subscript::flag) add_index(zeros({start != 0}, DType::int64, view.device()), 1);
      if (kind == Subscript::tensor) add_index(index, is_mask_type(index.dtype()) ? index.ndim() : 1);
    }
  }
};

Tensor get_item(const Tensor& x, const Object& key) {
  const Target target(x, key.get());
  if (!target.indices.empty()) return index(target.view, target.indices);
  return target.view.is(x) ? view(x, x.shape()) : target.view;
}

void set_item(const Tensor& x, const Object& key, const Operand& value) {
  const auto [destination, indices] = Target(x, key.get());
  Tensor source = value.tensor;
  while (source.defined() && source.ndim() > 0 && source.size(0) == 1) source = select(source, 0, 0);
  if (indices.empty()) {
    source.defined() ? copy_(destination, source) : fill_(destination, value.number);
  } else if (source.defined() && source.ndim() > 0) {
    index_put_(destination, indices, source, false);
  } else {
    source = single_value("index_put_", source.defined() ? source : value, destination);
    const Tensor& mask = indices[0];
    const bool is_full_mask = mask.defined() && mask.dtype() == DType::boolean && mask.shape() == destination.shape();
    is_full_mask ? masked_fill_(destination, mask, source) : index_put_(destination, indices, source, false);
  }
}

const Family subscripts_family([](Binder& bind) {
  bind.method("__getitem__(self, key)", "A view for integers and slices, or a copy for tensors, lists and masks.",
              get_item);
  bind.method("__setitem__(self, key, value)", "Writes a number or a tensor to the indexed elements.", set_item);
});

}  // namespace
}  // namespace mg::python
