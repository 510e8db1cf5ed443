#include "ops/in_place.h"

#include "autograd/gradient_ops.h"
#include "autograd/recording.h"
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "seam/batching.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

// Where a view lies within its base, whatever chain of view ops made it. Offsets count from the base's first element.
struct Region {
  Layout base, view;

  Region(const Layout& base, const Layout& view) : base(base), view(view) {}
  Region(const Tensor& base_tensor, const Tensor& view_tensor)
      : base{base_tensor.shape(), base_tensor.strides()},
        view{view_tensor.shape(), view_tensor.strides(), view_tensor.layout().offset - base_tensor.layout().offset} {}

  // A copy of `x` with the base's strides, so that the view's layout picks out the same elements.
  Tensor lay_out(const Tensor& x) const {
    const Tensor copy = empty_strided(base.shape, base.strides, x.dtype(), x.device());
    copy_elements(copy, x);
    return copy;
  }
};

Tensor read_region(const Tensor& x, const Region& region);
Tensor write_region(const Tensor& x, const Tensor& part, const Region& region);

const Op read_op{[](const Tensor& x, const Shape& size, const Shape& stride, int64_t offset, const Shape& base_stride) {
                   return read_region(x, {{x.shape(), base_stride}, {size, stride, offset}});
                 },
                 {"as_strided(input, size, stride, storage_offset, base_stride)",
                  "What a view would show of input, if that had the base's strides.", "dx = 0, except dx[view] = g",
                  is_linear | rules_only | batch::strided,
                  "input.flatten()[places(input, size, stride, storage_offset, base_stride)]"}};

const Op write_op{
    [](const Tensor& x, const Tensor& part, const Shape& size, const Shape& stride, int64_t offset,
       const Shape& base_stride) { return write_region(x, part, {{x.shape(), base_stride}, {size, stride, offset}}); },
    {"as_strided_scatter(input, part, size, stride, storage_offset, base_stride)",
     "A copy of input, with part in place of what such a view shows.", "dx = g, except dx[view] = 0; dpart = g[view]",
     is_linear | rules_only | batch::strided,
     "input.flatten().index_put((places(input, size, stride, storage_offset, base_stride),), part).view(input.shape)"}};

// Zeros in the base's shape, plus `part` in a region that names some elements more than once.
Tensor add_to_region(const Tensor& part, const Region& region) {
  const int64_t count = extent(region.base);
  const Tensor places = arange(0, 1, count, DType::int64, part.device());
  const Tensor total = index_add_(zeros_as(part, {count}), 0, flatten(places.alias(region.view)), flatten(part));
  return reshape(index_select(total, 0, flatten(places.alias(region.base))), region.base.shape);
}

// out = x[region]
Tensor record_read(const Tensor& x, const Region& region, const Tensor& out) {
  if (Recording entry{
          read_op, {x}, out, region.view.shape, region.view.strides, region.view.offset, region.base.strides}) {
    entry.rule(0, [region = region,
                   overlaps = may_overlap_itself(out.alias(without_repeats(out.layout())))](const Tensor& g) mutable {
      region.view = without_repeats(region.view);
      const Tensor part = sum_to(g, region.view.shape);
      return overlaps ? add_to_region(part, region) : write_region(zeros_as(g, region.base.shape), part, region);
    });
  }
  return out;
}

// out = x, except that out[region] = part
Tensor record_write(const Tensor& x, const Tensor& part, const Region& region, const Tensor& out) {
  if (Recording entry{
          write_op, {x, part}, out, region.view.shape, region.view.strides, region.view.offset, region.base.strides}) {
    entry.joint_rule([region](const Tensors& g, const std::vector<bool>& needed) -> Tensors {
      // A copy, since a view would keep all of g alive while it waits.
      const Tensor part = needed[1] ? clone(read_region(g[0], region)) : Tensor();
      if (!needed[0]) return {Tensor(), part};
      if (!is_spare(g[0]) || g[0].strides() != region.base.strides)
        return {write_region(g[0], zeros_as(g[0], {}), region), part};
      fill_elements(g[0].alias(region.view), 0);
      return {g[0], part};
    });
  }
  return out;
}

Tensor read_region(const Tensor& x, const Region& region) {
  if (interceptor)
    return read_op.intercept(x, region.view.shape, region.view.strides, region.view.offset, region.base.strides);
  if (x.strides() != region.base.strides) return record_read(x, region, region.lay_out(x).alias(region.view));
  Layout layout = region.view;
  layout.offset += x.layout().offset;
  return record_read(x, region, x.alias(layout));
}

Tensor write_region(const Tensor& x, const Tensor& part, const Region& region) {
  if (interceptor)
    return write_op.intercept(x, part, region.view.shape, region.view.strides, region.view.offset, region.base.strides);
  const Tensor out = region.lay_out(x);
  copy_elements(out.alias(region.view), part);
  return record_write(x, part, region, out);
}

}  // namespace

Tensor view_again(const Tensor& base, const Tensor& view) {
  if (is_complex(base.dtype()) != is_complex(view.dtype())) return view_parts_again(base, view);
  return record_read(base, Region(base, view), view.alias());
}

static Region checked_region(const Tensor& base, const Tensor& view) {
  check<NotImplementedError>(base.dtype() == view.dtype() && !may_overlap_itself(base),
                             "forward mode cannot follow this view of an expanded or reinterpreted tensor; clone() it");
  return {base, view};
}

Tensor part_like(const Tensor& x, const Tensor& base, const Tensor& view) {
  return read_region(x, checked_region(base, view));
}

Tensor with_part_like(const Tensor& x, const Tensor& part, const Tensor& base, const Tensor& view) {
  return write_region(x, part, checked_region(base, view));
}

const Op as_strided_op{as_strided,
                       {"as_strided(input, size, stride, storage_offset=None)", "A view of the memory in any layout.",
                        "dx = 0, then dx[view] += g", is_linear | is_view | batch::strided}};

Tensor as_strided(const Tensor& x, const Shape& size, const Shape& stride, std::optional<int64_t> offset) {
  if (interceptor) return as_strided_op.intercept(x, size, stride, offset);
  check(size.size() == stride.size(), "as_strided: got ", size.size(), " sizes, but ", stride.size(), " strides");
  const Tensor out = x.alias({size, stride, offset.value_or(x.layout().offset)});
  link_view(out, x);
  if (!needs_recording(x)) return out;
  const int64_t start = out.layout().offset - x.layout().offset;
  check<NotImplementedError>(
      is_dense(x) && (out.numel() == 0 || (start >= 0 && start + extent(out.layout()) <= x.numel())),
      "as_strided: a tensor that requires grad must fill its memory and contain the result; "
      "call contiguous() first");
  return record_read(x, Region(x, out), out);
}

void check_writable(const char* op, const Tensor& self, TensorList sources) {
  if (self.is_batched()) refuse_batched_tensor();
  check(!self.storage().read_only, op, ": the tensor shares memory with a read-only array; write to a clone() of it");
  check(!self.history().is_unlinked_view || !grad_enabled, op,
        ": the tensor is a view that was made under no_grad, so the tape cannot follow a "
        "write to it. Write to a clone(), or write under no_grad() too.");
  const bool is_recorded = grad_enabled && (requires_grad(self) || needs_recording(sources));
  const Tensor base = is_recorded ? base_of(self) : Tensor();
  check(!may_overlap_itself(self) && !(base.defined() && may_overlap_itself(base)), op,
        ": more than one element of the written-to tensor refers to a single memory location; clone() it first");
  if (!is_recorded) return;
  const History& owner = (base.defined() ? base : self).history();
  check(!owner.is_trainable_leaf && owner.variable != History::Variable::open, op, ": ",
        base.defined() ? "a view of " : "",
        "a leaf Variable that requires grad is being used in an in-place operation. Write to it under no_grad().");
}

Tensor unaliased(const Tensor& source, const Tensor& self) {
  // An empty tensor overlaps nothing, but shares the version counter of its storage.
  const bool is_empty_alias = source.numel() == 0 && &source.storage() == &self.storage();
  return is_empty_alias || may_overlap(source, self) ? clone(source) : source;
}

void count_write(const char* op, const Tensor& self) {
  if (!self.impl()->counts_writes) return;
  Storage& storage = self.storage();
  ++storage.version;
  storage.last_writer = op;
  observer ? void(storage.last_writer_source = observer->source()) : storage.last_writer_source.clear();
}

Tensor mark_written(const char* op, const Tensor& self) {
  count_write(op, self);
  return self.alias();
}

void continue_history(const Tensor& self, const Tensor& result) {
  if (!requires_grad(result)) return;
  const Tensor base = base_of(self);
  if (!base.defined()) return set_edge(self, edge_of(result));
  if (is_complex(base.dtype()) != is_complex(self.dtype())) return continue_history_of_parts(base, self, result);
  // The view itself catches up in `refresh_view`, like every other view of this base.
  set_edge(base, edge_of(record_write(base, result, Region(base, self), base.alias())));
}

}  // namespace mg
