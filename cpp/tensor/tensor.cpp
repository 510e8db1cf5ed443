#include "tensor/tensor.h"

#include "tensor/overlap.h"

namespace mg {
namespace {

bool is_row_major(const Layout& layout) {
  int64_t expected = 1;
  for (int d = layout.shape.size() - 1; d >= 0; --d) {
    if (layout.shape[d] != 1 && layout.strides[d] != expected) return false;
    expected *= layout.shape[d];
  }
  return true;
}

Tensor with_new_storage(const Layout& layout, int64_t elements, DType dtype, Device device) {
  auto storage = make_recycled<Storage>(checked_multiply(elements, item_size(dtype)), device);
  return Tensor(make_recycled<TensorImpl>(std::move(storage), layout, dtype));
}

}  // namespace

TensorImpl::TensorImpl(std::shared_ptr<Storage> storage, const Layout& layout, DType dtype)
    : storage(std::move(storage)),
      layout(layout),
      numel(checked_numel(layout.shape)),
      dtype(dtype),
      is_contiguous(numel == 0 || is_row_major(layout)) {}

// A gradient may have a gradient of its own, and so on. A loop frees that chain, where recursion could overflow.
TensorImpl::~TensorImpl() {
  for (auto grad = std::move(history.grad); grad.use_count() == 1;) grad = std::move(grad->history.grad);
}

void TensorImpl::take_data_of(const TensorImpl& other) {
  layout = other.layout, numel = other.numel, dtype = other.dtype, is_contiguous = other.is_contiguous;
  epoch = other.epoch;
  storage = other.storage;  // last, because letting go of borrowed memory can run Python code
}

void refuse_batched_tensor() {
  fail<NotImplementedError>(
      "vmap: a tensor that holds a batch of samples was used as a single one. Either it has escaped from the function "
      "that vmap maps, which must return it instead, or this call cannot be batched: pass chunk_size=1 to loop.");
}

Tensor Tensor::unbatched() const { return is_batched() ? Tensor(impl_->physical).unbatched() : *this; }

Tensor Tensor::alias() const {
  if (impl_->physical) refuse_batched_tensor();
  auto result = make_recycled<TensorImpl>(impl_->storage, layout(), dtype());
  result->counts_writes = impl_->counts_writes;
  result->epoch = impl_->epoch;
  return Tensor(std::move(result));
}

Tensor Tensor::alias(const Layout& layout) const {
  if (impl_->physical) refuse_batched_tensor();
  auto result = make_recycled<TensorImpl>(impl_->storage, layout, dtype());
  result->counts_writes = impl_->counts_writes;
  result->epoch = impl_->epoch;
  if (result->numel == 0) {
    result->layout.offset = 0;
  } else {
    const int64_t end = checked_multiply(checked_add(layout.offset, extent(layout)), item_size(dtype()));
    check(layout.offset >= 0 && end <= storage().bytes, "a view of shape ", layout.shape, " with strides ",
          layout.strides, " at offset ", layout.offset, " reaches outside its storage");
  }
  return Tensor(std::move(result));
}

Tensor empty(const Shape& shape, DType dtype, Device device) {
  return with_new_storage({shape, contiguous_strides(shape)}, checked_numel(shape), dtype, device);
}

Tensor empty_strided(const Shape& shape, const Shape& strides, DType dtype, Device device) {
  const Layout layout{shape, strides};
  return with_new_storage(layout, checked_numel(shape) ? extent(layout) : 0, dtype, device);
}

void check_same_device(const char* op, TensorList tensors) {
  const Tensor* first = nullptr;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    if (!first) first = &tensor;
    check(tensor.device() == first->device(), op, ": expected all tensors to be on the same device, but found ",
          first->device(), " and ", tensor.device());
  }
}

void check_same_float_type(const char* op, TensorList tensors) {
  check_same_device(op, tensors);
  const DType dtype = tensors[0].dtype();
  check(category(dtype) == Category::floating, op, ": expected a tensor of real floats, but got ", dtype);
  for (const Tensor& tensor : tensors)
    if (tensor.defined())
      check(tensor.dtype() == dtype, op, ": expected all tensors to have the same dtype, but got ", dtype, " and ",
            tensor.dtype());
}

}  // namespace mg
