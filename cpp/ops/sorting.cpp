#include "ops/sorting.h"

#include "kernels/sorting.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "seam/batching.h"
#include "seam/op.h"

namespace mg {

Tensor argsort(const Tensor& x, int64_t dim, bool descending) {
  const int d = wrap_dim("argsort", dim, x.ndim());
  return argtopk(x, x.ndim() ? x.size(d) : 1, d, descending);
}

const Op argtopk_op{
    argtopk,
    {"argtopk(input, k, dim, largest)", "The first k positions of `argsort`.", "", package_only | batch::dims}};

Tensor argtopk(const Tensor& x, int64_t k, int64_t dim, bool largest) {
  if (interceptor) return argtopk_op.intercept(x, k, dim, largest);
  const int d = wrap_dim("topk", dim, x.ndim()), last = x.ndim() - 1;
  const int64_t length = x.ndim() ? x.size(d) : 1;
  check(k >= 0 && k <= length, "topk: k must be between 0 and ", length, ", but got ", k);
  check(length <= INT32_MAX, "cannot sort more than ", INT32_MAX, " elements along a dimension, but got ", length);
  if (x.ndim() == 0) return zeros({}, DType::int64, x.device());
  if (d != last) return contiguous(transpose(argtopk(transpose(detach(x), d, last), k, last, largest), d, last));

  const Tensor positions = empty(x.shape().with(last, k), DType::int64, x.device());
  if (positions.numel())
    kernels::launch(x.device(),
                    kernels::ArgSort{x.numel() / length, length, k, largest, contiguous(detach(x)), positions});
  return positions;
}

static Tensor position_of_rank(const Tensor& x, int64_t dim, std::optional<int64_t> rank);
const Op position_of_rank_op{position_of_rank,
                             {"position_of_rank(input, dim, rank=None)",
                              "One position of `argsort`; by default the lower middle one of those that are not NaN.",
                              "", package_only | batch::dims}};

static Tensor position_of_rank(const Tensor& x, int64_t dim, std::optional<int64_t> rank) {
  if (interceptor) return position_of_rank_op.intercept(x, dim, rank);
  const int d = wrap_dim("kthvalue", dim, x.ndim()), last = x.ndim() - 1;
  if (x.ndim() == 0) return zeros({}, DType::int64, x.device());
  const int64_t length = x.size(d);
  check(rank.value_or(0) >= 0 && rank.value_or(0) < length && length <= INT32_MAX, "cannot find rank ",
        rank.value_or(0), " among ", length, " elements");
  if (!kernels::has_kernel<kernels::FindRank>(x.device())) {
    const Tensor order = argsort(x, d, false);
    return rank ? clone(narrow(order, d, *rank, 1)) : gather(order, d, trunc_divide(sum(eq(x, x), {d}, true) - 1, 2));
  }
  const Tensor rows = contiguous(transpose(detach(x), d, last));
  const Tensor positions = empty(rows.shape().with(last, 1), DType::int64, x.device());
  if (positions.numel())
    kernels::launch(x.device(), kernels::FindRank{positions.numel(), length, rank, rows, positions});
  return contiguous(transpose(positions, d, last));
}

const Op searchsorted_op{searchsorted,
                         {"searchsorted(sorted_sequence, input, right)",
                          "Where each value would go in the sorted rows.", "", package_only | batch::search}};

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  if (interceptor) return searchsorted_op.intercept(sorted, values, right);
  check_same_device("searchsorted", {sorted, values});
  check(sorted.dtype() == values.dtype(), "searchsorted: dtypes ", sorted.dtype(), " and ", values.dtype(), " differ");
  const int last = sorted.ndim() - 1;
  const bool has_matching_rows =
      last > 0 && values.ndim() == sorted.ndim() && values.shape().with(last, 0) == sorted.shape().with(last, 0);
  check(last == 0 || has_matching_rows, "searchsorted: shapes ", sorted.shape(), " and ", values.shape(),
        " must agree in all but the last dimension, unless the first is a vector");

  const Tensor positions = empty(values.shape(), DType::int64, values.device());
  const int64_t rows = sorted.shape().product(0, last);
  if (positions.numel())
    kernels::launch(values.device(),
                    kernels::SearchSorted{rows, sorted.size(last), values.numel() / rows, right,
                                          contiguous(detach(sorted)), contiguous(detach(values)), positions});
  return positions;
}

const Op composed_sorts[] = {
    {[](const Tensor& x, int64_t dim, bool descending, bool) { return argsort(x, dim, descending); },
     {"argsort(input, dim=-1, descending=False, *, stable=False)",
      "The positions that would sort `dim`. NaN is largest, and ties always keep their order.", "", is_composed}},
};

}  // namespace mg
