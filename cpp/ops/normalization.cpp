#include "ops/normalization.h"

#include <array>

#include "autograd/gradient_ops.h"
#include "autograd/recording.h"
#include "kernels/normalization.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/in_place.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

constexpr const char* formula =
    "u = (x - mean) / std, h = g * w: dx = (h - mean(h) - u * mean(h * u)) / std, dw = sum(g * u), db = sum(g)";

// A norm's groups in the terms of ordinary ops: view the input as `shape` and the weight as `weight_shape`, and a group
// is what `dims` span.
struct Grouping {
  Shape shape, dims, weight_shape;
  bool is_centred = true, uses_running = false;
};

Grouping grouping_of(const kernels::RowGroups& groups) {
  return {{groups.rows, groups.length}, {1}, {groups.length}, groups.is_centred};
}

Grouping grouping_of(const kernels::ChannelGroups& groups) {
  const int64_t count = groups.channels / groups.group_size;
  return {{groups.samples, count, groups.group_size, groups.plane},
          groups.spans_samples ? Shape{0, 2, 3} : Shape{2, 3},
          {count, groups.group_size, 1},
          true,
          groups.uses_running};
}

// The gradients of the input, the weight and the bias in differentiable ops, for higher derivatives.
Tensors composed_gradients(const Grouping& groups, const Tensor& grad, const Tensor& input, const Tensor& weight,
                           kernels::Statistics statistics, double eps) {
  const auto group_mean = [&](const Tensor& values) { return mean(values, groups.dims, true); };
  const Tensor g = reshape(grad, groups.shape), h = weight.defined() ? g * reshape(weight, groups.weight_shape) : g;
  Tensor x = reshape(input, groups.shape), u, dx;
  if (groups.uses_running) {
    const Tensor inverse_std = view(statistics.inverse_std, groups.weight_shape);
    u = (x - view(statistics.mean, groups.weight_shape)) * inverse_std;
    dx = h * inverse_std;
  } else {
    if (groups.is_centred) x = x - group_mean(x);
    const Tensor inverse_std = rsqrt(group_mean(square(x)) + eps);
    u = x * inverse_std;
    dx = ((groups.is_centred ? h - group_mean(h) : h) - u * group_mean(h * u)) * inverse_std;
  }
  return {dx, sum_to(g * u, groups.weight_shape), sum_to(g, groups.weight_shape)};
}

// Adapts a rule that speaks of the input, the weight and the bias to the order of an op's parameters.
JointRule reordered(size_t weight_at, auto rule) {
  return [=](const Tensors& g, const std::vector<bool>& needed) {
    Tensors gradients = rule(g, {needed[0], needed[weight_at], weight_at + 1 < needed.size() && needed[weight_at + 1]});
    gradients.insert(gradients.begin() + 1, weight_at - 1, Tensor());
    gradients.resize(needed.size());
    return gradients;
  };
}

// The parameters and statistics of a 16-bit input may be float32, as they are under autocast.
void check_types(const char* op, const Tensor& x, const Tensor& a, const Tensor& b) {
  const bool is_mixed = is_16_bit_float(x.dtype()) && a.defined() && a.dtype() == DType::float32;
  check_same_device(op, {x, a});
  is_mixed ? check_same_float_type(op, {a, b}) : check_same_float_type(op, {x, a, b});
}

Tensor empty_wide(const Tensor& like, const Shape& shape) {
  return empty(shape, computed_in(like.dtype()), like.device());
}

// What every norm takes and makes.
struct Norm {
  Norm(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& weight_shape, double eps)
      : x(x), weight(weight), weight_shape(weight_shape), eps(eps) {
    check_types(op, x, weight, bias);
    check_parameter(op, "weight", weight);
    check_parameter(op, "bias", bias);
    out = empty_as(x, x.shape());
  }

  void check_parameter(const char* op, const char* name, const Tensor& parameter) const {
    if (parameter.defined())
      check(parameter.shape() == weight_shape, op, ": for an input of shape ", x.shape(), ", expected ", name,
            " to have shape ", weight_shape, ", but got ", parameter.shape());
  }

  template <class Kernel>
  void compute(auto groups, int64_t group_count, const Tensor& bias, const auto&... running) {
    if (x.numel() == 0) return;
    mean = empty_wide(x, {group_count}), inverse_std = empty_wide(x, {group_count});
    kernels::launch(x.device(),
                    Kernel{groups,
                           eps,
                           {elements_of(x), elements_of(weight), elements_of(bias), out, {mean, inverse_std}},
                           running...});
  }

  // The entry's first input is x, its input `weight_at` is the weight, and the next one is any bias.
  template <class BackwardKernel>
  void give_rule(Recording& entry, auto groups, int weight_at = 1) const {
    entry.joint_rule(reordered(
        weight_at, [groups, eps = eps, weight_shape = weight_shape, x = entry.save(x), weight = entry.save(weight),
                    mean = entry.save(mean),
                    inverse_std = entry.save(inverse_std)](const Tensors& g, const std::array<bool, 3>& needed) {
          const Tensor input = x;
          const auto shape_of = [&](int i) { return i == 0 ? input.shape() : weight_shape; };
          Tensors gradients(needed.size());
          if (input.numel() > 0 && rules_must_compose()) {
            const Tensors all = composed_gradients(grouping_of(groups), g[0], input, weight, {mean, inverse_std}, eps);
            for (int i = 0; i < 3; ++i)
              if (needed[i]) gradients[i] = reshape(all[i], shape_of(i));
            return gradients;
          }
          // The CPU kernels have finished with each element of g when they write the same one of dx.
          if (needed[0] && input.device() == Device::cpu && is_spare(g[0])) gradients[0] = g[0];
          for (int i = 0; i < 3; ++i)
            if (needed[i] && !gradients[i].defined())
              gradients[i] = input.numel() > 0 ? empty_wide(input, shape_of(i)) : zeros_as(input, shape_of(i));
          if (input.numel() > 0)
            kernels::launch(input.device(), BackwardKernel{groups,
                                                           {contiguous(g[0]),
                                                            contiguous(input),
                                                            contiguous(weight),
                                                            {mean, inverse_std},
                                                            gradients[0],
                                                            gradients[1],
                                                            gradients[2]}});
          return gradients;
        }));
  }

  const Tensor &x, &weight;
  Shape weight_shape;
  double eps;
  Tensor out, mean, inverse_std;
};

const Op layer_norm_op{layer_norm,
                       {"layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)",
                        "Standardises over the last dimensions, then scales by weight and shifts by bias.", formula,
                        package_only | batch::row_norm}};
const Op rms_norm_op{
    rms_norm,
    {"rms_norm(input, normalized_shape, weight=None, eps=None)",
     "Divides by the root mean square over the last dimensions, then scales by weight.\n\neps "
     "defaults to the precision of the input's dtype.",
     "u = x / rms, h = g * w: dx = (h - u * mean(h * u)) / rms, dw = sum(g * u)", package_only | batch::row_norm}};

Tensor row_norm(bool is_centred, const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias,
                double eps) {
  const char* op = is_centred ? "layer_norm" : "rms_norm";
  const int leading = x.ndim() - shape.size();
  check(!shape.empty(), op, ": normalized_shape must have at least one dimension");
  check(leading >= 0 && std::equal(shape.begin(), shape.end(), x.shape().begin() + leading), op,
        ": the input's shape must end with normalized_shape ", shape, ", but it is ", x.shape());
  const kernels::RowGroups groups{x.shape().product(0, leading), shape.product(), is_centred};
  Norm norm(op, x, weight, bias, shape, eps);
  norm.compute<kernels::RowNorm>(groups, groups.rows, bias);

  if (Recording entry = is_centred ? Recording(layer_norm_op, {x, weight, bias}, norm.out, shape, eps)
                                   : Recording(rms_norm_op, {x, weight}, norm.out, shape, eps))
    norm.give_rule<kernels::RowNormBackward>(entry, groups);
  return norm.out;
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias, double eps) {
  if (interceptor) return layer_norm_op.intercept(x, shape, weight, bias, eps);
  return row_norm(true, x, shape, weight, bias, eps);
}

Tensor rms_norm(const Tensor& x, const Shape& shape, const Tensor& weight, std::optional<double> eps) {
  if (interceptor) return rms_norm_op.intercept(x, shape, weight, eps);
  return row_norm(false, x, shape, weight, {}, eps.value_or(x.dtype() == DType::float64 ? DBL_EPSILON : FLT_EPSILON));
}

const Op batch_norm_op{
    batch_norm,
    {"batch_norm(input, running_mean?, running_var?, weight=None, bias=None, training=False, momentum=0.1, eps=1e-05)",
     "Standardises each channel of [N, C, ...], then scales it by weight and shifts it by bias.\n\nTraining uses the "
     "batch's statistics and moves the running ones, if given, toward them by momentum.\nOtherwise the running "
     "statistics are used.",
     "u = (x - mean) / std, h = g * w: dx = (h - mean(h) - u * mean(h * u)) / std in training, and h / std otherwise; "
     "dw = sum(g * u), db = sum(g)",
     package_only | batch::channel_norm}};

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, bool training, double momentum, double eps) {
  if (interceptor) return batch_norm_op.intercept(x, running_mean, running_var, weight, bias, training, momentum, eps);
  const char* op = "batch_norm";
  check(x.ndim() >= 2 || x.numel() == 0, op, ": expected an input of shape [N, C, ...], but got ", x.shape());
  const kernels::ChannelGroups groups{x.size(0), x.ndim() > 1 ? x.size(1) : 0, x.shape().product(2), 1, true,
                                      !training};
  Norm norm(op, x, weight, bias, {groups.channels}, eps);
  check_types(op, x, running_mean, running_var);
  norm.check_parameter(op, "running_mean", running_mean);
  norm.check_parameter(op, "running_var", running_var);
  check<ValueError>(running_mean.defined() == running_var.defined(), op,
                    ": give both running_mean and running_var, or neither");
  check(training || running_mean.defined(), op, ": running_mean and running_var are needed unless training");
  check(!needs_recording({running_mean, running_var}), op, ": running_mean and running_var cannot require grad");
  check<ValueError>(!training || groups.samples * groups.plane != 1, op,
                    ": Expected more than 1 value per channel when training, got input size ", x.shape());
  check<ValueError>(training ? eps > 0 : eps >= 0, op, ": eps must be positive, but got ", eps);

  const bool updates = training && running_mean.defined() && x.numel() > 0;
  if (updates) check_writable(op, running_mean), check_writable(op, running_var);
  const Tensor means = elements_of(running_mean), variances = elements_of(running_var);
  norm.compute<kernels::ChannelNorm>(groups, groups.channels, bias, means, variances, momentum);
  if (updates) {
    if (!means.is(running_mean)) copy_elements(running_mean, means);
    if (!variances.is(running_var)) copy_elements(running_var, variances);
    count_write(op, running_mean), count_write(op, running_var);
  }

  if (Recording entry{batch_norm_op, {x, running_mean, running_var, weight, bias}, norm.out, training, momentum, eps}) {
    norm.give_rule<kernels::ChannelNormBackward>(entry, groups, 3);
  }
  return norm.out;
}

const Op group_norm_op{
    group_norm,
    {"group_norm(input, num_groups, weight=None, bias=None, eps=1e-05)",
     "Standardises each group of channels in each sample of [N, C, ...], then scales and shifts each channel.", formula,
     package_only | batch::channel_norm}};

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias, double eps) {
  if (interceptor) return group_norm_op.intercept(x, num_groups, weight, bias, eps);
  const char* op = "group_norm";
  check(x.ndim() >= 2 && x.shape().product(1) > 0, op,
        ": expected an input of shape [N, C, ...] whose samples are not empty, but got ", x.shape());
  check(num_groups > 0 && x.size(1) % num_groups == 0, op, ": cannot split the ", x.size(1),
        " channels of an input of shape ", x.shape(), " into num_groups = ", num_groups, " equal groups");
  const kernels::ChannelGroups groups{x.size(0), x.size(1), x.shape().product(2), x.size(1) / num_groups, false, false};
  check<ValueError>(x.numel() != num_groups, op, ": expected more than 1 value per group, got input size ", x.shape());
  Norm norm(op, x, weight, bias, {groups.channels}, eps);
  norm.compute<kernels::ChannelNorm>(groups, groups.samples * num_groups, bias, Tensor(), Tensor(), 0.0);
  if (Recording entry{group_norm_op, {x, weight, bias}, norm.out, num_groups, eps})
    norm.give_rule<kernels::ChannelNormBackward>(entry, groups);
  return norm.out;
}

}  // namespace mg
