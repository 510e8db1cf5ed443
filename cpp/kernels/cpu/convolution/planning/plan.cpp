// Turns a choice of patches into the tables that the convolution kernels follow.
#include "kernels/cpu/convolution/planning/plan.h"

#include <map>
#include <numeric>
#include <tuple>

#include "kernels/cpu/convolution/planning/costs.h"
#include "kernels/cpu/convolution/planning/cut.h"

namespace mg::cpu {
namespace {

// Along one axis: targets that use the same taps, each with the source cell that it counts from.
struct AxisClass {
  std::vector<PixelClass::Tap> taps;
  std::vector<PixelClass::Pixel> pixels;
};

struct AxisTables {
  PatchAxis source, target;
  std::vector<AxisClass> classes;
};

std::vector<int64_t> consecutive(int64_t first, int64_t count) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

AxisTables tabulate(const ConvolutionAxis& axis, const AxisCut& cut) {
  // In both directions, a target reads the source at anchor(target) * spacing + shift(tap). Transposed, it meets only
  // the taps whose phase within the stride is its own.
  const int64_t period = axis.period(), phase = axis.padding % period, spacing = axis.is_transposed ? 1 : axis.stride;
  const auto anchor = [&](int64_t target) { return (target + phase) / period; };
  const auto shift = [&](int64_t tap) {
    return axis.is_transposed ? axis.padding / period - tap * axis.dilation / period : axis.position(0, tap);
  };

  std::map<std::vector<int64_t>, std::vector<int64_t>> targets_by_taps;
  const int64_t repeat = cut.skips_padding ? cut.extent : period;  // targets this far apart use the same taps
  int64_t lowest = INT64_MAX, highest = INT64_MIN;
  for (int64_t first = 0; first < std::min(repeat, cut.extent); ++first) {
    const int64_t last = first + (cut.extent - 1 - first) / repeat * repeat;
    std::vector<int64_t> taps;
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const int64_t position = anchor(first) * spacing + shift(tap);
      if (tap * axis.dilation % period != (first + phase) % period) continue;
      if (cut.skips_padding && (position < 0 || position >= axis.source_size())) continue;
      taps.push_back(tap);
      lowest = std::min(lowest, position), highest = std::max(highest, anchor(last) * spacing + shift(tap));
    }
    std::vector<int64_t>& targets = targets_by_taps[taps];
    for (int64_t target = first; target <= last; target += repeat) targets.push_back(target);
  }
  if (lowest > highest) lowest = highest = 0;

  // The cells are the range that is read. If that is mostly gaps, each tap gets its own copy of what it reads.
  AxisTables tables{{axis.source_size(), cut.extent / period * spacing},
                    {axis.target_size(), cut.extent, consecutive(0, cut.extent)}};
  const int64_t anchors = anchor(cut.extent - 1) + 1;
  const bool is_dense = highest - lowest < anchors * axis.taps;
  if (is_dense) {
    tables.source.positions = consecutive(lowest, highest - lowest + 1);
  } else {
    for (int64_t tap = 0; tap < axis.taps; ++tap)
      for (int64_t i = 0; i < anchors; ++i) tables.source.positions.push_back(i * spacing + shift(tap));
  }
  const auto cell = [&](int64_t target, int64_t tap) {
    return is_dense ? anchor(target) * spacing + shift(tap) - lowest : tap * anchors + anchor(target);
  };

  for (const auto& [taps, targets] : targets_by_taps) {
    AxisClass& added = tables.classes.emplace_back();
    for (int64_t tap : taps) added.taps.push_back({tap, cell(targets[0], tap) - cell(targets[0], taps[0])});
    for (int64_t target : targets)
      added.pixels.push_back({int32_t(taps.empty() ? 0 : cell(target, taps[0])), int32_t(target)});
  }
  return tables;
}

PatchLayout lay_out(int64_t channels, const PatchAxis& rows, const PatchAxis& columns, const ConvolutionCut& cut,
                    int lanes) {
  // Spare cells follow each channel. An odd number of cache lines keeps channels out of one another's sets.
  const int64_t cells = rows.cells() * columns.cells(), spare = cells * lanes;
  PatchLayout layout{channels, rows, columns, (round_up(cells + 1, 4) + (lanes < 16 ? 2 : 1)) * lanes};
  check(layout.pitch <= INT32_MAX, "convolution: a window of ", rows.cells(), " by ", columns.cells(), " is too large");

  const auto is_ever_inside = [](const PatchAxis& axis, int64_t bands, int64_t position) {
    return position < axis.size && position + (bands - 1) * axis.step >= 0;
  };
  std::vector<std::pair<int64_t, int32_t>> wanted;  // where each cell is in the image, and in the slab
  for (int64_t cell = 0; cell < cells; ++cell) {
    const int64_t row = rows.positions[cell / columns.cells()], column = columns.positions[cell % columns.cells()];
    if (is_ever_inside(rows, cut.rows.bands, row) && is_ever_inside(columns, cut.columns.bands, column))
      wanted.emplace_back(row * columns.size + column, cell * lanes);
  }
  std::sort(wanted.begin(), wanted.end());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto [offset, cell] = wanted[i];
    if (i == 0 || offset == wanted[i - 1].first || offset >= layout.block_starts.back() + lanes) {
      layout.block_starts.push_back(offset);
      layout.block_cells.insert(layout.block_cells.end(), lanes, int32_t(spare));
    }
    layout.block_cells.end()[offset - layout.block_starts.back() - lanes] = cell;
  }
  return layout;
}

ConvolutionPlan make_plan(const ConvolutionShape& shape, Pass pass, int lanes, bool allows_winograd) {
  const bool is_transposed = pass == Pass::transposed;
  const ConvolutionCut cut = choose_cut(shape, pass, lanes, allows_winograd);
  const AxisTables rows = tabulate({shape.rows, is_transposed}, cut.rows);
  const AxisTables columns = tabulate({shape.columns, is_transposed}, cut.columns);
  ConvolutionPlan plan{
      cut.is_winograd,
      cut.rows.bands,
      cut.columns.bands,
      cut.slabs,
      cut.parts,
      cut.channel_block,
      lay_out(is_transposed ? shape.out_channels : shape.in_channels, rows.source, columns.source, cut, lanes),
      lay_out(is_transposed ? shape.in_channels : shape.out_channels, rows.target, columns.target, cut, lanes)};

  const int64_t source_width = columns.source.cells(), target_width = columns.target.cells();
  for (const AxisClass& down : rows.classes) {
    for (const AxisClass& across : columns.classes) {
      PixelClass& added = plan.classes.emplace_back();
      for (const auto& y : down.taps)
        for (const auto& x : across.taps)
          added.taps.push_back(
              {y.weight * shape.columns.taps + x.weight, (y.source * source_width + x.source) * lanes});
      for (const auto& y : down.pixels)
        for (const auto& x : across.pixels)
          added.pixels.push_back({int32_t((y.source * source_width + x.source) * lanes),
                                  int32_t((y.target * target_width + x.target) * lanes)});
    }
  }
  return plan;
}

}  // namespace

const ConvolutionPlan& plan_convolution(const ConvolutionShape& shape, Pass pass, int lanes, bool allows_winograd) {
  constexpr size_t most_remembered = 512;
  thread_local std::map<std::tuple<ConvolutionShape, Pass, int, bool, int>, ConvolutionPlan> plans;
  const std::tuple key{shape, pass, lanes, allows_winograd, convolution_costs.version};
  if (const auto found = plans.find(key); found != plans.end()) return found->second;
  if (plans.size() == most_remembered) plans.clear();
  return plans.emplace(key, make_plan(shape, pass, lanes, allows_winograd)).first->second;
}

}  // namespace mg::cpu
