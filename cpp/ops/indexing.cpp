// Indexing with several tensors at once, and with masks.
#include "ops/indexing.h"

#include <bit>

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/in_place.h"
#include "ops/selection.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

// Positions, already checked, along one dimension of a table.
struct Positions {
  Tensor index;
  Shape shape;  // before `checked_index` dropped any repeats
  int64_t length, step;
  bool may_be_negative = false;
};

// The positions of a mask's true elements. It covers the dimensions of `table` from `first` on.
void add_mask(std::vector<Positions>& all, const char* op, const Tensor& table, int first, const Tensor& mask) {
  bool is_one_run = true;  // whether those dimensions step through memory as a single one would
  for (int d = 0; d < mask.ndim(); ++d) {
    check<IndexError>(mask.size(d) == table.size(first + d), op, ": a mask of shape ", mask.shape(),
                      " does not match shape ", table.shape(), " from dimension ", first, " on");
    if (d > 0) is_one_run &= table.stride(first + d - 1) == table.stride(first + d) * mask.size(d);
  }
  const Tensor found = nonzero(is_one_run ? flatten(mask) : mask);
  for (int d = 0; d < found.size(1); ++d) {
    const int dim = first + (is_one_run ? mask.ndim() - 1 : d);
    all.push_back({select(found, 1, d), {found.size(0)}, is_one_run ? mask.numel() : mask.size(d), table.stride(dim)});
  }
}

kernels::Selection select_by_tensors(const char* op, const Tensor& table, const Tensors& indices, int) {
  std::vector<Positions> all;
  unsigned indexed = 0;
  int dim = 0;
  for (const Tensor& index : indices) {
    const bool is_mask = index.defined() && is_mask_type(index.dtype());
    const int count = is_mask ? index.ndim() : 1;
    check<IndexError>(count > 0, op, ": a mask needs at least one dimension");
    check<IndexError>(dim + count <= table.ndim(), "too many indices for a tensor of shape ", table.shape());
    if (is_mask) {
      add_mask(all, op, table, dim, index);
    } else if (index.defined()) {
      check<IndexError>(!is_floating(index.dtype()), op, ": indices must be integers or booleans, but got ",
                        index.dtype());
      Positions& next = all.emplace_back(Positions{index, index.shape(), table.size(dim), table.stride(dim)});
      next.index = checked_index(op, IndexError, index, dim, -next.length, next.length);
      next.may_be_negative = true;
    }
    if (index.defined()) indexed |= ((1u << count) - 1) << dim;
    dim += count;
  }
  check<IndexError>(indexed != 0, op, ": expected at least one index");

  // As in NumPy, the indices' shape stands where the indexed dimensions did, or first if those are not neighbours.
  const int first = std::countr_zero(indexed), position = std::has_single_bit((indexed >> first) + 1) ? first : 0;
  if (all.size() == 1)
    return select_slices(table, indexed, all[0].index, all[0].shape, position, all[0].length, all[0].step);

  // Several indices combine into one, which counts single elements from the start of the table.
  Tensor combined;
  Shape shape;
  int64_t length = 1;
  for (const Positions& next : all) {
    try {
      shape = broadcast_shapes(op, shape, next.shape);
    } catch (const Error&) {
      fail<IndexError>(op, ": indices of shapes ", shape, " and ", next.shape, " do not broadcast together");
    }
    const Tensor index = next.may_be_negative ? add_scaled(next.index, next.index < 0, next.length) : next.index;
    combined = combined.defined() ? add_scaled(combined, index, next.step) : index * next.step;
    length += (next.length - 1) * next.step;
  }
  const bool has_empty_axis = std::ranges::any_of(all, [](const Positions& next) { return next.length == 0; });
  return select_slices(table, indexed, combined, shape, position, has_empty_axis ? 0 : length, 1);
}

const IndexingStyle by_tensors =
    indexing_style<&by_tensors>(select_by_tensors, batch::subscripts, "index", "index_put_", "index_put_",
                                "aten.index(input, indices)", "aten.index_put(self, indices, values, accumulate)");

// Indices on the CPU, such as those made from lists, may index a tensor on any device.
Tensors beside(const Tensor& table, Tensors indices) {
  for (Tensor& index : indices)
    if (index.defined() && index.device() == Device::cpu) index = move_to(index, table.device());
  return indices;
}

void check_mask(const char* op, const Tensor& mask) {
  check(mask.dtype() == DType::boolean, op, ": mask must be a bool tensor, but got ", mask.dtype());
}

const Op tril_op{
    tril,
    {"tril(input, diagonal=0)", "Zeroes what lies above a diagonal; those above the main one are positive.",
     "dx = the same triangle of g", is_linear | batch::matrices}};
const Op triu_op{
    triu,
    {"triu(input, diagonal=0)", "Zeroes what lies below a diagonal; those above the main one are positive.",
     "dx = the same triangle of g", is_linear | batch::matrices}};

Tensor triangle(const Tensor& x, int64_t diagonal, bool is_lower) {
  const Op& op = is_lower ? tril_op : triu_op;
  if (interceptor) return op.intercept(x, diagonal);
  check(x.ndim() >= 2, op.name, ": expected at least 2 dimensions, but got shape ", x.shape());
  const int64_t rows = x.size(-2), columns = x.size(-1), edge = std::clamp(diagonal, -rows, columns);
  const Tensor out = empty_as(x, x.shape());
  if (out.numel())
    kernels::launch(x.device(),
                    kernels::KeepBand{contiguous(detach(x)), is_lower ? -rows : edge, is_lower ? edge : columns, out});
  if (Recording entry{op, x, out, diagonal})
    entry.rule(0, [=](const Tensor& g) { return triangle(g, diagonal, is_lower); });
  return out;
}

}  // namespace

Tensor index(const Tensor& x, const Tensors& indices) { return take(&by_tensors, x, beside(x, indices), 0); }

Tensor index_put_(const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate) {
  return put_(&by_tensors, self, beside(self, indices), values.ndim() == 0 ? move_to(values, self.device()) : values, 0,
              accumulate);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  check_mask("masked_select", mask);
  Shape shape = broadcast_shapes("masked_select", x.shape(), mask.shape());
  if (shape.empty()) shape = {1};
  return index(x.shape() == shape ? x : expand(x, shape), {expand(mask, shape)});
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  check_mask("masked_fill", mask);
  const Tensor filler = single_value("masked_fill", value, x);
  return contiguous(where(mask, filler, x));
}

const Op masked_fill_op{
    masked_fill_,
    {"masked_fill_(self, mask, value)", "Overwrites the elements at which the mask is true.",
     "dself = where(mask, 0, g), dvalue = sum(where(mask, g, 0))", is_pointwise | method_only | batch::masked_fill}};

Tensor masked_fill_(const Tensor& self, const Tensor& mask, const Operand& value) {
  if (interceptor) return masked_fill_op.intercept(self, mask, value);
  check(broadcasts_to(mask.shape(), self.shape()), "masked_fill_: a mask of shape ", mask.shape(),
        " does not broadcast to ", self.shape());
  check_writable("masked_fill_", self, value.tensor);
  const Tensor condition = unaliased(mask, self), filler = single_value("masked_fill_", value, self);
  copy_elements(self, masked_fill(detach(self), condition, detach(filler)));
  const Tensor result = mark_written("masked_fill_", self);
  if (Recording entry{masked_fill_op, {self, condition, filler}, result}) {
    const Saved saved = entry.save(condition);
    if (entry.needs(0)) entry.rule(0, [saved](const Tensor& g) { return where(saved, 0, g); });
    if (entry.needs(2)) entry.rule(2, [saved](const Tensor& g) { return where(saved, g, 0); });
    continue_history(self, result);
  }
  return self;
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle(x, diagonal, true); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle(x, diagonal, false); }

const Op nonzero_op{
    nonzero,
    {"nonzero(input)", "One row of indices for each element that is not zero.", "", reads_values | package_only}};

Tensor nonzero(const Tensor& x) {
  if (interceptor) return nonzero_op.intercept(x);
  const Tensor mask = contiguous(to(detach(x), DType::boolean));
  const Tensor count = empty({}, DType::int64, Device::cpu);
  kernels::launch(x.device(), kernels::CountTrue{mask, count});
  const Tensor out = empty({item(count).as<int64_t>(), mask.ndim()}, DType::int64, x.device());
  if (out.numel()) kernels::launch(x.device(), kernels::FindTrue{mask, out});
  return out;
}

Tensor single_value(const char* op, const Operand& value, const Tensor& like) {
  if (!value.tensor.defined()) {
    value.number.check_fits(op, like.dtype());
    return full({}, value.number, like.dtype(), like.device());
  }
  check(value.tensor.ndim() == 0, op, ": value must be a number or a 0-d tensor, but has shape ", value.tensor.shape());
  return move_to(to(value.tensor, like.dtype()), like.device());
}

const BothForms<index_put_> index_put_ops{"index_put", "indices, values, accumulate=False",
                                          "input[indices] = values, or += to accumulate."};

const Op composed_masks[] = {
    {masked_select,
     {"masked_select(input, mask)", "A vector of the elements at which the mask is true.", "",
      is_composed | reads_values}},
    {masked_fill,
     {"masked_fill(input, mask, value)", "Replaces the elements at which the mask is true.", "", is_composed}},
};

}  // namespace mg
