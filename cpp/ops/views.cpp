#include "ops/views.h"

#include <optional>

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "seam/batching.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

Tensor view_with(const Tensor& x, const Layout& layout) {
  const Tensor out = x.alias(layout);
  link_view(out, x);
  return out;
}

// The rule of a view that shows only part of its input: zeros, with `g` in that part.
Rule into_zeros(const Tensor& x, auto take_part) {
  return [shape = x.shape(), take_part](const Tensor& g) {
    const Tensor dx = zeros_as(g, shape);
    copy_(take_part(dx), g);
    return dx;
  };
}

// Replaces the -1, if there is one, by the size that makes the elements come out even.
Shape resolve_shape(const char* op, const Tensor& x, Shape shape) {
  int64_t* unknown = std::find(shape.begin(), shape.end(), -1);
  if (unknown != shape.end()) {
    check(std::count(shape.begin(), shape.end(), -1) == 1, op, ": only one dimension can be inferred in ", shape);
    const int64_t known = checked_numel(shape.with(int(unknown - shape.begin()), 1));
    if (known > 0 && x.numel() % known == 0) *unknown = x.numel() / known;
  }
  check((unknown == shape.end() || *unknown != -1) && checked_numel(shape) == x.numel(), op, ": shape '", shape,
        "' is invalid for input of size ", x.numel(), " (shape ", x.shape(), ")");
  return shape;
}

// The strides under which the elements of `x`, in order, have the new shape, if there are any.
std::optional<Shape> strides_for(const Tensor& x, const Shape& shape) {
  if (x.is_contiguous()) return contiguous_strides(shape);
  // From the innermost dimension out, each new size is cut from a run of old dimensions that step evenly.
  Shape strides = shape;
  int64_t run_size = 1, run_stride = 1;
  for (int d = shape.size() - 1, old = x.ndim() - 1; d >= 0; --d) {
    for (; run_size % shape[d] != 0; --old) {
      if (run_size == 1) run_stride = x.stride(old);
      if (x.size(old) != 1 && x.stride(old) != run_size * run_stride) return std::nullopt;
      run_size *= x.size(old);
    }
    strides[d] = run_stride;
    run_stride *= shape[d];
    run_size /= shape[d];
  }
  return strides;
}

// Any op that keeps the elements in order and changes only the shape.
constexpr const char* reshaping = "dx = g, in the shape of x";
constexpr unsigned viewing = is_linear | is_view;

Tensor record_reshape(const Op& op, const Tensor& x, const Tensor& out, const auto& option) {
  if (Recording entry{op, {x}, out, option})
    entry.rule(0, [shape = x.shape()](const Tensor& g) { return reshape(g, shape); });
  return out;
}

Layout slice_layout(const Tensor& x, int dim, int64_t start, int64_t length, int64_t step = 1) {
  Layout layout = x.layout();
  layout.offset += start * layout.strides[dim];
  layout.shape[dim] = length;
  if (length > 1) layout.strides[dim] *= step;
  return layout;
}

Layout select_layout(const Tensor& x, int dim, int64_t index) {
  Layout layout = slice_layout(x, dim, index, 1);
  layout.shape.erase(dim);
  layout.strides.erase(dim);
  return layout;
}

// For ops that make no sense on a 0-d tensor.
int existing_dim(const char* op, const Tensor& x, int64_t dim) {
  check<IndexError>(x.ndim() > 0, op, " cannot be applied to a 0-dim tensor");
  return wrap_dim(op, dim, x.ndim());
}

// The gradients of a list of results, with zeros for those that were not used.
Tensors with_zeros(Tensors g, const Entry& entry) {
  for (size_t i = 0; i < g.size(); ++i) {
    const Signature& signature = entry.outputs[i].signature;
    if (!g[i].defined()) g[i] = expand(zeros({}, signature.dtype, signature.device), signature.shape);
  }
  return g;
}

}  // namespace

const Op detach_op{detach, {"detach(input)", "The same elements, off the tape.", "", is_view | batch::leading}};

Tensor detach(const Tensor& x) {
  if (interceptor) return detach_op.intercept(x);
  return x.alias();
}

const Op view_op{view,
                 {"view(self, *size)", "A view of the same elements in another shape; one size may be -1.", reshaping,
                  viewing | rules_only | batch::reshape, "self.reshape(size)"}};

Tensor view(const Tensor& x, const Shape& wanted) {
  if (interceptor) return view_op.intercept(x, wanted);
  const Shape shape = resolve_shape("view", x, wanted);
  const std::optional<Shape> strides = strides_for(x, shape);
  check(strides.has_value(), "view size is not compatible with input tensor's size and stride: shape ", x.shape(),
        " with strides ", x.strides(), " cannot be seen as ", shape, ". Use .reshape(...) instead.");
  return record_reshape(view_op, x, view_with(x, {shape, *strides, x.layout().offset}), shape);
}

const Op reshape_op{reshape,
                    {"reshape(input, *shape)", "The same elements in another shape: a view if possible, else a copy.",
                     reshaping, viewing | batch::reshape}};

Tensor reshape(const Tensor& x, const Shape& wanted) {
  if (interceptor) return reshape_op.intercept(x, wanted);
  const Shape shape = resolve_shape("reshape", x, wanted);
  if (const std::optional<Shape> strides = strides_for(x, shape))
    return record_reshape(reshape_op, x, view_with(x, {shape, *strides, x.layout().offset}), shape);
  const Tensor out = empty_as(x, shape);
  copy_elements(out.alias({x.shape(), contiguous_strides(x.shape())}), x);
  return record_reshape(reshape_op, x, out, shape);
}

Tensor flatten(const Tensor& x, int64_t first, int64_t last) {
  const int from = wrap_dim("flatten", first, x.ndim()), to = wrap_dim("flatten", last, x.ndim());
  check(from <= to, "flatten: start_dim ", first, " cannot come after end_dim ", last);
  if (x.ndim() == 0) return reshape(x, {1});
  if (from == to) return x;
  Shape shape = x.shape().with(from, x.shape().product(from, to + 1));
  for (int d = to; d > from; --d) shape.erase(d);
  return reshape(x, shape);
}

const Op squeeze_op{squeeze,
                    {"squeeze(input, dim)", "A view without some dimensions of size 1.", reshaping,
                     viewing | rules_only | batch::dims}};

Tensor squeeze(const Tensor& x, const Shape& dims) {
  if (interceptor) return squeeze_op.intercept(x, dims);
  const unsigned mask = dim_mask("squeeze", dims, x.ndim());
  Layout layout = x.layout();
  for (int d = x.ndim() - 1; d >= 0; --d)
    if (mask >> d & 1 && x.size(d) == 1) layout.shape.erase(d), layout.strides.erase(d);
  return record_reshape(squeeze_op, x, view_with(x, layout), dims);
}

const Op unsqueeze_op{
    unsqueeze,
    {"unsqueeze(input, dim)", "A view with a new dimension of size 1.", reshaping, viewing | batch::new_dim}};

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  if (interceptor) return unsqueeze_op.intercept(x, dim);
  const int d = wrap_dim("unsqueeze", dim, x.ndim() + 1);
  Layout layout = x.layout();
  layout.shape.insert(d, 1);
  layout.strides.insert(d, d < x.ndim() ? x.size(d) * x.stride(d) : 1);
  return record_reshape(unsqueeze_op, x, view_with(x, layout), dim);
}

const Op expand_op{expand,
                   {"expand(self, *size)", "A view that repeats dimensions of size 1; -1 keeps a size.",
                    "dx = g, summed over the repeats", viewing | method_only | batch::expand}};

Tensor expand(const Tensor& x, const Shape& wanted) {
  if (interceptor) return expand_op.intercept(x, wanted);
  Shape shape = wanted;
  const int extra = shape.size() - x.ndim();
  for (int d = std::max(extra, 0); extra >= 0 && d < shape.size(); ++d)
    if (shape[d] == -1) shape[d] = x.size(d - extra);
  check(broadcasts_to(x.shape(), shape), "expand: shape ", x.shape(), " cannot be expanded to ", wanted);
  const Tensor out = view_with(x, {shape, broadcast_strides(x.shape(), x.strides(), shape), x.layout().offset});
  if (Recording entry{expand_op, {x}, out, shape})
    entry.rule(0, [](const Tensor& g) { return g; });  // the engine undoes broadcasting
  return out;
}

const Op permute_op{permute,
                    {"permute(input, *dims)", "A view with the dimensions in another order.", "dx = g, permuted back",
                     viewing | batch::permute}};

Tensor permute(const Tensor& x, const Shape& dims) {
  if (interceptor) return permute_op.intercept(x, dims);
  check(dims.size() == x.ndim(), "permute: the tensor has ", x.ndim(), " dimensions, but the order is ", dims);
  dim_mask("permute", dims, x.ndim());
  Layout layout = x.layout();
  Shape inverse = dims;
  for (int d = 0; d < x.ndim(); ++d) {
    const int from = wrap_dim("permute", dims[d], x.ndim());
    layout.shape[d] = x.size(from), layout.strides[d] = x.stride(from), inverse[from] = d;
  }
  const Tensor out = view_with(x, layout);
  if (Recording entry{permute_op, {x}, out, dims})
    entry.rule(0, [inverse](const Tensor& g) { return permute(g, inverse); });
  return out;
}

const Op transpose_op{transpose,
                      {"transpose(input, dim0, dim1)", "A view with two dimensions swapped.", "dx = g, transposed back",
                       viewing | batch::dims}};

Tensor transpose(const Tensor& x, int64_t first, int64_t second) {
  if (interceptor) return transpose_op.intercept(x, first, second);
  const int a = wrap_dim("transpose", first, x.ndim()), b = wrap_dim("transpose", second, x.ndim());
  Layout layout = x.layout();
  std::swap(layout.shape[a], layout.shape[b]);
  std::swap(layout.strides[a], layout.strides[b]);
  const Tensor out = view_with(x, layout);
  if (Recording entry{transpose_op, {x}, out, a, b})
    entry.rule(0, [a, b](const Tensor& g) { return transpose(g, a, b); });
  return out;
}

const Op select_op{select,
                   {"select(input, dim, index)", "A view of one position along a dimension.",
                    "dx = 0, except dx[index] = g", viewing | batch::existing_dims}};

Tensor select(const Tensor& x, int64_t dim, int64_t index) {
  if (interceptor) return select_op.intercept(x, dim, index);
  const int d = existing_dim("select", x, dim);
  check<IndexError>(index >= -x.size(d) && index < x.size(d), "index ", index, " is out of bounds for dimension ", d,
                    " with size ", x.size(d));
  const Tensor out = view_with(x, select_layout(x, d, index < 0 ? index + x.size(d) : index));
  if (Recording entry{select_op, {x}, out, d, index})
    entry.rule(0, into_zeros(x, [=](const Tensor& dx) { return select(dx, d, index); }));
  return out;
}

const Op slice_op{slice,
                  {"slice(input, dim, start, end, step)", "A view of evenly spaced positions along a dimension.",
                   "dx = 0, except dx[start:end:step] = g", viewing | rules_only | batch::existing_dims,
                   "aten.slice(input, dim, start, end, step)"}};

Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  if (interceptor) return slice_op.intercept(x, dim, start, end, step);
  const int d = existing_dim("slice", x, dim);
  check<ValueError>(step > 0, "step must be greater than zero, but got ", step, "; use flip() to reverse");
  const auto position = [size = x.size(d)](int64_t i) { return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size); };
  start = position(start), end = std::max(start, position(end));
  const Tensor out = view_with(x, slice_layout(x, d, start, ceil_div(end - start, step), step));
  if (Recording entry{slice_op, {x}, out, d, start, end, step})
    entry.rule(0, into_zeros(x, [=](const Tensor& dx) { return slice(dx, d, start, end, step); }));
  return out;
}

Tensor narrow(const Tensor& x, int64_t dim, int64_t start, int64_t length) {
  const int64_t size = x.size(existing_dim("narrow", x, dim));
  check<IndexError>(start >= -size && start <= size, "narrow: start ", start, " is out of range for size ", size);
  if (start < 0) start += size;
  check(length >= 0 && length <= size - start, "narrow: start (", start, ") + length (", length,
        ") must lie between start and the dimension's size (", size, ")");
  return slice(x, dim, start, start + length);
}

const Op diagonal_op{diagonal,
                     {"diagonal(input, offset=0, dim1=0, dim2=1)", "A view of a diagonal, as the last dimension.",
                      "dx = 0, except g on the diagonal", viewing | batch::existing_dims}};

Tensor diagonal(const Tensor& x, int64_t offset, int64_t first, int64_t second) {
  if (interceptor) return diagonal_op.intercept(x, offset, first, second);
  const int rows = wrap_dim("diagonal", first, x.ndim()), columns = wrap_dim("diagonal", second, x.ndim());
  check(rows != columns, "diagonal: dimensions cannot be identical, but got ", first, " and ", second);
  offset = std::clamp(offset, -x.size(rows), x.size(columns));
  const int64_t row = std::max<int64_t>(-offset, 0), column = std::max<int64_t>(offset, 0);
  Layout layout = x.layout();
  for (int d : {std::max(rows, columns), std::min(rows, columns)}) layout.shape.erase(d), layout.strides.erase(d);
  layout.shape.push_back(std::min(x.size(rows) - row, x.size(columns) - column));
  layout.strides.push_back(x.stride(rows) + x.stride(columns));
  layout.offset += row * x.stride(rows) + column * x.stride(columns);
  const Tensor out = view_with(x, layout);
  if (Recording entry{diagonal_op, {x}, out, offset, rows, columns})
    entry.rule(0, into_zeros(x, [=](const Tensor& dx) { return diagonal(dx, offset, rows, columns); }));
  return out;
}

const Op unfold_op{
    unfold,
    {"unfold(self, dimension, size, step)", "A view of the windows along a dimension, as a new last one.",
     "dx = 0, then dx[window] += g", viewing | method_only | batch::existing_dims}};

Tensor unfold(const Tensor& x, int64_t dim, int64_t size, int64_t step) {
  if (interceptor) return unfold_op.intercept(x, dim, size, step);
  const int d = wrap_dim("unfold", dim, x.ndim());
  const int64_t length = x.ndim() ? x.size(d) : 1;
  check(size >= 0 && size <= length && step > 0, "unfold: cannot take windows of size ", size, " with step ", step,
        " from ", length, " elements");
  if (x.ndim() == 0) return slice(view(x, {1}), 0, 0, size);
  Layout layout = slice_layout(x, d, 0, (length - size) / step + 1, step);
  layout.shape.push_back(size), layout.strides.push_back(x.stride(d));
  const Tensor out = view_with(x, layout);
  if (Recording entry{unfold_op, {x}, out, d, size, step})
    entry.rule(0, [=, shape = x.shape()](const Tensor& g) {
      const Tensor places = unfold(arange(0, 1, length, DType::int64, g.device()), 0, size, step);
      Shape order;  // puts each window's elements right after its number
      while (order.size() < shape.size()) order.push_back(order.size());
      order.insert(d + 1, -1);
      return index_add_(zeros_as(g, shape), d, flatten(places), flatten(permute(g, order), d, d + 1));
    });
  return out;
}

const Op split_op{split,
                  {"split(input, sizes, dim)", "Views of consecutive parts.", "dx = the parts' gradients, joined",
                   viewing | rules_only | batch::existing_dims}};

Tensors split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim) {
  if (interceptor) return split_op.intercept<Tensors>(x, sizes, dim);
  const int d = existing_dim("split", x, dim);
  int64_t total = 0;
  for (int64_t size : sizes) {
    check(size >= 0, "split: sizes must not be negative, but got ", size);
    total = checked_add(total, size);
  }
  check(total == x.size(d), "split: the sizes sum to ", total, ", but dimension ", d, " has size ", x.size(d));
  Tensors parts;
  for (int64_t start = 0; int64_t size : sizes)
    parts.push_back(view_with(x, slice_layout(x, d, start, size))), start += size;
  if (Recording entry{split_op, {x}, parts, sizes, d}) {
    entry.joint_rule([self = entry.entry().get(), d](const Tensors& g, const auto&) {
      return Tensors{cat(with_zeros(g, *self), d)};
    });
  }
  return parts;
}

const Op unbind_op{unbind,
                   {"unbind(input, dim=0)", "A view of each position along a dimension.",
                    "dx = the parts' gradients, stacked", viewing | batch::existing_dims}};

Tensors unbind(const Tensor& x, int64_t dim) {
  if (interceptor) return unbind_op.intercept<Tensors>(x, dim);
  const int d = existing_dim("unbind", x, dim);
  Tensors parts;
  parts.reserve(x.size(d));
  for (int64_t i = 0; i < x.size(d); ++i) parts.push_back(view_with(x, select_layout(x, d, i)));
  if (Recording entry{unbind_op, {x}, parts, d}) {
    entry.joint_rule([self = entry.entry().get(), d](const Tensors& g, const auto&) {
      return Tensors{stack(with_zeros(g, *self), d)};
    });
  }
  return parts;
}

Tensor squeeze_some_or_all(const Tensor& x, const std::optional<Shape>& dims) {
  Shape all;
  while (all.size() < x.ndim()) all.push_back(all.size());
  return squeeze(x, dims.value_or(all));
}

static Tensor transpose_matrix(const Tensor& x) {
  check(x.ndim() <= 2, "t() expects a tensor with <= 2 dimensions, but it has ", x.ndim());
  return transpose(x, 0, -1);
}

static Tensors split_by_size_or_sizes(const Tensor& x, const Value& sections, int64_t dim) {
  if (sections.get_if<Numbers>()) return split(x, sections.as<std::vector<int64_t>>(), dim);
  check<TypeError>(sections.get_if<Scalar>(), "split: expected a size or a list of sizes, all of them integers");
  check(x.ndim() > 0, "split expects at least a 1-dimensional tensor");
  const int64_t size = sections.as<int64_t>(), total = x.size(wrap_dim("split", dim, x.ndim()));
  check(size > 0 || (size == 0 && total == 0), "split: split_size must be positive, but got ", size);
  std::vector<int64_t> sizes(total == 0 ? 1 : ceil_div(total, size), size);
  sizes.back() = total - (int64_t(sizes.size()) - 1) * size;
  return split(x, sizes, dim);
}

static Tensor distinct_part(const Tensor& x) {
  const Shape shape = without_repeats(x.layout()).shape;
  Tensor part = x;
  for (int d = 0; d < x.ndim(); ++d)
    if (shape[d] < x.size(d)) part = slice(part, d, 0, shape[d]);
  return part;
}

const Op composed_views[] = {
    {distinct_part,
     {"without_repeats(input)", "The view with size 1 wherever `expand` repeats an element.", "",
      is_composed | package_only}},
    {expand,
     {"broadcast_to(input, *size)", "A view that repeats the elements to fill a larger shape.", "", is_composed}},
    {flatten, {"flatten(input, start_dim=0, end_dim=-1)", "Merges a range of dimensions into one.", "", is_composed}},
    {squeeze_some_or_all,
     {"squeeze(input, dim=None)", "A view without the dimensions of size 1, or without some of them.", "",
      is_composed}},
    {transpose_matrix,
     {"t(input)", "The transpose of a matrix; a vector or a scalar stays as it is.", "", is_composed}},
    {narrow, {"narrow(input, dim, start, length)", "A view of part of one dimension.", "", is_composed}},
    {split_by_size_or_sizes,
     {"split(tensor, split_size_or_sections, dim=0)", "Views of consecutive parts, of one size or of listed sizes.", "",
      is_composed | function_only}},
    {split_by_size_or_sizes,
     {"split(self, split_size, dim=0)", "Views of consecutive parts, of one size or of listed sizes.", "",
      is_composed | method_only}},
};

}  // namespace mg
