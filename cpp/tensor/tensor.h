// A tensor: a strided view of shared storage.
//
// The caller's lock (Python's GIL) guards every tensor and tape entry. Only the thread pool lets go of it, and the
// loops that it runs touch elements alone.
#pragma once

#include <span>

#include "tensor/recycler.h"
#include "tensor/scalar.h"
#include "tensor/shape.h"
#include "tensor/storage.h"

namespace mg {

struct Carried;
struct Entry;
struct GradientHook;
struct TensorImpl;

// Where a tensor stands on the tape. Only autograd/ reads this; see autograd/history.h.
struct History {
  std::shared_ptr<Entry> entry;  // the op that made the tensor; null for a leaf
  int output = 0;                // which of that op's results it is

  bool is_trainable_leaf = false;
  bool is_unlinked_view = false;                                // made under no_grad, of a tensor that requires grad
  enum class Variable : char { no, open, retired } variable{};  // of `func.grad` and its kin, or once of them
  std::shared_ptr<TensorImpl> grad;
  std::weak_ptr<Entry> accumulator;
  std::vector<std::shared_ptr<GradientHook>> leaf_hooks;

  // What entries save in place of this tensor. It has no history, so it makes no cycle, and it follows `.data = ...`.
  std::shared_ptr<TensorImpl> stand_in;
  int64_t version_shift = 0;  // of a stand-in: keeps its count of writes going when its storage changes

  std::shared_ptr<TensorImpl> base;  // for a view, the tensor that it looks into, which is not itself a view
  uint64_t base_sequence = 0;        // the base's entry when the view's own was made
};

// Element i of a tensor is element `offset + sum(i[d] * strides[d])` of its storage.
struct Layout {
  Shape shape, strides;
  int64_t offset = 0;
};

// Counts the calls of `vmap`, so that each can tell the memory that is older than itself.
inline uint64_t batching_epoch = 0;

struct TensorImpl {
  TensorImpl(std::shared_ptr<Storage> storage, const Layout& layout, DType dtype);
  ~TensorImpl();

  // Points at the same elements as `other`, and keeps its own history and Python object.
  void take_data_of(const TensorImpl& other);

  std::shared_ptr<Storage> storage;
  Layout layout;
  int64_t numel;
  DType dtype;
  bool is_contiguous;
  bool counts_writes = true;  // false for `.data` and its views, whose writes autograd does not see

  // Inside `vmap`, a batched tensor has the layout of its first sample, and no history. `physical` holds all of the
  // samples, along its first dimension. See transforms/transform.h.
  std::shared_ptr<TensorImpl> physical;
  std::shared_ptr<Carried> carried;
  uint64_t epoch = batching_epoch;  // in which the memory was allocated

  History history;
  void* python_object = nullptr;  // borrowed; see python/tensor_object.h
};

[[noreturn, gnu::cold]] void refuse_batched_tensor();

// A handle: copies refer to the same tensor. A default one is undefined and stands for None.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<TensorImpl> impl) : impl_(std::move(impl)) {}

  bool defined() const { return impl_ != nullptr; }
  bool is(const Tensor& other) const { return impl_ == other.impl_; }
  const std::shared_ptr<TensorImpl>& impl() const { return impl_; }
  Storage& storage() const { return *impl_->storage; }
  History& history() const { return impl_->history; }

  bool is_batched() const { return impl_ && impl_->physical; }
  Tensor unbatched() const;  // what the tape and the kernels see, with a leading dimension for each `vmap`

  const Layout& layout() const { return impl_->layout; }
  const Shape& shape() const { return layout().shape; }
  const Shape& strides() const { return layout().strides; }
  int ndim() const { return shape().size(); }
  int64_t size(int dim) const { return shape()[dim < 0 ? dim + ndim() : dim]; }  // unchecked, like stride()
  int64_t stride(int dim) const { return strides()[dim < 0 ? dim + ndim() : dim]; }
  int64_t numel() const { return impl_->numel; }
  int64_t bytes() const { return numel() * item_size(dtype()); }
  DType dtype() const { return impl_->dtype; }
  Device device() const { return storage().device; }
  bool is_contiguous() const { return impl_->is_contiguous; }

  // The first element's address. An undefined tensor gives null, which suits optional arguments of kernels.
  template <class T = void>
  T* data() const {
    if (!impl_) return nullptr;
    if (impl_->physical) refuse_batched_tensor();
    return static_cast<T*>(
        static_cast<void*>(static_cast<char*>(storage().data) + layout().offset * item_size(dtype())));
  }

  // A new tensor on the same storage, with no history. Raises if the layout reaches outside the storage.
  Tensor alias(const Layout& layout) const;
  Tensor alias() const;

 private:
  std::shared_ptr<TensorImpl> impl_;
};

using Tensors = SmallVector<Tensor>;

// A parameter that takes one tensor, a braced list or a vector. Like any span, it must not be stored.
struct TensorList : std::span<const Tensor> {
  TensorList(const Tensor& one) : span(&one, 1) {}
  TensorList(std::initializer_list<Tensor> some) : span(some.begin(), some.size()) {}
  TensorList(const Tensors& many) : span(many) {}
  TensorList(const Tensor* first, size_t count) : span(first, count) {}
};

// New tensors hold garbage. They are contiguous unless strides are given.
Tensor empty(const Shape& shape, DType dtype, Device device);
Tensor empty_strided(const Shape& shape, const Shape& strides, DType dtype, Device device);
inline Tensor empty_as(const Tensor& like, const Shape& shape) { return empty(shape, like.dtype(), like.device()); }

// Raises unless the defined tensors share one device (and one floating dtype), naming the op.
void check_same_device(const char* op, TensorList tensors);
void check_same_float_type(const char* op, TensorList tensors);

}  // namespace mg
