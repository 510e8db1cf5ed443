// A tensor's attributes, and the calls on its layout that need more than an op may have.
#include "autograd/recording.h"
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/memory.h"
#include "ops/views.h"
#include "python/binder.h"
#include "python/gil.h"
#include "python/tensor_object.h"
#include "tensor/overlap.h"
#include "transforms/transform.h"

namespace mg::python {
namespace {

Object size_or_stride(const char* op, const Shape& values, int64_t dim) {
  check<IndexError>(!values.empty(), op, ": dimension specified as ", dim, " but the tensor has no dimensions");
  return Convert<int64_t>::to(values[wrap_dim(op, dim, values.size())]);
}

template <class T>
Object nested_list(const T* data, const Layout& layout, int dim) {
  if (dim == layout.shape.size()) return Convert<Scalar>::to(*data);
  const Object list = Object::steal(PyList_New(layout.shape[dim]));
  for (int64_t i = 0; i < layout.shape[dim]; ++i)
    PyList_SET_ITEM(list.get(), i, nested_list(data + i * layout.strides[dim], layout, dim + 1).release());
  return list;
}

Object tolist(const Tensor& x) {
  // Asking for the room first refuses a huge expanded or empty tensor at once, where the lists would fill it slowly.
  const Storage room(checked_multiply(innermost_items(x.shape()), sizeof(PyObject*)), Device::cpu);
  const Tensor values = read_on_host(x, "tolist");
  return with_any_type(x.dtype(), [&]<class T>(T) { return nested_list(values.data<T>(), values.layout(), 0); });
}

void assign_data(const Tensor& x, const Tensor& data) {
  if (x.is_batched() && requires_grad(x)) {
    check<NotImplementedError>(x.shape() == data.shape() && x.unbatched().shape() == data.unbatched().shape(),
                               "vmap: the .data of a batched tensor can only become a batch of the same shape");
    set_data(x.unbatched(), data.unbatched());
    return x.impl()->take_data_of(*data.impl());
  }
  check<NotImplementedError>(x.is_batched() || !data.is_batched() || !requires_grad(x),
                             "vmap: a batch cannot become the .data of a tensor that the samples share");
  set_data(x, data);
  take_carried(x,
               x.shape() == data.shape() && !data.is_batched() && !x.is_batched() ? x : data);  // It keeps its tangent.
}

const Family attributes([](Binder& bind) {
  bind.property("shape", "The size of each dimension.", [](const Tensor& x) { return size_object(x.shape()); });
  bind.property("ndim", "The number of dimensions.", [](const Tensor& x) { return int64_t{x.ndim()}; });
  bind.property("dtype", "The type of the elements.", [](const Tensor& x) { return x.dtype(); });
  bind.property("device", "Where the elements are.", [](const Tensor& x) { return x.device(); });
  bind.property("_version", "The number of in-place writes to the memory.",
                [](const Tensor& x) { return x.storage().version; });
  bind.property("_base", "The tensor that this is a view of.",
                [](const Tensor& x) { return OptionalTensor(base_of(x)); });
  bind.property(
      "data", "The same elements, off the tape. Autograd does not notice writes through it.",
      [](const Tensor& x) {
        const Tensor data = detach(x);
        data.unbatched().impl()->counts_writes = false;
        return data;
      },
      [](const Tensor& x, const Object& value) {
        const Tensor data = assigned_to(x, "data", value);
        wait_for_other_kernels(), assign_data(x, data);
      });

  bind.method("size(self, dim=None)", "The shape, or the size of one dimension.",
              [](const Tensor& x, std::optional<int64_t> dim) {
                return dim ? size_or_stride("size", x.shape(), *dim) : size_object(x.shape());
              });
  bind.method("stride(self, dim=None)", "The step in memory, in elements, along each dimension or along one.",
              [](const Tensor& x, std::optional<int64_t> dim) {
                return dim ? size_or_stride("stride", x.strides(), *dim) : Convert<Shape>::to(x.strides());
              });
  bind.method("dim(self)", "The number of dimensions.", [](const Tensor& x) { return int64_t{x.ndim()}; });
  bind.method("storage_offset(self)", "The first element's position in its memory.",
              [](const Tensor& x) { return x.layout().offset; });
  bind.method("data_ptr(self)", "The first element's address.", [](const Tensor& x) { return int64_t(x.data()); });
  bind.function("may_overlap(a, b)", "False only if the two tensors have no address in common.", may_overlap);
  bind.method("__len__(self)", "The size of the first dimension.", [](const Tensor& x) {
    check<TypeError>(x.ndim() > 0, "len() of a 0-d tensor");
    return x.size(0);
  });
  bind.op("numel(input)", "The number of elements.", [](const Tensor& x) { return x.numel(); });
  bind.op("is_floating_point(input)", "Whether the elements are real floats.",
          [](const Tensor& x) { return category(x.dtype()) == Category::floating; });
  bind.op("is_complex(input)", "Whether the elements are complex numbers.",
          [](const Tensor& x) { return is_complex(x.dtype()); });
  bind.method("item(self)", "The only element, as a Python number.",
              [](const Tensor& x) { return Convert<Scalar>::to(item(x)); });
  bind.method("__bool__(self)", "Whether the only element is not zero.", [](const Tensor& x) {
    check(x.numel() == 1, "the truth of a tensor with ", x.numel(), " elements is ambiguous; use any() or all()");
    return item(x).as<bool>();
  });
  bind.method("tolist(self)", "The elements as nested lists.", tolist);
});

template <Tensor (*part)(const Tensor&)>
void assign_part(const Tensor& z, const Object& value) {
  const char* const name = part == real_part ? "real" : "imag";
  is_tensor(value.get()) ? copy_(part(z), assigned_to(z, name, value))
                         : fill_(part(z), Convert<Scalar>::from(value.get()));
}

Tensor adjoint(const char* name, const Tensor& x, bool takes_batches) {
  check(x.ndim() != 1 && (takes_batches || x.ndim() <= 2), name, ": expected a matrix",
        takes_batches ? " or a batch of them" : "", ", but got shape ", x.shape());
  return conj(x.ndim() ? transposed(x) : x);
}

const Family complex_attributes([](Binder& bind) {
  bind.property("real", "A view of the real parts.", real_part, assign_part<real_part>);
  bind.property("imag", "A view of the imaginary parts of a complex tensor.", imaginary_part,
                assign_part<imaginary_part>);
  bind.property("H", "The conjugate transpose of a matrix.", [](const Tensor& x) { return adjoint("H", x, false); });
  bind.property("mH", "The conjugate transpose of each matrix in a batch.",
                [](const Tensor& x) { return adjoint("mH", x, true); });
});

// Gives `self` the layout and the history of a view of it that has the same elements.
Tensor reshape_in_place(const char* op, const Tensor& self, auto make_view) {
  wait_for_other_kernels();
  check(!grad_enabled || !self.history().is_trainable_leaf, op,
        ": a leaf Variable that requires grad is being used in an in-place operation");
  const GradMode mode(entry_of(self) != nullptr);  // a result's history must follow its shape, even under no_grad
  const Tensor view = make_view();
  if (view.shape() != self.shape()) self.history().grad = nullptr;
  self.impl()->take_data_of(*view.impl());
  self.history().accumulator.reset();
  self.history().stand_in = nullptr;
  take_carried(self, view);
  if (entry_of(view) && !view.is_batched()) set_edge(self, edge_of(view));
  return self;
}

Tensor view_in_shape_or_dtype(const Tensor& x, const Object& wanted) {
  const std::optional<DType> dtype = dtype_named_by(wanted.get());
  return dtype ? reinterpreted(x, *dtype) : view(x, Convert<Shape>::from(wanted.get()));
}

const Family layouts([](Binder& bind) {
  bind.method("view(self, *size)",
              "A view of the same elements in another shape, of which one size may be -1; or of their bytes in another "
              "dtype.",
              view_in_shape_or_dtype);
  bind.method("squeeze_(self, dim=None)", "squeeze, in place.",
              [](const Tensor& self, const std::optional<Shape>& dims) {
                return reshape_in_place("squeeze_", self, [&] { return squeeze_some_or_all(self, dims); });
              });
  bind.method("unsqueeze_(self, dim)", "unsqueeze, in place.", [](const Tensor& self, int64_t dim) {
    return reshape_in_place("unsqueeze_", self, [&] { return unsqueeze(self, dim); });
  });
  bind.method("transpose_(self, dim0, dim1)", "transpose, in place.",
              [](const Tensor& self, int64_t dim0, int64_t dim1) {
                return reshape_in_place("transpose_", self, [&] { return transpose(self, dim0, dim1); });
              });
  bind.function("whole_storage(input)", "A vector of all the memory that the tensor views, off the tape.",
                [](const Tensor& x) { return x.alias({{x.storage().bytes / item_size(x.dtype())}, {1}}); });
});

}  // namespace
}  // namespace mg::python
