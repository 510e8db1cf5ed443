#include "kernels/cpu/convolution/planning/cut.h"

#include <bit>
#include <cmath>

#include "kernels/cpu/convolution/planning/costs.h"
#include "kernels/cpu/runtime/partition.h"

namespace mg::cpu {
namespace {

const ConvolutionCosts& costs = convolution_costs;

constexpr int winograd_points = 36, strip_pixels = 128, tile_channels = 6, strip_channels = 24;  // as in the kernels

// One way to cut an axis, with what it costs.
struct Option : AxisCut {
  double source_cells, taps;  // in a patch; for the average target
  bool is_whole;              // rows of the patch then follow one another in memory
};

// The share of an axis's multiplications that fall on the image and not on its padding.
double useful_share(const ConvolutionAxis& axis) {
  double useful = 0;
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t first = std::max<int64_t>(0, ceil_div(-axis.position(0, tap), axis.stride));
    const int64_t end = std::min(axis.out, ceil_div(axis.in - axis.position(0, tap), axis.stride));
    useful += std::max<int64_t>(0, end - first);
  }
  return useful * axis.period() / (double(axis.target_size()) * axis.taps);
}

std::vector<Option> options_for(const ConvolutionAxis& axis, bool is_winograd, bool may_skip) {
  const int64_t size = axis.target_size(), unit = is_winograd ? winograd_tile : axis.period();
  std::vector<Option> options;
  for (int64_t most = std::min<int64_t>(size, costs.far_vectors); most > 0;) {
    int64_t extent = round_up(ceil_div(size, ceil_div(size, most)), unit);
    if (!is_winograd) extent = std::min(extent, size);
    most = std::min(most - 1, (ceil_div(extent, unit) - 1) * unit);

    const double reach =
        axis.is_transposed ? (extent + axis.span() - 1.0) / axis.stride : (extent - 1.0) * axis.stride + axis.span();
    const double taps = double(axis.taps) / axis.period();
    Option option{
        {extent, ceil_div(size, extent), false}, std::ceil(std::min(reach, extent * taps)), taps, extent == size};
    // Skipping splits the targets into classes, about one for each tap.
    if (const double share = may_skip && option.is_whole && axis.taps <= 16 ? useful_share(axis) : 1;
        share < std::min(costs.skipping_share, 1.0)) {
      option.skips_padding = true;
      option.source_cells = std::min<double>(option.source_cells, axis.source_size());
      option.taps *= share;
    }
    options.push_back(option);
  }
  return options;
}

// The cycles to move one channel of a slab.
double moving(double rows, double columns, bool are_rows_whole, int lanes) {
  const double blocks = are_rows_whole ? std::ceil(rows * columns / lanes) : rows * std::ceil(columns / lanes);
  const double run = are_rows_whole ? 0 : rows * lanes * costs.short_row_cycles;  // short runs use cache lines poorly
  return blocks * lanes * (costs.move_cycles + (rows * columns > costs.near_vectors / 2 ? costs.far_move_cycles : 0)) +
         run + costs.channel_cycles;
}

// The slowdown from keeping this many vectors in use.
double crowding(double vectors) { return 1 + costs.crowding * std::max(0.0, std::log2(vectors / costs.far_vectors)); }

struct Estimator {
  const ConvolutionShape& shape;
  Pass pass;
  int lanes;
  int64_t sources = pass == Pass::transposed ? shape.out_channels : shape.in_channels;
  int64_t targets = pass == Pass::transposed ? shape.in_channels : shape.out_channels;
  int64_t chunks = chunks_for((shape.weights() + costs.moving_multiplications * shape.groups * (sources + targets)) *
                              shape.batch * shape.rows.out * shape.columns.out);

  ConvolutionCut estimate(const Option& rows, const Option& columns, bool is_winograd) const {
    ConvolutionCut cut{is_winograd, rows, columns, ceil_div(shape.batch * rows.bands * columns.bands, lanes), sources};
    const double pixels = double(rows.extent) * columns.extent, cells = rows.source_cells * columns.source_cells;
    ConvolutionParts& parts = cut.parts;
    parts.slabs = cut.slabs;
    if (pass == Pass::weight_gradient) {  // each part of the slabs has its own copy of the gradient to add up
      const int64_t affordable = std::bit_floor(
          uint64_t(cut.slabs * pixels / (is_winograd ? costs.winograd_partial_sum_pixels : costs.partial_sum_pixels)));
      parts.slabs = std::min({cut.slabs, chunks, std::max<int64_t>(affordable, is_winograd ? 2 : 1)});
    }
    if (!is_winograd) {
      parts.groups = std::min(shape.groups, ceil_div(chunks, parts.slabs));
      parts.channels =
          std::min(ceil_div(chunks, parts.slabs * parts.groups), std::max<int64_t>(targets / costs.part_channels, 1));
      if (parts.count() == 1 && chunks > 1 && targets > 1) parts.channels = 2;
    }

    const double own_targets = ceil_div(targets, parts.channels), pairs = own_targets * sources;
    const double moves = sources * moving(rows.source_cells, columns.source_cells, columns.bands == 1, lanes) +
                         own_targets * moving(rows.extent, columns.extent, columns.is_whole, lanes);
    const double fetch = shape.weights() * (is_winograd ? 4 : 1) > costs.far_vectors * lanes ? costs.far_weight_cycles
                                                                                             : costs.near_weight_cycles;
    double arithmetic, setup = 0;
    if (is_winograd) {
      const double tiles = pixels / (winograd_tile * winograd_tile), paired = 2 * std::ceil(tiles / 2);
      arithmetic = winograd_points * (pairs * (paired * costs.multiply_cycles + fetch) + costs.winograd_point_cycles) +
                   (sources + targets) * tiles * costs.winograd_tile_cycles;
      arithmetic *= crowding(winograd_points * tiles *
                             (pass == Pass::weight_gradient ? sources + targets : std::max(sources, targets)));
      setup = pairs * costs.winograd_window_cycles / lanes * (pass == Pass::weight_gradient ? parts.slabs : 1);
    } else if (pass == Pass::weight_gradient) {
      cut.channel_block = std::min(sources, std::max<int64_t>(int64_t(costs.far_vectors / 8 / cells), 1) * 4);
      arithmetic = pairs * shape.taps() *
                   (pixels * costs.multiply_cycles + std::ceil(pixels / strip_pixels) * costs.total_cycles + fetch);
      arithmetic *= crowding(cut.channel_block * cells + std::min<double>(own_targets, strip_channels) * pixels);
    } else {
      cut.channel_block = ceil_div(sources, ceil_div(sources, ceil_div(int64_t(costs.tile_weights), shape.taps())));
      arithmetic = pairs * rows.taps * columns.taps * (2 * std::ceil(pixels / 2) * costs.multiply_cycles + fetch);
      arithmetic *= crowding(cut.channel_block * cells + std::min<double>(own_targets, tile_channels) * pixels);
    }
    const double slab = ceil_div(shape.groups, parts.groups) * (arithmetic + moves) + costs.slab_cycles;

    // Threads finish with the longest share of the work. Results cannot depend on their number, so one plan must suit
    // few and many.
    const double slab_turns = double(cut.slabs) * parts.groups * parts.channels;
    const auto turns_on = [&](double threads) {
      const double busy = std::min<double>(threads, parts.count());
      return chunks == 1 ? slab_turns : threads * std::ceil(slab_turns / busy);
    };
    cut.cycles = slab * std::lerp(turns_on(2), turns_on(16), costs.many_core_weight) + setup;
    return cut;
  }
};

bool suits_winograd(const ConvolutionShape& shape) {
  const auto is_plain = [](const kernels::Sliding& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return is_plain(shape.rows) && is_plain(shape.columns) && shape.groups == 1 &&
         std::min(shape.in_channels, shape.out_channels) >= 8;
}

}  // namespace

ConvolutionCut choose_cut(const ConvolutionShape& shape, Pass pass, int lanes, bool allows_winograd) {
  const Estimator estimator{shape, pass, lanes};
  ConvolutionCut best{.cycles = INFINITY};
  for (const bool is_winograd : {false, true}) {
    if (is_winograd && !(allows_winograd && suits_winograd(shape))) break;
    // The small classes at the borders fill the registers only if there are several channels to compute.
    const bool may_skip = !is_winograd && pass != Pass::weight_gradient && estimator.targets >= 3;
    const auto row_options = options_for({shape.rows, pass == Pass::transposed}, is_winograd, may_skip);
    for (const Option& columns : options_for({shape.columns, pass == Pass::transposed}, is_winograd, may_skip)) {
      for (const Option& rows : row_options) {
        const ConvolutionCut cut = estimator.estimate(rows, columns, is_winograd);
        if (cut.cycles < best.cycles) best = cut;
      }
    }
  }
  return best;
}

}  // namespace mg::cpu
