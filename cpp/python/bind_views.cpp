// The view ops.
#include "autograd/recording.h"
#include "ops/views.h"
#include "python/binder.h"
#include "python/gil.h"

namespace mg::python {
namespace {

Tensor squeeze_some_or_all(const Tensor& x, const std::optional<Shape>& dims) {
  Shape all;
  while (all.size() < x.ndim()) all.push_back(all.size());
  return squeeze(x, dims.value_or(all));
}

// Gives `self` the layout and the history of a view of it that has the same elements.
Tensor reshape_in_place(const char* op, const Tensor& self, auto make_view) {
  wait_for_other_kernels();
  check(!grad_enabled || !self.history().is_trainable_leaf, op,
        ": a leaf Variable that requires grad is being used in an in-place operation");
  const GradMode mode(entry_of(self) != nullptr);  // a result's history must follow its shape, even under no_grad
  const Tensor view = make_view();
  self.impl()->take_data_of(*view.impl());
  self.history().accumulator.reset();
  self.history().grad = self.history().stand_in = nullptr;
  if (entry_of(view)) set_edge(self, edge_of(view));
  return self;
}

Tensors split_by_size_or_sizes(const Tensor& x, const Object& sections, int64_t dim) try {
  if (PyList_Check(sections.get()) || PyTuple_Check(sections.get()))
    return split(x, Convert<std::vector<int64_t>>::from(sections.get()), dim);
  check(x.ndim() > 0, "split expects at least a 1-dimensional tensor");
  const int64_t size = Convert<int64_t>::from(sections.get()), total = x.size(wrap_dim("split", dim, x.ndim()));
  check(size > 0 || (size == 0 && total == 0), "split: split_size must be positive, but got ", size);
  std::vector<int64_t> sizes(total == 0 ? 1 : ceil_div(total, size), size);
  sizes.back() = total - (int64_t(sizes.size()) - 1) * size;
  return split(x, sizes, dim);
} catch (const WrongType&) {
  fail<TypeError>("split: expected a size or a list of sizes, all of them integers");
}

const Family views([](Binder& bind) {
  bind.op("reshape(input, *shape)", "The same elements in another shape: a view if possible, else a copy.", reshape);
  bind.op("permute(input, *dims)", "A view with the dimensions in another order.", permute);
  bind.op("broadcast_to(input, *size)", "A view that repeats the elements to fill a larger shape.", expand);
  bind.method("expand(self, *size)", "A view that repeats dimensions of size 1; -1 keeps a size.", expand);
  bind.method("view(self, *size)", "A view of the same elements in another shape; one size may be -1.", view);

  bind.op("detach(input)", "The same elements, off the tape.", detach);
  bind.op("flatten(input, start_dim=0, end_dim=-1)", "Merges a range of dimensions into one.", flatten);
  bind.op("squeeze(input, dim=None)", "A view without the dimensions of size 1, or without some of them.",
          squeeze_some_or_all);
  bind.op("unsqueeze(input, dim)", "A view with a new dimension of size 1.", unsqueeze);
  bind.op("transpose(input, dim0, dim1)", "A view with two dimensions swapped.", transpose);
  bind.op("t(input)", "The transpose of a matrix; a vector or a scalar stays as it is.", [](const Tensor& x) {
    check(x.ndim() <= 2, "t() expects a tensor with <= 2 dimensions, but it has ", x.ndim());
    return transpose(x, 0, -1);
  });
  bind.op("select(input, dim, index)", "A view of one position along a dimension.",
          [](const Tensor& x, int64_t dim, int64_t index) { return select(x, dim, index); });
  bind.op("narrow(input, dim, start, length)", "A view of part of one dimension.", narrow);
  bind.op("diagonal(input, offset=0, dim1=0, dim2=1)", "A view of a diagonal, as the last dimension.", diagonal);
  bind.method("unfold(self, dimension, size, step)", "A view of the windows along a dimension, as a new last one.",
              unfold);
  bind.op("as_strided(input, size, stride, storage_offset=None)", "A view of the memory in any layout.", as_strided);
  bind.function("whole_storage(input)", "A vector of all the memory that the tensor views, off the tape.",
                [](const Tensor& x) { return x.alias({{x.storage().bytes / item_size(x.dtype())}, {1}}); });
  bind.op("unbind(input, dim=0)", "A view of each position along a dimension.", unbind);
  bind.function("split(tensor, split_size_or_sections, dim=0)",
                "Views of consecutive parts, of one size or of listed sizes.", split_by_size_or_sizes);
  bind.method("split(self, split_size, dim=0)", "Views of consecutive parts, of one size or of listed sizes.",
              split_by_size_or_sizes);

  bind.method("squeeze_(self, dim=None)", "squeeze, in place.",
              [](const Tensor& self, const std::optional<Shape>& dims) {
                return reshape_in_place("squeeze_", self, [&] { return squeeze_some_or_all(self, dims); });
              });
  bind.method("unsqueeze_(self, dim)", "unsqueeze, in place.", [](const Tensor& self, int64_t dim) {
    return reshape_in_place("unsqueeze_", self, [&] { return unsqueeze(self, dim); });
  });
  bind.export_name("split");
});

}  // namespace
}  // namespace mg::python
