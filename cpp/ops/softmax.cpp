#include "ops/softmax.h"

#include "autograd/recording.h"
#include "kernels/softmax.h"
#include "ops/copies.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

Tensor softmax_gradient(bool is_log, const Tensor& g, const Tensor& y, int dim) {
  if (rules_must_compose()) return is_log ? g - exp(y) * sum(g, {dim}, true) : y * (g - sum(g * y, {dim}, true));
  const Tensor dx = empty_as(y, y.shape());
  if (y.numel() > 0)
    kernels::launch(y.device(),
                    kernels::SoftmaxBackward{is_log, kernels::axis_of(y.shape(), dim), contiguous(g), y, dx});
  return dx;
}

const Op softmax_op{softmax,
                    {"softmax(input, dim, dtype=None)", "exp(input), scaled to sum to one along dim.",
                     "dx = y * (g - sum(g * y))", batch::dims, "input.softmax(dim)"}};
const Op log_softmax_op{log_softmax,
                        {"log_softmax(input, dim, dtype=None)", "The logarithm of softmax, without its underflow.",
                         "dx = g - exp(y) * sum(g)", batch::dims, "input.log_softmax(dim)"}};

Tensor softmax_or_log(bool is_log, const Tensor& x, int64_t dimension) {
  const Op& declared = is_log ? log_softmax_op : softmax_op;
  if (interceptor) return declared.intercept(x, dimension, Value());
  const char* op = declared.name.c_str();
  check_same_float_type(op, x);
  const int dim = wrap_dim(op, dimension, x.ndim());
  const Tensor y = empty_as(x, x.shape());
  if (y.numel() > 0)
    kernels::launch(x.device(), kernels::Softmax{is_log, kernels::axis_of(x.shape(), dim), elements_of(x), y});

  if (Recording entry{declared, x, y, dim, Value()})
    entry.rule(0, [=, y = entry.save(y)](const Tensor& g) { return softmax_gradient(is_log, g, y, dim); });
  return y;
}

const Op cross_entropy_op{
    cross_entropy,
    {"cross_entropy(input, target, weight?, ignore_index, reduction, label_smoothing)",
     "The cross-entropy of logits against class indices.", "dx = g * (softmax(x) - one_hot(target)) / N",
     casts_up | package_only | batch::class_loss,
     "F.cross_entropy(input, target, weight, None, ignore_index, None, reduction, label_smoothing)"}};
const Op nll_loss_op{nll_loss,
                     {"nll_loss(input, target, weight?, ignore_index, reduction)",
                      "The cross-entropy of log-probabilities against class indices.", "dx = -g * one_hot(target) / N",
                      casts_up | package_only | batch::class_loss,
                      "F.nll_loss(input, target, weight, None, ignore_index, None, reduction)"}};

// What the loss weighs each log-probability by, negated. It depends on the labels alone.
Tensor class_weights(const Tensor& like, const Tensor& classes, const Tensor& weight, int64_t ignore_index,
                     bool averages, double smoothing);
const Op class_weights_op{class_weights,
                          {"class_weights(like, target, weight?, ignore_index, averages, label_smoothing)",
                           "The slopes of nll_loss.", "", rules_only}};

int class_dim(const Tensor& input) { return input.ndim() > 1; }

Tensor class_weights(const Tensor& like, const Tensor& classes, const Tensor& weight, int64_t ignore_index,
                     bool averages, double smoothing) {
  if (interceptor) return class_weights_op.intercept(like, classes, weight, ignore_index, averages, smoothing);
  const kernels::Axis axis = kernels::axis_of(like.shape(), class_dim(like));
  const kernels::Labels labels{
      elements_of(classes), elements_of(weight), {"cross_entropy", IndexError, -1, 0, axis.length}, ignore_index};
  const Tensor slopes = empty_as(like, like.shape());
  kernels::launch(like.device(), kernels::ClassLoss{false, axis, labels, smoothing, true, averages, elements_of(like),
                                                    empty_as(like, {}), slopes});
  return slopes;
}

void check_class_loss(const char* op, const Tensor& input, const Tensor& target, const Tensor& weight) {
  check_same_float_type(op, {input, weight});
  check_same_device(op, {input, target});
  check<ValueError>(input.ndim() > 0, op, ": expected an input of shape [C], [N, C] or [N, C, ...], but it is 0-d");
  Shape samples = input.shape();
  samples.erase(class_dim(input));
  if (input.ndim() > 1 && target.ndim() > 0)
    check<ValueError>(target.size(0) == input.size(0), op, ": expected input batch_size (", input.size(0),
                      ") to match target batch_size (", target.size(0), ")");
  check(target.shape() == samples || (input.ndim() == 1 && target.shape() == Shape{1}), op, ": for an input of shape ",
        input.shape(), ", expected class indices of shape ", samples, ", but got a target of shape ", target.shape());
  check(target.dtype() == DType::int64 || target.dtype() == DType::uint8, op,
        ": class indices must be int64 or uint8, but the target is ", target.dtype(), "; use target.long()");
  if (!weight.defined()) return;
  const int64_t classes = input.size(class_dim(input));
  check(weight.shape() == Shape{classes}, op, ": expected one weight for each of the ", classes,
        " classes, but got a weight of shape ", weight.shape());
  check(!needs_recording(weight), op, ": the class weights cannot require grad; use weight.detach()");
}

Tensor class_loss(bool from_logits, const Tensor& input, const Tensor& target, const Tensor& weight,
                  int64_t ignore_index, const std::string& reduction, double smoothing) {
  const char* op = from_logits ? "cross_entropy" : "nll_loss";
  const bool sums = reduction != "none", averages = reduction == "mean";
  check<ValueError>(!sums || averages || reduction == "sum", reduction,
                    " is not a valid value for reduction; use 'none', 'mean' or 'sum'");
  check_class_loss(op, input, target, weight);
  check(smoothing >= 0 && smoothing <= 1, op, ": label_smoothing must be between 0.0 and 1.0, but got ", smoothing);
  const int dim = class_dim(input);
  const kernels::Axis axis = kernels::axis_of(input.shape(), dim);
  const Tensor classes = contiguous(to(target, DType::int64)), weights = elements_of(weight);
  const kernels::IndexBounds bounds{op, IndexError, -1, 0, axis.length};
  const Tensor loss = empty_as(input, sums || dim == 0 ? Shape{} : target.shape());
  const Tensor slopes =
      needs_recording(input) ? empty(input.shape(), computed_in(input.dtype()), input.device()) : Tensor();
  kernels::launch(input.device(), kernels::ClassLoss{from_logits,
                                                     axis,
                                                     {classes, weights, bounds, ignore_index},
                                                     smoothing,
                                                     sums,
                                                     averages,
                                                     elements_of(input),
                                                     loss,
                                                     slopes});

  Recording entry = from_logits
                        ? Recording(cross_entropy_op, {input, target, weight}, loss, ignore_index, reduction, smoothing)
                        : Recording(nll_loss_op, {input, target, weight}, loss, ignore_index, reduction);
  if (!entry) return loss;
  entry.rule(0, [=, slopes = entry.save(slopes), classes = entry.save(classes),
                 x = entry.save(from_logits ? input : Tensor()), weights = entry.save(weights)](const Tensor& grad) {
    // An ignored sample gets zero even from an infinite gradient.
    const Tensor g = grad.ndim() > 0 ? unsqueeze(grad, dim) : grad;
    if (!from_logits || !rules_must_compose()) return mul_nonzero(g, slopes);

    // For a higher derivative, the slopes as a function of x. Those of the loss from log-probabilities are just -t.
    const Tensor logits = x,
                 minus_t = class_weights(detach(logits), classes, weights, ignore_index, averages, smoothing);
    const Tensor counts = ne(dim > 0 ? unsqueeze(classes, dim) : Tensor(classes), ignore_index);
    return where(counts, g, 0) * (minus_t - softmax(logits, dim) * sum(minus_t, {dim}, true));
  });
  return loss;
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  return softmax_or_log(false, to(x, dtype.value_or(x.dtype())), dim);
}

Tensor log_softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  return softmax_or_log(true, to(x, dtype.value_or(x.dtype())), dim);
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
                     const std::string& reduction, double label_smoothing) {
  if (interceptor) return cross_entropy_op.intercept(input, target, weight, ignore_index, reduction, label_smoothing);
  return class_loss(true, input, target, weight, ignore_index, reduction, label_smoothing);
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
                const std::string& reduction) {
  if (interceptor) return nll_loss_op.intercept(input, target, weight, ignore_index, reduction);
  return class_loss(false, input, target, weight, ignore_index, reduction, 0);
}

}  // namespace mg
