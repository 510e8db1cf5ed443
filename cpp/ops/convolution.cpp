// A convolution ties three tensors together: sum(output * conv(input, weight)) is linear in each. Its derivative with
// respect to one is a function of the other two, and these three functions are the convolution and its two gradients.
// Each one's rules are therefore the other two, and that gives derivatives of every order.
#include "ops/convolution.h"

#include <array>

#include "autograd/recording.h"
#include "kernels/convolution.h"
#include "ops/copies.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "ops/windows.h"
#include "seam/batching.h"

namespace mg {
namespace {

using kernels::Sliding;

enum Role { input, weight, output };

struct Convolution {
  kernels::ConvolutionShape sizes;
  int dims;
  std::array<Shape, 3> shapes;  // by role
};

// The two tensors from which a third is computed, in the order in which ops take them.
constexpr Role operand_roles[3][2] = {{output, weight}, {input, output}, {input, weight}};

// For the input or the output, `bias` is added to each channel. For the weight, it receives the bias's gradient.
Tensor compute(const Convolution& c, Role role, const Tensor& first, const Tensor& second, const Tensor& any_bias) {
  const GradMode unrecorded(false);
  const InterceptorScope unseen(nullptr);
  const Tensor a = contiguous(first), b = contiguous(second), bias = contiguous(any_bias);
  const Tensor result = empty_as(a, c.shapes[role]);
  if (a.numel() == 0 || b.numel() == 0 || result.numel() == 0) {
    fill_elements(result, 0);
    if (bias.defined()) copy_elements(result, view(bias, Shape::filled(c.dims + 1, 1).with(0, bias.numel())));
  } else if (role == weight) {
    launch(a.device(), kernels::ConvolutionWeightGradient{c.sizes, a, b, result, bias});
  } else {
    launch(a.device(), kernels::Convolve{c.sizes, role == input, a, b, bias, result});
  }
  return result;
}

// Whether `compute` can give the bias's gradient along with the weight's, in one pass over the output's.
bool fuses_bias_gradient(const kernels::ConvolutionShape& s) {
  return !rules_must_compose() && s.batch > 0 && s.in_channels > 0;
}

Tensor bias_gradient(const Tensor& g, int dims) {
  Shape others;
  for (int d = 0; d < g.ndim(); ++d)
    if (d != g.ndim() - dims - 1) others.push_back(d);
  return sum(g, others);
}

Tensor gradient(const Convolution& c, Role role, const std::array<Tensor, 3>& tensors);

// The rules of an entry that computed `role` from `a`, `b` and perhaps a bias.
void add_rules(Recording& entry, const Convolution& c, Role role, const Tensor& a, const Tensor& b) {
  const Saved saved_a = entry.needs(1) ? entry.save(a) : Saved(), saved_b = entry.needs(0) ? entry.save(b) : Saved();
  entry.joint_rule([=](const Tensors& g, const std::vector<bool>& needed) {
    const auto [role_a, role_b] = operand_roles[role];
    std::array<Tensor, 3> tensors;
    tensors[role] = contiguous(g[0]);
    if (needed[1]) tensors[role_a] = saved_a;
    if (needed[0]) tensors[role_b] = saved_b;

    Tensors gradients(needed.size());
    const bool needs_bias = needed.size() > 2 && needed[2];
    if (needs_bias && needed[1] && role == output && fuses_bias_gradient(c.sizes)) {
      gradients[2] = empty_as(g[0], {c.shapes[weight][0]});
      gradients[1] = compute(c, weight, tensors[input], tensors[output], gradients[2]);
    } else {
      if (needs_bias) gradients[2] = bias_gradient(tensors[role], c.dims);
      if (needed[1]) gradients[1] = gradient(c, role_b, tensors);
    }
    if (needed[0]) gradients[0] = gradient(c, role_a, tensors);
    return gradients;
  });
}

// Computes one of the three tensors from the other two. `size` is that of the result's axes of space.
Tensor convolve(Role role, const Tensor& a, const Tensor& b, const Shape& size, const Shape& stride,
                const Shape& padding, const Shape& dilation, int64_t groups);

constexpr unsigned role_traits = is_bilinear | rules_only | batch::convolution;
const Op role_ops[] = {
    {with_first<convolve, input>(),
     {"convolution_input_gradient(output, weight, size, stride, padding, dilation, groups)",
      "The gradient of a convolution's input.", "dy = conv(g, W), dW = correlate(g, y)", role_traits,
      "pull_back(lambda x: convolve(x, weight, output.shape[-len(size):], stride, padding, dilation, groups), zeros, "
      "output)"}},
    {with_first<convolve, weight>(),
     {"convolution_weight_gradient(input, output, size, stride, padding, dilation, groups)",
      "The gradient of a convolution's weight.", "dx = conv_transpose(y, g), dy = conv(x, g)", role_traits,
      "pull_back(lambda w: convolve(input, w, output.shape[-len(size):], stride, padding, dilation, groups), zeros, "
      "output)"}},
    {with_first<convolve, output>(),
     {"convolution(input, weight, size, stride, padding, dilation, groups)",
      "A convolution with a given size of result.", "dx = conv_transpose(g, W), dW = correlate(x, g)", role_traits,
      "convolve(input, weight, size, stride, padding, dilation, groups)"}}};

Tensor convolve(Role role, const Tensor& a, const Tensor& b, const Shape& size, const Shape& stride,
                const Shape& padding, const Shape& dilation, int64_t groups) {
  if (interceptor) return role_ops[role].intercept(a, b, size, stride, padding, dilation, groups);
  const int dims = size.size(), channels = a.ndim() - dims - 1;
  Convolution c{.dims = dims};
  c.shapes[operand_roles[role][0]] = a.shape(), c.shapes[operand_roles[role][1]] = b.shape();
  Shape& shape = c.shapes[role] = role == weight ? Shape{b.size(channels), a.size(channels) / groups}
                                  : channels     ? Shape{a.size(0), 0}
                                                 : Shape{0};
  if (role != weight) shape.back() = role == output ? b.size(0) : b.size(1) * groups;
  for (const int64_t length : size) shape.push_back(length);

  const auto axis = [&](int d) {
    const auto length = [&](Role of) { return c.shapes[of].end()[d - dims]; };
    return Sliding{length(input), length(output), length(weight), stride[d], padding[d], dilation[d]};
  };
  c.sizes = {channels ? a.size(0) : 1,        groups,        c.shapes[weight][1], c.shapes[weight][0] / groups,
             dims == 2 ? axis(0) : Sliding{}, axis(dims - 1)};
  const Tensor result = compute(c, role, a, b, {});
  if (Recording entry{role_ops[role], {a, b}, result, size, stride, padding, dilation, groups})
    add_rules(entry, c, role, a, b);
  return result;
}

Tensor gradient(const Convolution& c, Role role, const std::array<Tensor, 3>& tensors) {
  const auto per_axis = [&](int64_t Sliding::* field) {
    return c.dims == 2 ? Shape{c.sizes.rows.*field, c.sizes.columns.*field} : Shape{c.sizes.columns.*field};
  };
  return convolve(role, tensors[operand_roles[role][0]], tensors[operand_roles[role][1]],
                  per_axis(role == input    ? &Sliding::in
                           : role == weight ? &Sliding::taps
                                            : &Sliding::out),
                  per_axis(&Sliding::stride), per_axis(&Sliding::padding), per_axis(&Sliding::dilation),
                  c.sizes.groups);
}

// What both layers check. Returns the weight's two axes, with their other fields still to be set.
std::array<Sliding, 2> check_layer(const char* op, int dims, const Tensor& x, const Tensor& w, const Tensor& bias,
                                   const Shape& stride, const Shape& dilation, int64_t groups) {
  check(w.ndim() == dims + 2, op, ": expected a ", dims + 2, "-d weight, but got shape ", w.shape());
  check(groups >= 1, op, ": groups must be positive, but got ", groups);
  check(w.size(0) >= groups && w.size(0) % groups == 0, op, ": the first size of the weight, of shape ", w.shape(),
        ", must be a positive multiple of groups = ", groups);
  check_same_float_type(op, {x, w, bias});
  const Shape taps =
      per_axis(op, "the kernel's size", dims == 2 ? Shape{w.size(2), w.size(3)} : Shape{w.size(2)}, dims, 1);
  const Shape strides = per_axis(op, "stride", stride, dims, 1),
              dilations = per_axis(op, "dilation", dilation, dims, 1);
  return {Sliding{.taps = taps[0], .stride = strides[0], .dilation = dilations[0]},
          Sliding{.taps = taps[1], .stride = strides[1], .dilation = dilations[1]}};
}

void check_channels(const char* op, const Tensor& x, int64_t channels, const Tensor& w, int64_t groups, int64_t takes,
                    const Tensor& bias, int64_t gives) {
  check(channels == takes, op, ": a weight of shape ", w.shape(), " with groups = ", groups, " takes ", takes,
        " channels, but the input, of shape ", x.shape(), ", has ", channels);
  if (bias.defined())
    check(bias.shape() == Shape{gives}, op, ": expected a bias of shape ", Shape{gives}, ", but got ", bias.shape());
}

}  // namespace

const TwoRanks<convolution> convolution_ops{
    {"conv#d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)",
     "Slides filters of shape (out_channels, in_channels / groups, *kernel_size) over the input.\n\n"
     "The padding is zeros. It may also be 'valid' for none, or 'same' to keep the input's size.",
     "dx = conv_transpose(g, W), dW = correlate(x, g), db = sum(g)",
     is_bilinear | casts_down | package_only | batch::convolution}};

Tensor convolution(int dims, const Tensor& x, const Tensor& w, const Tensor& bias, const Shape& stride,
                   const Value& padding, const Shape& dilation, int64_t groups) {
  if (interceptor) return convolution_ops[dims].intercept(x, w, bias, stride, padding, dilation, groups);
  const char* op = dims == 1 ? "conv1d" : "conv2d";
  const Images images(op, x, dims);
  auto axes = check_layer(op, dims, x, w, bias, stride, dilation, groups);
  check_channels(op, x, images.channels, w, groups, checked_multiply(w.size(1), groups), bias, w.size(0));

  const std::string* word = padding.get_if<std::string>();
  const bool keeps_size = word && *word == "same";
  if (word)
    check(keeps_size || *word == "valid", op, ": padding must be 'same', 'valid' or sizes, but got '", *word, "'");
  const Shape given = word ? Shape{0, 0} : per_axis(op, "padding", padding.as<Shape>(), dims, 0);
  axes[0].in = images.height, axes[1].in = images.width;
  for (int d = 0; Sliding& axis : axes) {
    check(!keeps_size || axis.stride == 1, op, ": padding='same' needs a stride of 1, but got ", stride);
    if (keeps_size) check_axis_size(op, "the dilated kernel", axis.span());
    axis.padding = keeps_size ? (axis.span() - 1) / 2 : given[d++];  // an odd element goes after the input
    count_windows(op, axis, keeps_size ? axis.span() / 2 : axis.padding);
  }

  const Convolution c{{images.batch, groups, w.size(1), w.size(0) / groups, axes[0], axes[1]},
                      dims,
                      {x.shape(), w.shape(), images.resized(w.size(0), axes[0].out, axes[1].out)}};
  const Tensor out = compute(c, output, x, w, bias);
  if (Recording entry{convolution_ops[dims], {x, w, bias}, out, stride, padding, dilation, groups})
    add_rules(entry, c, output, x, w);
  return out;
}

const TwoRanks<transposed_convolution> transposed_ops{
    {"conv_transpose#d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)",
     "The transpose of a convolution, with filters of shape (in_channels, out_channels / groups, *kernel_size).\n\n"
     "With a stride, several sizes convolve to the input's size; `output_padding` chooses among them.",
     "dx = conv(g, W), dW = correlate(g, x), db = sum(g)",
     is_bilinear | casts_down | package_only | batch::convolution}};

Tensor transposed_convolution(int dims, const Tensor& x, const Tensor& w, const Tensor& bias, const Shape& stride,
                              const Shape& padding, const Shape& output_padding, int64_t groups,
                              const Shape& dilation) {
  if (interceptor) return transposed_ops[dims].intercept(x, w, bias, stride, padding, output_padding, groups, dilation);
  const char* op = dims == 1 ? "conv_transpose1d" : "conv_transpose2d";
  const Images images(op, x, dims);
  auto axes = check_layer(op, dims, x, w, bias, stride, dilation, groups);
  const int64_t channels = checked_multiply(w.size(1), groups);
  check_channels(op, x, images.channels, w, groups, w.size(0), bias, channels);

  // The axes describe the convolution that this one transposes, whose output is `x`.
  const Shape given = per_axis(op, "padding", padding, dims, 0),
              extra = per_axis(op, "output_padding", output_padding, dims, 0);
  axes[0].out = images.height, axes[1].out = images.width;
  for (int d = 0; d < 2; ++d) {
    Sliding& axis = axes[d];
    check(extra[d] < std::max(axis.stride, axis.dilation), op, ": output_padding ", output_padding,
          " must be smaller than the stride, ", stride, ", or the dilation, ", dilation);
    axis.padding = given[d];
    axis.in = axis.position(axis.out - 1, axis.taps - 1) + 1 - axis.padding + extra[d];
    check_axis_size(op, "the output", axis.in);
  }

  const Convolution c{{images.batch, groups, w.size(1), w.size(0) / groups, axes[0], axes[1]},
                      dims,
                      {images.resized(channels, axes[0].in, axes[1].in), w.shape(), x.shape()}};
  const Tensor out = compute(c, input, x, w, bias);
  if (Recording entry{transposed_ops[dims], {x, w, bias}, out, stride, padding, output_padding, groups, dilation})
    add_rules(entry, c, input, x, w);
  return out;
}

}  // namespace mg
