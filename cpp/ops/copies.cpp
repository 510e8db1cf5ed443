#include "ops/copies.h"

#include <utility>

#include "autograd/recording.h"
#include "kernels/elementwise.h"
#include "kernels/interleave.h"
#include "ops/creation.h"
#include "ops/in_place.h"
#include "ops/views.h"
#include "seam/batching.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

Tensor empty_like(const Tensor& x, DType dtype, Device device) {
  return is_dense(x) && x.numel() > 0 ? empty_strided(x.shape(), x.strides(), dtype, device)
                                      : empty(x.shape(), dtype, device);
}

// Only whole blocks of bytes cross between devices. Any change of layout or dtype happens on one side or the other.
void copy_between_devices(const Tensor& to, const Tensor& from) {
  if (to.numel() == 0) return;
  const Tensor source = is_dense(from) ? from : contiguous(detach(from));
  const bool is_alike =
      to.shape() == source.shape() && to.strides() == source.strides() && to.dtype() == source.dtype();
  const Tensor landing = is_alike ? to : empty_like(source, source.dtype(), to.device());
  kernels::launch(Device::cuda, kernels::Transfer{source, landing});
  if (!is_alike) copy_elements(to, landing);
}

Tensor copy_into(const Op& op, const Tensor& x, const Tensor& out, const auto&... options) {
  copy_elements(out, x);
  if (!is_floating(out.dtype())) return out;
  if (Recording entry{op, {x}, out, options...}) entry.rule(0, [](const Tensor& g) { return g; });
  return out;
}

// The old value of an overwritten tensor has no effect on anything after it.
Tensor zero_gradient(const Tensor& g) { return expand(zeros_as(g, {}), g.shape()); }

// An old idiom starts from `tensor([])` and joins anything onto it.
bool is_placeholder(const Tensor& x) { return x.ndim() == 1 && x.numel() == 0; }

}  // namespace

void copy_elements(const Tensor& to, const Tensor& from) {
  if (to.device() != from.device()) return copy_between_devices(to, from);
  const Shape& shape = to.shape();
  kernels::launch(to.device(), kernels::Copy{shape, kernels::strided(to, shape), kernels::strided(from, shape)});
}

void fill_elements(const Tensor& to, Scalar value) {
  if (to.numel() == 1 && kernels::has_kernel<kernels::Store>(to.device()))
    return kernels::launch(to.device(), kernels::Store{value, to});
  kernels::Strided repeated;
  repeated.repeat(value, to.dtype(), to.ndim());
  kernels::launch(to.device(), kernels::Copy{to.shape(), kernels::strided(to, to.shape()), repeated});
}

const Op clone_op{
    clone, {"clone(input)", "A copy with memory of its own.", "dx = g", is_linear | rules_only | batch::leading}};

Tensor clone(const Tensor& x) {
  if (interceptor) return clone_op.intercept(x);
  return copy_into(clone_op, x, empty_like(x, x.dtype(), x.device()));
}

const Op contiguous_op{
    contiguous,
    {"contiguous(input)", "The tensor in row-major order.", "dx = g", is_linear | rules_only | batch::leading}};

Tensor contiguous(const Tensor& x) {
  if (!x.defined() || x.is_contiguous()) return x;
  if (interceptor) return contiguous_op.intercept(x);
  return copy_into(contiguous_op, x, empty_as(x, x.shape()));
}

const Op to_op{to,
               {"to(input, dtype)", "The tensor in another dtype.", "dx = g", is_linear | rules_only | batch::leading}};

Tensor to(const Tensor& x, DType dtype) {
  if (!x.defined() || x.dtype() == dtype) return x;
  if (interceptor) return to_op.intercept(x, dtype);
  return copy_into(to_op, x, empty_like(x, dtype, x.device()), dtype);
}

const Op move_op{
    move_to, {"to(input, device)", "The tensor on another device.", "dx = g", is_linear | rules_only | batch::leading}};

Tensor move_to(const Tensor& x, Device device) {
  if (!x.defined() || x.device() == device) return x;
  if (interceptor) return move_op.intercept(x, device);
  return copy_into(move_op, x, empty_like(x, x.dtype(), device), device);
}

const Op flip_op{flip,
                 {"flip(input, *dims)", "A copy that is reversed along some dimensions.", "dx = g, flipped back",
                  is_linear | batch::dims}};

Tensor flip(const Tensor& x, const Shape& dims) {
  if (interceptor) return flip_op.intercept(x, dims);
  const unsigned mask = dim_mask("flip", dims, x.ndim());
  kernels::Strided backward = kernels::strided(x, x.shape());
  for (int d = 0; d < x.ndim() && x.numel() > 0; ++d)
    if (mask >> d & 1) backward.reverse(d, x.size(d));
  const Tensor out = empty_as(x, x.shape());
  kernels::launch(x.device(), kernels::Copy{x.shape(), kernels::strided(out, x.shape()), backward});
  if (Recording entry{flip_op, {x}, out, dims}) entry.rule(0, [dims](const Tensor& g) { return flip(g, dims); });
  return out;
}

const Op constant_pad_op{constant_pad,
                         {"constant_pad(input, before, after, value)", "Adds margins to each dimension. See `F.pad`.",
                          "dx = g, with the margins undone", package_only | batch::pad,
                          "F.pad(input, [n for pair in [*zip(before, after)][::-1] for n in pair], value=value)"}};

Tensor constant_pad(const Tensor& x, const Shape& before, const Shape& after, Scalar value) {
  if (interceptor) return constant_pad_op.intercept(x, before, after, value);
  check(before.size() == x.ndim() && after.size() == x.ndim(), "pad: expected margins for each dimension of ",
        x.shape());
  value.check_fits("pad", x.dtype());
  Layout kept = x.layout();
  Shape shape = x.shape(), negated_before, negated_after;
  for (int d = 0; d < x.ndim(); ++d) {
    const int64_t cut_before = std::min<int64_t>(before[d], 0), cut_after = std::min<int64_t>(after[d], 0);
    kept.shape[d] = checked_add(checked_add(x.size(d), cut_before), cut_after);
    check(kept.shape[d] >= 0, "pad: cannot crop by (", before[d], ", ", after[d], ") a dimension of size ", x.size(d));
    kept.offset -= cut_before * x.stride(d);
    shape[d] = checked_add(checked_add(shape[d], before[d]), after[d]);
    negated_before.push_back(-before[d]), negated_after.push_back(-after[d]);
  }

  // The margins are peeled off the result, one dimension after another, until only the place of `x` is left.
  const Tensor out = empty_as(x, shape);
  const bool has_short_rows = x.ndim() > 0 && shape.back() > kept.shape.back() && shape.back() < 64;
  if (has_short_rows) fill_elements(out, value);  // which is quicker than visiting their ends
  Layout rest = out.layout();
  for (int d = 0; d < x.ndim(); ++d) {
    const auto fill = [&](int64_t width) {
      if (width <= 0) return;
      if (!has_short_rows) fill_elements(out.alias({rest.shape.with(d, width), rest.strides, rest.offset}), value);
      rest.offset += width * rest.strides[d];
    };
    fill(before[d]);
    const int64_t start = std::exchange(rest.offset, rest.offset + kept.shape[d] * rest.strides[d]);
    fill(after[d]);
    rest.offset = start, rest.shape[d] = kept.shape[d];
  }
  copy_elements(out.alias(rest), x.alias(kept));

  if (Recording entry{constant_pad_op, {x}, out, before, after, value})
    entry.rule(0, [=](const Tensor& g) { return constant_pad(g, negated_before, negated_after, 0); });
  return out;
}

const Op cat_op{cat,
                {"cat(tensors, dim=0)", "Joins tensors along one of their dimensions.",
                 "each part's gradient is its own slice of g", is_linear | function_only | batch::existing_dims}};

Tensor cat(const Tensors& parts, int64_t dim) {
  if (interceptor) return cat_op.intercept(parts, dim);
  check<ValueError>(!parts.empty(), "cat: expected a non-empty list of Tensors");
  check_same_device("cat", parts);
  const auto found = std::find_if_not(parts.begin(), parts.end(), is_placeholder);
  const Tensor& model = found == parts.end() ? parts[0] : *found;
  check(model.ndim() > 0, "cat: a zero-dimensional tensor cannot be concatenated; use stack");
  const int d = found == parts.end() ? 0 : wrap_dim("cat", dim, model.ndim());

  DType dtype = model.dtype();
  std::vector<int64_t> starts{0};
  for (const Tensor& part : parts) {
    dtype = promote(dtype, part.dtype());
    check(is_placeholder(part) || (part.ndim() == model.ndim() && part.shape().with(d, 0) == model.shape().with(d, 0)),
          "cat: sizes of tensors must match except in dimension ", d, ", but tensor ", starts.size() - 1, " has shape ",
          part.shape(), " and another has ", model.shape());
    starts.push_back(checked_add(starts.back(), is_placeholder(part) ? 0 : part.size(d)));
  }

  const Tensor out = empty(model.shape().with(d, starts.back()), dtype, model.device());
  for (size_t i = 0; i < parts.size(); ++i)
    if (parts[i].numel() > 0)
      copy_elements(out.alias({parts[i].shape(), out.strides(), starts[i] * out.stride(d)}), parts[i]);

  if (Recording entry{cat_op, parts, out, d}) {
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!entry.needs(int(i))) continue;
      entry.rule(int(i), [d, start = starts[i], end = starts[i + 1], flat = is_placeholder(parts[i])](const Tensor& g) {
        return flat ? zeros_as(g, {0}) : slice(g, d, start, end);
      });
    }
  }
  return out;
}

const Op stack_op{stack,
                  {"stack(tensors, dim=0)", "Joins tensors of one shape along a new dimension.",
                   "each part's gradient is its own slice of g", is_linear | function_only | batch::new_dim}};

Tensor stack(const Tensors& parts, int64_t dim) {
  if (interceptor) return stack_op.intercept(parts, dim);
  check(!parts.empty(), "stack expects a non-empty list of Tensors");
  check_same_device("stack", parts);
  const Shape& part_shape = parts[0].shape();
  const int d = wrap_dim("stack", dim, part_shape.size() + 1);
  DType dtype = parts[0].dtype();
  for (const Tensor& part : parts) {
    dtype = promote(dtype, part.dtype());
    check(part.shape() == part_shape, "stack expects each tensor to be equal size, but got ", part_shape,
          " at entry 0 and ", part.shape(), " at entry ", &part - parts.data());
  }

  Shape shape = part_shape;
  shape.insert(d, parts.size());
  const Tensor out = empty(shape, dtype, parts[0].device());
  Shape strides = out.strides();
  strides.erase(d);
  const auto is_plain = [&](const Tensor& x) { return x.is_contiguous() && x.dtype() == dtype; };
  if (parts.size() == 2 && d == part_shape.size() && kernels::has_kernel<kernels::Interleave>(out.device()) &&
      is_floating(dtype) && is_native(dtype) && std::ranges::all_of(parts, is_plain))
    kernels::launch(out.device(), kernels::Interleave{parts[0], parts[1], out});
  else
    for (int64_t i = 0; i < shape[d]; ++i) copy_elements(out.alias({part_shape, strides, i * out.stride(d)}), parts[i]);

  if (Recording entry{stack_op, parts, out, d})
    entry.joint_rule([d](const Tensors& g, const auto&) { return unbind(g[0], d); });
  return out;
}

const Op copy_op{copy_,
                 {"copy_(self, src)", "Overwrites the elements with those of src.", "dself = 0, dsource = g",
                  is_linear | rules_only | batch::broadcast}};

Tensor copy_(const Tensor& self, const Tensor& other) {
  if (interceptor) return copy_op.intercept(self, other);
  check(broadcasts_to(other.shape(), self.shape()), "copy_: a source of shape ", other.shape(),
        " does not broadcast to the destination's shape ", self.shape());
  check_writable("copy_", self, other);
  if (!same_elements(self, other)) {
    const GradMode off(false);
    copy_elements(self, unaliased(other, self));
  }
  const Tensor result = mark_written("copy_", self);
  if (Recording entry{copy_op, {self, other}, result}) {
    entry.rule(0, zero_gradient);
    entry.rule(1, [](const Tensor& g) { return g; });
    continue_history(self, result);
  }
  return self;
}

const Op fill_op{fill_,
                 {"fill_(self, value)", "Sets every element to a number.", "dself = 0", rules_only | batch::leading}};

Tensor fill_(const Tensor& self, Scalar value) {
  if (interceptor) return fill_op.intercept(self, value);
  value.check_fits("fill_", self.dtype());
  check_writable("fill_", self);
  fill_elements(self, value);
  const Tensor result = mark_written("fill_", self);
  if (Recording entry{fill_op, {self}, result, value}) {
    entry.rule(0, zero_gradient);
    continue_history(self, result);
  }
  return self;
}

static Tensor assign_(const Tensor& self, const Operand& source, bool /* non_blocking */) {
  return source.tensor.defined() ? copy_(self, source.tensor) : fill_(self, source.number);
}

static Tensor fill_with_either_(const Tensor& self, const Operand& value) {
  check(!value.tensor.defined() || value.tensor.ndim() == 0, "fill_ only supports a number or a 0-dimensional tensor");
  return assign_(self, value, false);
}

const Op composed_copies[] = {
    {to, {"cast(input, dtype)", "The tensor in another dtype: itself, or a copy.", "", is_composed | package_only}},
    {move_to,
     {"move_to(input, device)", "The tensor on another device: itself, or a copy.", "", is_composed | package_only}},
    {assign_,
     {"copy_(self, src, non_blocking=False)", "Overwrites the elements with those of src, broadcast and cast.", "",
      is_composed | method_only}},
    {fill_with_either_, {"fill_(self, value)", "Sets every element to value.", "", is_composed | method_only}},
    {[](const Tensor& self) { return fill_(self, 0); },
     {"zero_(self)", "Sets every element to zero.", "", is_composed | method_only}},
};

}  // namespace mg
