// The counts from which `multilabel_margin_loss` is a sum of products. A GPU's tensors go through the host.
#include "kernels/margins.h"

#include "ops/copies.h"
#include "seam/batching.h"
#include "seam/op.h"

namespace mg {
namespace {

Tensor count_shortfalls(const Tensor& scores, const Tensor& labels);
const Op count_shortfalls_op{count_shortfalls,
                             {"count_shortfalls(scores, labels)",
                              "The slope of `multilabel_margin_loss` in each score, times the number of classes.", "",
                              package_only | batch::leading}};

Tensor count_shortfalls(const Tensor& scores, const Tensor& labels) {
  if (interceptor) return count_shortfalls_op.intercept(scores, labels);
  check_same_device("multilabel_margin_loss", {scores, labels});
  check(scores.dtype() == DType::float64 && labels.dtype() == DType::int64 && scores.ndim() > 0 &&
            scores.shape() == labels.shape(),
        "count_shortfalls: expected float64 and int64 of one shape, but got ", scores.dtype(), " ", scores.shape(),
        " and ", labels.dtype(), " ", labels.shape());
  const auto on_host = [](const Tensor& x) { return elements_of(move_to(x.alias(), Device::cpu)); };
  const Tensor counts = empty(scores.shape(), DType::int64, Device::cpu);
  if (counts.numel()) launch(Device::cpu, kernels::CountShortfalls{on_host(scores), on_host(labels), counts});
  return move_to(counts, scores.device());
}

}  // namespace
}  // namespace mg
