// How a convolution is laid out in vector lanes. Plans depend on shapes alone, and are made once and remembered.
//
// The images are cut into equal patches. A slab is one vector's worth of patches, one in each lane, and a cell is one
// position of a slab: a vector. Inside a slab a convolution is plain scalar code on cells, so no lane is wasted
// whatever the stride, the dilation, the groups or the number of channels, and even one image fills the lanes.
#pragma once

#include <vector>

#include "kernels/convolution.h"

namespace mg::cpu {

using kernels::ConvolutionShape;

// The kernels read a source and write a target: the input and the output, unless the pass is transposed. The weight
// gradient reads both.
enum class Pass { forward, transposed, weight_gradient };

inline constexpr int winograd_tile = 4;

// Along one axis, cell c of the patch in band b lies at b * step + positions[c]. Outside [0, size) it is zero.
struct PatchAxis {
  int64_t size, step;
  std::vector<int64_t> positions;

  int64_t cells() const { return int64_t(positions.size()); }
};

// Where the cells of a slab lie in a tensor. In the slab they are in rows, and offsets count elements, not cells.
struct PatchLayout {
  int64_t channels;  // in one group
  PatchAxis rows, columns;
  int64_t pitch;  // from one channel of a slab to the next

  // Block b is `lanes` consecutive elements of a patch, from `block_starts[b]` on; its element i belongs at offset
  // `block_cells[b * lanes + i]`. Those that no cell wants go to a spare one.
  std::vector<int64_t> block_starts;
  std::vector<int32_t> block_cells;
};

// Target cells that use the same taps. A tap reads the source at `pixel.source + tap.source`.
struct PixelClass {
  struct Tap {
    int64_t weight, source;
  };
  struct Pixel {
    int32_t source, target;
  };
  std::vector<Tap> taps;
  std::vector<Pixel> pixels;
};

// Into how many parts each loop is cut for the threads.
struct ConvolutionParts {
  int64_t slabs = 1, groups = 1, channels = 1;  // of the target, in one group

  int64_t count() const { return slabs * groups * channels; }
};

struct ConvolutionPlan {
  bool is_winograd;
  int64_t row_bands, column_bands, slabs;
  ConvolutionParts parts;
  int64_t channel_block;  // how many channels of the source are in a slab at a time
  PatchLayout source, target;
  std::vector<PixelClass> classes;  // the weight gradient has one, with every tap and pixel in order
};

// The plan stays valid until this thread asks for another.
const ConvolutionPlan& plan_convolution(const ConvolutionShape& shape, Pass pass, int lanes, bool allows_winograd);

}  // namespace mg::cpu
