#include "ops/in_place.h"

#include "autograd/gradient_ops.h"
#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

// Where a view lies within its base, whatever chain of view ops made it. Offsets count from the base's first element.
struct Region {
  Layout base, view;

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

// Zeros in the base's shape, plus `part` in a region that names some elements more than once.
Tensor add_to_region(const Tensor& part, const Region& region) {
  const int64_t count = extent(region.base);
  const Tensor places = arange(0, 1, count, DType::int64, part.device());
  const Tensor total = index_add_(zeros_as(part, {count}), 0, flatten(places.alias(region.view)), flatten(part));
  return reshape(index_select(total, 0, flatten(places.alias(region.base))), region.base.shape);
}

// out = x[region]
Tensor record_read(const Tensor& x, const Region& region, const Tensor& out) {
  if (Recording entry{"as_strided",
                      "dx = 0, except dx[view] = g",
                      {x},
                      out,
                      {{"size", region.view.shape},
                       {"stride", region.view.strides},
                       {"storage_offset", region.view.offset},
                       {"base_stride", region.base.strides}}}) {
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
  if (Recording entry{"as_strided_scatter",
                      "dx = g, except dx[view] = 0; dpart = g[view]",
                      {x, part},
                      out,
                      {{"size", region.view.shape},
                       {"stride", region.view.strides},
                       {"storage_offset", region.view.offset},
                       {"base_stride", region.base.strides}}}) {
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
  if (x.strides() != region.base.strides) return record_read(x, region, region.lay_out(x).alias(region.view));
  Layout layout = region.view;
  layout.offset += x.layout().offset;
  return record_read(x, region, x.alias(layout));
}

Tensor write_region(const Tensor& x, const Tensor& part, const Region& region) {
  const Tensor out = region.lay_out(x);
  copy_elements(out.alias(region.view), part);
  return record_write(x, part, region, out);
}

}  // namespace

Tensor view_again(const Tensor& base, const Tensor& view) {
  return record_read(base, Region(base, view), view.alias());
}

Tensor as_strided(const Tensor& x, const Shape& size, const Shape& stride, std::optional<int64_t> offset) {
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
  check(!self.storage().read_only, op, ": the tensor shares memory with a read-only array; write to a clone() of it");
  check(!grad_enabled || !self.history().is_unlinked_view, op,
        ": the tensor is a view that was made under no_grad, so the tape cannot follow a "
        "write to it. Write to a clone(), or write under no_grad() too.");
  const bool is_recorded = needs_recording(self) || needs_recording(sources);
  const Tensor base = is_recorded ? base_of(self) : Tensor();
  check(!may_overlap_itself(self) && !(base.defined() && may_overlap_itself(base)), op,
        ": more than one element of the written-to tensor refers to a single memory location; clone() it first");
  if (!is_recorded) return;
  check(!(base.defined() ? base : self).history().is_trainable_leaf, op, ": ", base.defined() ? "a view of " : "",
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
  storage.last_writer_source = observer ? observer->source() : "";
}

Tensor mark_written(const char* op, const Tensor& self) {
  count_write(op, self);
  return self.alias();
}

void continue_history(const Tensor& self, const Tensor& result) {
  if (!requires_grad(result)) return;
  const Tensor base = base_of(self);
  if (!base.defined()) return set_edge(self, edge_of(result));
  // The view itself catches up in `refresh_view`, like every other view of this base.
  set_edge(base, edge_of(record_write(base, result, Region(base, self), base.alias())));
}

}  // namespace mg
