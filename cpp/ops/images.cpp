#include "ops/images.h"

#include "kernels/bounds.h"
#include "kernels/images.h"
#include "ops/copies.h"
#include "seam/op.h"

namespace mg {
namespace {

void check_argument(const char* name, const Tensor& x, DType dtype, const Shape& shape) {
  if (!x.defined()) return;
  check(x.dtype() == dtype && x.shape() == shape, "gather_images: ", name, " must be ", dtype, " ", shape, ", but got ",
        x.dtype(), " ", x.shape());
}

}  // namespace

const Op gather_images_op{
    gather_images,
    {"gather_images(images, indices, size, shifts?, flips?, mean, std)",
     "Gathers, shifts, flips and normalises a batch of uint8 images. See `minigrad.vision.batches`.", "",
     package_only}};

Tensor gather_images(const Tensor& images, const Tensor& indices, const Shape& size, const Tensor& shifts,
                     const Tensor& flips, const std::vector<double>& mean, const std::vector<double>& deviation) {
  if (interceptor) return gather_images_op.intercept(images, indices, size, shifts, flips, mean, deviation);
  check(images.dtype() == DType::uint8 && images.ndim() == 4,
        "gather_images: images must be uint8 [N, C, H, W], but got ", images.dtype(), " ", images.shape());
  check(size.size() == 2, "gather_images: size must be (height, width), but got ", size);
  const int64_t count = images.size(0), channels = images.size(1), batch = indices.numel();
  check_argument("indices", indices, DType::int64, {batch});
  check_argument("shifts", shifts, DType::int64, {batch, 2});
  check_argument("flips", flips, DType::boolean, {batch});

  check(mean.size() == deviation.size() && (mean.empty() || std::ssize(mean) == channels),
        "gather_images: the images have ", channels, " channels, but mean has ", mean.size(), " values and std has ",
        deviation.size());
  for (double value : deviation) check<ValueError>(float(value) != 0, "gather_images: std cannot be zero");

  const Tensor rows = contiguous(indices);
  if (batch > 0)
    kernels::launch(rows.device(), kernels::CheckIndices{rows, {"gather_images", IndexError, 0, -count, count}});
  const auto beside_images = [&](const Tensor& x) { return move_to(contiguous(x), images.device()); };

  const DType dtype = mean.empty() ? DType::uint8 : DType::float32;
  const Tensor out = empty({batch, channels, size[0], size[1]}, dtype, images.device());
  if (out.numel() > 0)
    kernels::launch(out.device(), kernels::GatherImages{images, beside_images(rows), beside_images(shifts),
                                                        beside_images(flips), out, mean, deviation});
  return out;
}

}  // namespace mg
