// The values of `grid_sample` and of its gradients, on the CPU. minigrad/nn/functional/warping.py puts them on the
// tape.
#include "kernels/warping.h"

#include "ops/copies.h"
#include "seam/op.h"

namespace mg {
namespace {

using kernels::GridReading;

// Also checks the arguments.
Shape shape_of_samples(const Tensor& x, const Tensor& grid) {
  check_same_float_type("grid_sample", {x, grid});
  const int rank = x.ndim() - 2;
  check((rank == 2 || rank == 3) && grid.ndim() == x.ndim() && grid.size(0) == x.size(0) && grid.size(-1) == rank &&
            x.numel() > 0 && grid.numel() > 0 && x.shape().product(2) <= INT32_MAX && x.device() == Device::cpu,
        "grid_sample: the kernel cannot read shape ", x.shape(), " at positions of shape ", grid.shape(), " on ",
        x.device());
  Shape shape = x.shape();
  for (int d = 0; d < rank; ++d) shape[2 + d] = grid.size(1 + d);
  return shape;
}

GridReading reading(int64_t mode, int64_t outside, bool align_corners) {
  check(uint64_t(mode) <= GridReading::bicubic && uint64_t(outside) <= GridReading::reflection,
        "grid_sample: unknown mode ", mode, " or padding ", outside);
  return {GridReading::Mode(mode), GridReading::Outside(outside), align_corners};
}

Tensor sample_grid(const Tensor& x, const Tensor& grid, int64_t mode, int64_t outside, bool align_corners);
const Op sample_grid_op{sample_grid,
                        {"sample_grid(input, grid, mode, outside, align_corners)",
                         "The values of `grid_sample`, with its modes numbered.", "", package_only}};

Tensor sample_grid(const Tensor& x, const Tensor& grid, int64_t mode, int64_t outside, bool align_corners) {
  if (interceptor) return sample_grid_op.intercept(x, grid, mode, outside, align_corners);
  const Tensor out = empty_as(x, shape_of_samples(x, grid));
  launch(Device::cpu,
         kernels::GridSample{reading(mode, outside, align_corners), elements_of(x), elements_of(grid), out});
  return out;
}

Tensors sample_grid_backward(const Tensor& g, const Tensor& x, const Tensor& grid, int64_t mode, int64_t outside,
                             bool align_corners, bool of_input, bool of_grid);
const Op sample_grid_backward_op{
    sample_grid_backward,
    {"sample_grid_backward(grad, input, grid, mode, outside, align_corners, of_input, of_grid)",
     "Those gradients of `sample_grid` that are asked for.", "", package_only}};

Tensors sample_grid_backward(const Tensor& g, const Tensor& x, const Tensor& grid, int64_t mode, int64_t outside,
                             bool align_corners, bool of_input, bool of_grid) {
  if (interceptor)
    return sample_grid_backward_op.intercept<Tensors>(g, x, grid, mode, outside, align_corners, of_input, of_grid);
  check_same_float_type("grid_sample", {g, x});
  check(g.shape() == shape_of_samples(x, grid), "grid_sample: its result has no gradient of shape ", g.shape());
  kernels::GridSampleBackward job{reading(mode, outside, align_corners), elements_of(x), elements_of(grid),
                                  elements_of(g)};
  Tensors gradients;
  if (of_input) gradients.push_back(job.d_in = empty_as(x, x.shape()));
  if (of_grid) gradients.push_back(job.d_grid = empty_as(x, grid.shape()));
  launch(Device::cpu, job);
  return gradients;
}

}  // namespace
}  // namespace mg
