// Once its winners are chosen, pooling is linear. Its gradient is then the transposed map, and the gradient of that is
// the pooling again, which gives derivatives of every order.
#include "ops/pooling.h"

#include "autograd/recording.h"
#include "kernels/pooling.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/reductions.h"
#include "ops/windows.h"
#include "seam/batching.h"

namespace mg {
namespace {

using kernels::Sliding;

struct Pooling {
  kernels::PoolShape sizes;
  Shape input, output;
};

Images check_images(const char* op, const Tensor& x, int dims) {
  const Images images(op, x, dims);
  check_same_float_type(op, x);
  check(images.channels > 0, op, ": only the batch may be empty, but the input has shape ", x.shape());
  check(images.height * images.width <= INT32_MAX, op,
        ": an image must have fewer than 2^31 pixels, but the input has shape ", x.shape());
  return images;
}

Pooling describe(const Tensor& x, const Images& images, const Sliding& rows, const Sliding& columns, bool is_adaptive) {
  return {{images.batch * images.channels, rows, columns, is_adaptive},
          x.shape(),
          images.resized(images.channels, rows.out, columns.out)};
}

Pooling sliding(const char* op, int dims, const Tensor& x, const Shape& kernel_size, const Shape& stride,
                const Shape& padding, const Shape& dilation, bool ceil_mode) {
  const Images images = check_images(op, x, dims);
  const Shape taps = per_axis(op, "kernel_size", kernel_size, dims, 1);
  const Shape strides = stride.empty() ? taps : per_axis(op, "stride", stride, dims, 1);
  const Shape paddings = per_axis(op, "padding", padding, dims, 0),
              dilations = per_axis(op, "dilation", dilation, dims, 1);
  Sliding axes[2];
  for (int d = 0; d < 2; ++d) {
    check(paddings[d] <= taps[d] / 2, op, ": padding ", padding, " must be at most half of kernel_size ", kernel_size);
    axes[d] = {d == 0 ? images.height : images.width, 0, taps[d], strides[d], paddings[d], dilations[d]};
    count_windows(op, axes[d], paddings[d], ceil_mode);
  }
  return describe(x, images, axes[0], axes[1], false);
}

Pooling adaptive(const char* op, int dims, const Tensor& x, const Shape& output_size) {
  const Images images = check_images(op, x, dims);
  const Shape sizes = per_axis(op, "output_size", output_size, dims, 0);
  Sliding rows{images.height, dims == 2 ? sizes[0] : 1}, columns{images.width, sizes[1]};
  const auto divides = [](const Sliding& axis) { return axis.out > 0 && axis.in % axis.out == 0; };
  const bool is_regular = divides(rows) && divides(columns);
  if (is_regular)
    rows.taps = rows.stride = rows.in / rows.out, columns.taps = columns.stride = columns.in / columns.out;
  return describe(x, images, rows, columns, !is_regular);
}

// The ops that rules call take each axis as (in, out, taps, stride, padding, dilation). Any dimensions may come before.
Shape packed(const Sliding& a) { return {a.in, a.out, a.taps, a.stride, a.padding, a.dilation}; }

Pooling unpacked(const Tensor& x, int64_t dims, const Shape& rows, const Shape& columns, bool is_adaptive) {
  const auto axis = [](const Shape& a) { return Sliding{a[0], a[1], a[2], a[3], a[4], a[5]}; };
  const auto shape = [&](int field) {
    const Shape wide = x.shape().with(x.ndim() - 1, columns[field]);
    return dims == 2 ? wide.with(x.ndim() - 2, rows[field]) : wide;
  };
  return {{x.shape().product(0, x.ndim() - dims), axis(rows), axis(columns), is_adaptive}, shape(0), shape(1)};
}

// ---- Maxima ----

// Takes each window's winner from `x` or, transposed, gives each element of `x` to its window's winner.
Tensor route(bool is_transposed, const Tensor& x, const Tensor& positions, int64_t dims, const Shape& rows,
             const Shape& columns, bool is_adaptive);

const Op route_ops[] = {
    {with_first<route, false>(),
     {"pick_maxima(input, positions, dims, rows, columns, is_adaptive)", "The element of each window that won before.",
      "dx[argmax] += g", is_linear | rules_only | batch::leading,
      "input.flatten(-dims).gather(-1, positions.long().flatten(-dims)).view(positions.shape)"}},
    {with_first<route, true>(),
     {"max_pool_gradient(input, positions, dims, rows, columns, is_adaptive)", "The rule of max pooling.",
      "dx = g[argmax]", is_linear | rules_only | batch::leading,
      "zeros.flatten(-dims).scatter_add(-1, positions.long().flatten(-dims), "
      "input.flatten(-dims)).view(zeros.shape)"}}};

void add_routing_rule(Recording& entry, const kernels::PoolShape& s, int dims, const Tensor& positions,
                      bool is_transposed) {
  entry.rule(0, [=, positions = entry.save(positions)](const Tensor& g) {
    return route(!is_transposed, g, positions, dims, packed(s.rows), packed(s.columns), s.is_adaptive);
  });
}

Tensor route(bool is_transposed, const Tensor& x, const Tensor& positions, int64_t dims, const Shape& rows,
             const Shape& columns, bool is_adaptive) {
  const Op& op = route_ops[is_transposed];
  if (interceptor) return op.intercept(x, positions, dims, rows, columns, is_adaptive);
  const Pooling p = unpacked(x, dims, rows, columns, is_adaptive);
  const Shape& shape = is_transposed ? p.input : p.output;
  const Tensor out = positions.numel() == 0 ? zeros_as(x, shape) : empty_as(x, shape);
  if (positions.numel() > 0 && is_transposed)
    launch(x.device(), kernels::MaxPoolGradient{p.sizes, elements_of(x), elements_of(positions), out});
  if (positions.numel() > 0 && !is_transposed)
    launch(x.device(), kernels::PickPositions{p.sizes, elements_of(x), elements_of(positions), out});
  if (Recording entry{op, {x, positions}, out, dims, rows, columns, is_adaptive})
    add_routing_rule(entry, p.sizes, dims, positions, is_transposed);
  return out;
}

Value maxima(const Op& op, int dims, const Pooling& p, const Tensor& x, bool return_indices, const auto&... options) {
  const Tensor out = empty_as(x, p.output);
  const Tensor positions = return_indices || needs_recording(x) ? empty(p.output, DType::int32, x.device()) : Tensor();
  if (out.numel() > 0) launch(x.device(), kernels::MaxPool{p.sizes, elements_of(x), out, positions});
  if (Recording entry{op, x, out, options..., false}) add_routing_rule(entry, p.sizes, dims, positions, false);
  return return_indices ? Value(Tensors{out, to(positions, DType::int64)}) : Value(out);
}

// ---- Averages ----

// Averages the windows of `x` or, transposed, shares each element of `x` among its window.
Tensor share(bool is_transposed, const Tensor& x, int64_t dims, const Shape& rows, const Shape& columns,
             bool is_adaptive, bool counts_padding, int64_t divisor);

const Op share_ops[] = {
    {with_first<share, false>(),
     {"avg_pool(input, dims, rows, columns, is_adaptive, counts_padding, divisor)", "The mean of each window.",
      "dx[window] += g / size", is_linear | rules_only | batch::leading,
      "average(input, dims, rows, columns, is_adaptive, counts_padding, divisor)"}},
    {with_first<share, true>(),
     {"avg_pool_gradient(input, dims, rows, columns, is_adaptive, counts_padding, divisor)",
      "The rule of average pooling.", "dx = sum(g[window]) / size", is_linear | rules_only | batch::leading,
      "pull_back(lambda x: average(x, dims, rows, columns, is_adaptive, counts_padding, divisor), zeros, input)"}}};

Tensor average(const Op& op, int dims, const Pooling& p, kernels::Divisor divisor, const Tensor& x, bool is_transposed,
               const auto&... options) {
  const Shape& shape = is_transposed ? p.input : p.output;
  const Tensor out = x.numel() == 0 ? zeros_as(x, shape) : empty_as(x, shape);
  if (x.numel() > 0 && out.numel() > 0)
    launch(x.device(), kernels::AveragePool{p.sizes, divisor, is_transposed, elements_of(x), out});
  if (Recording entry{op, x, out, options...})
    entry.rule(0, [=, s = p.sizes](const Tensor& g) {
      return share(!is_transposed, g, dims, packed(s.rows), packed(s.columns), s.is_adaptive, divisor.counts_padding,
                   divisor.fixed);
    });
  return out;
}

Tensor share(bool is_transposed, const Tensor& x, int64_t dims, const Shape& rows, const Shape& columns,
             bool is_adaptive, bool counts_padding, int64_t divisor) {
  const Op& op = share_ops[is_transposed];
  if (interceptor) return op.intercept(x, dims, rows, columns, is_adaptive, counts_padding, divisor);
  return average(op, dims, unpacked(x, dims, rows, columns, is_adaptive), {counts_padding, divisor}, x, is_transposed,
                 dims, rows, columns, is_adaptive, counts_padding, divisor);
}

constexpr const char *max_formula = "dx[argmax of the window] += g", *average_formula = "dx[window] += g / size";

}  // namespace

const TwoRanks<max_pool> max_pool_ops{
    {"max_pool#d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False)",
     "The maximum of each window; with `return_indices`, also its flat position in its channel.\n\n"
     "The stride defaults to the kernel's size. The first of tied elements gets the gradient.",
     max_formula, package_only | batch::pooling}};

Value max_pool(int dims, const Tensor& x, const Shape& kernel_size, const Shape& stride, const Shape& padding,
               const Shape& dilation, bool ceil_mode, bool return_indices) {
  const Op& op = max_pool_ops[dims];
  if (interceptor) return op.intercept<Value>(x, kernel_size, stride, padding, dilation, ceil_mode, return_indices);
  return maxima(op, dims, sliding(op.name.c_str(), dims, x, kernel_size, stride, padding, dilation, ceil_mode), x,
                return_indices, kernel_size, stride.empty() ? kernel_size : stride, padding, dilation, ceil_mode);
}

const TwoRanks<avg_pool> avg_pool_ops{
    {"avg_pool#d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
     "divisor_override=None)",
     "The mean of each window. The stride defaults to the kernel's size.", average_formula,
     is_linear | package_only | batch::pooling,
     "namesake(input, kernel_size, stride, padding, ceil_mode, count_include_pad, *filter(None, [divisor_override]))"}};

Tensor avg_pool(int dims, const Tensor& x, const Shape& kernel_size, const Shape& stride, const Shape& padding,
                bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor_override) {
  const Op& op = avg_pool_ops[dims];
  if (interceptor) return op.intercept(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override);
  check(divisor_override != 0, op.name, ": divisor_override must not be zero");
  const Pooling p = sliding(op.name.c_str(), dims, x, kernel_size, stride, padding, {1}, ceil_mode);
  return average(op, dims, p, {count_include_pad, divisor_override.value_or(0)}, x, false, kernel_size,
                 stride.empty() ? kernel_size : stride, padding, ceil_mode, count_include_pad, divisor_override);
}

const TwoRanks<adaptive_max_pool> adaptive_max_ops{{"adaptive_max_pool#d(input, output_size, return_indices=False)",
                                                    "Max pooling to a given size.", max_formula,
                                                    package_only | batch::pooling}};

Value adaptive_max_pool(int dims, const Tensor& x, const Shape& output_size, bool return_indices) {
  const Op& op = adaptive_max_ops[dims];
  if (interceptor) return op.intercept<Value>(x, output_size, return_indices);
  return maxima(op, dims, adaptive(op.name.c_str(), dims, x, output_size), x, return_indices, output_size);
}

const TwoRanks<adaptive_avg_pool> adaptive_avg_ops{{"adaptive_avg_pool#d(input, output_size)",
                                                    "Average pooling to a given size.", average_formula,
                                                    is_linear | package_only | batch::pooling}};

Tensor adaptive_avg_pool(int dims, const Tensor& x, const Shape& output_size) {
  const Op& op = adaptive_avg_ops[dims];
  if (interceptor) return op.intercept(x, output_size);
  const Pooling p = adaptive(op.name.c_str(), dims, x, output_size);
  if (p.sizes.out_plane() == 1) return mean(x, dims == 1 ? Shape{-1} : Shape{-2, -1}, true);
  return average(op, dims, p, {}, x, false, output_size);
}

}  // namespace mg
