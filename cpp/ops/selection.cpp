#include "ops/selection.h"

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/in_place.h"
#include "ops/views.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

std::vector<Saved> save_all(Recording& entry, const Tensors& tensors) {
  std::vector<Saved> saved;
  for (const Tensor& x : tensors) saved.push_back(entry.save(x));
  return saved;
}

Tensors restore(const std::vector<Saved>& saved) { return {saved.begin(), saved.end()}; }

Tensors with_table(const Tensor& table, const Tensors& indices) {
  Tensors inputs{table};
  inputs.insert(inputs.end(), indices.begin(), indices.end());
  return inputs;
}

}  // namespace

Tensor take_elements(const char* op, Select select, const Tensor& x, const Tensors& indices, int dim) {
  for (const Tensor& index : indices) check_same_device(op, {x, index});
  kernels::Selection selection = select(op, x, indices, dim);
  const Tensor out = empty_as(x, selection.shape);
  kernels::launch(x.device(), kernels::Take{std::move(selection), kernels::strided(out, out.shape())});
  return out;
}

Tensor take(const IndexingStyle* style, const Tensor& x, const Tensors& indices, int64_t dim) {
  if (interceptor) return style->take.intercept(x, indices, dim);
  const Tensor out = take_elements(style->take.name.c_str(), style->select, x, indices, dim);
  if (!needs_recording(x)) return out;

  Recording entry{style->take, with_table(x, indices), out, dim};
  entry.rule(0, [style, indices = save_all(entry, indices), dim, shape = x.shape()](const Tensor& g) {
    return put_(style, zeros_as(g, shape), restore(indices), g, dim, true);
  });
  return out;
}

Tensor put_(const IndexingStyle* style, const Tensor& self, const Tensors& original_indices, const Tensor& values,
            int64_t dim, bool accumulate) {
  const Op& declared = accumulate ? style->add : style->assign;
  if (interceptor) return declared.intercept(self, original_indices, values, dim, accumulate);
  const char* op = declared.name.c_str();
  check(values.dtype() == self.dtype(), op, ": cannot write ", values.dtype(), " values into a tensor of ",
        self.dtype(), "; cast one of them with .to()");
  check_same_device(op, {self, values});
  check_writable(op, self, values);
  Tensors indices = original_indices;
  for (Tensor& index : indices) {
    check_same_device(op, {self, index});
    if (index.defined()) index = unaliased(index, self);
  }
  const kernels::Selection selection = style->select(op, self, indices, dim);
  check(broadcasts_to(values.shape(), selection.shape), op, ": values of shape ", values.shape(),
        " do not broadcast to ", selection.shape, ", the shape of the indexed elements");
  checked_numel(selection.shape);
  const Tensor source = unaliased(values, self);
  kernels::launch(self.device(), kernels::Put{selection, kernels::strided(source, selection.shape), accumulate});
  const Tensor result = mark_written(op, self);
  if (!needs_recording({self, source})) return self;

  Tensors inputs = with_table(self, indices);
  inputs.push_back(source);
  const int last = inputs.size() - 1;
  Recording entry{declared, inputs, result, dim, accumulate};
  const std::vector<Saved> saved = save_all(entry, indices);
  if (entry.needs(0))
    entry.rule(0, [style, saved, dim, accumulate](const Tensor& g) {
      return accumulate ? g : put_(style, clone(g), restore(saved), zeros_as(g, {}), dim, false);
    });
  if (entry.needs(last))
    entry.rule(last, [style, saved, dim](const Tensor& g) { return take(style, g, restore(saved), dim); });
  continue_history(self, result);
  return self;
}

Tensor checked_index(const char* op, ErrorKind kind, const Tensor& index, int dim, int64_t lowest, int64_t length) {
  if (!index.numel()) return empty(index.shape(), DType::int64, index.device());
  if (index.dtype() != DType::int64 && index.dtype() != DType::int32)
    throw_error(kind, {op, ": indices must be int64 or int32, but got ", index.dtype()});
  const Tensor distinct =
      to(index.is_contiguous() ? index : contiguous(index.alias(without_repeats(index.layout()))), DType::int64);
  kernels::launch(index.device(), kernels::CheckIndices{distinct, {op, kind, dim, lowest, length}});
  return distinct;
}

kernels::Selection select_slices(const Tensor& table, unsigned indexed, const Tensor& index, const Shape& index_shape,
                                 int position, int64_t length, int64_t step) {
  kernels::Selection selection{{}, {table, {}}, {index, {}}, length, step};
  const auto insert = [&](int at, int64_t size, int64_t table_stride, int64_t index_stride) {
    selection.shape.insert(at, size);
    selection.table.strides.insert(at, table_stride);
    selection.index.strides.insert(at, index_stride);
  };
  for (int d = 0; d < table.ndim(); ++d)
    if (!(indexed >> d & 1)) insert(selection.shape.size(), table.size(d), table.stride(d), 0);
  const Shape index_strides = kernels::strided(index, index_shape).strides;
  for (int d = 0; d < index_shape.size(); ++d) insert(position + d, index_shape[d], 0, index_strides[d]);
  return selection;
}

}  // namespace mg
