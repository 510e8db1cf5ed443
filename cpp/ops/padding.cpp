// What `F.pad` needs to mirror, repeat or wrap an image in one pass.
#include "kernels/padding.h"

#include "autograd/recording.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "seam/batching.h"

namespace mg {
namespace {

Tensor take_grid(const Tensor& x, const Tensor& rows, const Tensor& columns);
const Op take_grid_op{take_grid,
                      {"take_grid(input, rows, columns)", "These rows and columns of each matrix. See `F.pad`.",
                       "dx = 0, then dx[:, rows, columns] += g", is_linear | package_only | batch::pooling,
                       "input[:, rows[:, None], columns]"}};

Tensor take_grid(const Tensor& x, const Tensor& rows, const Tensor& columns) {
  if (interceptor) return take_grid_op.intercept(x, rows, columns);
  for (const Tensor& index : {rows, columns})
    check(x.ndim() == 3 && x.size(1) > 0 && x.size(2) > 0 && index.ndim() == 1 && index.dtype() == DType::int64 &&
              x.device() == Device::cpu && index.device() == Device::cpu,
          "take_grid: expected matrices and vectors of int64 on the cpu, but got ", x.shape(), " and ", index.dtype(),
          " ", index.shape());
  const Tensor out = empty_as(x, {x.size(0), rows.numel(), columns.numel()});
  if (out.numel()) launch(Device::cpu, kernels::TakeGrid{elements_of(x), elements_of(rows), elements_of(columns), out});
  if (Recording entry{take_grid_op, {x, rows, columns}, out})
    entry.rule(0, [shape = x.shape(), rows = entry.save(rows), columns = entry.save(columns)](const Tensor& g) {
      const Tensor wide = index_add_(zeros_as(g, shape.with(2, g.size(2))), 1, rows, g);
      return index_add_(zeros_as(g, shape), 2, columns, wide);
    });
  return out;
}

}  // namespace
}  // namespace mg
